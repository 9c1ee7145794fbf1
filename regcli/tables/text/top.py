"""The lines between the supposed header and the first row of figures: units, questions or settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from regcli.tables.text.dialect import Record
from regcli.tables.text.layout import Layout


@dataclass(frozen=True)
class Top:
    layout: Layout
    lines: list[Record]
    """They have words where figures belong. Most tables have none."""
    first_row: Record | None
    is_unlike_the_rows: bool
    """Whether the lines have no figures, and share no label with the rows below."""

    @staticmethod
    def of(layout: Layout, rows: Sequence[Record], columns: Sequence[Sequence[str]]) -> Top:
        """`rows` are the first below the header, and `columns` have the same cells."""
        lines = list(takewhile(layout.words, rows))
        count = len(lines)
        is_unlike = bool(lines and layout.header) and not any(map(layout.has_figures, lines))
        if is_unlike:
            is_unlike = all(set(filter(None, cells[:count])).isdisjoint(cells[count:]) for cells in columns)
        return Top(layout, lines, rows[count] if count < len(rows) else None, is_unlike)

    def has_line(self, line: int) -> bool:
        return any(record.line + 1 == line for record in self.lines)

    @property
    def other_starts(self) -> str:
        """The options that would start the table elsewhere, as the end of a sentence."""
        advice = ""
        if self.lines and len(self.lines[-1].filled) == self.layout.width > 1:
            last = self.lines[-1]
            if not self.layout.has_figures(last):
                advice = f"; if line {last.line + 1} is the header, --skip-rows {last.line}"
        if self.first_row:
            advice += f"; if no line is the header, --skip-rows {self.first_row.line} --no-header"
        return advice
