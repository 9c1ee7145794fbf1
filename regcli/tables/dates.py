"""Dates in their usual spellings, as days since 1970-01-01."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from regcli.numerics.arrays import Array

ISO = "ISO8601"
_CENTURY, _YEAR_2050 = 36_525, 29_220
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
    index = pd.DatetimeIndex(moments)
    stamps = (index.tz_convert(None) if index.tz else index).to_numpy()
    return np.asarray((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def moments_in(texts: Array, form: str) -> pd.DatetimeIndex:
    """NaT where a text does not fit. Python 3.15 refuses a day without a year, so that gets 1900."""
    if re.search("%[de]", form) and not re.search("%[YyGcx]", form):
        texts = np.array([f"1900 {text}" for text in texts], dtype=object)
        form = f"%Y {form}"
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)


def times_after(date_format: str) -> tuple[str, ...]:
    """Return the formats of a time of day that may follow a date in this format."""
    has_time = date_format == ISO or re.search("%[HIMSfpcXT]", date_format)
    return () if has_time else _TIMES + _TIMES_AFTER_A_COMMA


def parse_dates(cells: Sequence[str] | Array, date_format: str) -> Array:
    """NaN where a cell is not a date. A time of day may follow, and ISO dates are always understood."""
    texts = np.array(
        [re.sub(r"\bSept\b", "Sep", cell) for cell in cells] if "%b" in date_format else cells, dtype=object
    )
    days = np.full(len(texts), np.nan)
    left = np.arange(len(texts))
    forms = [date_format, *(date_format + time for time in times_after(date_format))]
    forms += [*(form.replace("%b", "%B") for form in forms if "%b" in form), ISO]  # months spelt in full
    if len(texts) > 1000:  # a failing format is slow, so the one that fits goes first
        probes = texts[::100][:9]
        forms.sort(key=lambda form: -len(moments_in(probes, form).dropna()))
    for form in forms:
        days[left] = days_of(moments_in(texts[left], form))
        if "%y" in form:  # two-digit years run from 1950 to 2049
            days[left] -= _CENTURY * (days[left] >= _YEAR_2050)
        left = left[np.isnan(days[left])]
        left = left[[any(map(str.isdigit, text)) for text in texts[left]]] if len(left) else left
        if not len(left):
            break
    if date_format != "%Y":  # pandas takes "now", "today" and a bare year for dates
        days[[len(text) < 6 and not looks_like_date(text) for text in texts]] = np.nan
    return days


def as_iso(days: float) -> str:
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")


def is_sorted(days: Array) -> bool:
    """Rising or falling, gaps aside."""
    steps = np.diff(days[~np.isnan(days)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def day_of(cell: str) -> str:
    """Without the time, which tells nothing about the order of day, month and year."""
    return re.sub(r"(?:,? |T)\d\d?:\d\d.*", "", cell)


def formats_of(cells: Sequence[str]) -> tuple[list[str], bool]:
    """The formats that could be meant; and whether more cells could change that."""
    distinct = list(dict.fromkeys(cells))
    probes = distinct[:: max(1, len(distinct) // 12)]
    if not any(np.isnan(parse_dates(part, ISO)).any() for part in (probes, distinct)):
        return [ISO], False
    marks, worded = set("".join(probes)), bool(re.search(_MONTH, " ".join(probes), re.IGNORECASE))
    readings = {
        form: parse_dates(distinct, form)
        for form in (*_FORMATS, *_UNUSUAL)
        if ("%b" in form) == worded and (form == ISO or set(re.sub("%.", "", form)) <= marks)
        if np.isnan(parse_dates(probes, form)).mean() <= 0.5
    }
    fewest = min((np.isnan(days).sum() for days in readings.values()), default=0)
    best = {
        days.tobytes(): form for form, days in reversed(readings.items()) if np.isnan(days).sum() == fewest
    }
    found = sorted(best.values())
    usual = [form for form in found if form not in _UNUSUAL]
    ordered = [form for form in found if is_sorted(readings[form])]
    meant = found if not usual else usual if set(usual) & set(ordered) else usual + ordered
    return meant, len(found) > 1 or any("%y" in form for form in found)
