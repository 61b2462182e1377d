"""Fixtures and options for tests that use a radio."""
