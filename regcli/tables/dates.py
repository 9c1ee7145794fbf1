"""Dates in their usual spellings, as days since 1970-01-01."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regcli.numerics.arrays import Array

ISO = "ISO8601"
SECONDS_IN_A_DAY = 86_400
_DAYS_IN_A_CENTURY = 36_525
_FIRST_DAY_OF_2050 = 29_220
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOOKS_LIKE_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d\d?\1\d{2,4}|\d{4}([-/.])\d\d?\2\d|(?:19|20)\d\d[-/](?:0\d|1[012])|\d\d?/(?:19|20)\d\d"
    rf"|\d{{4}}年\d\d?月\d\d?日"
    rf"|\d{{4}}-{_MONTH}|(?:[a-z]{{3,9}}, )?(?:\d\d?[-/ ]?{_MONTH}[-/, ]*|{_MONTH}\.?(?: "
    rf"\d\d?,?)?[- ])\d{{2,4}})"
    r"(?:(?:,? |T)\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_TIMES = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M%p", " %H:%M:%S UTC", " %I:%M:%S %p", " %H:%M:%S.%f")
_TIMES_AFTER_A_COMMA = (", %H:%M", ", %I:%M:%S %p")
_NUMERIC = (ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y/%m", "%m/%Y", "%m.%Y", "%Y-%m-%d", "%y-%m-%d", "%Y年%m月%d日")
_DAY_AND_MONTH = ("%d.%m.", "%d/%m/", "%d-%m-", "%m/%d/", "%m-%d-")
_WORDED = ("%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%d/%b/%Y")
_WORDED_OTHERS = (
    "%b %Y",
    "%b-%Y",
    "%b-%y",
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
    *(start + year for start in _DAY_AND_MONTH for year in ("%Y", "%y")),
    *_WORDED,
    *_WORDED_OTHERS,
)


def looks_like_date(cell: str) -> bool:
    return _LOOKS_LIKE_DATE.fullmatch(cell) is not None


def days_of(moments: pd.Series[pd.Timestamp] | pd.DatetimeIndex) -> Array:
    """Return the days since 1970-01-01 in UTC, with the time of day as a fraction."""
    index = pd.DatetimeIndex(moments)
    stamps = (index.tz_convert(None) if index.tz else index).to_numpy()
    return np.asarray((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def moments_in(texts: Array, form: str) -> pd.DatetimeIndex:
    """Parse texts in one format, with NaT for those that do not fit.

    Python 3.15 refuses a day without a year, so that gets 1900.
    """
    if re.search("%[de]", form) and not re.search("%[YyGcx]", form):
        texts = np.array([f"1900 {text}" for text in texts], dtype=object)
        form = f"%Y {form}"
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)


def times_after(date_format: str) -> tuple[str, ...]:
    """Return the formats of a time of day that may follow a date in this format."""
    has_time = date_format == ISO or re.search("%[HIMSfpcXT]", date_format)
    return () if has_time else _TIMES + _TIMES_AFTER_A_COMMA


def with_times(date_format: str) -> list[str]:
    """Return a format, and its forms with each time of day that may follow."""
    return [date_format, *(date_format + time for time in times_after(date_format))]


def parse_dates(cells: Sequence[str] | Array, date_format: str) -> Array:
    """Return each cell's days since 1970, or NaN if it is not a date.

    A time of day may follow, and ISO dates are always understood.
    """
    if "%b" in date_format:
        cells = [re.sub(r"\bSept\b", "Sep", cell) for cell in cells]
    texts = np.array(cells, dtype=object)
    days = np.full(len(texts), np.nan)
    unread = np.arange(len(texts))
    for form in _forms_to_try(date_format, texts):
        days[unread] = days_of(moments_in(texts[unread], form))
        if "%y" in form:  # two-digit years run from 1950 to 2049
            too_late = unread[days[unread] >= _FIRST_DAY_OF_2050]
            days[too_late] -= _DAYS_IN_A_CENTURY
        unread = unread[np.isnan(days[unread])]
        has_digits = np.array([any(map(str.isdigit, text)) for text in texts[unread]], dtype=bool)
        unread = unread[has_digits]
        if not len(unread):
            break
    if date_format != "%Y":  # pandas takes "now", "today" and a bare year for dates
        days[[len(text) < 6 and not looks_like_date(text) for text in texts]] = np.nan
    return days


def _forms_to_try(date_format: str, texts: Array) -> list[str]:
    """Return a format's variants in the order in which to try them on these texts."""
    forms = with_times(date_format)
    with_full_months = [form.replace("%b", "%B") for form in forms if "%b" in form]
    forms = [*forms, *with_full_months, ISO]
    if len(texts) > 1000:  # a failing format is slow, so the one that fits goes first
        probes = texts[::100][:9]
        forms.sort(key=lambda form: -len(moments_in(probes, form).dropna()))
    return forms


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
        if form != ISO and not separators <= characters:
            continue
        if np.isnan(parse_dates(probes, form)).mean() <= 0.5:
            plausible.append(form)
    return plausible
