"""Beam alignment: front ends, beliefs about the path's direction, and the choice of beams."""

from sdrsearch.beams.beam import Beam
from sdrsearch.beams.codebook import Codebook
from sdrsearch.beams.geometry import LinearArray, PlanarArray
from sdrsearch.beams.result import BeamResult
from sdrsearch.beams.search import BeamSearch
from sdrsearch.beams.tracker import BeamTracker, TrackStep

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
