"""Radios, arrays and policies that other packages add through entry points."""

import sys
from functools import lru_cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points


def installed(group: str) -> dict[str, EntryPoint]:
    """The entry points of `sdrsearch.<group>` by name. Nothing is imported until `.load()`."""
    points = _scan(tuple(sys.path)).select(group=f"sdrsearch.{group}")
    return {point.name: point for point in points}


@lru_cache(1)
def _scan(path: tuple[str, ...]) -> EntryPoints:
    """Reading every package's metadata is slow, so it is done once for each import path."""
    everything = entry_points()
    return EntryPoints(
        point
        for group in everything.groups
        if group.startswith("sdrsearch.")
        for point in everything.select(group=group)
    )
