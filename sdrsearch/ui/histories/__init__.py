"""A run's past, kept so that any step of it can be shown.

One thread reads a run into a history while others ask it for frames. A history only appends to
its lists or swaps them whole, and appends a step last, so they need no lock.
"""
