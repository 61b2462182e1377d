"""One module a command, offering `command`: a function, or a Typer app for a group.

Heavy imports stay inside the functions, so that `--help` is quick.
"""
