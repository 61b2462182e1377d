import os
import tracemalloc
from pathlib import Path

import pytest

from sdrsearch import InputError
from sdrsearch.files import MAX_TABLE_BYTES, Strict, read_rows, read_text, read_toml


class Settings(Strict):
    gain_db: float


def saved(content):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path("file")


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,2\n",
        "\ufeffa,b\r\n\r\n1.5, 2,,\r\n",
        "sep=;\na;b\n1,5;2\n;\n",
        '# a note\n"a"\t"b"\n1,5\t2',
    ],
)
def test_tables_as_people_save_them(text):
    assert [row.cells for row in read_rows(saved(text))] == [["a", "b"], ["1.5", "2"]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("gain_dB = 3", "did you mean gain_db"),
        ("gain_db = 3\nloudness = 3", r"unknown key loudness \(the keys here are gain_db\)"),
        ("# to do\n", "is empty; set one of gain_db"),
        ("gain_db = 3,5", "line 1"),
        ("gain_db =\xa03", "no-break spaces"),
        ("gain_db = nan", "finite"),
        ("gain_db = " + "[" * 5000, "too deeply"),
        ("gain_db = 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_toml_names_the_cause(content, expected):
    with pytest.raises(InputError, match=expected):
        read_toml(saved(content), Settings)


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_text(saved("x" * (2**20 + 1)), 2**20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" + ".a" * 100_000 + " = 1", "dotted parts"),
        ("[a" + ' . "a"' * 100_000 + "]", "dotted parts"),
        ("a = " + "9" * 5000, "number of 1000 characters"),
        ("a = [" + "1," * 500_000 + "]", "too many values"),
        ("#" * (4 * 2**20 + 1), "limit of 4 MiB"),
        ("".join(f"k{n} = 1\n" for n in range(2000)), "2,000 faults"),
        ("a = " + "[" * 100_000, "too deeply"),
    ],
    ids=["key", "table", "number", "values", "size", "keys", "nesting"],
)
def test_toml_beyond_reason_is_refused(tmp_path, text, message):
    (path := tmp_path / "x.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_toml(path, Strict)


def test_a_table_is_read_as_a_stream(tmp_path):
    (path := tmp_path / "x.csv").write_text(("1" * 999 + ",2\n") * 10_000)
    tracemalloc.start()
    assert sum(1 for _ in read_rows(path)) == 10_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    os.truncate(path, MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        next(read_rows(path))


def test_a_header_written_as_a_comment_is_kept():
    rows = read_rows(saved("# made today\n# angle,beam_0_db\n-10,3\n# half way,there\n10,4\n"))
    assert [row.cells for row in rows] == [["angle", "beam_0_db"], ["-10", "3"], ["10", "4"]]


def test_a_failed_formula_is_not_a_comment():
    rows = read_rows(saved("a,b\n#DIV/0!,3\n1,2\n"))
    assert [row.cells[0] for row in rows] == ["a", "#DIV/0!", "1"]
