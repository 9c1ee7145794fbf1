"""Where a text's table starts and how it is laid out, worked out once from the first lines."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from itertools import filterfalse, islice, pairwise

from regcli.core.options.groups import ReadingOptions
from regcli.core.options.values import Lines
from regcli.tables.columns import Marks
from regcli.tables.dates import looks_like_date
from regcli.tables.numbers import is_number
from regcli.tables.text.dialect import GAPS, ONE_COLUMN, SPACES, Dialect, Record

_PROBE_ROWS = 120


@dataclass
class Layout:
    dialect: Dialect
    marks: Marks
    width: int
    numeric: list[int]
    """The columns that mostly hold numbers or dates."""
    ignored: Lines
    header: list[str] | None = None
    start: int = 0
    """The number of lines before the first row of data."""
    preamble: list[Record] = field(default_factory=list)

    def _under_numbers(self, row: Record) -> list[str]:
        return self.marks.present([row.cells[i] for i in self.numeric if i < len(row.cells)], numeric=True)

    def figures(self, row: Record) -> list[str]:
        return list(filter(is_value, self._under_numbers(row)))

    def words(self, row: Record) -> list[str]:
        """What stands where figures should."""
        return list(filterfalse(is_value, self._under_numbers(row)))

    def is_row(self, row: Record) -> bool:
        return len(row.cells) == self.width and not self.words(row)

    def ignoring(self, lines: str) -> str:
        """The option to type, with what it already says."""
        return f"--ignore-lines {shlex.quote(self.ignored.with_more(lines))}"


def is_value(cell: str) -> bool:
    return is_number(cell) or looks_like_date(cell.strip())


def find_layout(text: str, options: ReadingOptions, marks: Marks) -> Layout | None:
    """The reading that best resembles a table, or None if the text is blank."""
    newline = b"\r" if text.count("\r") > 2 * text.count("\n") else b"\n"
    declared = re.match(r'"?sep=([^"\r\n])"?[,;]*[\r\n]', text)
    first_line = options.skip_rows if options.skip_rows is not None else int(bool(declared))
    given = options.sep or (declared[1] if declared and declared[1].isascii() else None)
    separators = [given] if given else [sep for sep in ("\t", ";", "|", ",", SPACES, GAPS) if sep in text]
    readings: list[tuple[float, Layout]] = []
    unquoted = re.sub('"[^"]*"', '""', text)
    for sep in separators if given else [*separators, ONE_COLUMN]:
        if sep in (SPACES, GAPS, ONE_COLUMN) and any(score >= 1.9 for score, _ in readings):
            break
        padded = sep not in (SPACES, GAPS) and unquoted.count(sep + " ") > unquoted.count(sep) / 2
        dialect = Dialect(sep, padded, newline)
        records = _probe(dialect, text, first_line)
        if records and (layout := _lay_out(dialect, records, options, marks)):
            readings.append((_resemblance(layout, records), layout))
            if readings[-1][0] >= 2.25 and sep != ",":  # a clear table; commas may yet be decimal marks
                break
    return max(readings, key=lambda reading: reading[0])[1] if readings else None


def _probe(dialect: Dialect, text: str, first_line: int) -> list[Record]:
    """The first records that hold anything. Comments may be many, and do not count."""
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=first_line) if first_line else [text]
    body = lines[-1] if len(lines) > first_line else ""
    records, rows = [], 0
    for line, cells in islice(dialect.records(body), 20_000):
        if any(map(str.strip, cells)):
            records.append(Record(line + first_line, cells))
            rows += not records[-1].is_comment
            if rows >= _PROBE_ROWS:
                break
    return records


def _resemblance(layout: Layout, records: list[Record]) -> float:
    """A table has a header, rows of one width, and numbers."""
    rows = [row for row in records if row.line >= layout.start]
    even = sum(
        1 if len(row.cells) == layout.width else 0.6 * (1 < len(row.cells) < layout.width) for row in rows
    )
    values = len(layout.numeric) / layout.width
    if layout.dialect.sep == ONE_COLUMN:
        header = "".join(layout.header or "")
        if re.search(r"[,;\t|]", re.sub(r"\(.*\)", "", header)) or not values:
            return 0.1
    elif layout.width == 1 or (layout.dialect.aligned and not values):
        return 0.0
    return (layout.header is not None) + (even / len(rows) if rows else 1) + values / 2


def _lay_out(dialect: Dialect, records: list[Record], options: ReadingOptions, marks: Marks) -> Layout | None:
    rows = [record for record in records if not record.is_comment]
    if len(rows) <= len(records) / 2 and not all(record.is_comment for record in records[:3]):
        rows = records  # values such as #1 or #ff0000, rather than comments
    rows = rows or records
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width] * (1 if width > 1 else 0.3), width))
    body = [row for row in rows[1:] if len(row.cells) == usual] or rows
    body = body[len(body) // 4 :][:: max(1, len(body) * usual // 2000)]
    filled = [marks.present([row.cells[i] for row in body if i < len(row.cells)], True) for i in range(usual)]
    numeric = [i for i, cells in enumerate(filled) if 2 * sum(map(is_value, cells[:9])) > len(cells[:9])]
    layout = Layout(dialect, marks, usual, numeric, options.ignore_lines or Lines())
    header, first = _find_start(layout, records, rows, filled)
    if options.skip_rows is not None:
        header, first = _uncommented(records[0], layout), records[0]
    elif options.no_header:
        first = header if header and header in rows else first
    if header and not options.no_header:
        layout.header = _padded_header(header.cells, [row for row in rows if row.line > header.line], layout)
        layout.width = len(layout.header)
    layout.start = header.end if header and layout.header else first.line
    layout.preamble = [record for record in records if record.line < layout.start]
    return layout


def _find_start(
    layout: Layout, records: list[Record], rows: list[Record], columns: list[list[str]]
) -> tuple[Record | None, Record]:
    """The header, if there is one, and else the first row. Nothing that is a full row lies above either."""
    full = [row for row in rows[:60] if _is_full(row, sum(map(bool, columns)))] or rows[:1]
    if not layout.numeric:
        return full[0], full[0]
    headings: list[Record] = []
    for row in full:
        figures, words = layout.figures(row), layout.words(row)
        if _names_by_figures(row, layout, columns) if figures else words or not headings:
            headings.append(row)
        elif not words:
            break
    if not headings:
        first = next(row for row in rows if row is full[0] or (layout.is_row(row) and layout.figures(row)))
        comment = next((record for record in reversed(records) if record.line < first.line), None)
        if comment and comment.is_comment:  # as numpy writes a header
            for named in (_uncommented(comment, layout), comment):
                if len(named.cells) == layout.width and layout.words(named):
                    return named, first
        return first if layout.words(first) else None, first
    fullest = max(min(len(row.filled), layout.width) for row in headings)
    *above, header = (row for row in headings if len(row.filled) >= fullest)
    while above and above[-1].end == header.line:  # of adjacent lines of words, the first
        header = above.pop()
    return header, header


def _is_full(row: Record, used: int) -> bool:
    filled = row.filled
    if filled[0].endswith((":", "：")) and len(filled) < 3 and not filled[-1].endswith(":"):
        return False  # as in "Year:,2020"
    beside_an_index = used == len(row.cells) == 2 and bool(row.cells[1].strip())
    return beside_an_index or len(filled) >= max(0.6 * used, min(used, 2))


def _names_by_figures(row: Record, layout: Layout, columns: list[list[str]]) -> bool:
    """Years, dates and evenly spaced whole numbers can name columns, if something else stands below."""
    figures, below = layout.figures(row), [cell for i in layout.numeric for cell in columns[i][:9]]
    if all(map(_is_period, figures)) and not all(map(_is_period, below)):
        return len(figures) > 1 or not layout.words(row)
    if len(figures) < 2 or not all(re.fullmatch("[0-9]{1,8}", figure) for figure in figures):
        return False
    steps, unlike = {int(b) - int(a) for a, b in pairwise(figures)}, not all(map(str.isdigit, below))
    led = 0 not in layout.numeric and row.cells[0].strip() not in columns[0]
    counts = figures[:2] == ["0", "1"] and (unlike or not row.cells[0] or len(figures) > 3)
    spaced = led and ((_is_period(figures[0]) and steps <= {1, -1}) or (len(figures) > 2 and unlike))
    return len(steps) == 1 and 0 not in steps and (counts or spaced)


def _uncommented(record: Record, layout: Layout) -> Record:
    name, *others = record.cells
    if name == "#" and layout.dialect.aligned:
        return Record(record.line, others)
    return Record(record.line, [re.sub(r"^# (?!of )", "", name), *others])


def _padded_header(names: list[str], rows: list[Record], layout: Layout) -> list[str]:
    """Rows may be wider than the header by a trailing separator, or by R's row names."""
    full = [row.cells for row in rows if len(row.cells) == layout.width]
    if not any(cell.strip() for cells in full for cell in cells[len(names) :]):
        return names + [""] * (layout.width - len(names))
    firsts = [cells[0] for cells in full]
    # In a comma file, one cell too many is more likely a decimal comma.
    named = layout.width == len(names) + 1 and len(set(firsts)) == len(firsts) and layout.dialect.sep != ","
    counted = all(first.isdigit() for first in firsts) or not any(map(is_number, firsts))
    return ["", *names] if named and counted else names


def _is_period(cell: str) -> bool:
    return re.fullmatch(r"(18|19|20)[0-9]{2}", cell) is not None or looks_like_date(cell)
