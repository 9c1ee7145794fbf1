"""Cutting text into records, against the standard library's csv module."""

import csv
import io

import numpy as np
import pytest

import regcli
from regcli.core.errors import DataError
from regcli.tables.text.chunks import whole_records
from regcli.tables.text.dialect import GAPS, SPACES, Dialect


@pytest.mark.parametrize("padded", [False, True])
def test_random_quotes_and_line_ends_are_cut_as_csv_cuts_them(padded):
    random = np.random.default_rng(0)
    dialect = Dialect(",", padded)
    compared = 0
    for _ in range(1500):
        text = "".join(random.choice(['"', '"', ",", "a", " ", "\n", "\r\n", "\r"], 14)) + "\n"
        try:
            chunk = whole_records(text.encode(), dialect, "text", 1, is_all=True)
        except DataError:
            continue
        reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=padded)
        last_lines = [reader.line_num for _ in reader]
        assert chunk.lines.tolist() == [1 + line for line in [0, *last_lines[:-1]]], text
        compared += 1
    assert compared > 500


@pytest.mark.parametrize(
    ("sep", "text", "rows"),
    [
        (SPACES, '  a\t b  "c  d" \r\n 1 2 3\n', [["a", "b", "c  d"], ["1", "2", "3"]]),
        (GAPS, "New York   1  2\n  Oslo\t3   4 \n", [["New York", "1", "2"], ["Oslo", "3", "4"]]),
    ],
)
def test_aligned_cells(sep, text, rows):
    assert [record.cells for record in Dialect(sep).records(text)] == rows


def test_a_line_break_in_a_cell_keeps_later_line_numbers(tmp_path, small_blocks):
    small_blocks()
    rows = ['"rang\ntwice",1,2' if number % 7 == 0 else f"ok,{number},{number % 5}" for number in range(300)]
    text = "\n".join(["remark,x,y", *rows, "ok,oops,3", "ok,1,1"])
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(regcli.DataError, match=f"line {text.count('\n')}: 'oops'"):
        regcli.fit(tmp_path / "t.csv", features="x")


def test_only_odd_records_are_looked_at_singly(tmp_path, monkeypatch):
    from regcli.tables.text.chunks import Chunk

    looked_at = []
    record = Chunk.record
    monkeypatch.setattr(Chunk, "record", lambda *arguments: looked_at.append(1) or record(*arguments))
    rows = [f'"SO-{number}","a, b\nc",{number % 89},{number % 7}' for number in range(20_000)]
    rows[5000:5000] = ["# a comment", "", "order,remark,x,y", "SO-0,,NA ,1,,"]
    (tmp_path / "t.csv").write_text("\n".join(["order,remark,x,y", *rows]))
    assert regcli.fit(tmp_path / "t.csv", features="x").to_dict()["n"] == 20_000
    assert len(looked_at) < 30


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
def test_only_a_column_with_an_odd_cell_is_read_as_text(tmp_path, monkeypatch, small_blocks, sep, decimal):
    from regcli.tables import convert

    small_blocks(block=10**6)
    as_text = set()
    from_text = convert._numbers_from_text

    def spy(cells, column, *others):
        as_text.add(column.name)
        return from_text(cells, column, *others)

    monkeypatch.setattr(convert, "_numbers_from_text", spy)
    values = np.random.default_rng(0).normal(size=(300, 3)).round(2)
    rows = [[str(value).replace(".", decimal) for value in row] for row in values.tolist()]
    rows[200][0] = " NA "
    rows[201][1] = "NA"
    (tmp_path / "t.csv").write_text("\n".join(map(sep.join, [["a", "b", "y"], *rows])))
    kept = np.delete(values, [200, 201], axis=0)
    expected = np.linalg.lstsq(np.column_stack([np.ones(298), kept[:, :2]]), kept[:, 2])[0]
    assert regcli.fit(tmp_path / "t.csv").coefficients.estimate.to_numpy() == pytest.approx(expected)
    assert as_text == {"a"}
