"""What kind of value a column holds, decided once from a sample of its cells."""

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from regcli.core.errors import DataError, UsageError
from regcli.core.text import is_plain_number, narrowed, quoted, shell_list, tidy
from regcli.tables.dates import ISO, formats_of, looks_like_date, moments_in, parse_dates, times_after
from regcli.tables.numbers import are_plain, decimal_of, is_number, units_in

Kind = Literal["number", "date", "label", "code", "boolean", "empty"]
"""A code is a number used as a label, so that 1 and 1.0 are one level."""

_MISSING = ("NA", "N/A", "NaN", "null", "?", "<NA>", "#N/A", "#NA")
_SPREADSHEET = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
_MISSING_NUMBER = (".", "-", "***", "..", "--", "–", "—", "nat")
_MONTH = re.compile(r"(0[1-9]|1[012])\.(19|20)\d\d")
_LIFETIME_DAYS = 29_000
_MANY_LABELS = 1000
ZERO_PADDED = re.compile(r"0[0-9]+")
PLAIN_CODE = re.compile(r"0|[1-9][0-9]{0,14}|NA|")


class DoubtError(DataError):
    """The cells of these columns cannot be read as those seen so far suggested. All of them may settle it."""

    def __init__(self, message: str, names: Sequence[str] = (), line: int = 0) -> None:
        super().__init__(message)
        self.names, self.line = names, line


class AmbiguousDatesError(DataError):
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
        marks = (mark for text in lists or () for mark in re.split(r"(?<!\\),", text))
        return cls(lists and tuple(mark.strip().replace("\\,", ",") for mark in marks))

    @cached_property
    def in_text(self) -> frozenset[str]:
        """Na and Nan are names."""
        usual = [form for mark in _MISSING + _SPREADSHEET for form in (mark, mark.lower(), mark.upper())]
        return frozenset(["", *(usual if self.given is None else self.given)])

    @cached_property
    def in_numbers(self) -> frozenset[str]:
        return self.in_text | set(_MISSING_NUMBER if self.given is None else ())

    def is_missing(self, cell: str, numeric: bool) -> bool:
        cell = cell.strip().lower() if numeric and self.given is None else cell.strip()
        return cell in (self.in_numbers if numeric else self.in_text)

    def present(self, cells: Iterable[str], numeric: bool) -> list[str]:
        return [cell.strip() for cell in cells if not self.is_missing(cell, numeric)]

    def option_with(self, marks: Iterable[str], without: Container[str] = ()) -> str:
        """--na replaces the list of gaps, so the advice repeats those in use."""
        kept = dict.fromkeys(
            mark for mark in (*marks, *(self.given or self.seen)) if mark and mark not in without
        )
        return "--na=" + shell_list(mark.replace(",", "\\,") for mark in kept)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    decimal: str = "."
    settled: bool = True
    """Whether the cells seen so far leave nothing open, such as the decimal mark or a date's format."""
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
    """As in models of format 1: full-width characters in labels are ASCII, and gaps are in any case."""

    @property
    def is_label(self) -> bool:
        return self.kind in ("label", "code", "boolean")

    def label_of(self, text: str) -> str:
        """The level that a user means by some text."""
        if self.kind == "code":
            return by_value(written(text, self.decimal))
        truth = {"false": 0, "0": 0, "true": 1, "1": 1}.get(tidy(text).lower())
        return self.spellings[truth] if self.spellings and truth is not None else tidy(text)


@dataclass(frozen=True)
class Conventions:
    """What the options and the rest of the file say about a column's cells."""

    marks: Marks
    decimal: str | None = None
    date_format: str | None = None
    hinted_decimal: str | None = None
    sep: str = ","


def kind_of(cells: Mapping[str, int], conventions: Conventions) -> Kind:
    """From each cell's count. A few words do not make numbers into labels: they are reported when read."""
    counts = {cell: count for cell, count in cells.items() if not conventions.marks.is_missing(cell, True)}
    values, size = list(counts), sum(counts.values())
    if not values:
        return "label" if len(conventions.marks.present(cells, numeric=False)) > 1 else "empty"
    if conventions.date_format and _has_format(values[:20], conventions.date_format):
        return "date"
    if all(value.lower() in ("true", "false") for value in values):
        return "boolean"
    if all(map(_MONTH.fullmatch, values)):
        return "date"
    if len(values) > 1 and all(map(_is_season, values)):
        return "label"
    words = [value for value in values if not is_number(value)]
    word_cells = sum(counts[word] for word in words)
    many_words = len(words) > 10 and word_cells > size / 10
    if not many_words and (2 * word_cells < size or 2 * len(words) < len(values)):
        return "number"
    dates = sum(counts[word] for word in words if looks_like_date(word))
    return "date" if 2 * dates > size and formats_of(values)[0] else "label"


def _is_season(value: str) -> bool:
    """Such as 2011-12."""
    return bool(re.fullmatch(r"\d{4}[-/]\d\d", value)) and int(value[5:]) == (int(value[:4]) + 1) % 100


def _has_format(values: Sequence[str], date_format: str) -> bool:
    try:
        forms = [date_format, *(date_format + time for time in times_after(date_format))]
        fits = [moments_in(np.array(values, dtype=object), form).notna() for form in forms]
        return 2 * int(np.any(fits, axis=0).sum()) > len(values)
    except (ValueError, re.error) as error:
        raise UsageError(f"--date-format is not a format such as %d/%m/%Y: {error}") from None


def describe(
    name: str, cells: Mapping[str, int], conventions: Conventions, like: Column | None = None
) -> Column:
    """How to read a column. With `like`, the kind is settled, and its spelling breaks ties."""
    decimal, first = conventions.decimal or conventions.hinted_decimal, next(iter(cells), "")
    usual = decimal == "." or (decimal is None and conventions.sep == ",")
    simple = (
        usual and not conventions.date_format and not conventions.marks.given and not _MONTH.fullmatch(first)
    )
    if simple and like is None and any(cells) and are_plain(list(cells), "."):
        return Column(name, "number")
    kind, values = like.kind if like else kind_of(cells, conventions), conventions.marks.present(cells, True)
    if kind == "number":
        return _number_column(name, values, conventions, like)
    if kind == "date":
        return _date_column(name, values, conventions, like)
    if kind == "boolean" and like is None:
        pairs = [pair for pair in (("FALSE", "TRUE"), ("False", "True")) if set(pair) & set(values)]
        return Column(name, kind, spellings=pairs[0] if pairs else ("false", "true"))
    return replace(like or Column(name, kind, settled=kind != "empty"), decimal=decimal or ".")


def _number_column(name: str, values: list[str], conventions: Conventions, like: Column | None) -> Column:
    decimal = conventions.decimal or decimal_of(values) or conventions.hinted_decimal
    if decimal is None and conventions.sep != ",":
        # Only semicolon files use 1.200 for a thousand and two hundred.
        doubtful = re.compile("[.,]" if conventions.sep == ";" else ",")
        example = next((value for value in values if doubtful.search(value) and is_number(value)), None)
        if example and not (like and like.decimal == ","):
            raise DataError(
                f"In column {quoted(name)}, the mark in {quoted(example)} could set off decimals or "
                "thousands. Name the decimal mark: --decimal . or --decimal ,"
            )
        decimal = "," if example else None
    plain = are_plain(values, decimal or ".")
    units = set() if plain else units_in(list(filter(is_number, values)))
    # A model's own unit stays, so that a cell in another is refused. Only a currency sign may be left off.
    unit = like.unit if like and (like.unit or "%" in units) else min(units, default="")
    return Column(name, "number", decimal or ".", decimal is not None or conventions.sep == ",", unit, plain)


def _date_column(name: str, values: list[str], conventions: Conventions, like: Column | None) -> Column:
    given = conventions.date_format
    formats, unsure = (
        ([given], "%y" in given) if given and _has_format(values[:20], given) else formats_of(values)
    )
    if like and like.date_format and not given and not np.isnan(parse_dates(values, like.date_format)).any():
        formats = [like.date_format]
    readings = [
        Column(name, "date", settled=not unsure, date_format=form) for form in formats or [given or ISO]
    ]
    if len(readings) > 1:
        options = " or ".join(f"--date-format '{form}'" for form in formats)
        problem = f"In column {quoted(name)}, dates such as {quoted(values[0])} can be read in two ways."
        raise AmbiguousDatesError(f"{problem} Say which: {options}.", readings)
    days = parse_dates(values, formats[0]) if formats and "%y" in formats[0] else np.zeros(1)
    if np.nanmax(days, initial=-np.inf) - np.nanmin(days, initial=np.inf) > _LIFETIME_DAYS:
        raise DataError(
            f"The two-digit years in column {quoted(name)} leave the century unclear. Write all four."
        )
    return readings[0]


def as_labels(column: Column, cells: Collection[str], whole: bool) -> Column:
    """Numbers match by value, so that 1 is 1.0, unless their spelling tells them apart, as 3.1 and 3.10."""
    if column.kind == "label" and len(cells) > _MANY_LABELS:  # pandas would sort them in every chunk
        return replace(column, plain=False)
    if column.is_label:
        return column
    spellings = {written(cell, column.decimal) for cell in cells}
    padded = any(map(ZERO_PADDED.fullmatch, spellings))
    if column.kind != "number" or padded or len(set(map(by_value, spellings))) < len(spellings):
        return Column(column.name, "label", heading=column.heading)
    return replace(column, kind="code", settled=whole)


def written(cell: str, decimal: str) -> str:
    """A code as typed, but for the decimal mark, and the .0 that programs add to whole numbers."""
    text = narrowed(tidy(cell))
    number = text.replace(decimal, ".")
    return re.sub(r"\.0*$", "", number) if is_plain_number(number) else text


def by_value(code: str) -> str:
    """Long identifiers keep every digit."""
    if len(code) >= 100 or not is_plain_number(code):
        return code
    return str(int(code)) if code.isdigit() else number_label(float(code))


def number_label(value: float) -> str:
    return str(int(value)) if value.is_integer() else repr(value)
