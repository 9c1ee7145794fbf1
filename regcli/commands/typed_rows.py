"""The rows that --at gives, with its ranges spread into a grid."""

import math
import re
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import product

import pandas as pd

from regcli.core.errors import UsageError
from regcli.core.text import find_name, is_plain_number, listed, match_name, quoted
from regcli.tables.columns import Column

_MOST_ROWS = 1_000_000
_USUAL_STEPS = 10
_DATE_RANGE = re.compile(r"(\d{4}-\d\d-\d\d):(\d{4}-\d\d-\d\d)(?::([1-9]\d{0,5}))?")


def typed_rows(texts: Sequence[str], needed: Sequence[Column], optional: Sequence[Column]) -> pd.DataFrame:
    """The last range of each text varies fastest."""
    columns, rows = {column.name: column for column in (*optional, *needed)}, list[dict[str, str]]()
    for text in texts:
        pairs = _pairs(text, list(columns))
        if lacking := [column.name for column in needed if column.name not in pairs]:
            raise UsageError(f"--at {quoted(text)} lacks {listed(map(quoted, lacking))}. Give each a value.")
        choices = {name: _values(value, columns[name]) for name, value in pairs.items()}
        _check_size(len(rows) + math.prod(map(len, choices.values())))
        rows += [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    return pd.DataFrame(rows, dtype=object)


def _check_size(count: int) -> None:
    if count > _MOST_ROWS:
        raise UsageError(f"--at would make over {_MOST_ROWS:,} rows. Take longer steps.")


def _values(text: str, column: Column) -> list[str]:
    parts, days = [part.strip() for part in text.split(":")], _DATE_RANGE.fullmatch(text.strip())
    try:
        if column.kind == "date" and days:
            first, last = date.fromisoformat(days[1]), date.fromisoformat(days[2])
            offsets = _steps(Decimal(0), Decimal((last - first).days), Decimal(days[3] or 1))
            return [str(first + timedelta(int(offset))) for offset in offsets]
        if column.kind not in ("number", "code") or len(parts) == 1:
            return [text]
        if len(parts) > 3 or not all(map(is_plain_number, parts)):
            raise ValueError
        start, stop, *step = map(Decimal, parts)
        values = _steps(start, stop, step[0] if step else (stop - start) / _USUAL_STEPS)
        return [f"{value.normalize():f}" if abs(value.adjusted()) < 20 else str(value) for value in values]
    except ValueError, ArithmeticError:
        raise UsageError(
            f"{quoted(text)} is no range. Write first:last:step, such as 0:10:2 or 2024-01-01:2024-02-01:7."
        ) from None


def _steps(start: Decimal, stop: Decimal, step: Decimal) -> list[Decimal]:
    """In decimals, so that 0:1:0.1 ends on 1. The last value is there even if no step lands on it."""
    if start == stop:
        return [start]
    step = step.copy_sign(stop - start)
    count = math.ceil(min((stop - start) / step, Decimal(_MOST_ROWS)))
    _check_size(count + 1)
    return [*(start + number * step for number in range(count)), stop]


def _pairs(text: str, names: list[str]) -> dict[str, str]:
    """Names and values may hold commas and equals signs, so a pair starts only at a known name."""
    if "=" not in text:
        raise UsageError(f"--at takes name=value pairs, such as --at x=1,z=2, not {quoted(text)}.")
    starts = [0, *(comma.end() for comma in re.finditer(",", text))]
    found: list[tuple[int, int, str]] = []
    for start, equals in product(starts, re.finditer("=", text)):
        fresh = start < equals.start() and (not found or start >= found[-1][1])
        if fresh and (name := find_name(text[start : equals.start()], names)):
            found.append((start, equals.end(), name))
    if not found or found[0][0]:
        match_name(text.partition("=")[0], names)
    ends = [start - 1 for start, _, _ in found[1:]] + [len(text)]
    row = {name: text[value:end] for (_, value, name), end in zip(found, ends, strict=True)}
    for value in row.values():
        if unknown := re.search(r",([^,=]+)=", value):
            match_name(unknown[1], names)
    return row
