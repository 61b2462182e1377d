"""Find emitters, beams and settings in a fraction of a sweep's radio time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sdrsearch.errors import InputError, RadioError, SdrsearchError, StorageError

if TYPE_CHECKING:
    from sdrsearch.beams import BeamSearch, Codebook, LinearArray, PlanarArray
    from sdrsearch.engine import GaussianNoise, Search
    from sdrsearch.jobs.align import align
    from sdrsearch.jobs.find import find
    from sdrsearch.jobs.trials import trials
    from sdrsearch.jobs.tune import tune
    from sdrsearch.jobs.watch import watch
    from sdrsearch.runs.journal import load_run
    from sdrsearch.tuning import Tuner

# Loaded on first use, so that the command line starts without numpy.
_MODULE_OF = {
    "BeamSearch": "beams",
    "Codebook": "beams",
    "GaussianNoise": "engine",
    "LinearArray": "beams",
    "PlanarArray": "beams",
    "Search": "engine",
    "Tuner": "tuning",
    "align": "jobs.align",
    "find": "jobs.find",
    "load_run": "runs.journal",
    "trials": "jobs.trials",
    "tune": "jobs.tune",
    "watch": "jobs.watch",
}

__all__ = [
    "BeamSearch",
    "Codebook",
    "GaussianNoise",
    "InputError",
    "LinearArray",
    "PlanarArray",
    "RadioError",
    "SdrsearchError",
    "Search",
    "StorageError",
    "Tuner",
    "align",
    "find",
    "load_run",
    "trials",
    "tune",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'sdrsearch' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"sdrsearch.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
