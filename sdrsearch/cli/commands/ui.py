from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import typer

from sdrsearch.cli import output
from sdrsearch.errors import InputError


def command(
    run: Annotated[
        Path | None,
        typer.Argument(help="A stored run, or a folder of them for its newest [default: runs]."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Default: 8470, or any that is free."),
    ] = None,
) -> None:
    """Show a stored run on a local page, step through it, and follow it if it is going."""
    import threading

    from sdrsearch.jobs import known_kind
    from sdrsearch.runs.journal import load_run
    from sdrsearch.ui.growing import GrowingJournal
    from sdrsearch.ui.server import PageServer
    from sdrsearch.ui.session import STEPPED_KINDS, Session

    stored = load_run(_chosen(run))
    journal = GrowingJournal(stored.folder)
    with PageServer(port) as server, suppress(KeyboardInterrupt):
        if known_kind(stored) in STEPPED_KINDS:
            server.session = Session(stored, stored.events(), live=False)
        else:
            from sdrsearch.ui.report import render

            report_at = lru_cache(1)(lambda size: render(stored))
            server.page = lambda: report_at(journal.size)
            server.page()  # a damaged run is refused before a page is announced
        output.announce_page(server.url)
        output.tell_user(f"Showing {stored.folder} until you press Ctrl-C.")
        serving = threading.Thread(target=server.serve_forever, args=[0.05], daemon=True)
        serving.start()
        try:
            if server.session:
                server.session.read_and_follow(journal)
                if server.session.error:
                    raise server.session.error
            while serving.is_alive():
                serving.join(1)  # on Windows, Ctrl-C cannot end an endless wait
        finally:
            server.shutdown()


def _chosen(run: Path | None) -> Path:
    from sdrsearch.runs.journal import JOURNAL_NAME
    from sdrsearch.runs.recorder import RUNS_FOLDER

    folder = run or RUNS_FOLDER
    journals = list(folder.glob(f"*/{JOURNAL_NAME}"))
    if journals and not (folder / JOURNAL_NAME).exists():
        return max(journals, key=lambda journal: journal.stat().st_mtime_ns)
    if run is None:
        raise InputError(
            f"{RUNS_FOLDER}/ holds no run; name one, or make one with `sdrsearch find`"
        )
    return run
