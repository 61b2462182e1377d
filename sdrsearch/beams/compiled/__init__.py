"""The loops that would take most of a decision's time in NumPy.

numba's cache of them does not notice a change to maths.py.
"""
