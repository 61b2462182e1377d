"""Simulated scenes, radios and arrays, and emulators that serve them."""
