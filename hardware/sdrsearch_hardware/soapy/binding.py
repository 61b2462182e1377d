"""SoapySDR's Python binding, which has no wheel and so is rarely in a virtual environment."""

import atexit
import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from sdrsearch.errors import RadioError

RX = 1  # SOAPY_SDR_RX

_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
SYSTEM_FOLDERS = (
    "/usr/lib/python3/dist-packages",
    f"/usr/local/lib/{_PYTHON}/dist-packages",
    *(
        f"{prefix}/{_PYTHON}/site-packages"
        for prefix in ("/usr/local/lib", "/usr/lib64", "/usr/lib", "/opt/homebrew/lib")
    ),
)
_INSTALL = (
    "  Debian, Ubuntu, Raspberry Pi: "
    "sudo apt-get install --no-install-recommends python3-soapysdr\n"
    "  conda: conda install -c conda-forge soapysdr"
)
_LOG_LEVELS = {1: logging.CRITICAL, 2: logging.CRITICAL, 3: logging.ERROR, 4: logging.WARNING}
_listening = threading.local()


@cache
def load() -> Any:
    """The SoapySDR module, from this environment or else from the system's own Python."""
    try:
        # conda's build warns as it loads, and crashes later if that warning was made an error.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if "SoapySDR" not in sys.modules and find_spec("SoapySDR") is None:
                _import_from_system()
            soapy = import_module("SoapySDR")
    except (ImportError, OSError) as error:
        raise RadioError(
            f"SoapySDR does not load ({error}); install it again:\n{_INSTALL}"
        ) from error
    soapy.registerLogHandler(_log)
    atexit.register(soapy.registerLogHandler, None)
    return soapy


def _import_from_system() -> None:
    """Take the binding's two modules and nothing else, so the system's numpy stays out."""
    folders = [folder for folder in SYSTEM_FOLDERS if Path(folder, "SoapySDR.py").is_file()]
    if not folders:
        raise RadioError(f"SoapySDR is not installed; install it:\n{_INSTALL}")
    for folder in folders:
        specs = [PathFinder.find_spec(name, [folder]) for name in ("_SoapySDR", "SoapySDR")]
        if all(specs):
            for spec in specs:
                assert spec and spec.loader
                module = sys.modules[spec.name] = module_from_spec(spec)
                spec.loader.exec_module(module)
            return
    raise RadioError(
        f"the SoapySDR in {folders[0]} was built for another Python than this {_PYTHON}; "
        "make the environment with the system's Python, or use conda:\n"
        "  /usr/bin/python3 -m venv .venv\n"
        "  conda install -c conda-forge soapysdr"
    )


def _log(level: int, message: str) -> None:
    severity = _LOG_LEVELS.get(level, logging.DEBUG)
    errors = getattr(_listening, "errors", None)
    if errors is not None and severity >= logging.ERROR:
        errors.append(message)
    else:
        logging.getLogger("SoapySDR").log(severity, "SoapySDR: %s", message)


@contextmanager
def logged_errors() -> Iterator[list[str]]:
    """The errors that modules log meanwhile. Some report a failure in no other way."""
    outer = getattr(_listening, "errors", None)
    _listening.errors = errors = list[str]()
    try:
        yield errors
    finally:
        _listening.errors = outer


@contextmanager
def failing_as(problem: str) -> Iterator[None]:
    """Turn what the binding makes of a C++ exception into a RadioError."""
    try:
        yield
    except RuntimeError as error:
        raise RadioError(f"{problem}: {error}; check its cable and power") from error
