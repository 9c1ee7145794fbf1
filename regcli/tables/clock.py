"""Times of day and elapsed times, read from many cells at once.

A million timestamps have only a handful of shapes, such as 0/00/0000 0:00 PM. So a pattern is matched once
for each shape, and tells where every cell of that shape has its digits.
"""

import re
from collections.abc import Sequence

import numpy as np

from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray

SECONDS_IN_A_DAY = 86_400
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TIME_OF_DAY = re.compile(
    r"(?P<all>(?:,? +|T)(?P<hour>00?):(?P<minute>00?)(?::(?P<second>00?)(?:\.(?P<fraction>0{1,9})0*)?)? *"
    r"(?:(?P<half>[AP])M|Z|UTC|(?P<sign>[-+])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)?)$",
    re.IGNORECASE,
)
ELAPSED = {
    "h:mm:ss": re.compile(r"(?P<hour>0{1,6}):(?P<minute>00):(?P<second>00)(?:\.(?P<fraction>0{1,9}))?$"),
    "h:mm": re.compile(r"(?P<hour>0{1,6}):(?P<minute>00)$"),
    "m:ss.0": re.compile(r"(?P<minute>00?):(?P<second>00)\.(?P<fraction>0{1,9})$"),
}
"""The shapes of an elapsed time, by the format that a workbook takes them for."""


class _Fields:
    """The named groups of a pattern, in each of some cells."""

    def __init__(self, cells: ArrowArray, pattern: re.Pattern[str], is_whole_cell: bool) -> None:
        self.data, self.offsets = arrow.bytes_of(cells)
        shapes = arrow.from_bytes(self.data.tobytes().translate(_DIGITS_AS_ZEROS), self.offsets)
        self._shape_of_cell, distinct_shapes = arrow.distinct(shapes)
        find = pattern.match if is_whole_cell else pattern.search
        # Latin-1 has a character for each byte, so that positions count bytes.
        self._matches = [find(shape.encode().decode("latin-1")) for shape in distinct_shapes.to_pylist()]
        self._groups = pattern.groupindex
        self.is_matched = self._by_cell([match is not None for match in self._matches], bool)

    def _by_cell(self, by_shape: Sequence[object], dtype: type) -> Array:
        return np.asarray(np.array(by_shape, dtype)[self._shape_of_cell])

    def _texts(self, group: str) -> list[str]:
        """Return the group's text in each shape, which is empty where it is absent."""
        is_known = group in self._groups
        return [(match[group] or "") if match and is_known else "" for match in self._matches]

    def length(self, group: str) -> Array:
        return self._by_cell(list(map(len, self._texts(group))), np.int64)

    def equals(self, group: str, text: str) -> Array:
        return self._by_cell([in_shape.lower() == text for in_shape in self._texts(group)], bool)

    def number(self, group: str) -> Array | int:
        """Return the whole number that the group's digits spell, or 0 where it is absent."""
        longest = max(map(len, self._texts(group)), default=0)
        if not longest:
            return 0
        ends = self.offsets[:-1] + self._by_cell(
            [match.end(group) if match else 0 for match in self._matches], np.int64
        )
        lengths = self.length(group)
        values = np.zeros(len(ends), np.int64)
        for place in range(longest):
            digits = self.data.take(ends - (place + 1), mode="clip") - np.int64(ord("0"))
            values += np.where(place < lengths, digits, 0) * 10**place
        return values

    def seconds(self, hours: Array | int) -> Array:
        """Add the minutes and seconds to some hours. A figure above 59 gives NaN."""
        minutes = self.number("minute")
        seconds = self.number("second")
        total = 3600.0 * hours + 60 * minutes + seconds
        if any(self._texts("fraction")):
            total = total + self.number("fraction") / 10.0 ** self.length("fraction")
        return np.where(self.is_matched & (minutes < 60) & (seconds < 60), total, np.nan)


def split_off_times(cells: ArrowArray) -> tuple[ArrowArray, Array]:
    """Return the cells without their time of day, and that time in seconds after midnight in UTC.

    A cell without a time has 0, and one with an impossible time has NaN.
    """
    fields = _Fields(cells, _TIME_OF_DAY, is_whole_cell=False)
    if not fields.is_matched.any():
        return cells, np.zeros(len(cells))
    hours = fields.number("hour")
    is_afternoon = fields.equals("half", "p")
    has_half = is_afternoon | fields.equals("half", "a")
    is_possible = np.where(has_half, (hours >= 1) & (hours <= 12), hours < 24)
    hours = np.where(has_half, hours % 12 + np.where(is_afternoon, 12, 0), hours)
    zone = 3600 * fields.number("zone_hour") + 60 * fields.number("zone_minute")
    seconds = fields.seconds(hours) + np.where(fields.equals("sign", "-"), zone, -zone)
    seconds = np.where(fields.is_matched, np.where(is_possible, seconds, np.nan), 0)

    days_and_times = np.repeat(fields.offsets, 2)[:-1]
    days_and_times[1::2] = fields.offsets[1:] - fields.length("all")
    every_other = arrow.from_numpy(np.arange(0, 2 * len(cells), 2))
    return arrow.from_bytes(fields.data, days_and_times).take(every_other), seconds


def elapsed_form(cell: str) -> str | None:
    """Return the key of `ELAPSED` that a cell has the shape of, if any."""
    if ":" not in cell:
        return None
    shape = cell.translate(_DIGITS_AS_ZEROS)
    return next((form for form, pattern in ELAPSED.items() if pattern.match(shape)), None)


def parse_elapsed(cells: ArrowArray, form: str) -> Array:
    """Return each cell's time in days, or NaN if it is not one of this form."""
    fields = _Fields(cells, ELAPSED[form], is_whole_cell=True)
    return fields.seconds(fields.number("hour")) / SECONDS_IN_A_DAY
