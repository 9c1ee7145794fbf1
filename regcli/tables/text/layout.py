"""Where a text's table starts and how it is laid out, worked out once from the first lines."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import filterfalse, islice, pairwise

from regcli.core.options.groups import ReadingOptions
from regcli.core.options.values import Lines
from regcli.tables.columns import Marks
from regcli.tables.dates import looks_like_date
from regcli.tables.numbers import are_plain, is_number
from regcli.tables.text.dialect import GAPS, ONE_COLUMN, SPACES, Dialect, Record

_PROBE_ROWS = 120
_PROBE_RECORDS = 20_000
_ROWS_NEAR_THE_TOP = 60
"""A header is looked for among this many rows."""
_CELLS_TO_JUDGE_BY = 9
"""This many of a column's cells tell whether it holds figures."""
_LIKELY_TABLE = 1.9
"""With this resemblance, a real separator is believed, and spaces are not tried."""
_CLEAR_TABLE = 2.25
"""With this resemblance, no other separator is tried."""


@dataclass(frozen=True)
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
    """The records above the first row of data, the header among them."""

    def _under_numbers(self, row: Record) -> list[str]:
        return [row.cells[position] for position in self.numeric if position < len(row.cells)]

    def figures(self, row: Record) -> list[str]:
        """Return the numbers and dates that a record has in the numeric columns."""
        return list(filter(is_value, self.marks.present(self._under_numbers(row), numeric=True)))

    def has_figures(self, row: Record) -> bool:
        cells = self._under_numbers(row)
        return any(is_value(cell) and not self.marks.is_missing(cell, numeric=True) for cell in cells)

    def words(self, row: Record) -> list[str]:
        """Return whatever else stands in the numeric columns, gaps aside."""
        cells = self._under_numbers(row)
        if are_plain(cells, "."):  # a row may have many thousand cells
            return []
        return list(filterfalse(is_value, self.marks.present(cells, numeric=True)))

    def is_row(self, row: Record) -> bool:
        return len(row.cells) == self.width and not self.words(row)

    def ignoring(self, lines: str) -> str:
        """Return the option that ignores these lines, as well as those that it already does."""
        return f"--ignore-lines {shlex.quote(self.ignored.with_more(lines))}"


def is_value(cell: str) -> bool:
    return is_number(cell) or looks_like_date(cell.strip())


def find_layout(text: str, options: ReadingOptions, marks: Marks) -> Layout | None:
    """Try each separator, and return the reading that best resembles a table. Blank text gives None."""
    newline = b"\r" if text.count("\r") > 2 * text.count("\n") else b"\n"
    declared = re.match(r'"?sep=([^"\r\n])"?[,;]*[\r\n]', text)  # as Excel writes it
    first_line = options.skip_rows
    if first_line is None:
        first_line = 1 if declared else 0
    if options.sep:
        separators = [options.sep]
    elif declared and declared[1].isascii():
        separators = [declared[1]]
    else:
        separators = [*(sep for sep in ("\t", ";", "|", ",", SPACES, GAPS) if sep in text), ONE_COLUMN]

    unquoted = re.sub('"[^"]*"', '""', text)
    best = None
    best_score = -1.0
    for sep in separators:
        if sep in (SPACES, GAPS, ONE_COLUMN) and best_score >= _LIKELY_TABLE:
            break
        padded = sep not in (SPACES, GAPS) and unquoted.count(sep + " ") > unquoted.count(sep) / 2
        dialect = Dialect(sep, padded, newline)
        records = _probe(dialect, text, first_line)
        if not records:
            continue
        layout = _lay_out(dialect, records, options, marks)
        score = _resemblance(layout, records)
        if score > best_score:
            best = layout
            best_score = score
        if score >= _CLEAR_TABLE and sep != ",":  # commas may yet be decimal marks
            break
    return best


def _probe(dialect: Dialect, text: str, first_line: int) -> list[Record]:
    """Return the first records that hold anything. Comments may be many, and do not count to the limit."""
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=first_line) if first_line else [text]
    body = lines[-1] if len(lines) > first_line else ""
    records = []
    row_count = 0
    for line, cells in islice(dialect.records(body), _PROBE_RECORDS):
        if not any(map(str.strip, cells)):
            continue
        record = Record(line + first_line, cells)
        records.append(record)
        if not record.is_comment:
            row_count += 1
        if row_count >= _PROBE_ROWS:
            break
    return records


def _resemblance(layout: Layout, records: list[Record]) -> float:
    """Score how like a table a reading is: 1 for a header, up to 1 for even rows, up to 0.5 for numbers."""
    if layout.dialect.sep == ONE_COLUMN:
        header = re.sub(r"\(.*\)", "", "".join(layout.header or ""))
        if re.search(r"[,;\t|]", header) or not layout.numeric:
            return 0.1
    elif layout.width == 1 or (layout.dialect.aligned and not layout.numeric):
        return 0.0
    header_score = 0 if layout.header is None else 1
    fits = [_fit_of_width(len(row.cells), layout) for row in records if row.line >= layout.start]
    evenness = sum(fits) / len(fits) if fits else 1
    share_numeric = len(layout.numeric) / layout.width
    return header_score + evenness + share_numeric / 2


def _fit_of_width(cells: int, layout: Layout) -> float:
    """Score a row's number of cells. Between real separators, a short row may have left off its last gaps."""
    if cells == layout.width:
        return 1
    return 0.6 if 1 < cells < layout.width and not layout.dialect.aligned else 0.0


def _lay_out(dialect: Dialect, records: list[Record], options: ReadingOptions, marks: Marks) -> Layout:
    """Read the records as a table: find its width, its numeric columns, and then its header."""
    rows = _without_comments(records)
    width = _usual_width(rows)
    columns = _typical_cells(rows, width, marks)
    numeric = [position for position, cells in enumerate(columns) if _is_mostly_figures(cells)]
    layout = Layout(dialect, marks, width, numeric, options.ignore_lines or Lines())

    if options.skip_rows is None:
        header, first_row = _find_start(layout, records, rows, columns)
        if options.no_header and header and header in rows:
            first_row = header
    else:
        header = _uncommented(records[0], layout)
        first_row = records[0]

    start = first_row.line
    if header and not options.no_header:
        names = _padded_header(header.cells, [row for row in rows if row.line > header.line], layout)
        layout = replace(layout, header=names, width=len(names))
        if names:
            start = header.end
    return replace(layout, start=start, preamble=[record for record in records if record.line < start])


def _without_comments(records: list[Record]) -> list[Record]:
    rows = [record for record in records if not record.is_comment]
    opens_with_comments = all(record.is_comment for record in records[:3])
    if len(rows) <= len(records) / 2 and not opens_with_comments:
        return records  # values such as #1 or #ff0000, rather than comments
    return rows or records


def _usual_width(rows: list[Record]) -> int:
    """Return the commonest number of cells. Lone cells count for less, since they may be titles or notes."""
    counts = Counter(len(row.cells) for row in rows)
    votes = {width: count if width > 1 else 0.3 * count for width, count in counts.items()}
    return max(votes, key=lambda width: (votes[width], width))


def _typical_cells(rows: list[Record], width: int, marks: Marks) -> list[list[str]]:
    """Return some filled cells of each column, from rows far enough down not to be headings."""
    body = [row for row in rows[1:] if len(row.cells) == width] or rows
    stride = max(1, len(body) * width // 2000)
    body = body[len(body) // 4 :: stride]
    return [
        marks.present([row.cells[position] for row in body if position < len(row.cells)], numeric=True)
        for position in range(width)
    ]


def _is_mostly_figures(cells: list[str]) -> bool:
    probes = cells[:_CELLS_TO_JUDGE_BY]
    return len(list(filter(is_value, probes))) > len(probes) / 2


def _find_start(
    layout: Layout, records: list[Record], rows: list[Record], columns: list[list[str]]
) -> tuple[Record | None, Record]:
    """Return the header, if there is one, and the record at which to start if there is none.

    Nothing that is a full row lies above either.
    """
    used_columns = len([cells for cells in columns if cells])
    full = [row for row in rows[:_ROWS_NEAR_THE_TOP] if _is_full(row, used_columns)] or rows[:1]
    if not layout.numeric:
        return full[0], full[0]
    headings = _possible_headers(full, layout, columns)
    if headings:
        header = _best_header(headings, layout.width)
        return header, header
    first_row = next(
        row for row in rows if row is full[0] or (layout.is_row(row) and layout.has_figures(row))
    )
    header_above = _header_in_comment(records, first_row, layout)
    if header_above:
        return header_above, first_row
    if layout.words(first_row):
        return first_row, first_row
    return None, first_row


def _possible_headers(full: list[Record], layout: Layout, columns: list[list[str]]) -> list[Record]:
    """Return those of the full rows, above the first row of data, that could name the columns."""
    headings: list[Record] = []
    for row in full:
        has_words = bool(layout.words(row))
        if layout.has_figures(row):
            could_name = _names_by_figures(row, layout, columns)
        else:
            could_name = has_words or not headings
        if could_name:
            headings.append(row)
        elif not has_words:
            break
    return headings


def _best_header(headings: list[Record], width: int) -> Record:
    """Return the last of the fullest headings; but of adjacent lines of words, the first."""
    most_cells = max(min(len(row.filled), width) for row in headings)
    *above, header = (row for row in headings if len(row.filled) >= most_cells)
    while above and above[-1].end == header.line:
        header = above.pop()
    return header


def _header_in_comment(records: list[Record], first_row: Record, layout: Layout) -> Record | None:
    """Return the comment just above the first row if it names the columns, as numpy's header does."""
    comment = next((record for record in reversed(records) if record.line < first_row.line), None)
    if comment and comment.is_comment:
        for header in (_uncommented(comment, layout), comment):
            if len(header.cells) == layout.width and layout.words(header):
                return header
    return None


def _is_full(row: Record, used_columns: int) -> bool:
    """Tell whether a record fills enough of the columns in use to be a header or a row, and not a title."""
    filled = row.filled
    if filled[0].endswith((":", "：")) and len(filled) < 3 and not filled[-1].endswith(":"):
        return False  # as in "Year:,2020"
    is_beside_an_index = used_columns == len(row.cells) == 2 and bool(row.cells[1].strip())
    return is_beside_an_index or len(filled) >= max(0.6 * used_columns, min(used_columns, 2))


def _names_by_figures(row: Record, layout: Layout, columns: list[list[str]]) -> bool:
    """Tell whether a row's figures are the columns' names.

    Years, dates and evenly spaced whole numbers can be, if something else stands below them.
    """
    figures = layout.figures(row)
    below = [cell for position in layout.numeric for cell in columns[position][:_CELLS_TO_JUDGE_BY]]
    if all(map(_is_period, figures)) and not all(map(_is_period, below)):
        return len(figures) > 1 or not layout.words(row)
    if len(figures) < 2 or not all(re.fullmatch("[0-9]{1,8}", figure) for figure in figures):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(figures)}
    if len(steps) != 1 or 0 in steps:
        return False
    differs_from_below = not all(map(str.isdigit, below))
    counts_from_zero = figures[:2] == ["0", "1"]
    if counts_from_zero and (differs_from_below or not row.cells[0] or len(figures) > 3):
        return True
    starts_with_a_name = 0 not in layout.numeric and row.cells[0].strip() not in columns[0]
    are_successive_years = _is_period(figures[0]) and steps <= {1, -1}
    return starts_with_a_name and (are_successive_years or (len(figures) > 2 and differs_from_below))


def _uncommented(record: Record, layout: Layout) -> Record:
    """Return a record without its opening #, unless that is a word, as in "# of rooms"."""
    name, *others = record.cells
    if name == "#" and layout.dialect.aligned:
        return Record(record.line, others)
    return Record(record.line, [re.sub(r"^# (?!of )", "", name), *others])


def _padded_header(names: list[str], rows: list[Record], layout: Layout) -> list[str]:
    """Add empty names where rows are wider than the header, by a trailing separator or by R's row names."""
    full = [row.cells for row in rows if len(row.cells) == layout.width]
    if not any(cell.strip() for cells in full for cell in cells[len(names) :]):
        return names + [""] * (layout.width - len(names))
    # In a comma file, one cell too many is more likely a decimal comma.
    if layout.width != len(names) + 1 or layout.dialect.sep == ",":
        return names
    first_cells = [cells[0] for cells in full]
    are_distinct = len(set(first_cells)) == len(first_cells)
    are_counts_or_words = all(map(str.isdigit, first_cells)) or not any(map(is_number, first_cells))
    return ["", *names] if are_distinct and are_counts_or_words else names


def _is_period(cell: str) -> bool:
    """Tell whether a cell is a year or a date."""
    return re.fullmatch(r"(18|19|20)[0-9]{2}", cell) is not None or looks_like_date(cell)
