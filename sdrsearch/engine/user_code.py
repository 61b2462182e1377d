"""Classes and functions that a user names as `module:Name` or `file.py:Name`."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

from sdrsearch.errors import InputError, SdrsearchError


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """Report a failure in the user's code in one line, with its place."""
    try:
        yield
    except SdrsearchError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        ours = "importlib" in frame.filename or Path(frame.filename).parent == Path(__file__).parent
        place = "" if ours else f" ({frame.filename}, line {frame.lineno})"
        raise InputError(f"{name} failed: {type(error).__name__}: {error}{place}") from error


def load_named(name: str) -> Any:
    """The object that `module:Name` or `file.py:Name` names."""
    source, _, attribute = name.rpartition(":")
    if not source or not attribute.isidentifier():
        raise InputError(f"cannot read {name!r}; write it as file.py:Name or module:Name")
    if source.endswith(".py"):
        path = Path(source).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"{name}: there is no file {path}")
        with users_code(name):
            module = _run_file(path, path.stat().st_mtime_ns)
    else:
        with users_code(name):
            module = import_module(source)
    if not hasattr(module, attribute):
        raise InputError(f"{name}: {source} defines no {attribute}")
    return getattr(module, attribute)


@cache
def _run_file(path: Path, changed_ns: int) -> ModuleType:
    name = f"sdrsearch_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)  # dataclasses look themselves up
    spec.loader.exec_module(module)
    return module
