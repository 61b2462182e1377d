"""Steerable front ends: phased arrays, kits switched by beam index, and recorded sweeps."""
