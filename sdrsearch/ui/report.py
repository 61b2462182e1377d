"""A stored run as one HTML file, with no scripts and nothing to fetch."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import Any

from sdrsearch.errors import InputError
from sdrsearch.files import writing
from sdrsearch.jobs import known_kind, replay, understood
from sdrsearch.runs.journal import Record, Run
from sdrsearch.ui import plots
from sdrsearch.units import format_hz

MOST_ROWS = 2000

_STYLE = Path(__file__).parent / "static" / "report.css"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_OPEN_ROWS = 30
_MOST_CHARACTERS = 2000


def write_report(run: Run, path: Path) -> None:
    with writing(path):
        if path.exists():  # before the slow part
            raise FileExistsError
    content = render(run).encode(errors="replace")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            try:
                file.write(content)
                file.flush()
            except OSError:
                path.unlink()  # half a report would stand in the way of the next try
                raise


def render(run: Run) -> str:
    kind = known_kind(run)
    with understood(run):
        status, body = _findings(run)
        title = f"sdrsearch {kind}: {run.folder.resolve().name}"
        facts = {"started": run.header.get("started_at"), **run.header.get("versions", {})}
        return "\n".join(
            [
                '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                _tag("title", title),
                f"<style>\n{_STYLE.read_text(encoding='utf-8')}</style>",
                f'<h1>{escape(title)} <span class="{escape(status)}">{escape(status)}</span></h1>',
                *body,
                _section("Settings", _pairs(run.settings)),
                _section("When, and with what", _pairs(facts)),
                "</html>\n",
            ]
        )


def _findings(run: Run) -> tuple[str, list[str]]:
    finished, body = run.result is not None, []
    stopped = None if finished else run.last("stopped")
    ending = "stopped" if stopped else "unfinished"
    if not finished:
        reason = stopped["reason"] if stopped else "it was killed, or is still going"
        warning = f"This run did not finish: {reason}. What follows is from what it had measured."
        body.append(_tag("aside", warning))
    try:
        result = replay(run)
    except InputError as error:
        if finished or error.__cause__:  # damaged, and not merely short
            raise
        return ending, [*body, _tag("pre", str(error))]
    answer = result.to_json()
    body += [_tag("pre", result.describe()), _picture(run)]
    for name, value in answer.items():
        if isinstance(value, list | tuple) and value and all(isinstance(v, dict) for v in value):
            heading = f"{name.replace('_', ' ').capitalize()} ({len(value):,})"
            body.append(_section(heading, _table(list(value)), len(value) <= _OPEN_ROWS))
    return result.status if finished else ending, body


def _picture(run: Run) -> str:
    picture = io.BytesIO()
    try:
        plots.draw(run).savefig(picture, format="png", dpi=150)
    except InputError as error:
        if error.__cause__:
            raise
        return _tag("p", f"There is no picture: {error}")
    data = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="The run, drawn" src="data:image/png;base64,{data}">'


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _section(heading: str, content: str, is_open: bool = True) -> str:
    return f"<details{' open' * is_open}>{_tag('summary', heading)}<div>{content}</div></details>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(_tag(tag, cell) for cell in cells)}</tr>\n"


def _table(records: list[Record]) -> str:
    shown = records[:MOST_ROWS]
    keys = list(dict.fromkeys(key for record in shown for key in record))
    keys = [key for key in keys if any(record.get(key) is not None for record in shown)]
    rows = (_row("td", (_text(key, record.get(key)) for key in keys)) for record in shown)
    more = f"The first {MOST_ROWS:,} are shown; `sdrsearch replay RUN --json --summary` has all."
    table = f"<table>{_row('th', keys)}{''.join(rows)}</table>"
    return table + _tag("p", more) * (len(records) > MOST_ROWS)


def _pairs(values: Mapping[str, Any]) -> str:
    given = {key: v for key, v in values.items() if v is not None and str(v) not in ("[]", "{}")}
    rows = (f"<tr>{_tag('th', k)}{_tag('td', _text(k, v))}</tr>\n" for k, v in given.items())
    return f"<table>{''.join(rows)}</table>"


def _text(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and key.endswith("_hz") and abs(value) < 1e15:
        return format_hz(value)
    if isinstance(value, float):
        return f"{value:.10g}" if value.is_integer() else f"{value:.6g}"
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
