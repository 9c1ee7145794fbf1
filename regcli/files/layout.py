"""Where a text's table starts and how it is laid out, worked out once from the first lines."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, pairwise

from regcli.core.spec import Spec
from regcli.files.columns import Marks
from regcli.files.dates import looks_like_date
from regcli.files.dialect import GAPS, ONE_COLUMN, SPACES, Dialect, Record
from regcli.files.numbers import is_number

_PROBE_ROWS = 120
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*(?:[/%°$€£¥²³µ]| per ).*|[kcmn]?[gmlsw]|k?wh|[hk]?pa|[hk]|ft|in|lbs?|mi|mph|min|sec|ppm"
    r"|[mk]?v|ma|deg ?[cf]?|[km]?hz|k?j|k?cal|db|m?mol|ha|count|pcs|rpm|bpm|mmhg|yrs?|hrs?|000s|percent|pct"
    r"|(?:year|month|day|hour|minute|second|unit|dollar|euro|metre|meter|tonne|thousand|million)s?|usd|eur|gbp",
    re.IGNORECASE,
)


@dataclass
class Layout:
    dialect: Dialect
    width: int
    header: list[str] | None
    start: int
    """The number of lines before the first row of data."""
    numeric: list[int]
    """The columns that mostly hold numbers or dates."""
    preamble: list[Record] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)


def is_value(cell: str) -> bool:
    return is_number(cell) or looks_like_date(cell.strip())


def find_layout(text: str, spec: Spec, marks: Marks) -> Layout | None:
    """The reading that best resembles a table, or None if the text is blank."""
    newline = b"\r" if text.count("\r") > 2 * text.count("\n") else b"\n"
    declared = re.match(r'"?sep=([^"\r\n])"?[,;]*[\r\n]', text)
    first_line = spec.skip_rows if spec.skip_rows is not None else int(bool(declared))
    given = spec.sep or (declared[1] if declared and declared[1].isascii() else None)
    options = [given] if given else [sep for sep in ("\t", ";", "|", ",", SPACES, GAPS) if sep in text]
    readings: list[tuple[float, Layout]] = []
    unquoted = re.sub('"[^"]*"', '""', text)
    for sep in options if given else [*options, ONE_COLUMN]:
        if sep in (SPACES, GAPS, ONE_COLUMN) and any(score >= 1.9 for score, _ in readings):
            break
        padded = sep not in (SPACES, GAPS) and unquoted.count(sep + " ") > unquoted.count(sep) / 2
        dialect = Dialect(sep, padded, newline)
        records = _probe(dialect, text, first_line)
        if records and (layout := _lay_out(dialect, records, spec, marks)):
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


def _lay_out(dialect: Dialect, records: list[Record], spec: Spec, marks: Marks) -> Layout | None:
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
    shape = _Shape(marks, numeric, filled)
    top = 0 if spec.skip_rows is not None else shape.first_row(rows)
    first = records[0] if spec.skip_rows is not None else rows[top]
    header = None if spec.no_header or (spec.skip_rows is None and not shape.is_header(first)) else first
    if header is None and not spec.no_header and spec.skip_rows is None:
        header = _commented_header(records, first, usual, shape)
    following = [row for row in rows if row.line > header.line] if header else rows[top:]
    skipped = {"line above the table": sum(record.line < (header or first).line for record in records)}
    above = header
    if header and len(following) > 1 and shape.is_units(following[0]):
        above, following, skipped["units row"] = following[0], following[1:], 1
    start = above.end if above else first.line
    names = _padded_header(header.cells, following, usual, dialect) if header else None
    preamble = [record for record in records if record.line < start]
    return Layout(dialect, len(names) if names else usual, names, start, numeric, preamble, skipped)


def _commented_header(records: list[Record], first: Record, width: int, shape: "_Shape") -> Record | None:
    """numpy writes its header as a comment, and some headers just start with #."""
    above = [record for record in records if record.line < first.line]
    if not above or not above[-1].is_comment:
        return None
    line, (name, *others) = above[-1]
    cells = others if name == "#" and len(others) == width else [re.sub(r"^# (?!of )", "", name), *others]
    header = Record(line, cells)
    return header if len(cells) == width and shape.is_header(header) else None


def _padded_header(names: list[str], rows: list[Record], usual: int, dialect: Dialect) -> list[str]:
    """Rows may be wider than the header by a trailing separator, or by R's row names."""
    full = [row.cells for row in rows if len(row.cells) == usual]
    if usual <= len(names) or not any(cell.strip() for cells in full for cell in cells[len(names) :]):
        return names + [""] * (usual - len(names))
    firsts = [cells[0] for cells in full]
    # In a comma file, one cell too many is more likely a decimal comma.
    named = usual == len(names) + 1 and len(set(firsts)) == len(firsts) and dialect.sep != ","
    counted = all(first.isdigit() for first in firsts) or not any(map(is_number, firsts))
    return ["", *names] if named and counted else names


@dataclass(frozen=True)
class _Shape:
    """What the rows of the table's body look like, for telling other rows from them."""

    marks: Marks
    numeric: list[int]
    filled: list[list[str]]

    def _under_numbers(self, row: Record) -> list[str]:
        return self.marks.present([row.cells[i] for i in self.numeric if i < len(row.cells)], True)

    def _is_full(self, row: Record) -> bool:
        used = sum(map(bool, self.filled))
        if (
            row.cells[0].strip().endswith((":", "："))
            and len(row.filled) < 3
            and not row.filled[-1].endswith(":")
        ):
            return False
        if len(self.filled) == 2 and len(row.cells) == 2 and row.cells[1].strip():
            return True
        return len(row.filled) >= max(0.6 * used, min(used, 2))

    def is_header(self, row: Record) -> bool:
        cells = [cell.strip() for cell in row.cells]
        if not self.numeric or self._counts_across(cells):
            return True
        values = self._under_numbers(row)
        if not all(map(is_value, values)) or (
            not values and len(row.filled) > len(self.filled) - len(self.numeric)
        ):
            return True
        # Years and dates can name columns, if what stands below them is something else.
        named = [i for i in self.numeric if i < len(cells) and cells[i]]
        return (
            bool(named)
            and all(_is_period(cells[i]) for i in named)
            and not all(_is_period(cell) for i in named for cell in self.filled[i][:9])
        )

    def _counts_across(self, cells: list[str]) -> bool:
        """Evenly spaced whole numbers name columns, as in 0,1,2 or sample,400,450,500."""
        places = [i for i in self.numeric if i < len(cells) and cells[i]]
        if len(places) < 2 or not all(
            cells[i].isascii() and cells[i].isdigit() and len(cells[i]) < 9 for i in places
        ):
            return False
        values = [int(cells[i]) for i in places]
        steps = {b - a for a, b in pairwise(values)}
        unlike = not any(self.filled[i][0].isdigit() for i in places)
        led = places[0] > 0 and cells[0] not in self.filled[0]
        plain = values[:2] == [0, 1] and (unlike or not cells[0] or len(values) > 3)
        named = led and ((_is_period(cells[places[0]]) and steps <= {1, -1}) or (len(values) > 2 and unlike))
        return len(steps) == 1 and 0 not in steps and (plain or named)

    def first_row(self, rows: list[Record]) -> int:
        """The position of the header, or of the first row of data if there is no header."""
        full = [i for i, row in enumerate(rows[:60]) if self._is_full(row)]
        if not full or not self.numeric:
            return full[0] if full else 0
        found, streak = full[0], 0
        for position in full[1:]:
            streak = 0 if self.is_header(rows[position]) else streak + 1
            if streak == 3:
                break
            if not streak and self._is_better_header(rows[position], rows[position - 1], rows[found]):
                found = position
        # With no header, rows with many gaps are data all the same.
        while found and not any(map(self.is_header, rows[found - 1 : found + 1])):
            if not self._under_numbers(rows[found - 1]):
                break
            found -= 1
        return found

    def _is_better_header(self, row: Record, previous: Record, best: Record) -> bool:
        """Lines such as "Source,Census" are narrower than the header, or are set apart from it."""
        names = self._under_numbers(row)
        if len(names) < len(self.numeric) or any(is_value(name) and not _is_period(name) for name in names):
            return False
        if len(self.marks.present(row.cells, False)) < len(best.filled) or row.cells == best.cells:
            return False
        if row.line > previous.end:
            return not all(name.startswith(("(", "[")) for name in names)
        partial = sum(not is_value(name) for name in self._under_numbers(previous)) < len(names)
        return (
            partial and self.is_header(previous) and not any(map(is_value, names)) and not _are_units(names)
        )

    def is_units(self, row: Record) -> bool:
        words = self._under_numbers(row)
        if not words or any(map(is_value, words)) or len(self.filled) < 2:
            return False
        labels = [
            (i, cell.strip()) for i, cell in enumerate(row.cells[: len(self.filled)]) if i not in self.numeric
        ]
        if any(label in self.filled[i] for i, label in labels):  # a level makes it a row of data
            return False
        return _are_units(words)


def _are_units(words: list[str]) -> bool:
    return 2 * sum(_UNIT.fullmatch(word[:200]) is not None for word in words) >= len(words)


def _is_period(cell: str) -> bool:
    return re.fullmatch(r"(18|19|20)[0-9]{2}", cell) is not None or looks_like_date(cell)
