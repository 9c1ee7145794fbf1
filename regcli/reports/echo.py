"""Input rows written out again as CSV, cell for cell, with new columns."""

import csv
from collections.abc import Iterable, Sequence

import numpy as np
import orjson

from regcli.core.text import spreadsheet_text
from regcli.numerics.arrays import Array
from regcli.tables.reader import Parsed


class _Lines(list[str]):
    """csv's lines without their ends. It must write CRLF, or it would not quote a lone CR."""

    def write(self, line: str) -> None:
        self.append(line[:-2])


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    lines = _Lines()
    csv.writer(lines).writerows(rows)
    return "\n".join([*lines, ""]).encode()


def kept_cells(parsed: Parsed, places: list[int] | None) -> list[list[str]]:
    if places is None:
        return parsed.cells()
    return (
        [[row[place] for place in places] for row in parsed.cells()] if places else [[]] * len(parsed.block)
    )


def _texts(column: Array) -> list[bytes]:
    """As CSV cells, empty where there is no value."""
    if column.dtype == object:
        spelt = {label: as_csv([[spreadsheet_text(label or ""), ""]])[:-2] for label in set(column.tolist())}
        return [spelt[label] for label in column.tolist()]
    # orjson writes the same shortest digits as repr, ten times faster.
    numbers = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
    return numbers[1:-1].replace(b"null", b"").split(b",")


def with_columns(parsed: Parsed, places: list[int] | None, columns: list[Array]) -> bytes:
    """`places` chooses the cells to echo; None is all of them."""
    if not len(parsed.block):
        return b""
    texts = list(map(_texts, columns))
    tails = texts[0] if len(texts) == 1 else list(map(b",".join, zip(*texts, strict=True)))
    if places == []:
        return b"\n".join([*(tail or b'""' for tail in tails), b""])  # a blank line would read as no row
    template = b"" if places else parsed.verbatim or b""
    if b"\r" in template:
        template = template.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not template or (b'"' in template and template.count(b"\n") != len(tails)):
        lines = _Lines()
        csv.writer(lines).writerows([*cells, ""] for cells in kept_cells(parsed, places))
        return b"".join(b"%b%b\n" % (line.encode(), tail) for line, tail in zip(lines, tails, strict=True))
    # Each line end becomes a slot for the new cells, so that the rows are never split apart.
    if b"%" in template:
        template = template.replace(b"%", b"%%")
    return template.replace(b"\n", b",%b\n") % tuple(tails)
