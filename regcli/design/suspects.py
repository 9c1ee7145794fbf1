"""Numbers that are read as they stand, but may mean something else: a gap, or a label."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, shell_list
from regcli.design.profile import Profile
from regcli.numerics.arrays import Array
from regcli.tables.columns import ZERO_PADDED, Column
from regcli.tables.table import InputTable
from regcli.tables.text.reader import TextReader

_USUAL_MARKS = (-1, -9, -99, -999, -9999, -99999, -0.99, -9.99, -99.9, -99.99, -999.9, -999.99, -9999.9)
_CODE = re.compile(r"99+[78]?(\.9+)?|9\.99+|88+|77+")
"""How codes for a gap are written, and doses are not."""
_FEWEST_OTHER_VALUES = 5
_WIDEST_USUAL_STEP = 10
"""The ratio of one dose to the next."""
_ROUNDED_STEP = 1.05


def suspect_notices(table: InputTable, columns: Sequence[Column], profile: Profile) -> list[Notice]:
    names, notices = [column.name for column in columns if column.kind == "number"], []
    if far := list(_far_values(set(names), profile)):
        parts = (f"{quoted(name)} holds {value:.7g} in {counted(count, 'row')}" for name, value, count in far)
        advice = table.first.conventions.marks.option_with(f"{value:.7g}" for _, value, _ in far)
        message = f"{listed(parts, 3)}, apart from all the other values. If that means missing, add {advice}"
        notices.append(Notice("sentinel", message))
    typed = names if isinstance(table.first, TextReader) else []
    if padded := [name for name in typed if any(map(ZERO_PADDED.fullmatch, table.first.sample(name)))]:
        message = f"Read the zero-padded cells of {listed(map(quoted, padded), 5)} as numbers."
        notices.append(
            Notice("padded", f"{message} If they are codes, add --categorical {shell_list(padded)}")
        )
    return notices


def _far_values(names: set[str], profile: Profile) -> Iterator[tuple[str, float, int]]:
    """Find repeated extremes that lie further from the other values than those do from each other."""
    for extremes, counts in ((profile.low, profile.at_low), (profile.high, profile.at_high)):
        for position in np.flatnonzero(counts > 1).tolist():
            name, value = profile.names[position], float(extremes[position])
            if name not in names:
                continue
            sample = profile.sample[name]
            others = np.unique(sample[(sample != value) & ~np.isnan(sample)])
            if len(others) >= _FEWEST_OTHER_VALUES and _is_suspect(value, others, sample):
                yield name, value, int(counts[position])


def _is_suspect(value: float, others: Array, sample: Array) -> bool:
    """`others` has the column's other values, distinct and in order."""
    if np.abs(others - value).min() > np.ptp(others):
        return bool(_CODE.fullmatch(f"{abs(value):.7g}")) or not _ends_a_series(value, others)
    return value in _USUAL_MARKS and others[0] >= 0 and not _is_even_design(sample)


def _ends_a_series(value: float, others: Array) -> bool:
    """Whether it is near the others on a scale of ratios, as the top dose of a dilution series is."""
    sizes = np.sort(others[others != 0] * np.sign(value))
    if sizes[0] < 0 or abs(value) < sizes[-1]:
        return False
    step = abs(value) / sizes[-1]
    widest_step = max(_WIDEST_USUAL_STEP, sizes[-1] / sizes[-2])
    return bool(step <= min(sizes[-1] / sizes[0], _ROUNDED_STEP * widest_step))


def _is_even_design(sample: Array) -> bool:
    """Whether the values are evenly spaced and equally repeated, as log doses of -1, 0, 1, ... are."""
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    return bool(np.ptp(counts) == 0 and np.allclose(np.diff(values), values[1] - values[0]))
