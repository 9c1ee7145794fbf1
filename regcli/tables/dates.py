"""Dates in their usual spellings, as days since 1970-01-01."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import Texts
from regcli.tables.clock import SECONDS_IN_A_DAY, split_off_times

ISO = "ISO8601"
QUARTERS = "%Y-Q%q"
"""The format of 2015-Q1, which stands for the quarter's first day."""
MONTH_AND_DAY = "%b %d"
_DAYS_IN_A_CENTURY = 36_525
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOOKS_LIKE_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d\d?\1\d{2,4}|\d{4}([-/.])\d\d?\2\d|(?:19|20)\d\d[-/](?:0\d|1[012])|\d\d?/(?:19|20)\d\d"
    rf"|\d{{4}}年\d\d?月\d\d?日|\d{{4}}[- ]?Q[1-4]|{_MONTH} \d"
    rf"|\d{{4}}-{_MONTH}|(?:[a-z]{{3,9}}, )?(?:\d\d?[-/ ]?{_MONTH}[-/, ]*|{_MONTH}\.?(?: "
    rf"\d\d?,?)?[- ])\d{{2,4}})"
    r"(?:(?:,? |T)\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_ISO_DAY = re.compile(r"(\d{4})([-/. ])(\d\d?)(?:\2(\d\d?))?", re.ASCII)
_QUARTER = re.compile(r"(\d{4})[- ]?[Qq]([1-4])", re.ASCII)
_USUAL_TIME = re.compile(r"(?:,? |T)%[HI]:%M(?::%S(?:\.%f)?)? ?(?:%p|%z|Z|UTC)?$")
_TIME_DIRECTIVE = re.compile("%[HIMSfpcXT]")
_NUMERIC = (ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y/%m", "%m/%Y", "%m.%Y", "%Y-%m-%d", "%y-%m-%d", "%Y年%m月%d日")
_DAY_AND_MONTH = ("%d.%m.", "%d/%m/", "%d-%m-", "%m/%d/", "%m-%d-")
_WORDED = ("%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%d/%b/%Y")
_WORDED_OTHERS = (
    "%b %Y",
    "%b-%Y",
    "%b-%y",
    "%b %y",
    MONTH_AND_DAY,
    "%Y-%b",
    "%b. %d, %Y",
    "%A, %b %d, %Y",
    "%A, %d %b %Y",
    "%a, %d %b %Y",
)
_UNUSUAL = ("%y/%m/%d", "%y.%m.%d", "%m.%d.%Y", "%m.%d.%y", "%b-%d", "%y-%b-%d")
"""Where a usual format reads the cells as well, it is taken, unless only one of these puts them in order."""
_FORMATS = (
    *_NUMERIC,
    QUARTERS,
    *(start + year for start in _DAY_AND_MONTH for year in ("%Y", "%y")),
    *_WORDED,
    *_WORDED_OTHERS,
)


def looks_like_date(cell: str) -> bool:
    return _LOOKS_LIKE_DATE.fullmatch(cell) is not None


def check_format(date_format: str) -> None:
    """Raise ValueError if strptime does not know this format."""
    if date_format in (ISO, QUARTERS):
        return
    try:
        datetime.strptime("\0", _with_year("", date_format)[1])
    except re.error as error:
        raise ValueError(error) from None
    except ValueError as error:
        if "does not match" not in str(error):
            raise


def without_time(date_format: str) -> str | None:
    """Return a format without its time of day, or None if that is so unusual that strptime must read it."""
    day_format = _USUAL_TIME.sub("", date_format)
    return None if _TIME_DIRECTIVE.search(day_format.replace("%%", "")) else day_format


def parse_dates(cells: Texts, date_format: str, or_iso: bool = True) -> Array:
    """Return each cell's days since 1970 in UTC, or NaN if it is not a date.

    A time of day may follow. `or_iso` takes ISO dates as well. Days repeat, so each is parsed only once.
    """
    texts = arrow.from_texts(cells)
    day_format = without_time(date_format)
    days, seconds = (texts, np.zeros(len(texts))) if day_format is None else split_off_times(texts)
    day_format = day_format or date_format
    day_of_cell, distinct_days = arrow.distinct(days)
    starts = np.array([_seconds_since_1970(day, day_format, or_iso) for day in distinct_days.to_pylist()])
    return np.asarray((starts[day_of_cell] + seconds) / SECONDS_IN_A_DAY)


@lru_cache(maxsize=1 << 16)
def _seconds_since_1970(text: str, date_format: str, or_iso: bool) -> float:
    moment = _in_format(text, date_format)
    if moment is None:
        return _seconds_since_1970(text, ISO, False) if or_iso else np.nan
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if "%y" in date_format and moment.year >= 2050:  # two-digit years run from 1950 to 2049
        return seconds - _DAYS_IN_A_CENTURY * SECONDS_IN_A_DAY
    return seconds


def _in_format(text: str, date_format: str) -> datetime | None:
    if date_format == ISO:
        return _in_iso(text)
    if date_format == QUARTERS:
        quarter = _QUARTER.fullmatch(text)
        return _in_iso(f"{quarter[1]}-{3 * int(quarter[2]) - 2}") if quarter else None
    text, date_format = _with_year(re.sub(r"\bSept\b", "Sep", text), date_format)
    for form in dict.fromkeys([date_format, date_format.replace("%b", "%B")]):
        with suppress(ValueError):
            return datetime.strptime(text, form)
    return None


def _with_year(text: str, date_format: str) -> tuple[str, str]:
    """Give a day without a year the year 1900, since Python 3.15 refuses it otherwise."""
    if re.search("%[de]", date_format) and not re.search("%[YyGcx]", date_format):
        return f"1900 {text}", f"%Y {date_format}"
    return text, date_format


def _in_iso(text: str) -> datetime | None:
    parts = _ISO_DAY.fullmatch(text)
    with suppress(ValueError):
        if parts:
            return datetime(int(parts[1]), int(parts[3]), int(parts[4] or 1))
        if "W" not in text:
            return datetime.fromisoformat(text)
    return None


def as_iso(days: float) -> str:
    """Spell days since 1970 as an ISO date, with the time unless it is midnight."""
    return str(np.datetime64(round(days * SECONDS_IN_A_DAY), "s")).removesuffix("T00:00:00")


def is_sorted(days: Array) -> bool:
    """Tell whether the values only rise or only fall, gaps aside."""
    steps = np.diff(days[~np.isnan(days)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def day_of(cell: str) -> str:
    """Strip a date of its time, which tells nothing about the order of day, month and year."""
    return re.sub(r"(?:,? |T)\d\d?:\d\d.*", "", cell)


@dataclass(frozen=True)
class PossibleFormats:
    """The formats that some dates could be meant in."""

    formats: list[str]
    may_change: bool
    """Whether more cells could change the answer."""


def formats_of(cells: Sequence[str]) -> PossibleFormats:
    """Find the formats that read the most cells. Formats that give the same dates count as one."""
    distinct = list(dict.fromkeys(cells))
    probes = distinct[:: max(1, len(distinct) // 12)]
    if _are_iso(probes) and _are_iso(distinct):
        return PossibleFormats([ISO], may_change=False)
    readings = {form: parse_dates(distinct, form) for form in _plausible_formats(probes)}
    failures = {form: np.count_nonzero(np.isnan(days)) for form, days in readings.items()}
    fewest_failures = min(failures.values(), default=0)
    format_of_reading: dict[bytes, str] = {}
    for form, days in readings.items():
        if failures[form] == fewest_failures:
            format_of_reading.setdefault(days.tobytes(), form)
    best = sorted(format_of_reading.values())

    usual = [form for form in best if form not in _UNUSUAL]
    in_order = [form for form in best if is_sorted(readings[form])]
    if not usual:
        meant = best
    elif any(form in in_order for form in usual):
        meant = usual
    else:
        meant = usual + in_order
    return PossibleFormats(meant, may_change=len(best) > 1 or any("%y" in form for form in best))


def _are_iso(cells: Sequence[str]) -> bool:
    return not np.isnan(parse_dates(cells, ISO)).any()


def _plausible_formats(probes: Sequence[str]) -> list[str]:
    """Return the formats that read at least half of a few cells. Parsing is slow, so looks come first."""
    characters = set("".join(probes))
    names_months = re.search(_MONTH, " ".join(probes), re.IGNORECASE) is not None
    plausible = []
    for form in (*_FORMATS, *_UNUSUAL):
        if ("%b" in form) != names_months:
            continue
        separators = set(re.sub("%.", "", form))
        if form not in (ISO, QUARTERS) and not separators <= characters:
            continue
        if np.isnan(parse_dates(probes, form)).mean() <= 0.5:
            plausible.append(form)
    return plausible
