"""Beam alignment: front ends, beliefs about the path's direction, and the choice of beams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sdrsearch.beams.beam import Beam
from sdrsearch.beams.codebook import Codebook
from sdrsearch.beams.geometry import LinearArray, PlanarArray

if TYPE_CHECKING:
    from sdrsearch.beams.result import BeamResult
    from sdrsearch.beams.search import BeamSearch
    from sdrsearch.beams.tracker import BeamTracker, TrackStep

# These load numba, which drivers and simulators have no use for.
_MODULE_OF = {
    "BeamResult": "result",
    "BeamSearch": "search",
    "BeamTracker": "tracker",
    "TrackStep": "tracker",
}

__all__ = [
    "Beam",
    "BeamResult",
    "BeamSearch",
    "BeamTracker",
    "Codebook",
    "LinearArray",
    "PlanarArray",
    "TrackStep",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
