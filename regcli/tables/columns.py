"""What kind of value a column holds, decided once from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from regcli.core.errors import DataError, UsageError
from regcli.core.text import is_plain_number, narrowed, quoted, shell_list, tidy
from regcli.numerics.arrays import Array
from regcli.tables.clock import ELAPSED, elapsed_form
from regcli.tables.dates import (
    ISO,
    MONTH_AND_DAY,
    PossibleFormats,
    check_format,
    formats_of,
    looks_like_date,
    parse_dates,
)
from regcli.tables.numbers import are_plain, decimal_of, is_number, units_in

Kind = Literal["number", "date", "label", "code", "boolean", "empty"]
"""A code is a number used as a label, so that 1 and 1.0 are one level."""

_MISSING = ("NA", "N/A", "NaN", "null", "?", "<NA>", "#N/A", "#NA")
_SPREADSHEET = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
_MISSING_NUMBER = (".", "-", "***", "..", "--", "–", "—", "nat")
_MONTH = re.compile(r"(0[1-9]|1[012])\.(19|20)\d\d")
_LIFETIME_DAYS = 29_000
"""Dates with two-digit years that span more than this may belong to two centuries."""
_DATE_PROBES = 20
"""So many cells are tried against --date-format."""
ZERO_PADDED = re.compile(r"0[0-9]+")
PLAIN_CODE = re.compile(r"0|[1-9][0-9]{0,14}|NA|")


class DoubtError(DataError):
    """The cells of these columns cannot be read as those seen so far suggested. All of them may settle it."""

    def __init__(self, message: str, names: Sequence[str] = (), line: int = 0) -> None:
        super().__init__(message)
        self.names = names
        self.line = line


class AmbiguousDatesError(DataError):
    """A column's dates fit several formats. Each of the `readings` takes one of them."""

    def __init__(self, message: str, readings: Sequence[Column] = ()) -> None:
        super().__init__(message)
        self.readings = readings


@dataclass(frozen=True)
class Marks:
    """The cells that stand for a gap: the usual ones, or exactly those given."""

    given: tuple[str, ...] | None = None
    seen: tuple[str, ...] = ()
    """Those of the usual ones that the file is known to use."""

    @classmethod
    def of(cls, lists: tuple[str, ...] | None) -> Marks:
        """Read the comma-separated lists of --na, in which a backslash keeps a comma within a mark."""
        if not lists:
            return cls(lists)
        marks = (mark for text in lists for mark in re.split(r"(?<!\\),", text))
        return cls(tuple(mark.strip().replace("\\,", ",") for mark in marks))

    @cached_property
    def in_text(self) -> frozenset[str]:
        """The gaps among labels. Not every mix of cases counts, since Na and Nan are names."""
        if self.given is not None:
            return frozenset(["", *self.given])
        usual = [form for mark in _MISSING + _SPREADSHEET for form in (mark, mark.lower(), mark.upper())]
        return frozenset(["", *usual])

    @cached_property
    def in_numbers(self) -> frozenset[str]:
        """The gaps among numbers, where a dash or a dot is one too."""
        return self.in_text | set(_MISSING_NUMBER if self.given is None else ())

    def is_missing(self, cell: str, numeric: bool) -> bool:
        cell = cell.strip()
        if not numeric:
            return cell in self.in_text
        if self.given is None:
            cell = cell.lower()
        return cell in self.in_numbers

    def present(self, cells: Iterable[str], numeric: bool) -> list[str]:
        """Return the cells that are not gaps, stripped."""
        return [cell.strip() for cell in cells if not self.is_missing(cell, numeric)]

    def option_with(self, marks: Iterable[str], without: Container[str] = ()) -> str:
        """Return the --na option that adds these marks. It replaces the list, so it repeats those in use."""
        in_use = self.given or self.seen
        kept = dict.fromkeys(mark for mark in (*marks, *in_use) if mark and mark not in without)
        return "--na=" + shell_list(mark.replace(",", "\\,") for mark in kept)


@dataclass(frozen=True)
class Column:
    """How one column's cells are read. Model files save these fields."""

    name: str
    kind: Kind
    decimal: str = "."
    settled: bool = True
    """Whether the cells seen so far leave nothing open, such as the decimal mark or a date's format."""
    unit: str = ""
    """The currency or percent sign, or the form of an elapsed time, such as h:mm:ss."""
    plain: bool = True
    """Whether Arrow's own conversion serves: simple numbers, or labels that repeat."""
    date_format: str = ""
    spellings: tuple[str, ...] = ()
    """How a boolean's false and true are spelt."""
    heading: str = ""
    """The name as the training file had it, if that differs, as by a line break."""
    lenient: bool = False
    """Whether a cell that cannot be read is a gap, rather than an error."""
    narrows: bool = False
    """Whether labels are read as in format 1, with full-width characters as ASCII and gaps in any case."""

    @property
    def is_label(self) -> bool:
        return self.kind in ("label", "code", "boolean")

    def label_of(self, text: str) -> str:
        """Return the level that a user means by some text."""
        if self.kind == "code":
            return by_value(written(text, self.decimal))
        label = tidy(text)
        if self.spellings and label.lower() in ("false", "0"):
            return self.spellings[0]
        if self.spellings and label.lower() in ("true", "1"):
            return self.spellings[1]
        return label


@dataclass(frozen=True)
class Conventions:
    """What the options and the rest of the file say about a column's cells."""

    marks: Marks
    decimal: str | None = None
    date_format: str | None = None
    hinted_decimal: str | None = None
    """The decimal mark that the file's unambiguous numbers agree on."""
    sep: str = ","


def kind_of(cells: Mapping[str, int], conventions: Conventions) -> Kind:
    """Decide what a column holds, from the number of times that each cell occurs."""
    marks = conventions.marks
    counts = {cell: count for cell, count in cells.items() if not marks.is_missing(cell, numeric=True)}
    values = list(counts)
    if not values:
        return "label" if len(marks.present(cells, numeric=False)) > 1 else "empty"
    if conventions.date_format and _has_format(values, conventions.date_format):
        return "date"
    if all(value.lower() in ("true", "false") for value in values):
        return "boolean"
    if all(map(_MONTH.fullmatch, values)):
        return "date"
    if len(values) > 1 and all(map(_is_season, values)):
        return "label"
    words = [value for value in values if not is_number(value) and not elapsed_form(value)]
    if _is_mostly_numbers(counts, words):
        return "number"
    date_cells = sum(counts[word] for word in words if looks_like_date(word))
    is_mostly_dates = date_cells > sum(counts.values()) / 2
    return "date" if is_mostly_dates and formats_of(values).formats else "label"


def _is_mostly_numbers(counts: Mapping[str, int], words: Sequence[str]) -> bool:
    """Tell whether the words are few enough to be slips among numbers, which are reported when read."""
    all_cells = sum(counts.values())
    word_cells = sum(counts[word] for word in words)
    if len(words) > 10 and word_cells > all_cells / 10:
        return False
    return word_cells < all_cells / 2 or len(words) < len(counts) / 2


def _is_season(value: str) -> bool:
    """Tell whether a cell names two consecutive years, as 2011-12 does."""
    if not re.fullmatch(r"\d{4}[-/]\d\d", value):
        return False
    next_year = int(value[:4]) + 1
    return int(value[5:]) == next_year % 100


def _has_format(values: Sequence[str], date_format: str) -> bool:
    """Tell whether most of the first values are dates in this format, with or without a time of day."""
    try:
        check_format(date_format)
    except ValueError as error:
        raise UsageError(f"--date-format is not a format such as %d/%m/%Y: {error}") from None
    probes = values[:_DATE_PROBES]
    fits = ~np.isnan(parse_dates(probes, date_format, or_iso=False))
    return int(np.count_nonzero(fits)) > len(probes) / 2


def describe(
    name: str, cells: Mapping[str, int], conventions: Conventions, like: Column | None = None
) -> Column:
    """Decide how to read a column. With `like`, the kind is settled, and its spelling breaks ties."""
    may_be_plain = like is None or (like.kind == "number" and not like.unit)
    if may_be_plain and _holds_plain_numbers(cells, conventions):
        return Column(name, "number")
    kind = like.kind if like else kind_of(cells, conventions)
    values = conventions.marks.present(cells, numeric=True)
    if kind == "number":
        return _number_column(name, values, conventions, like)
    if kind == "date":
        return _date_column(name, values, conventions, like)
    decimal = conventions.decimal or conventions.hinted_decimal or "."
    if like:
        return replace(like, decimal=decimal)
    if kind == "boolean":
        return Column(name, kind, spellings=_boolean_spellings(values))
    return Column(name, kind, decimal, settled=kind != "empty")


def _holds_plain_numbers(cells: Mapping[str, int], conventions: Conventions) -> bool:
    """Recognise the commonest column at once: simple numbers that no option could give another meaning."""
    decimal = conventions.decimal or conventions.hinted_decimal
    has_decimal_point = decimal == "." or (decimal is None and conventions.sep == ",")
    if not has_decimal_point or conventions.date_format or conventions.marks.given:
        return False
    if _MONTH.fullmatch(next(iter(cells), "")):
        return False
    return any(cells) and are_plain(list(cells), ".")


def _boolean_spellings(values: Sequence[str]) -> tuple[str, str]:
    for false, true in (("FALSE", "TRUE"), ("False", "True")):
        if false in values or true in values:
            return false, true
    return "false", "true"


def _number_column(name: str, values: list[str], conventions: Conventions, like: Column | None) -> Column:
    elapsed = like.unit if like else _usual_elapsed_form(values)
    if elapsed in ELAPSED:
        return Column(name, "number", unit=elapsed, plain=False)
    decimal = _decimal_mark(name, values, conventions, like)
    plain = are_plain(values, decimal or ".")
    units = set() if plain else units_in(list(filter(is_number, values)))
    # A model's own unit stays, so that a cell in another is refused. Only a currency sign may be left off.
    unit = like.unit if like and (like.unit or "%" in units) else min(units, default="")
    settled = decimal is not None or conventions.sep == ","
    return Column(name, "number", decimal=decimal or ".", settled=settled, unit=unit, plain=plain)


def _usual_elapsed_form(values: list[str]) -> str:
    """Return the form of elapsed time that most of the values have, or nothing if most have none."""
    forms = Counter(elapsed_form(value) or "" for value in values)
    return max(forms, key=forms.__getitem__, default="")


def _decimal_mark(name: str, values: list[str], conventions: Conventions, like: Column | None) -> str | None:
    """Return a column's decimal mark, or None if no cell depends on it yet. Doubt is an error."""
    decimal = conventions.decimal or decimal_of(values) or conventions.hinted_decimal
    if decimal is not None or conventions.sep == ",":
        return decimal
    # Only semicolon files use 1.200 for a thousand and two hundred.
    doubtful_mark = re.compile("[.,]" if conventions.sep == ";" else ",")
    example = next((value for value in values if doubtful_mark.search(value) and is_number(value)), None)
    if example is None:
        return None
    if like and like.decimal == ",":
        return ","
    raise DataError(
        f"In column {quoted(name)}, the mark in {quoted(example)} could set off decimals or "
        "thousands. Name the decimal mark: --decimal . or --decimal ,"
    )


def _date_column(name: str, values: list[str], conventions: Conventions, like: Column | None) -> Column:
    given = conventions.date_format
    if given and _has_format(values, given):
        possible = PossibleFormats([given], may_change="%y" in given)
    else:
        possible = formats_of(values)
    formats = possible.formats
    if like and like.date_format and not given and not np.isnan(parse_dates(values, like.date_format)).any():
        formats = [like.date_format]
    readings = [
        Column(name, "date", settled=not possible.may_change, date_format=form)
        for form in formats or [given or ISO]
    ]
    if len(readings) > 1:
        options = " or ".join(f"--date-format '{form}'" for form in formats)
        problem = f"In column {quoted(name)}, dates such as {quoted(values[0])} can be read in two ways."
        raise AmbiguousDatesError(f"{problem} Say which: {options}.", readings)
    if formats == [MONTH_AND_DAY] and not given and not like:
        raise AmbiguousDatesError(
            f"In column {quoted(name)}, dates such as {quoted(values[0])} have no year. If all are of one "
            f"year, add --date-format '{MONTH_AND_DAY}'; if not, write the years, or --exclude it.",
            readings,
        )
    if formats and "%y" in formats[0]:
        _check_century(name, parse_dates(values, formats[0]))
    return readings[0]


def _check_century(name: str, days: Array) -> None:
    span = np.nanmax(days, initial=-np.inf) - np.nanmin(days, initial=np.inf)
    if span > _LIFETIME_DAYS:
        raise DataError(
            f"The two-digit years in column {quoted(name)} leave the century unclear. Write all four."
        )


def as_labels(column: Column, cells: Collection[str], whole: bool) -> Column:
    """Return how to read a column as labels. The `cells` may be the `whole` column's, or only a sample.

    Numbers match by value, so that 1 is 1.0, unless their spelling tells them apart, as 3.1 and 3.10.
    """
    if column.is_label:
        return column
    if column.kind != "number" or column.unit in ELAPSED or _spelling_matters(cells, column.decimal):
        return Column(column.name, "label", heading=column.heading)
    return replace(column, kind="code", settled=whole)


def _spelling_matters(cells: Collection[str], decimal: str) -> bool:
    """Tell whether some number has leading zeros, or two spellings have one value."""
    spellings = {written(cell, decimal) for cell in cells}
    if any(map(ZERO_PADDED.fullmatch, spellings)):
        return True
    return len(set(map(by_value, spellings))) < len(spellings)


def written(cell: str, decimal: str) -> str:
    """Return a code as typed, but for the decimal mark, and the .0 that programs add to whole numbers."""
    text = narrowed(tidy(cell))
    number = text.replace(decimal, ".")
    return re.sub(r"\.0*$", "", number) if is_plain_number(number) else text


def by_value(code: str) -> str:
    """Return the one spelling that all codes of this value share. Long identifiers keep every digit."""
    if len(code) >= 100 or not is_plain_number(code):
        return code
    return str(int(code)) if code.isdigit() else number_label(float(code))


def number_label(value: float) -> str:
    """Spell a number exactly, and a whole one without a decimal point."""
    return str(int(value)) if value.is_integer() else repr(value)
