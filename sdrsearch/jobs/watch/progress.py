"""A running watch in one line."""

from sdrsearch.jobs.watch.events import Watching
from sdrsearch.spectrum.layout import Capture
from sdrsearch.spectrum.watch.watcher import Watcher
from sdrsearch.units import format_seconds


class Progress:
    """Call it with every event. Only some give a line."""

    _watcher: Watcher

    def __call__(self, event: object) -> str | None:
        if isinstance(event, Watching):
            self._watcher = event.watcher
        if not isinstance(event, Capture):
            return None
        watcher = self._watcher
        return (
            f"Watched for {format_seconds(watcher.now_s)}; {len(watcher.roster.on_air)} on the "
            f"air; a pass takes {format_seconds(watcher.patrol.pass_s)}. Ctrl-C stops."
        )
