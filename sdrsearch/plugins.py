"""Radios, arrays and policies that other packages add through entry points."""

from importlib.metadata import EntryPoint, entry_points


def installed(group: str) -> dict[str, EntryPoint]:
    """The entry points of `sdrsearch.<group>` by name. Nothing is imported until `.load()`."""
    return {point.name: point for point in entry_points(group=f"sdrsearch.{group}")}
