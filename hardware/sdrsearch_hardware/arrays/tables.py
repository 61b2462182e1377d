"""Tables of power by beam, as CSV, NPY, NPZ or MAT."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdrsearch.errors import InputError
from sdrsearch.files import Row, read_rows

MAX_VALUES = 2**26
MAX_TEXT_VALUES = 2**23  # each takes some 60 bytes until it is a number
ARRAY_SUFFIXES = (".npy", ".npz", ".mat")

_DECIBELS = re.compile(r"(?<![a-z])db(m|i|fs)?(?![a-z])", re.IGNORECASE)
_NOT_A_BEAM = re.compile(r"$|unnamed|angle|az|el|deg|theta|phi|time|date|seq|sweep|row|index|id$")


@dataclass(frozen=True)
class Table:
    names: list[str] | None
    """The header, in lower case, with one name for each column."""
    rows: list[Row]
    path: Path

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    @property
    def says_db(self) -> bool:
        return any(says_db(name) for name in self.names or ())

    def column_named(self, pattern: str) -> int | None:
        return next((i for i, name in enumerate(self.names or ()) if re.match(pattern, name)), None)

    def beam_columns(self) -> list[int]:
        """The columns that the header does not name as something else, by number if numbered."""
        names = self.names or ["beam"] * self.width
        columns = [i for i, name in enumerate(names) if not _NOT_A_BEAM.match(name)]
        found = {i: re.findall(r"-?\d+", names[i].replace("beam-", "")) for i in columns}
        numbered = sorted((int(numbers[0]), i) for i, numbers in found.items() if numbers)
        if len(numbered) < 2:
            return columns
        in_order = [i for _, i in numbered]
        consecutive = (np.diff([number for number, _ in numbered]) == 1).all()
        return in_order if consecutive else sorted(in_order)

    def numbers(self, columns: list[int]) -> NDArray[np.float64]:
        values = np.empty((len(self.rows), len(columns)))
        for place, row in enumerate(self.rows):
            cells = [row.cells[column] for column in columns]
            try:
                values[place] = np.array(cells, dtype=float)
            except ValueError:
                values[place] = [_number(cell) for cell in cells]
            if not np.isfinite(values[place]).all():
                column = columns[int(np.argmin(np.isfinite(values[place])))]
                raise InputError(
                    f"{self.path}, line {row.line}, column {column + 1}: "
                    f"{row.cells[column]!r:.40} is not a number; correct it or drop the row"
                )
        return values


def says_db(name: str) -> bool:
    return _DECIBELS.search(name) is not None


def _number(cell: str) -> float:
    try:
        return float(cell.replace("−", "-").removesuffix("°"))
    except ValueError:
        return np.nan


def _is_data(row: Row) -> bool:
    numbers = sum(np.isfinite(_number(cell)) for cell in row.cells)
    return numbers >= 2 and numbers >= len(row.cells) / 2


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def read_table(path: Path) -> Table:
    """Rows of numbers under an optional title and header."""
    rows, values = [], 0
    for row in read_rows(path):
        rows.append(row)
        values += max(len(row.cells), 8)  # a row itself takes as much as a few values
        if values > MAX_TEXT_VALUES:
            raise InputError(
                f"{path} is over the limit of {MAX_TEXT_VALUES} values or {MAX_TEXT_VALUES // 8} "
                "rows; split it, or save it as NPY"
            )
    first = next((place for place, row in enumerate(rows) if _is_data(row)), None)
    if first is None:
        raise InputError(f"{path} has no rows of numbers; separate them with commas")
    # A header may itself hold numbers: the beams' indices, or angles beside a label.
    top, below = rows[first].cells, rows[first + 1 : first + 2]
    labelled = np.isnan(_number(top[0])) and not any(c.isdigit() for c in top[0])
    named_above = first > 0 and len(rows[first - 1].cells) == len(top)
    if (
        below
        and not named_above
        and (_counts_up(top) or (labelled and (_counts_up(top[1:]) or _is_label(top[0]))))
    ):
        first += 1
    data = rows[first:]
    width = len(data[0].cells)
    for row in data:
        if len(row.cells) != width:
            raise InputError(
                f"{path}, line {row.line} has {len(row.cells)} values and line {data[0].line} "
                f"has {width}; give every row the same columns"
            )
    headers = [row for row in rows[:first] if len(row.cells) > 2 or len(row.cells) == width]
    if headers and len(headers[-1].cells) != width:
        raise InputError(
            f"{path}, line {headers[-1].line} names {len(headers[-1].cells)} columns and line "
            f"{data[0].line} has {width}; name each column once"
        )
    # A row of units may follow the names.
    lines = [row.cells for row in headers[-2:] if len(row.cells) == width]
    names = [" ".join(parts).lower().strip() for parts in zip(*lines, strict=True)]
    return Table(names or None, data, path)


def _is_label(cell: str) -> bool:
    return cell.lower().startswith("beam") or _NOT_A_BEAM.match(cell.lower()) is not None


def linear_power(values: NDArray[np.float64], in_db: bool, source: object) -> NDArray[np.float64]:
    """Power is in dB if its name says so, or if most of it is negative."""
    if in_db or np.median(values) < 0:
        if values.max() > 300:
            raise InputError(f"{source}: {values.max():g} cannot be in dB; check the column names")
        return np.asarray(10 ** (values / 10))
    if values.min() < 0:
        raise InputError(
            f"{source} goes down to {values.min():g}, which linear power cannot; "
            "if the values are in dB, put dB in their names"
        )
    return values


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The numeric arrays of an NPY, NPZ or MAT file, by lower-case name. Nothing is unpickled."""
    try:
        if path.suffix.lower() == ".mat":
            named = _read_mat(path)
        elif path.suffix.lower() == ".npz":
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                _check_size(path, sum(item.file_size for item in archive.zip.infolist()) // 8)
                named = dict(archive)
            _check_size(path, sum(np.size(values) for values in named.values()))
        else:
            mapped = np.lib.format.open_memmap(path, mode="r")
            _check_size(path, mapped.size)
            named = {path.stem: np.array(mapped)}
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{path} is a MAT v7.3 file; save it with save(…, '-v7')") from error
    except (
        OSError,
        ValueError,
        TypeError,
        IndexError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or not plain numbers ({error})"
        raise InputError(f"cannot read {path}: {reason}") from error
    return {
        name.lower(): values
        for name, values in named.items()
        if isinstance(values, np.ndarray) and values.dtype.kind in "iufc" and values.size > 1
    }


def _read_mat(path: Path) -> dict[str, Any]:
    from scipy import io

    with path.open("rb") as file:
        try:
            _check_size(path, sum(int(np.prod(shape)) for _, shape, _ in io.whosmat(file)))
            file.seek(0)
            return dict(io.loadmat(file))
        except io.matlab.MatReadError as error:
            raise ValueError(error) from error


def _check_size(path: Path, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{path} holds {values} values, over the limit of {MAX_VALUES}; split it")
