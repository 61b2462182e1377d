"""Beliefs, likelihoods, policies and the loop. Nothing here touches a radio or a run."""

from typing import TYPE_CHECKING

from sdrsearch.lazy import on_first_use

if TYPE_CHECKING:
    from sdrsearch.engine.experiment import Experiment, ExperimentSearch
    from sdrsearch.engine.motion import ConstantSpeed, RandomWalk
    from sdrsearch.engine.noise import BinaryNoise, GaussianNoise, HardDecisions, Noise
    from sdrsearch.engine.query import Query
    from sdrsearch.engine.search import Search, SearchResult

# Loaded on first use, so that a search on a radio starts without them.
_MODULE_OF = {
    "BinaryNoise": "noise",
    "ConstantSpeed": "motion",
    "Experiment": "experiment",
    "ExperimentSearch": "experiment",
    "GaussianNoise": "noise",
    "HardDecisions": "noise",
    "Noise": "noise",
    "Query": "query",
    "RandomWalk": "motion",
    "Search": "search",
    "SearchResult": "search",
}

__all__ = [
    "BinaryNoise",
    "ConstantSpeed",
    "Experiment",
    "ExperimentSearch",
    "GaussianNoise",
    "HardDecisions",
    "Noise",
    "Query",
    "RandomWalk",
    "Search",
    "SearchResult",
]

__getattr__ = on_first_use(__name__, _MODULE_OF)
