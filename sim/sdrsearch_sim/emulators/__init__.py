"""Simulated devices served over libiio's network protocol."""
