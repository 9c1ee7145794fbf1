"""How a text splits into records and cells. A quote opens a cell only at the cell's start, as in Arrow."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regcli.core import limits
from regcli.numerics.arrays import Array

SPACES = " "
"""Any run of spaces and tabs, as a separator."""
GAPS = "  "
"""Two or more spaces, as between aligned cells that may hold single spaces."""
ONE_COLUMN = "\x1f"
"""A separator that text does not hold, so that each line is one cell."""
_CACHED_BYTES = 1 << 18

csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))


class Record(NamedTuple):
    line: int
    """The number of lines before it."""
    cells: list[str]

    @property
    def end(self) -> int:
        """The number of lines up to its end."""
        return self.line + 1 + sum(len(re.findall(r"\r\n|\r|\n", cell)) for cell in self.cells)

    @property
    def filled(self) -> list[str]:
        return [cell for cell in map(str.strip, self.cells) if cell]

    @property
    def is_comment(self) -> bool:
        return bool(self.cells) and re.match(r"#(?!\d|N/A|[A-Z/0]+[!?])|//", self.cells[0]) is not None


def is_among(codes: Array, members: bytes) -> Array:
    """Return a mask of the bytes that are among some others."""
    is_member = np.zeros(256, bool)
    is_member[list(members)] = True
    return np.asarray(is_member[codes])


def positions_of(byte: str, codes: Array) -> Array:
    """Find a byte in a long text. Short stretches keep the masks in the processor's cache."""
    starts = range(0, max(len(codes), 1), _CACHED_BYTES)
    return np.concatenate(
        [start + np.flatnonzero(codes[start : start + _CACHED_BYTES] == ord(byte)) for start in starts]
    )


def _runs(positions: Array) -> tuple[Array, Array]:
    """Return the first of each run of successive positions, and the one after its last."""
    if not len(positions):
        return positions, positions
    breaks = np.flatnonzero(np.diff(positions) > 1)
    return positions[np.append(0, breaks + 1)], positions[np.append(breaks, -1)] + 1


def _bytes_at(codes: Array, positions: Array) -> Array:
    """Return the bytes at some positions. Before and after the text stands a line end."""
    is_within = (positions >= 0) & (positions < len(codes))
    return np.where(is_within, codes.take(positions, mode="clip"), ord("\n"))


def _past_spaces(codes: Array, positions: Array, step: int) -> Array:
    """Move each position backwards (-1) or forwards (1) until it is not on a space."""
    on_space = np.flatnonzero(_bytes_at(codes, positions) == ord(" "))
    if not len(on_space):
        return positions
    starts, stops = _runs(np.flatnonzero(codes == ord(" ")))
    run = np.searchsorted(stops, positions[on_space], side="right")
    positions = positions.copy()
    positions[on_space] = stops[run] if step > 0 else starts[run] - 1
    return positions


@dataclass(frozen=True)
class Quotes:
    """Where a text's quoted cells lie."""

    edges: Array
    """The position of each opening quote, and then the position after its closing one, if it has one."""

    def enclose(self, positions: Array) -> Array:
        """Return a mask of the positions that lie within quotes."""
        return np.asarray(np.searchsorted(self.edges, positions, side="right") & 1 == 1)


@dataclass(frozen=True)
class Dialect:
    sep: str
    padded: bool = False
    """Whether spaces follow the separator, and so may come before an opening quote."""
    newline: bytes = b"\n"

    @property
    def aligned(self) -> bool:
        return self.sep in (SPACES, GAPS)

    @property
    def regular(self) -> Dialect:
        """The dialect of the text that `regularised` returns."""
        return Dialect("\t" if self.aligned else self.sep, newline=self.newline)

    @property
    def _cell_ends(self) -> bytes:
        return (b" \t" if self.aligned else self.sep.encode()) + b"\r\n"

    def records(self, text: str) -> Iterator[Record]:
        if self.aligned or self.padded:
            text = self.regularised(text.encode()).decode()
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=self.regular.sep)
        line = 0
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num

    def quotes(self, data: bytes) -> Quotes:
        """Find the quoted cells, without a loop.

        A doubled quote changes nothing, so only runs of odd length count. One at a cell's start opens a cell,
        or closes the one that is open. Any other leaves none open: it closes one, or is a plain character.
        """
        if b'"' not in data:
            return Quotes(np.empty(0, np.intp))
        codes = np.frombuffer(data, np.uint8)
        starts, stops = _runs(positions_of('"', codes))
        is_odd = (stops - starts) & 1 == 1
        starts = starts[is_odd]
        stops = stops[is_odd]
        before = _past_spaces(codes, starts - 1, step=-1) if self.padded else starts - 1
        starts_cell = is_among(_bytes_at(codes, before), self._cell_ends)
        switches = starts_cell.cumsum()
        switches_at_last_reset = np.maximum.accumulate(np.where(starts_cell, 0, switches))
        leaves_open = (switches - switches_at_last_reset) & 1 == 1
        changes = np.diff(leaves_open, prepend=False)
        return Quotes(np.where(leaves_open, starts, stops)[changes])

    def swallowing_quote(self, data: bytes, quotes: Quotes, line_ends: Array) -> int | None:
        """Return the position of a quote that opens a cell across these line ends, with text after its close.

        Such a cell means that two stray quotes have swallowed the rows between them.
        """
        closings = np.searchsorted(quotes.edges, line_ends, side="right")
        closings = closings[closings < len(quotes.edges)]
        codes = np.frombuffer(data, np.uint8)
        after = quotes.edges[closings]
        if not self.aligned:
            after = _past_spaces(codes, after, step=1)
        strays = closings[~is_among(_bytes_at(codes, after), self._cell_ends)]
        return int(quotes.edges[strays[0] - 1]) if len(strays) else None

    def regularised(self, data: bytes) -> bytes:
        """Drop the spaces after separators, or put one tab in each gap between aligned cells. Lines stay."""
        if not self.aligned and not self.padded:
            return data
        codes = np.frombuffer(data, np.uint8)
        is_blank = codes == ord(" ")
        if self.aligned:
            is_blank |= codes == ord("\t")
        blanks = np.flatnonzero(is_blank)
        starts, stops = _runs(blanks)
        lengths = stops - starts
        is_outside = ~self.quotes(data).enclose(starts)
        follows_an_end = is_among(_bytes_at(codes, starts - 1), self._cell_ends)
        if not self.aligned:
            return np.delete(codes, blanks[np.repeat(is_outside & follows_an_end, lengths)]).tobytes()
        is_margin = is_outside & (follows_an_end | is_among(_bytes_at(codes, stops), b"\r\n"))
        is_wide = (lengths > 1) | (codes[starts] == ord("\t"))
        is_gap = is_outside & ~is_margin & (is_wide | (self.sep == SPACES))
        is_kept = np.ones(len(codes), bool)
        is_kept[blanks] = ~np.repeat(is_margin | is_gap, lengths)
        is_kept[starts[is_gap]] = True
        codes = codes.copy()
        codes[starts[is_gap]] = ord("\t")
        # Between a lone CR and an LF, dropping a line of blanks would join the two into one line end.
        splits_ends = (_bytes_at(codes, starts - 1) == ord("\r")) & (_bytes_at(codes, stops) == ord("\n"))
        is_kept[starts[splits_ends]] = True
        return codes[is_kept].tobytes()
