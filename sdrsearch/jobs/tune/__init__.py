"""`sdrsearch tune`: tune parameters against a function, a command, a table or a radio."""

from sdrsearch.jobs.tune.job import tune
from sdrsearch.jobs.tune.result import TuneResult, replay

__all__ = ["TuneResult", "replay", "tune"]
