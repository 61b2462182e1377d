"""Compare policies over many trials. See docs/trials.md."""

from sdrsearch.jobs.trials.job import trials
from sdrsearch.jobs.trials.result import TrialsResult, replay

__all__ = ["TrialsResult", "replay", "trials"]
