"""One run as the page sees it, whether it is stored or still going."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module

from sdrsearch.errors import InputError, SdrsearchError
from sdrsearch.jobs import understood
from sdrsearch.runs.journal import Record, Run
from sdrsearch.ui.growing import ENDINGS, GrowingJournal
from sdrsearch.ui.histories.base import History, Viewport

STEPPED_KINDS = ("find", "align", "watch")


@dataclass(frozen=True)
class _Arriving(Run):
    """A run whose events can be read once, as they come."""

    records: Iterator[Record]
    ending: Record = field(default_factory=dict)

    def events(self, name: str | None = None) -> Iterator[Record]:
        for record in self.records:
            if record["event"] in ENDINGS:
                self.ending.update(record)
            if name in (None, record["event"]):
                yield record


class Session:
    def __init__(self, run: Run, records: Iterator[Record], *, live: bool) -> None:
        self._id = secrets.token_hex(8)
        self._live, self._version = live, 0
        self._begin(run, records, "running" if live else "reading", [])

    def _begin(self, run: Run, records: Iterator[Record], status: str, notes: list[str]) -> None:
        self._run = _Arriving(run.folder, run.header, records)
        module = import_module(f"sdrsearch.ui.histories.{run.kind}")
        self._history: History = getattr(module, f"{run.kind.capitalize()}History")()
        self._status, self._notes = status, notes
        self.error: SdrsearchError | None = None
        """Why the events could not be read to their end."""

    def read(self) -> None:
        """Take in every event. Other threads may ask for frames meanwhile."""
        try:
            with understood(self._run):
                for _ in self._history.read(self._run):
                    self._version += 1
                self._status, self._notes = self._outcome()
        except SdrsearchError as error:
            self.error = error
            self._status, self._notes = "stopped", [self._run.ending.get("reason", str(error))]
        self._version += 1

    def read_and_follow(self, journal: GrowingJournal) -> None:
        """A killed run looks like one that is going, so each stands as stored until it grows."""
        self.read()
        if self._run.ending or (self.error and (self.error.__cause__ or not journal.is_fresh)):
            return
        if self.error:
            self._status, self._notes = "unfinished", ["The run has stored no measurement yet."]
        journal.wait_until_grown()
        notes = ["This follows what the run stores. If the run is killed, the page stands still."]
        self._begin(self._run, journal.records(), "running", notes)
        self.read()

    def _outcome(self) -> tuple[str, list[str]]:
        ending = self._run.ending
        if "result" in ending:
            return ending["result"]["status"], ending["result"].get("notes", [])
        if "reason" in ending:
            return "stopped", [f"The run stopped: {ending['reason']}."]
        return "unfinished", ["The run was killed or is still going. This is what it has stored."]

    def state(self) -> Record:
        """Cheap, so that a page can ask often."""
        version, status = self._version, self._status  # first, so that no step is newer than these
        steps = self._history.steps
        return {
            "id": self._id,
            "version": version,
            "kind": self._run.kind,
            "folder": "" if self._live else str(self._run.folder),
            "status": status,
            "notes": self._notes,
            "step_name": self._history.step_name,
            "first": steps.start,
            "last": steps.stop - 1,
        }

    def frame(self, step: int, viewport: Viewport) -> Record:
        history = self._history
        if not (steps := history.steps):
            raise InputError("nothing has been measured yet")
        step = min(max(step, steps[0]), steps[-1])
        # What has happened since the newest step belongs with it.
        until = step + (step == steps[-1])
        with understood(self._run):
            events = [event.to_json() for event in history.events_until(until)]
            return history.frame(step, viewport) | {"step": step, "events": events}
