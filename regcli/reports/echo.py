"""Input rows written out again as CSV, cell for cell, with new columns."""

import csv
from collections.abc import Iterable, Sequence

import numpy as np
import orjson

from regcli.core.text import spreadsheet_text
from regcli.numerics.arrays import Array
from regcli.tables.reader import Parsed


class _Lines(list[str]):
    """A file that collects csv's lines without their ends.

    csv must be left to write CRLF, or it would not quote a lone CR.
    """

    def write(self, line: str) -> None:
        self.append(line.removesuffix("\r\n"))


def _csv_lines(rows: Iterable[Sequence[object]]) -> list[str]:
    lines = _Lines()
    csv.writer(lines).writerows(rows)
    return lines


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    return "\n".join([*_csv_lines(rows), ""]).encode()


def kept_cells(parsed: Parsed, places: list[int] | None) -> list[list[str]]:
    """Return each row's cells at these places. None keeps them all."""
    if places is None:
        return parsed.cells()
    if not places:
        return [[]] * len(parsed.block)
    return [[row[place] for place in places] for row in parsed.cells()]


def with_columns(parsed: Parsed, places: list[int] | None, columns: list[Array]) -> bytes:
    """Write each row's cells at `places`, and then its values in `columns`. None keeps every cell."""
    if not len(parsed.block):
        return b""
    tails = _joined_cells(columns)
    if places == []:
        return b"\n".join([*(tail or b'""' for tail in tails), b""])  # a blank line would read as no row
    if places is None and (text := _one_line_to_a_row(parsed)):
        return _appended_to_lines(text, tails)
    # The empty last cell gives each line the comma that goes before its tail.
    lines = _csv_lines([*cells, ""] for cells in kept_cells(parsed, places))
    return b"".join(b"%b%b\n" % (line.encode(), tail) for line, tail in zip(lines, tails, strict=True))


def _joined_cells(columns: list[Array]) -> list[bytes]:
    """Write each row's new cells, with commas between them."""
    cells = [_csv_cells(column) for column in columns]
    if len(cells) == 1:
        return cells[0]
    return list(map(b",".join, zip(*cells, strict=True)))


def _csv_cells(column: Array) -> list[bytes]:
    """Write a column of labels or numbers. A cell is empty where there is no value."""
    if column.dtype == object:
        labels = column.tolist()
        cell_of = {label: _label_cell(label) for label in set(labels)}
        return [cell_of[label] for label in labels]
    # orjson writes the same shortest digits as repr, ten times faster.
    numbers = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
    return numbers[1:-1].replace(b"null", b"").split(b",")


def _label_cell(label: str | None) -> bytes:
    # csv would quote an empty cell that stood alone in its row.
    return as_csv([[spreadsheet_text(label or ""), ""]]).removesuffix(b",\n")


def _one_line_to_a_row(parsed: Parsed) -> bytes | None:
    """Return the input's own text, if it was kept and no quoted cell in it holds a line break."""
    text = parsed.verbatim
    if not text:
        return None
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b'"' in text and text.count(b"\n") != len(parsed.block):
        return None
    return text


def _appended_to_lines(text: bytes, tails: list[bytes]) -> bytes:
    """Make each line's end a slot for its tail, so that the rows are never split apart."""
    if b"%" in text:
        text = text.replace(b"%", b"%%")
    return text.replace(b"\n", b",%b\n") % tuple(tails)
