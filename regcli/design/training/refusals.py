"""Rows that cannot be fitted as they stand, each with the way out."""

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.text import counted, quoted, shell_list
from regcli.design.learn import check_size
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.training.cleaning import worst_gaps
from regcli.tables.block import ReadingTally


def _too_few(count: int, tally: ReadingTally, spec: Spec) -> DataError:
    gaps = tally.gaps
    worst = [name for name in sorted(gaps, key=gaps.__getitem__, reverse=True) if gaps[name] > count / 4]
    exclude = f"--exclude {shell_list(worst)}" if 0 < len(worst) <= 8 else "--exclude"
    accept = ", or fit the rest with --missing drop" if count > 1 and spec.columns.missing is None else ""
    return DataError(
        f"{f'Only {count:,}' if count else 'None'} of {count + tally.dropped:,} rows have no gaps. "
        f"Most gaps are in {worst_gaps(gaps)}. Leave columns out with {exclude}, "
        f"{'' if accept else 'or '}fill the gaps with --missing impute{accept}."
    )


def checked_rows(source: str, profile: Profile | None, tally: ReadingTally, spec: Spec) -> Profile:
    count = profile.observations if profile else 0
    loses_most = tally.dropped_targets > count and spec.columns.missing is None
    if tally.dropped and (count < 2 or loses_most):
        raise _too_few(count, tally, spec)
    if profile is None or count < 2:
        met = " where --where holds" if spec.reading.where else ""
        raise DataError(f"{source} has {counted(count, 'usable row')}{met}, and a fit needs at least 2.")
    return profile


def check_levels(roles: Roles, counts: dict[str, int], rows: int) -> None:
    check_size(roles, 1, counts, rows)
    if counts.get(roles.target.name, 0) > limits.CLASSES:
        raise DataError(
            f"{quoted(roles.target.name)} has over {limits.CLASSES} different values, too many for classes. "
            "Choose another target with -y, or a method for numbers."
        )
    if counts.get(roles.steered_by("by") or "", 0) > limits.GROUPS:
        raise DataError(
            f"--by makes over {limits.GROUPS:,} groups, which is the limit. Group by a coarser column."
        )


def check_folds(profile: Profile, spec: Spec) -> None:
    if "k" in spec.given and spec.validation.k > profile.count:
        raise UsageError(
            f"--k {spec.validation.k} asks for more folds than there are rows ({profile.count}). Lower it."
        )
