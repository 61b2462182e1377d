"""Hand out the trials that are missing, and gather them as they finish."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial

import numpy as np

from sdrsearch.engine.loop import Listener
from sdrsearch.jobs.trials.model import Batch, Bounds, Model, Point, run_batch, run_bounds
from sdrsearch.jobs.trials.tally import Tally
from sdrsearch.jobs.trials.workers import Workers

BATCH_S = 0.2
"""About the most work that a kill can lose on each worker."""

_RECOUNT_S = 5.0

Task = Callable[[], Batch | Bounds]


class Schedule:
    def __init__(self, tally: Tally, policies: list[str], emit: Listener) -> None:
        self._tally, self._policies, self._emit = tally, policies, emit
        self._study = tally.study
        self._left = (~tally.finished).sum(axis=1)
        self._trial_s = np.full(len(self._left), np.nan)
        self._workers = 1
        self._batches = 0

    def run_in_turn(self, models: list[Model]) -> None:
        """One trial at a time. The policies take turns, and the one that starts changes."""
        count = len(self._policies)
        for trial in range(self._study.trials):
            for point, model in enumerate(models):
                for turn in range(count):
                    row = point * count + (trial + turn) % count
                    if not self._tally.finished[row, trial]:
                        self._take(self._task(model, row, [trial])())

    def run_on(self, workers: Workers, points: list[Point]) -> None:
        tasks = self._tasks(points)
        running: set[Future[Batch | Bounds]] = set()
        counted_s = -_RECOUNT_S
        while True:
            if time.monotonic() - counted_s >= _RECOUNT_S:  # a cluster may grow and shrink
                self._workers, counted_s = workers.count(), time.monotonic()
            while len(running) < self._workers * workers.in_flight and (task := next(tasks, None)):
                running.add(workers.executor.submit(task))
            if not running:
                return
            finished, running = wait(running, _RECOUNT_S, FIRST_COMPLETED)
            for future in finished:
                self._take(future.result())

    def _task(self, model: Model | Point, row: int, trials: list[int]) -> Task:
        policy = self._policies[row % len(self._policies)]
        return partial(run_batch, model, policy, row, self._study.seed, trials)

    def _tasks(self, points: list[Point]) -> Iterator[Task]:
        """The rows take turns, in batches that grow until they last BATCH_S."""
        waiting = {row: np.flatnonzero(~done) for row, done in enumerate(self._tally.finished)}
        unbounded = [i for i in range(len(points)) if i not in self._tally.bounds]
        largest = 1
        while waiting := {row: trials for row, trials in waiting.items() if trials.size}:
            for row, trials in waiting.items():
                fitting = int(np.nan_to_num(BATCH_S / self._trial_s[row]))
                size = max(1, min(largest, fitting))
                waiting[row] = trials[size:]
                yield self._task(points[row // len(self._policies)], row, trials[:size].tolist())
            largest = min(4 * largest, self._study.trials)
        if self._study.bounds and self._study.model == "abstract":
            yield from (partial(run_bounds, points[index], index) for index in unbounded)

    def _take(self, event: Batch | Bounds) -> None:
        self._tally.add(event)
        if isinstance(event, Batch):
            self._left[event.row] -= len(event.trials)
            self._trial_s[event.row] = max(event.seconds / len(event.trials), 1e-6)
            # A row that has not been timed yet is taken to be like the others.
            trial_s = np.nan_to_num(self._trial_s, nan=np.nanmedian(self._trial_s))
            total = self._tally.finished.size
            # A worker's first batch also loads code, so it says little about the others.
            self._batches += 1
            warm = self._batches > 4 * self._workers
            event = replace(
                event,
                done=total - int(self._left.sum()),
                total=total,
                remaining_s=float(self._left @ trial_s) / self._workers if warm else None,
            )
        self._emit(event)
