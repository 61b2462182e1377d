"""Every finished trial of a study, by row and by number."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from sdrsearch.errors import InputError
from sdrsearch.files import validate
from sdrsearch.jobs.trials.model import Batch, Bounds
from sdrsearch.jobs.trials.study import Study
from sdrsearch.runs.journal import Run


class Tally:
    def __init__(self, study: Study, cost: str) -> None:
        self.study, self.cost = study, cost
        self.cells = study.cells()
        shape = (len(self.cells), study.trials)
        self.finished = np.zeros(shape, dtype=bool)
        self.outcomes: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.full(shape, np.nan))
        self.bounds: dict[int, dict[str, float]] = {}

    def add(self, event: Batch | Bounds) -> None:
        if isinstance(event, Bounds):
            self.bounds[event.point] = dict(event.bounds)
            return
        self.finished[event.row, event.trials] = True
        for name, values in event.outcomes.items():
            self.outcomes[name][event.row, event.trials] = values

    def of(self, row: int, name: str) -> NDArray[np.float64]:
        """In the order of the trials' numbers, whichever worker ran them."""
        values = self.outcomes[name][row]
        return np.asarray(values[~np.isnan(values)])

    @property
    def extras(self) -> list[str]:
        """What the model measures besides cost and error."""
        return sorted(self.outcomes.keys() - {"cost", "error", "undecided"})


def stored_tally(run: Run) -> Tally:
    kinds: dict[str, type[Batch | Bounds]] = {"batch": Batch, "bounds": Bounds}
    try:
        study = validate(Study, run.settings["study"], str(run.folder))
        tally = Tally(study, str(run.settings["cost"]))
        for event in run.events():
            if kind := kinds.get(event.pop("event")):
                tally.add(kind(**event))
    except InputError:
        raise
    except (KeyError, TypeError, IndexError, ValueError, AttributeError) as error:
        raise InputError(f"{run.folder} is not a whole trials run: {error!r:.100}") from error
    return tally
