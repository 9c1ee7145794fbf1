"""The limits on a model's size, which are checked before its matrix is made."""

import math
from collections.abc import Mapping

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.text import quoted
from regcli.design.roles import Roles


class TooManyTermsError(DataError):
    """The model would pass the limit on terms."""


def check_levels(roles: Roles, level_counts: Mapping[str, int], rows: int) -> None:
    """Refuse so many levels that there would be too many terms, classes or groups."""
    check_size(roles, 1, level_counts, rows)
    if level_counts.get(roles.target.name, 0) > limits.CLASSES:
        raise DataError(
            f"{quoted(roles.target.name)} has over {limits.CLASSES} different values, too many for classes. "
            "Choose another target with -y, or a method for numbers."
        )
    by = roles.steered_by("by")
    if by and level_counts.get(by, 0) > limits.GROUPS:
        raise DataError(
            f"--by makes over {limits.GROUPS:,} groups, which is the limit. Group by a coarser column."
        )


def check_size(roles: Roles, degree: int, level_counts: Mapping[str, int], rows: int) -> None:
    """Count the matrix's columns without making them. The levels and the rows are those seen so far."""
    widths = _encoded_widths(roles, level_counts)
    count = _column_count(roles, degree, widths)
    is_wide = roles.may_be_wide and roles.formula_terms is None and degree == 1 and rows <= limits.TERMS
    if is_wide:
        limits.require_memory(6 * count * rows, "A table this wide", "Choose fewer columns with -x.")
    most = limits.WIDE_TERMS if is_wide else limits.TERMS
    if count > most:
        advice = _way_to_fewer_terms(roles, degree, widths)
        raise TooManyTermsError(f"The model would have {count:,} terms, and the limit is {most:,}. {advice}")


def _encoded_widths(roles: Roles, level_counts: Mapping[str, int]) -> dict[str, int]:
    """Count the columns of each category and each spline."""
    features = roles.features.values()
    of_categories = {
        v.name: max(level_counts.get(v.name, 2) - 1, 1) for v in features if v.levels is not None
    }
    of_splines = {v.name: v.spline.size for v in features if v.spline}
    return of_categories | of_splines


def _column_count(roles: Roles, degree: int, widths: Mapping[str, int]) -> int:
    if roles.formula_terms is None:
        numeric = [variable for variable in roles.features.values() if variable.levels is None]
        monomials = math.comb(len(numeric) + degree, degree) - 1
        return monomials + sum(widths.values())
    return sum(
        math.prod(widths.get(name, len(powers)) for name, powers in term.items())
        for term in (*roles.formula_terms, *roles.instruments)
    )


def _way_to_fewer_terms(roles: Roles, degree: int, widths: Mapping[str, int]) -> str:
    widest = max(widths, key=widths.__getitem__, default="")
    if widths.get(widest, 0) > limits.TERMS / 4:
        return (
            f"{quoted(widest)} has {widths[widest] + 1:,} levels or more: leave it out with --exclude, "
            f"or absorb it, as in --formula 'y ~ x | {widest}'."
        )
    if degree > 1:
        return "Lower --degree, or choose fewer columns with -x."
    could_be_wide = degree == 1 and roles.formula_terms is None and not roles.may_be_wide
    if not could_be_wide:
        return "Choose fewer columns with -x."
    return (
        f"Choose fewer columns with -x. On up to {limits.TERMS:,} rows, a ridge or lasso penalty takes "
        f"{limits.WIDE_TERMS:,}, without --solver or --diagnose."
    )
