"""The rows that --at gives, with its ranges spread into a grid."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import product

import pyarrow as pa

from regcli.core.errors import UsageError
from regcli.core.text import find_name, is_plain_number, listed, match_name, quoted
from regcli.tables import arrow
from regcli.tables.clock import ELAPSED
from regcli.tables.columns import Column

_MOST_ROWS = 1_000_000
_USUAL_STEPS = 10
_MOST_PLAIN_DIGITS = 20
"""A number that is so many places from the point is written with an exponent."""
_DATE_RANGE = re.compile(r"(?P<first>\d{4}-\d\d-\d\d):(?P<last>\d{4}-\d\d-\d\d)(?::(?P<step>[1-9]\d{0,5}))?")


def typed_rows(texts: Sequence[str], needed: Sequence[Column], optional: Sequence[Column]) -> pa.Table:
    """Make a row for each combination of the values in each text. The last range varies fastest."""
    columns = {column.name: column for column in (*optional, *needed)}
    rows: list[dict[str, str]] = []
    for text in texts:
        typed_values = _values_by_name(text, list(columns))
        if lacking := [column.name for column in needed if column.name not in typed_values]:
            raise UsageError(f"--at {quoted(text)} lacks {listed(map(quoted, lacking))}. Give each a value.")
        choices = {name: _spread(value, columns[name]) for name, value in typed_values.items()}
        _check_size(len(rows) + math.prod(map(len, choices.values())))
        rows += [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: arrow.from_texts([row.get(name, "") for row in rows]) for name in names})


def _check_size(count: int) -> None:
    if count > _MOST_ROWS:
        raise UsageError(f"--at would make over {_MOST_ROWS:,} rows. Take longer steps.")


def _spread(text: str, column: Column) -> list[str]:
    """List the values of a range of dates or numbers. Any other text is one value."""
    try:
        if column.kind == "date" and (dates := _DATE_RANGE.fullmatch(text.strip())):
            return _dates_in(dates)
        if column.kind in ("number", "code") and column.unit not in ELAPSED and ":" in text:
            return _numbers_in(text)
    except ValueError, ArithmeticError:
        raise UsageError(
            f"{quoted(text)} is no range. Write first:last:step, such as 0:10:2 or 2024-01-01:2024-02-01:7."
        ) from None
    return [text]


def _dates_in(dates: re.Match[str]) -> list[str]:
    first = date.fromisoformat(dates["first"])
    last = date.fromisoformat(dates["last"])
    offsets = _steps(Decimal(0), Decimal((last - first).days), Decimal(dates["step"] or 1))
    return [str(first + timedelta(int(offset))) for offset in offsets]


def _numbers_in(text: str) -> list[str]:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) > 3 or not all(map(is_plain_number, parts)):
        raise ValueError(text)
    start = Decimal(parts[0])
    stop = Decimal(parts[1])
    step = Decimal(parts[2]) if len(parts) == 3 else (stop - start) / _USUAL_STEPS
    return [
        f"{value.normalize():f}" if abs(value.adjusted()) < _MOST_PLAIN_DIGITS else str(value)
        for value in _steps(start, stop, step)
    ]


def _steps(start: Decimal, stop: Decimal, step: Decimal) -> list[Decimal]:
    """Step in decimals, so that 0:1:0.1 ends on 1. The last value is there even if no step lands on it."""
    if start == stop:
        return [start]
    step = step.copy_sign(stop - start)
    count = math.ceil(min((stop - start) / step, Decimal(_MOST_ROWS)))
    _check_size(count + 1)
    return [*(start + number * step for number in range(count)), stop]


@dataclass(frozen=True)
class _Assignment:
    """Where one name=value stands in a text."""

    name: str
    start: int
    value_start: int


def _values_by_name(text: str, names: list[str]) -> dict[str, str]:
    if "=" not in text:
        raise UsageError(f"--at takes name=value pairs, such as --at x=1,z=2, not {quoted(text)}.")
    assignments = _assignments_in(text, names)
    if not assignments or assignments[0].start > 0:
        match_name(text.partition("=")[0], names)  # it refuses the unknown name, with a suggestion
    ends = [*(assignment.start - 1 for assignment in assignments[1:]), len(text)]
    values = {
        assignment.name: text[assignment.value_start : end]
        for assignment, end in zip(assignments, ends, strict=True)
    }
    for value in values.values():
        if unknown := re.search(r",([^,=]+)=", value):
            match_name(unknown[1], names)
    return values


def _assignments_in(text: str, names: list[str]) -> list[_Assignment]:
    """Find the pairs. Names and values may hold commas and equals signs, so a pair needs a known name."""
    starts = [0, *(comma.end() for comma in re.finditer(",", text))]
    assignments: list[_Assignment] = []
    for start, equals in product(starts, re.finditer("=", text)):
        is_within_last_name = bool(assignments) and start < assignments[-1].value_start
        if start >= equals.start() or is_within_last_name:
            continue
        if name := find_name(text[start : equals.start()], names):
            assignments.append(_Assignment(name, start, equals.end()))
    return assignments
