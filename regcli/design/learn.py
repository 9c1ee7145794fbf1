"""From roles and a profile to a Design."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement, groupby, product

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.text import quoted, sorted_levels
from regcli.design.design import Design, Factor, Term, shiftable
from regcli.design.profile import Profile
from regcli.design.roles import Monomial, Roles
from regcli.design.variables import MISSING_LEVEL, Variable
from regcli.stats.summary import ROUNDING


class TooManyTermsError(DataError):
    """The model would pass the limit on terms."""


def check_size(roles: Roles, degree: int, levels: Mapping[str, int]) -> None:
    """Count the terms without making them."""
    numeric = sum(variable.levels is None for variable in roles.features.values())
    sizes = {
        name: max(levels.get(name, 2) - 1, 1) for name, v in roles.features.items() if v.levels is not None
    }
    if roles.formula_terms is None:
        count = math.comb(numeric + degree, degree) - 1 + sum(sizes.values())
    else:
        count = sum(math.prod(sizes.get(name, 1) for name, _ in term) for term in roles.formula_terms)
    if count > limits.TERMS:
        widest = max(sizes, key=sizes.__getitem__, default="")
        if sizes.get(widest, 0) > limits.TERMS / 4:
            advice = (
                f"{quoted(widest)} has {sizes[widest] + 1:,} levels or more: leave it out with --exclude."
            )
        else:
            advice = f"{'Lower --degree, or choose' if degree > 1 else 'Choose'} fewer columns with -x."
        raise TooManyTermsError(
            f"The model would have {count:,} terms, and the limit is {limits.TERMS:,}. {advice}"
        )


def learn_design(roles: Roles, profile: Profile, degree: int, every_level: bool, impute: bool) -> Design:
    """With `every_level`, a category has no reference level, as distances need."""
    check_size(roles, degree, {name: len(levels) for name, levels in profile.levels.items()})
    position = {name: index for index, name in enumerate(profile.names)}
    variables = {
        name: replace(variable, levels=_ordered(profile.levels[name], impute and name in roles.features))
        for name, variable in [*roles.features.items(), (roles.target.name, roles.target)]
        if variable.levels is not None
    }
    monomials = _monomials(roles, degree) if roles.formula_terms is None else roles.formula_terms
    terms = tuple(_expand(monomials, variables, roles.intercept, every_level))
    movable = shiftable(terms, roles.intercept)
    for name, variable in [*roles.features.items(), (roles.target.name, roles.target)]:
        if variable.levels is None:
            variables[name] = _measured(variable, profile, position[name], name in movable, impute)
    target = variables[roles.target.name]
    target = target if roles.classifies else replace(target, shift=0.0, scale=1.0, fill=None)
    features = {name: variables[name] for name in roles.features}
    return Design(
        roles.columns,
        features,
        terms,
        target,
        roles.log_target,
        roles.intercept,
        impute,
        roles.steered_by("weights"),
        roles.steered_by("frequency"),
        accepts_new_levels=impute,
    )


def _ordered(levels: Collection[str], filled: bool) -> tuple[str, ...]:
    """The level of filled gaps comes last, since it would make a poor reference."""
    last = [MISSING_LEVEL] if filled and MISSING_LEVEL in levels else []
    return *sorted_levels(level for level in levels if level not in last), *last


def _measured(variable: Variable, profile: Profile, position: int, movable: bool, impute: bool) -> Variable:
    low, high = float(profile.low[position]), float(profile.high[position])
    if not profile.present[position]:
        raise DataError(
            f"{quoted(variable.name)} has no values in the rows in use. Leave it out with --exclude."
        )
    size = max(-low, high)
    if size and not 1e-140 < size < 1e140:
        raise DataError(
            f"{quoted(variable.name)} reaches {size:.3g}, too far from 1 to be squared. Rescale it."
        )
    mean = min(max(float(profile.sums[position] / profile.present[position]), low), high)
    varies = high - low > 2 * ROUNDING * size
    # A power of two scales exactly, and a shift with few digits is subtracted from round values exactly.
    reach = (high - low) / 2 if movable and varies else size
    scale = 2.0 ** (math.frexp(reach)[1] - 1) if reach else 1.0
    shift = (round(mean / scale * 256) * scale / 256 if varies else low) if movable else 0.0
    return Variable(
        variable.name, variable.expression, None, low, high, shift, scale, mean if impute else None
    )


def _monomials(roles: Roles, degree: int) -> list[Monomial]:
    numeric = [name for name, variable in roles.features.items() if variable.levels is None]
    higher = (
        names for order in range(2, degree + 1) for names in combinations_with_replacement(numeric, order)
    )
    powers = (tuple((name, len(list(run))) for name, run in groupby(names)) for names in higher)
    return [*(((name, 1),) for name in roles.features), *powers]


def _expand(
    monomials: list[Monomial], categories: Mapping[str, Variable], intercept: bool, every_level: bool
) -> Iterator[Term]:
    """A category drops its first level only if the model already spans the term without it."""
    present = {frozenset(monomial) for monomial in monomials}
    has_constant = intercept
    for monomial in monomials:
        choices = []
        for name, power in monomial:
            if name not in categories:
                choices.append([Factor(name, power)])
                continue
            rest = frozenset(monomial) - {(name, power)}
            covered = rest in present if rest else has_constant
            levels = (categories[name].levels or ())[1 if covered and not every_level else 0 :]
            choices.append([Factor(name, 1, level) for level in levels])
            if not rest:  # with all its levels, the first category stands in for the intercept
                has_constant = True
        # Summed over a category's levels, an interaction gives the term without that category.
        present |= {frozenset(monomial) - {factor} for factor in monomial if factor[0] in categories}
        yield from product(*choices)
