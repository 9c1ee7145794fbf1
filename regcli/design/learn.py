"""From roles and a profile to a Design."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.text import quoted, sorted_levels
from regcli.design.design import Design
from regcli.design.profile import Profile
from regcli.design.roles import Roles, WrittenTerm
from regcli.design.shifts import shiftable
from regcli.design.terms import Basis, Encoding, Indicators, Powers, Term, products_by_term
from regcli.design.variables import MISSING_LEVEL, Variable
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import ROUNDING
from regcli.tables.block import Block

_SQUARABLE = 1e-140, 1e140
_SURFACE_COLUMNS = 6
_SHIFT_STEPS = 256
"""A shift is a whole number of these parts of the scale, so that it leaves round values exact."""


class TooManyTermsError(DataError):
    """The model would pass the limit on terms."""


def check_size(roles: Roles, degree: int, levels: Mapping[str, int], rows: int) -> None:
    """Count the matrix's columns without making them. `levels` and `rows` are those seen so far."""
    numeric = sum(variable.levels is None for variable in roles.features.values())
    sizes = {
        name: max(levels.get(name, 2) - 1, 1) for name, v in roles.features.items() if v.levels is not None
    }
    sizes |= {name: variable.spline.size for name, variable in roles.features.items() if variable.spline}
    if roles.formula_terms is None:
        count = math.comb(numeric + degree, degree) - 1 + sum(sizes.values())
    else:
        count = sum(
            math.prod(sizes.get(name, len(powers)) for name, powers in term.items())
            for term in (*roles.formula_terms, *roles.instruments)
        )
    is_wide = roles.may_be_wide and roles.formula_terms is None and degree == 1 and rows <= limits.TERMS
    most = limits.WIDE_TERMS if is_wide else limits.TERMS
    if is_wide:
        limits.require_memory(6 * count * rows, "A table this wide", "Choose fewer columns with -x.")
    if count > most:
        widest = max(sizes, key=sizes.__getitem__, default="")
        if sizes.get(widest, 0) > limits.TERMS / 4:
            advice = (
                f"{quoted(widest)} has {sizes[widest] + 1:,} levels or more: leave it out with --exclude, "
                f"or absorb it, as in --formula 'y ~ x | {widest}'."
            )
        else:
            advice = f"{'Lower --degree, or choose' if degree > 1 else 'Choose'} fewer columns with -x."
            if not roles.may_be_wide and degree == 1 and roles.formula_terms is None:
                advice += (
                    f" On up to {limits.TERMS:,} rows, a ridge or lasso penalty takes {limits.WIDE_TERMS:,}, "
                    "without --solver or --diagnose."
                )
        raise TooManyTermsError(f"The model would have {count:,} terms, and the limit is {most:,}. {advice}")


def with_knots(
    variable: Variable, sample: Block, column: Callable[[str], Array], frequency: Variable | None = None
) -> Variable:
    """A smooth's knots come from a sample. The others' are R's quantiles, which need the whole `column`."""
    assert variable.spline is not None
    values_of = sample.__getitem__ if variable.is_smooth and len(sample) else column
    repeats = values_of(frequency.name) if frequency else None
    spline = variable.spline.learned(variable.filled(values_of(variable.name)), repeats)
    return replace(variable, shift=0.0, scale=1.0, spline=spline)


def learn_design(
    roles: Roles,
    profile: Profile,
    column: Callable[[str], Array],
    degree: int,
    every_level: bool,
    impute: bool,
) -> Design:
    """With `every_level`, a category has no reference level, as distances need."""
    check_size(roles, degree, {name: len(levels) for name, levels in profile.levels.items()}, profile.count)
    levels = {
        name: _ordered(
            profile.levels[name], roles.first_levels.get(name, ()), impute and name in roles.features
        )
        for name in roles.modelled
        if name in profile.levels
    }
    written = _polynomial(roles, degree) if roles.formula_terms is None else roles.formula_terms
    positions = {name: index for index, name in enumerate(profile.names)}
    frequency = roles.steering.get("frequency")
    splined = {
        name: with_knots(
            _measured(variable, profile, positions[name], False, impute), profile.sample, column, frequency
        )
        for name, variable in roles.features.items()
        if variable.spline
    }

    def encoded(own: list[WrittenTerm]) -> tuple[Term, ...]:
        return tuple(
            _with_splines(t, splined, roles) for t in _encoded(own, levels, roles.intercept, every_level)
        )

    def movable_in(own: Sequence[Term]) -> set[str]:
        return shiftable([factors for part in products_by_term(own) for factors in part], roles.intercept)

    terms, instruments = encoded(written), None
    movable = movable_in(terms)
    if roles.instruments:  # a shift must leave each stage's span as it is
        exogenous = written[len(roles.endogenous) :]
        first_stage = encoded([*exogenous, *roles.instruments])
        instruments = first_stage[len(exogenous) :]
        movable = set(roles.features)
        for own in (terms, first_stage, first_stage[: len(exogenous)]):
            movable -= {name for term in own for name in term.degrees} - movable_in(own)

    def learned(variable: Variable, fills: bool) -> Variable:
        if variable.name in splined:
            return splined[variable.name]
        if variable.name in levels:
            return replace(variable, levels=levels[variable.name])
        return _measured(variable, profile, positions[variable.name], variable.name in movable, fills)

    return Design(
        tuple(roles.columns.values()),
        tuple(learned(variable, impute) for variable in roles.features.values()),
        terms,
        replace(learned(roles.target, fills=False), scale=1.0),
        roles.log_target,
        roles.intercept,
        impute,
        roles.steering.get("weights"),
        frequency,
        tuple(roles.offsets),
        accepts_new_levels=impute,
        effects=tuple(roles.effects) or None,
        instruments=instruments,
        endogenous=len(roles.endogenous) or None,
        ranges={
            name: [profile.low[positions[name]], profile.high[positions[name]]]
            for name in roles.computed_from
        },
        checksums={
            name: [product] if name in levels else [product, profile.sums[positions[name]]]
            for name, product in profile.with_target.items()
        },
    )


def _with_splines(term: Term, splined: Mapping[str, Variable], roles: Roles) -> Term:
    """Where smooths interact, each brings only its smoothest few columns."""
    if not splined:
        return term
    smooths = sum(splined[name].is_smooth for name in term.degrees if name in splined)

    def encoded(encoding: Encoding) -> Encoding:
        variable = splined.get(encoding.variable)
        if variable is None or variable.spline is None:
            return encoding
        is_cut = smooths > 1 and variable.is_smooth
        return Basis(
            variable.name, min(variable.spline.width, _SURFACE_COLUMNS) if is_cut else variable.spline.width
        )

    smooth = roles.surfaces.get(frozenset(term.degrees), term.label) if smooths else None
    return Term(tuple(map(encoded, term.encodings)), smooth)


def _ordered(levels: Collection[str], named: Sequence[str], filled: bool) -> tuple[str, ...]:
    """Those that the user named come first. That of filled gaps is last, since it makes a poor reference."""
    first = [level for level in named if level in levels]
    last = [MISSING_LEVEL] if filled and MISSING_LEVEL in levels and MISSING_LEVEL not in first else []
    return *first, *sorted_levels(set(levels) - {*first, *last}), *last


def _measured(variable: Variable, profile: Profile, position: int, movable: bool, fills: bool) -> Variable:
    low, high = float(profile.low[position]), float(profile.high[position])
    if not profile.present[position]:
        raise DataError(
            f"{quoted(variable.name)} has no values in the rows in use. Leave it out with --exclude."
        )
    size = max(-low, high)
    if size and not _SQUARABLE[0] < size < _SQUARABLE[1]:
        raise DataError(
            f"{quoted(variable.name)} reaches {size:.3g}, too far from 1 to be squared. Rescale it."
        )
    mean = min(max(float(profile.sums[position] / profile.present[position]), low), high)
    varies = high - low > 2 * ROUNDING * size
    reach = (high - low) / 2 if movable and varies else size
    scale = 2.0 ** (math.frexp(reach)[1] - 1) if reach else 1.0  # a power of two scales exactly
    centre = round(mean / scale * _SHIFT_STEPS) * scale / _SHIFT_STEPS if varies else low
    shift, fill = centre if movable else 0.0, mean if fills else None
    return replace(variable, low=low, high=high, shift=shift, scale=scale, fill=fill)


def _polynomial(roles: Roles, degree: int) -> list[WrittenTerm]:
    """Each feature, then every product of up to `degree` numeric ones."""
    numeric = [name for name, variable in roles.features.items() if variable.levels is None]
    terms: list[WrittenTerm] = [{name: (1,)} for name in roles.features]
    for order in range(2, degree + 1):
        for names in combinations_with_replacement(numeric, order):
            terms.append({name: (power,) for name, power in Counter(names).items()})
    return terms


def _monomials(term: WrittenTerm, without: str = "") -> set[frozenset[tuple[str, int]]]:
    factors = ([(name, power) for power in powers] for name, powers in term.items() if name != without)
    return set(map(frozenset, product(*factors)))


def _encoded(
    written: list[WrittenTerm], levels: Mapping[str, tuple[str, ...]], intercept: bool, every_level: bool
) -> Iterator[Term]:
    """A category drops its first level only if the model already spans the term without it."""
    spanned = {monomial for term in written for monomial in _monomials(term)}
    has_constant = intercept
    for term in written:
        encodings: list[Encoding] = []
        for name, powers in term.items():
            if name not in levels:
                encodings.append(Powers(name, powers))
                continue
            has_margin = has_constant if len(term) == 1 else _monomials(term, without=name) <= spanned
            encodings.append(
                Indicators(name, levels[name][1:] if has_margin and not every_level else levels[name])
            )
            if len(term) == 1:  # with all its levels, the first category stands in for the intercept
                has_constant = True
        # Summed over a category's levels, an interaction gives the term without that category.
        for name in term.keys() & levels.keys():
            spanned |= _monomials(term, without=name)
        yield Term(tuple(encodings))
