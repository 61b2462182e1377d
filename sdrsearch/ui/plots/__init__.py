"""One figure for each kind of run."""

from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from sdrsearch.errors import InputError
from sdrsearch.files import writing
from sdrsearch.jobs import known_kind, understood
from sdrsearch.runs.journal import Run


def draw(run: Run) -> Figure:
    with understood(run):
        figure: Figure = import_module(f"sdrsearch.ui.plots.{known_kind(run)}").draw(run)
    return figure


def check_picture_path(path: Path) -> None:
    """Refuse a picture that cannot be written, before any radio time is spent."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"--plot {path}: end the name with .png, .svg, .pdf or .jpg")
    if path.exists():
        raise InputError(f"--plot {path} already exists and is kept; choose another name")


def save(figure: Figure, path: Path) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)
