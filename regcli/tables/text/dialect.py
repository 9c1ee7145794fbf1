"""How a text splits into records and cells, with pandas' rules for quotes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from regcli.core import limits

SPACES = " "
"""Any run of spaces and tabs, as a separator."""
GAPS = "  "
"""Two or more spaces, as between aligned cells that may hold single spaces."""
ONE_COLUMN = "\x1f"
"""A separator that text does not hold, so that each line is one cell."""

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


@dataclass(frozen=True)
class Dialect:
    sep: str
    padded: bool = False
    """Whether spaces follow the separator, and so may come before an opening quote."""
    newline: bytes = b"\n"

    @property
    def aligned(self) -> bool:
        return self.sep in (SPACES, GAPS)

    def records(self, text: str) -> Iterator[Record]:
        lines = io.StringIO(text, newline="")
        if self.aligned:
            reader = csv.reader(self._with_tabs(lines), delimiter="\t")
        else:
            reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=self.padded)
        line = 0
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num

    def _with_tabs(self, lines: Iterable[str]) -> Iterator[str]:
        """Put one tab in place of each gap between aligned cells, outside quotes."""
        gap = r"[ \t]+" if self.sep == SPACES else r"[ \t]{2,}|\t"
        quoted_or_gap = re.compile(f'("[^"]*")|{gap}')
        for line in lines:
            yield quoted_or_gap.sub(lambda match: match[1] or "\t", line.strip(" \t\r\n"))

    @cached_property
    def _balanced(self) -> re.Pattern[bytes]:
        """The pattern of text in which every quoted cell closes. A quote opens a cell only at its start."""
        ends = rb" \t\r\n" if self.aligned else re.escape(self.sep.encode()) + rb"\r\n"
        opening = rb'(?<![^%s])%s"' % (ends, b" *+" if self.padded else b"")
        # Across lines, text after the closing quote means that two stray quotes have swallowed rows.
        closed = rb'(?:[^"]++|"")*+" *+(?![^%s])|(?:[^"\r\n]++|"")*+"' % ends
        plain = b'[^" ]++' if self.padded else b'[^"]++'
        stray = b'[" ]' if self.padded else b'"'
        return re.compile(b"(?:%s|%s(?:%s)|(?!%s)%s)*+" % (plain, opening, closed, opening, stray))

    def balanced_length(self, data: bytes, stop: int) -> int:
        """Return how far `data[:stop]` runs before a quoted cell that it does not close."""
        first_quote = data.find(b'"', 0, stop)
        if first_quote < 0:
            return stop
        line_start = data.rfind(self.newline, 0, first_quote) + 1
        balanced = self._balanced.match(data, line_start, stop)
        assert balanced is not None
        return balanced.end()

    def last_record_end(self, data: bytes, stop: int) -> int:
        """Return where the last whole record in `data[:stop]` ends, or 0 if there is none."""
        while (end := data.rfind(self.newline, 0, max(stop, 0)) + 1) > 0:
            stop = self.balanced_length(data, end)
            if stop == end:
                break
        return end
