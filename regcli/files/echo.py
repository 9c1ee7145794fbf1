"""Input rows written out again as CSV, cell for cell, with new columns."""

import csv
from collections.abc import Iterable, Sequence

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.text import spreadsheet_text
from regcli.files.reader import Parsed


class _Lines(list[str]):
    def write(self, line: str) -> None:
        self.append(line[:-2])


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    # The writer quotes a lone CR only if its line end has one, so it writes CRLF, which is then cut.
    lines = _Lines()
    csv.writer(lines).writerows(rows)
    return "\n".join([*lines, ""]).encode()


def kept_cells(parsed: Parsed, places: list[int] | None) -> list[list[str]]:
    if places is None:
        return parsed.cells()
    return (
        [[row[place] for place in places] for row in parsed.cells()] if places else [[]] * len(parsed.block)
    )


def _texts(column: Array, quote: bool) -> list[str]:
    if column.dtype == object:
        spelt = {label: spreadsheet_text(label or "") for label in set(column.tolist())}
        if quote:
            spelt = {label: as_csv([[text, ""]])[:-2].decode() for label, text in spelt.items()}
        return [spelt[label] for label in column.tolist()]
    texts = list(map(repr, column.tolist()))
    for row in np.flatnonzero(np.isnan(column)).tolist():
        texts[row] = ""
    return texts


def with_columns(parsed: Parsed, places: list[int] | None, columns: list[Array]) -> bytes:
    """`places` chooses the cells to echo; None is all of them."""
    if not len(parsed.block):
        return b""
    if places or (places is None and parsed.verbatim is None):
        added = zip(*(_texts(column, quote=False) for column in columns), strict=True)
        return as_csv([*cells, *new] for cells, new in zip(kept_cells(parsed, places), added, strict=True))
    texts = [_texts(column, quote=True) for column in columns]
    tails = texts[0] if len(texts) == 1 else list(map(",".join, zip(*texts, strict=True)))
    if places is not None or parsed.verbatim is None:
        return "\n".join(
            [*(tail or '""' for tail in tails), ""]
        ).encode()  # a blank line would read as no row
    # Each line end becomes a slot for the new cells, so that the rows are never split apart.
    template = parsed.verbatim
    if b"\r" in template:
        template = template.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"%" in template:
        template = template.replace(b"%", b"%%")
    return template.replace(b"\n", b",%b\n") % tuple("\n".join(tails).encode().split(b"\n"))
