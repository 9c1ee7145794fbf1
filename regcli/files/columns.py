"""What kind of value a column holds, decided once from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from regcli.core.errors import DataError, UsageError
from regcli.core.text import quoted
from regcli.files.dates import ISO, formats_of, looks_like_date, parse_dates
from regcli.files.numbers import are_plain, decimal_of, is_number, parse_numbers, units_in

Kind = Literal["number", "date", "label", "code", "boolean", "empty"]
"""A code is a number used as a label, so that 1 and 1.0 are one level."""

_MISSING = ("NA", "N/A", "NaN", "null", "?", "<NA>", "#N/A", "#NA")
_SPREADSHEET = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
_MISSING_NUMBER = (".", "-", "***", "..", "--", "–", "—", "NaT")


class AmbiguousError(DataError):
    """The cells so far can be read in two ways."""

    readings: Sequence["Column"] = ()
    """The ways, for a column of dates."""


@dataclass(frozen=True)
class Marks:
    """The cells that stand for a gap: the usual ones in any case, or exactly those given."""

    given: tuple[str, ...] | None = None

    @classmethod
    def of(cls, lists: tuple[str, ...] | None) -> "Marks":
        return cls(lists and tuple(mark.strip() for text in lists for mark in text.split(",")))

    @cached_property
    def in_text(self) -> frozenset[str]:
        usual = [mark.lower() for mark in _MISSING + _SPREADSHEET]
        return frozenset(["", *(usual if self.given is None else self.given)])

    @cached_property
    def in_numbers(self) -> frozenset[str]:
        return self.in_text | {mark.lower() for mark in _MISSING_NUMBER if self.given is None}

    @cached_property
    def spellings(self) -> list[str]:
        """The likely spellings in a column of numbers, for pandas' fast path."""
        usual = [*_MISSING, *_SPREADSHEET, "NULL", "NAN"] if self.given is None else []
        return sorted({*self.in_numbers, *usual})

    def is_missing(self, cell: str, numeric: bool) -> bool:
        cell = cell.strip() if self.given is not None else cell.strip().lower()
        return cell in (self.in_numbers if numeric else self.in_text)

    def present(self, cells: Sequence[str], numeric: bool) -> list[str]:
        gaps = {cell for cell in set(cells) if self.is_missing(cell, numeric)}
        return [cell.strip() for cell in cells if cell not in gaps]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    decimal: str = "."
    settled: bool = True
    """Whether the decimal mark is known, rather than not yet seen."""
    unit: str = ""
    """The currency or percent sign, if any."""
    plain: bool = True
    """Whether pandas' own conversion serves: simple numbers, or labels that repeat."""
    date_format: str = ""
    spellings: tuple[str, ...] = ()
    """How a boolean's false and true are spelt."""
    heading: str = ""
    """The name as the training file had it, if that differs, as by a line break."""
    lenient: bool = False
    """Whether a cell that cannot be read is a gap, rather than an error."""
    narrows: bool = False
    """Whether full-width characters in labels count as their ASCII twins, as in models of format 1."""

    @property
    def is_label(self) -> bool:
        return self.kind in ("label", "code", "boolean")


@dataclass(frozen=True)
class Conventions:
    """What the options and the rest of the file say about a column's cells."""

    marks: Marks
    decimal: str | None = None
    date_format: str | None = None
    hinted_decimal: str | None = None
    sep: str = ","


def kind_of(cells: Sequence[str], conventions: Conventions) -> Kind:
    """A few words do not make numbers into labels: they are reported when their rows are read."""
    values = conventions.marks.present(cells, numeric=True)
    if not values:
        return "label" if len(set(conventions.marks.present(cells, numeric=False))) > 1 else "empty"
    if conventions.date_format and _has_format(values[:20], conventions.date_format):
        return "date"
    counts = Counter(values)
    if {value.lower() for value in counts} <= {"true", "false"}:
        return "boolean"
    if _are_months(list(counts)):
        return "date"
    if (
        all(re.fullmatch(r"\d{4}[-/]\d\d", v) and int(v[5:]) == (int(v[:4]) + 1) % 100 for v in counts)
        and len(counts) > 1
    ):
        return "label"  # seasons, such as 2011-12
    words = [value for value in counts if not is_number(value)]
    word_cells = sum(counts[word] for word in words)
    many_words = len(words) > 10 and word_cells > len(values) / 10
    if not many_words and (2 * word_cells < len(values) or 2 * len(words) < len(counts)):
        return "number"
    dates = sum(counts[word] for word in words if looks_like_date(word))
    return "date" if 2 * dates > len(values) and formats_of(values) else "label"


def _are_months(values: Sequence[str]) -> bool:
    """01.2020 is a month; no number is written with that zero."""
    months = all(re.fullmatch(r"(0[1-9]|1[012])\.(19|20)\d\d", value) for value in values)
    return months and any(value.startswith("0") for value in values)


def _has_format(values: Sequence[str], date_format: str) -> bool:
    try:
        dates = pd.to_datetime(list(values), format=date_format, errors="coerce", utc=True)
        return 2 * len(dates.dropna()) > len(values)
    except (ValueError, re.error) as error:
        raise UsageError(f"--date-format is not a format such as %d/%m/%Y: {error}") from None


def describe(name: str, cells: Sequence[str], conventions: Conventions, like: Column | None = None) -> Column:
    """How to read a column. With `like`, the kind is settled, and its spelling breaks ties."""
    decimal = conventions.decimal or conventions.hinted_decimal
    usual = decimal == "." or (decimal is None and conventions.sep == ",")
    simple = usual and not conventions.date_format and not conventions.marks.given
    simple = simple and not _are_months(cells[:24])
    if simple and (like is None or like.kind == "number") and any(cells) and are_plain(cells, "."):
        return Column(name, "number")
    kind = like.kind if like else kind_of(cells, conventions)
    if kind == "number":
        return _number_column(name, conventions.marks.present(cells, numeric=True), conventions, like)
    if kind == "date":
        return _date_column(name, conventions.marks.present(cells, numeric=True), conventions, like)
    if kind == "boolean" and like is None:
        seen = {cell.lower(): cell for cell in sorted(set(map(str.strip, cells)), reverse=True)}
        false, true = seen.get("false", ""), seen.get("true", "")
        pairs = [pair for pair in (("FALSE", "TRUE"), ("False", "True")) if false in pair or true in pair]
        return Column(name, kind, spellings=pairs[0] if pairs else ("false", "true"))
    return replace(like or Column(name, kind), decimal=decimal or ".")


def _number_column(name: str, values: list[str], conventions: Conventions, like: Column | None) -> Column:
    decimal = conventions.decimal or decimal_of(values) or conventions.hinted_decimal
    if decimal is None and conventions.sep != ",":
        # Only semicolon files use 1.200 for a thousand and two hundred.
        doubtful = re.compile("[.,]" if conventions.sep == ";" else ",")
        example = next((value for value in values if doubtful.search(value) and is_number(value)), None)
        if example and not (like and like.decimal == ","):
            raise AmbiguousError(
                f"In column {quoted(name)}, the mark in {quoted(example)} could set off decimals or "
                "thousands. Name the decimal mark: --decimal . or --decimal ,"
            )
        decimal = "," if example else None
    mark = decimal or "."
    plain, unit = are_plain(values, mark), ""
    if not plain:
        numbers = parse_numbers(values, mark)
        units = units_in(
            [value for value, number in zip(values, numbers, strict=True) if not np.isnan(number)]
        )
        shares = any(
            "%" not in value and 0 < abs(number) < 1 for value, number in zip(values, numbers, strict=True)
        )
        units |= {"plain shares"} if shares and "%" in units else set()
        units |= {like.unit} if units and like and like.unit else set()
        if len(units) > 1:
            raise DataError(mixed_units(name, units))
        unit = "".join(units)
    return Column(name, "number", mark, decimal is not None or conventions.sep == ",", unit, plain)


def mixed_units(name: str, units: set[str]) -> str:
    kinds = " and ".join(unit or "plain numbers" for unit in sorted(units))
    return f"Column {quoted(name)} mixes units: {kinds}. Convert it to one, or leave it out with --exclude."


def _date_column(name: str, values: list[str], conventions: Conventions, like: Column | None) -> Column:
    given = conventions.date_format
    formats = [given] if given and _has_format(values[:20], given) else formats_of(values)
    if like and like.date_format and (like.date_format in formats or not formats):
        formats = [like.date_format]
    if len(formats) > 1:
        options = " or ".join(f"--date-format '{form}'" for form in formats)
        error = AmbiguousError(
            f"In column {quoted(name)}, dates such as {quoted(values[0])} could be day-first or month-first. "
            f"Say which: {options}."
        )
        error.readings = [Column(name, "date", date_format=form) for form in formats]
        raise error
    if (
        formats
        and "%y" in formats[0]
        and np.ptp(np.nan_to_num(parse_dates(values, formats[0]), nan=11_000)) > 29_000
    ):
        raise DataError(
            f"The two-digit years in column {quoted(name)} leave the century unclear. Write all four."
        )
    return Column(name, "date", date_format=formats[0] if formats else given or ISO)
