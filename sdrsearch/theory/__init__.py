"""Bounds on what a search costs, and simulations of the abstract models to set against them."""
