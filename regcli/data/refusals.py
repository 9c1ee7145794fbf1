"""Rows that cannot be fitted as they stand, each with the way out."""

from typing import Any

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.spec import Spec
from regcli.core.text import counted, quoted, shell_list
from regcli.data.cleaning import worst_gaps
from regcli.design.learn import check_size
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.variables import MISSING_LEVEL
from regcli.files.numbers import is_number


def _too_few(count: int, tally: dict[str, Any], spec: Spec) -> DataError:
    gaps = tally["gaps"]
    worst = [name for name in sorted(gaps, key=gaps.get, reverse=True) if gaps[name] > count / 4]
    exclude = f"--exclude {shell_list(worst)}" if 0 < len(worst) <= 8 else "--exclude"
    accept = ", or fit the rest with --missing drop" if count > 1 and spec.missing is None else ""
    return DataError(
        f"{f'Only {count:,}' if count else 'None'} of {count + tally['dropped']:,} rows have no gaps. "
        f"Most gaps are in {worst_gaps(gaps)}. Leave columns out with {exclude}, "
        f"{'' if accept else 'or '}fill the gaps with --missing impute{accept}."
    )


def checked_rows(
    source: str, profile: Profile | None, tally: dict[str, Any], roles: Roles, spec: Spec
) -> Profile:
    count = profile.observations if profile else 0
    if tally.get("dropped"):
        _, lost_with_target = tally["lost targets"]
        if count < 2 or (lost_with_target > count and spec.missing is None):
            raise _too_few(count, tally, spec)
    if profile is None or count < 2:
        raise DataError(f"{source} has {counted(count, 'usable row')}, and a fit needs at least 2.")
    # In a long file, a totals row without a telling label shows as one row that is half of every column.
    numeric = np.array([name not in profile.levels for name in profile.names])
    halves = (
        numeric
        & (profile.low >= 0)
        & np.isclose(2 * profile.high, profile.sums, rtol=1e-6, atol=0)
        & (profile.high > 2)
    )
    if count > 8 and halves.sum() >= 2 and halves[profile.names.index(roles.target.name)]:
        largest = profile.high[profile.names.index(roles.target.name)]
        raise DataError(
            f"In {source}, the row where {quoted(roles.target.name)} is {largest:.10g} is the sum of "
            "all the others. "
            "Delete that totals row."
        )
    return profile


def check_levels(roles: Roles, counts: dict[str, int]) -> None:
    check_size(roles, 1, counts)
    if counts.get(roles.target.name, 0) > limits.CLASSES:
        raise DataError(
            f"{quoted(roles.target.name)} has over {limits.CLASSES} different values, too many for classes. "
            "Choose another target with -y, or a method for numbers."
        )
    if counts.get(roles.steered_by("by") or "", 0) > limits.GROUPS:
        raise DataError(
            f"--by makes over {limits.GROUPS:,} groups, which is the limit. Group by a coarser column."
        )


def check_labels(roles: Roles, profile: Profile, spec: Spec) -> None:
    """A column that starts with words and goes on with numbers must not pass for categories."""
    for name in roles.features:
        levels = profile.levels.get(name, {})
        if subtotal := next(
            (level for level in levels if level.lower().endswith(" total") and level[:-6] in levels), None
        ):
            raise DataError(
                f"The rows where {quoted(name)} is {quoted(subtotal)} look like subtotals. "
                "Delete or rename them."
            )
        words = [level for level in levels if not is_number(level) and level != MISSING_LEVEL]
        if len(levels) > 20 and 0 < len(words) <= 3 and name not in roles.declared_labels:
            raise DataError(
                f"Column {quoted(name)} holds {quoted(words[0])} among numbers. Mark it as a gap with "
                f"--na {shell_list(words)}, or fit labels with --categorical {shell_list([name])}."
            )
    if "k" in spec.given and spec.k > profile.count:
        raise UsageError(f"--k {spec.k} asks for more folds than there are rows ({profile.count}). Lower it.")
