"""Numbers that are read as they stand, but may mean something else: a gap, or a label."""

from collections.abc import Iterator, Sequence

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, shell_list
from regcli.design.profile import Profile
from regcli.reading.columns import ZERO_PADDED, Column
from regcli.reading.table import Table
from regcli.reading.text_reader import TextReader

_USUAL_MARKS = (-1, -9, -99, -999, -9999, -99999, -0.99, -9.99, -99.9, -99.99, -999.9, -999.99, -9999.9)
_FEWEST_OTHER_VALUES = 5


def suspect_notices(table: Table, columns: Sequence[Column], profile: Profile) -> list[Notice]:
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
    """Repeated extremes that lie further from the other values than those do from each other."""
    for extremes, counts in ((profile.low, profile.at_low), (profile.high, profile.at_high)):
        for position in np.flatnonzero(counts > 1).tolist():
            name, value = profile.names[position], float(extremes[position])
            if name not in names:
                continue
            others = np.unique(profile.sample[name])
            others = others[(others != value) & ~np.isnan(others)]
            if len(others) < _FEWEST_OTHER_VALUES:
                continue
            if np.abs(others - value).min() > np.ptp(others) or (value in _USUAL_MARKS and others[0] >= 0):
                yield name, value, int(counts[position])
