"""From roles and a profile of the rows to a Design: each variable is measured, and each term is encoded."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

from regcli.core.errors import DataError
from regcli.core.text import quoted
from regcli.design.design import Design
from regcli.design.levels import ordered_levels
from regcli.design.profile import Profile
from regcli.design.roles import Roles
from regcli.design.size import check_size
from regcli.design.terms import (
    Basis,
    Encoding,
    Indicators,
    Powers,
    Term,
    WrittenTerm,
    products_by_term,
    shiftable,
)
from regcli.design.variables import Variable
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import ROUNDING
from regcli.tables.block import Block

_LEAST_SQUARABLE = 1e-140
_GREATEST_SQUARABLE = 1e140
_SURFACE_COLUMNS = 6
"""Where smooths interact, each brings only so many of its smoothest columns."""
_SHIFT_STEPS = 256
"""A shift is a whole number of these parts of the scale, so that it leaves round values exact."""


def learn_design(
    roles: Roles,
    profile: Profile,
    column: Callable[[str], Array],
    degree: int,
    every_level: bool,
    impute: bool,
) -> Design:
    """`column` reads a variable's every row. With `every_level`, no category has a reference level."""
    check_size(roles, degree, {name: len(levels) for name, levels in profile.levels.items()}, profile.count)
    positions = {name: position for position, name in enumerate(profile.names)}
    frequency = roles.steering.get("frequency")
    levels = _levels_in_order(roles, profile, impute)
    splined = {}
    for name, variable in roles.features.items():
        if variable.spline:
            measured = _measured(variable, profile, positions[name], is_shiftable=False, fills=impute)
            splined[name] = with_knots(measured, profile.sample, column, frequency)

    encoder = _Encoder(roles, levels, splined, every_level)
    written = _polynomial(roles, degree) if roles.formula_terms is None else roles.formula_terms
    terms = encoder.encode(written)
    if roles.instruments:
        exogenous = written[len(roles.endogenous) :]
        first_stage = encoder.encode([*exogenous, *roles.instruments])
        instruments = first_stage[len(exogenous) :]
        shifted = _shiftable_in_every_stage(roles, [terms, first_stage, first_stage[: len(exogenous)]])
    else:
        instruments = None
        shifted = _shiftable_in(terms, roles.intercept)

    def learned(variable: Variable, fills: bool) -> Variable:
        name = variable.name
        if name in splined:
            return splined[name]
        if name in levels:
            return replace(variable, levels=levels[name])
        return _measured(variable, profile, positions[name], name in shifted, fills)

    return Design(
        inputs=tuple(roles.columns.values()),
        features=tuple(learned(variable, fills=impute) for variable in roles.features.values()),
        terms=terms,
        target=replace(learned(roles.target, fills=False), scale=1.0),
        log_target=roles.log_target,
        intercept=roles.intercept,
        impute=impute,
        weights=roles.steering.get("weights"),
        frequency=frequency,
        offsets=tuple(roles.offsets),
        accepts_new_levels=impute,
        effects=tuple(roles.effects) or None,
        instruments=instruments,
        endogenous=len(roles.endogenous) or None,
        ranges={
            name: [profile.low[positions[name]], profile.high[positions[name]]]
            for name in roles.computed_from
        },
        checksums={
            name: [with_target] if name in levels else [with_target, profile.sums[positions[name]]]
            for name, with_target in profile.with_target.items()
        },
    )


def with_knots(
    variable: Variable, sample: Block, column: Callable[[str], Array], frequency: Variable | None = None
) -> Variable:
    """Place a spline's knots. A sample will do for s(); ns() and bs() take R's quantiles of every row."""
    assert variable.spline is not None
    values_of = sample.__getitem__ if variable.is_smooth and len(sample) else column
    repeats = values_of(frequency.name) if frequency else None
    spline = variable.spline.learned(variable.filled(values_of(variable.name)), repeats)
    return replace(variable, shift=0.0, scale=1.0, spline=spline)


def _levels_in_order(roles: Roles, profile: Profile, impute: bool) -> dict[str, tuple[str, ...]]:
    bands = {variable.name: list(variable.bands) for variable in roles.variables}
    levels = {}
    for name in roles.modelled:
        if name in profile.levels:
            is_filled = impute and name in roles.features
            first = list(dict.fromkeys([*roles.first_levels.get(name, ()), *bands[name]]))
            levels[name] = ordered_levels(profile.levels[name], first, is_filled)
    return levels


def _measured(
    variable: Variable, profile: Profile, position: int, is_shiftable: bool, fills: bool
) -> Variable:
    """Give a numeric variable its range, its fill, and a shift and a scale that bring it near ±1."""
    if not profile.present[position]:
        raise DataError(
            f"{quoted(variable.name)} has no values in the rows in use. Leave it out with --exclude."
        )
    low = float(profile.low[position])
    high = float(profile.high[position])
    size = max(-low, high)
    if size and not _LEAST_SQUARABLE < size < _GREATEST_SQUARABLE:
        raise DataError(
            f"{quoted(variable.name)} reaches {size:.3g}, too far from 1 to be squared. Rescale it."
        )
    mean = float(profile.sums[position] / profile.present[position])
    mean = min(max(mean, low), high)  # rounding may put it outside
    varies = high - low > 2 * ROUNDING * size
    if not is_shiftable:
        scale = _power_of_two_below(size)
        shift = 0.0
    elif varies:
        scale = _power_of_two_below((high - low) / 2)
        shift = round(mean / scale * _SHIFT_STEPS) * scale / _SHIFT_STEPS
    else:
        scale = _power_of_two_below(size)
        shift = low
    return replace(variable, low=low, high=high, shift=shift, scale=scale, fill=mean if fills else None)


def _power_of_two_below(size: float) -> float:
    """Dividing by a power of two is exact. A size of 0 gives 1."""
    if not size:
        return 1.0
    _, exponent = math.frexp(size)
    return 2.0 ** (exponent - 1)


def _shiftable_in(terms: Sequence[Term], intercept: bool) -> set[str]:
    return shiftable([factors for products in products_by_term(terms) for factors in products], intercept)


def _shiftable_in_every_stage(roles: Roles, stages: Sequence[Sequence[Term]]) -> set[str]:
    """With instruments, a shift must leave the span of each stage's terms as it is."""
    names = set(roles.features)
    for terms in stages:
        used = {name for term in terms for name in term.degrees}
        names -= used - _shiftable_in(terms, roles.intercept)
    return names


def _polynomial(roles: Roles, degree: int) -> list[WrittenTerm]:
    """List each feature, and then every product of up to `degree` numeric ones."""
    numeric = [name for name, variable in roles.features.items() if variable.levels is None]
    terms: list[WrittenTerm] = [{name: (1,)} for name in roles.features]
    for order in range(2, degree + 1):
        for names in combinations_with_replacement(numeric, order):
            terms.append({name: (power,) for name, power in Counter(names).items()})
    return terms


@dataclass(frozen=True)
class _Encoder:
    """Chooses the columns that stand for each variable of each term."""

    roles: Roles
    levels: Mapping[str, tuple[str, ...]]
    splined: Mapping[str, Variable]
    every_level: bool
    """Whether categories keep all their levels, as distances need."""

    def encode(self, written: list[WrittenTerm]) -> tuple[Term, ...]:
        terms = self._with_contrasts(written)
        return tuple(map(self._with_splines, terms) if self.splined else terms)

    def _with_contrasts(self, written: list[WrittenTerm]) -> Iterator[Term]:
        """A category drops its first level only if the model already spans the term without it."""
        spanned = {monomial for term in written for monomial in _monomials(term)}
        has_constant = self.roles.intercept
        for term in written:
            encodings: list[Encoding] = []
            for name, powers in term.items():
                if name not in self.levels:
                    encodings.append(Powers(name, powers))
                    continue
                if len(term) == 1:
                    has_margin = has_constant
                    has_constant = True  # with all its levels, the first category stands in for the intercept
                else:
                    has_margin = _monomials(term, without=name) <= spanned
                has_reference = has_margin and not self.every_level
                encodings.append(
                    Indicators(name, self.levels[name][1:] if has_reference else self.levels[name])
                )
            # Summed over a category's levels, an interaction gives the term without that category.
            for name in term.keys() & self.levels.keys():
                spanned |= _monomials(term, without=name)
            yield Term(tuple(encodings))

    def _with_splines(self, term: Term) -> Term:
        """Encode each splined variable by its basis, and name the smooth that the term belongs to."""
        smooths = [name for name in term.degrees if name in self.splined and self.splined[name].is_smooth]
        encodings: list[Encoding] = []
        for encoding in term.encodings:
            variable = self.splined.get(encoding.variable)
            if variable is None or variable.spline is None:
                encodings.append(encoding)
            elif variable.is_smooth and len(smooths) > 1:
                encodings.append(Basis(variable.name, min(variable.spline.width, _SURFACE_COLUMNS)))
            else:
                encodings.append(Basis(variable.name, variable.spline.width))
        smooth = self.roles.surfaces.get(frozenset(term.degrees), term.label) if smooths else None
        return Term(tuple(encodings), smooth)


def _monomials(term: WrittenTerm, without: str = "") -> set[frozenset[tuple[str, int]]]:
    """Expand a term into its products of (variable, power), leaving out the variable `without`."""
    factors = ([(name, power) for power in powers] for name, powers in term.items() if name != without)
    return set(map(frozenset, product(*factors)))
