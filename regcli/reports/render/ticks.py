"""Round places along an axis, and their labels. On a log axis, places are exponents."""

import math
from datetime import date, datetime, timedelta

_EPOCH = date(1970, 1, 1)
FIRST_DAY = (date.min - _EPOCH).days
LAST_DAY = (date.max - _EPOCH).days
_SLACK = 1e-9
"""It lets a tick on the edge survive rounding."""
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 2400, 6000, 12_000, 24_000, 60_000, 120_000)


def plain_ticks(low: float, high: float, most: int, least_step: float = 0) -> list[float]:
    """Return about `most` round values in the range, or its ends if it has fewer than two."""
    rough = max((high - low) / most, least_step)
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= rough)
    first = math.ceil(low / step - _SLACK)
    last = math.floor(high / step + _SLACK)
    ticks = [multiple * step for multiple in range(first, last + 1)]
    if len(ticks) < 2 and rough > least_step:
        return plain_ticks(low, high, most + 1, least_step)
    return ticks if len(ticks) > 1 else [low, high]


def log_ticks(low: float, high: float, most: int) -> list[float]:
    """Return powers of ten or, in a short range, 1, 2 and 5 times them. All are given as exponents."""
    if high - low > 2:
        return plain_ticks(low, high, most, 1)
    steps = (
        decade + math.log10(size)
        for decade in range(math.floor(low), math.ceil(high) + 1)
        for size in (1, 2, 5)
    )
    ticks = [tick for tick in steps if low - _SLACK <= tick <= high + _SLACK]
    return ticks if len(ticks) > 1 else [low, high]


def date_ticks(low: float, high: float, most: int) -> list[float]:
    """Return the starts of months or years, if the range has several. Only the years 1 to 9999 get any."""
    low = max(low, FIRST_DAY)
    high = min(high, LAST_DAY)
    if high - low < 90:
        return plain_ticks(low, high, most, 1)
    step = next(months for months in _MONTH_STEPS if 30.5 * months * most >= high - low)
    first = _EPOCH + timedelta(days=low)
    last = _EPOCH + timedelta(days=high)
    months_since_year_0 = range(12 * first.year, 12 * last.year + 12)
    starts = [date(month // 12, month % 12 + 1, 1) for month in months_since_year_0 if month % step == 0]
    return [float((start - _EPOCH).days) for start in starts if first <= start <= last] or [low, high]


def tick_labels(ticks: list[float], log: bool, dates: bool) -> list[str]:
    """Write numbers with enough digits to differ, and dates with their times if they span under a day."""
    if dates:
        shown = len("1970-01-01" if ticks[-1] - ticks[0] >= 1 else "1970-01-01 00:00:00")
        return [str(datetime(1970, 1, 1) + timedelta(days=tick))[:shown] for tick in ticks]
    values = [10**tick for tick in ticks] if log else ticks
    for digits in range(3 if log else 6, 18):
        labels = [f"{value + 0.0:.{digits}g}" for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels
