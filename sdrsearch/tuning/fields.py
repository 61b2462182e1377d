"""Numbers inside what other programs wrote."""

import difflib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from sdrsearch.errors import InputError


def parse_json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not JSON: {error}") from error
    except RecursionError as error:
        raise InputError(f"{source} nests its values too deeply") from error


def fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value within JSON, in order, under a name like "end.streams.0.bytes"."""
    stack = [("", value)]
    while stack:
        name, value = stack.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            stack += reversed([(f"{name}.{key}" if name else str(key), v) for key, v in items])
        else:
            yield name, value


def hint(name: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not among `known`."""
    names = list(known)[:2000]
    near = difflib.get_close_matches(name, names, n=1)
    return f"did you mean {near[0]}?" if near else f"there are: {', '.join(names) or 'none':.300}"
