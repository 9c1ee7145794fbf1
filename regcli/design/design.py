"""What training learned about the columns: the only way from rows to a matrix."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import product
from math import comb, prod
from typing import Any, NamedTuple

import numpy as np

from regcli.compute import extended
from regcli.compute.arrays import Array, Batch
from regcli.core import limits
from regcli.core.report import Json
from regcli.design.variables import Variable
from regcli.reading.block import Block
from regcli.reading.columns import Column
from regcli.stats.summary import Summary

INTERCEPT = "(intercept)"


class Factor(NamedTuple):
    name: str
    power: int = 1
    level: str | None = None


Term = tuple[Factor, ...]


def term_name(term: Term) -> str:
    return ":".join(
        f"{name}[{level}]" if level is not None else name if power == 1 else f"{name}^{power}"
        for name, power, level in term
    )


def lowered(term: Term, name: str) -> Term:
    """The term with one power of a variable taken out."""
    factors = (factor._replace(power=factor.power - (factor.name == name)) for factor in term)
    return tuple(factor for factor in factors if factor.power)


@lru_cache(maxsize=limits.TERMS)
def _last_factor_apart(term: Term) -> tuple[Term, Term]:
    return lowered(term, term[-1].name), (term[-1]._replace(power=1),)


def shiftable(terms: Collection[Term], intercept: bool) -> set[str]:
    """The variables whose zero can move without changing the model, because every lower term is present."""
    present: set[frozenset[Factor]] = {frozenset(term) for term in terms} | (
        {frozenset()} if intercept else set()
    )
    numeric = [(term, factor.name) for term in terms for factor in term if factor.level is None]
    blocked = {name for term, name in numeric if frozenset(lowered(term, name)) not in present}
    return {name for _, name in numeric} - blocked


@dataclass(frozen=True, eq=False)
class Design:
    columns: Mapping[str, Column]
    variables: Mapping[str, Variable]
    terms: tuple[Term, ...]
    target: Variable
    log_target: bool = False
    intercept: bool = True
    impute: bool = False
    weights: str | None = None
    frequency: str | None = None
    accepts_new_levels: bool = False
    """Whether a level that training never saw is predicted, with no effect of its own."""

    @cached_property
    def names(self) -> list[str]:
        return [INTERCEPT, *map(term_name, self.terms)]

    @cached_property
    def keys(self) -> tuple[Hashable, ...]:
        """Equal keys mean equal columns, so summaries can be shared between designs."""
        bases = {name: (v.shift, v.scale, v.fill) for name, v in self.variables.items()}
        return (
            *((term, *(bases[factor.name] for factor in term)) for term in self.terms),
            ("target", self.log_target),
        )

    @cached_property
    def degree(self) -> int:
        return max((sum(factor.power for factor in term) for term in self.terms), default=0)

    @cached_property
    def numeric(self) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.levels is None]

    @cached_property
    def feature_columns(self) -> list[str]:
        return list(dict.fromkeys(name for variable in self.variables.values() for name in variable.columns))

    @cached_property
    def affine(self) -> tuple[Array, Array]:
        """Each term's shift and scale, where it is a variable by itself; else 0 and 1."""
        plain = [self.variables[t[0].name] if len(t) == 1 == t[0].power else Variable("") for t in self.terms]
        return np.array([v.shift for v in plain]), np.array([v.scale for v in plain])

    @cached_property
    def origins(self) -> Array:
        """For each term, how far its variables were shifted, in their own scales. Rounding grows with it."""
        distances = {name: abs(v.shift) / v.scale for name, v in self.variables.items()}
        return np.array([sum(distances[factor.name] for factor in term) for term in self.terms], dtype=float)

    def restricted(self, names: Collection[str]) -> "Design":
        terms = tuple(term for term in self.terms if all(factor.name in names for factor in term))
        return replace(self, variables={n: v for n, v in self.variables.items() if n in names}, terms=terms)

    def with_variables(self, changes: Mapping[str, Mapping[str, Any]]) -> "Design":
        variables = {
            name: replace(v, **changes[name]) if name in changes else v for name, v in self.variables.items()
        }
        return replace(self, variables=variables)

    @cached_property
    def _basis(self) -> tuple[list[str], Array, Array, Array]:
        columns = [[v.shift, v.scale, np.nan if v.fill is None else v.fill] for v in self.numeric]
        shift, scale, fill = np.array(columns).reshape(-1, 3).T[:, :, None]
        return [variable.name for variable in self.numeric], shift, scale, fill

    def _filled(self, block: Block, extra: int = 0) -> Array:
        """The numeric variables, and room for more rows."""
        names, _, _, fill = self._basis
        values = np.empty((len(names) + extra, len(block)))
        wanted = [block.positions[name] for name in names]
        if wanted == list(range(len(names))):
            values[: len(names)] = block.values[: len(names)]
        else:
            values[: len(names)] = block.values[wanted]
        if self.impute:
            np.copyto(values[: len(names)], fill, where=np.isnan(values[: len(names)]))
        return values

    @cached_property
    def _numeric_terms(self) -> tuple[Term, ...]:
        return tuple((Factor(variable.name),) for variable in self.numeric)

    def _codes(self, block: Block) -> dict[str, Array]:
        return {
            name: block.codes(name, v.levels) for name, v in self.variables.items() if v.levels is not None
        }

    @cached_property
    def _level_numbers(self) -> dict[Factor, int]:
        return {
            Factor(name, 1, level): number
            for name, variable in self.variables.items()
            for number, level in enumerate(variable.levels or ())
        }

    @cached_property
    def _places(self) -> dict[str, Array]:
        """For each category, where each level's own term is; a spare last row takes levels without one."""
        places = {
            n: np.full(len(v.levels) + 1, len(self.terms)) for n, v in self.variables.items() if v.levels
        }
        for position, term in enumerate(self.terms):
            if len(term) == 1 and term[0].level is not None:
                places[term[0].name][self._level_numbers[term[0]]] = position
        return places

    def _columns(self, block: Block, terms: tuple[Term, ...]) -> Array:
        """A row for each term, and a spare last row."""
        names, shift, scale, _ = self._basis
        values = self._filled(block, extra=1)
        if shift.any():
            values[:-1] -= shift
        if (scale != 1).any():
            values[:-1] *= 1 / scale
        if terms == self._numeric_terms:
            return values
        codes, result = self._codes(block), np.zeros((len(terms) + 1, len(block)))
        made: dict[Term, Array] = {(Factor(name),): row for name, row in zip(names, values, strict=False)}
        for row, term in zip(result, terms, strict=False):
            if term in made:
                row[:] = made[term]
            elif len(term) > 1 or term[0].level is None:
                rest, last = _last_factor_apart(term)
                made[term] = np.multiply(
                    self._column(rest, made, codes), self._column(last, made, codes), out=row
                )
        if terms is self.terms:
            for name, places in self._places.items():
                result[places[codes[name]], np.arange(len(block))] = 1
        return result

    def _column(self, term: Term, made: Mapping[Term, Array], codes: Mapping[str, Array]) -> Array:
        """Each power is one product away from a term already made."""
        if term in made:
            return made[term]
        if len(term) == 1 and term[0].level is not None:
            return np.asarray(codes[term[0].name] == self._level_numbers[term[0]])
        rest, last = _last_factor_apart(term)
        return np.asarray(self._column(rest, made, codes) * self._column(last, made, codes))

    def matrix(self, block: Block) -> Array:
        """A column for each term, without the intercept."""
        return self._columns(block, self.terms)[:-1].T

    def exact_matrix(self, block: Block) -> extended.Pair:
        """The matrix with the intercept's column, and what rounding took from it."""
        names, shift, scale, _ = self._basis
        high, low = (part / scale for part in extended.exact_sum(self._filled(block), -shift))
        codes, zeros = self._codes(block), np.zeros(len(block))
        made = {Factor(name): pair for name, pair in zip(names, zip(high, low, strict=True), strict=True)}

        def column(factor: Factor) -> extended.Pair:
            if factor.level is not None:
                return (codes[factor.name] == self._level_numbers[factor]) * 1.0, zeros
            for power in range(2, factor.power + 1):
                if Factor(factor.name, power) not in made:
                    lower, first = made[Factor(factor.name, power - 1)], made[Factor(factor.name)]
                    made[Factor(factor.name, power)] = extended.multiply(lower, first)
            return made[factor]

        pairs = [(zeros + 1, zeros), *(reduce(extended.multiply, map(column, term)) for term in self.terms)]
        return np.array([pair[0] for pair in pairs]).T, np.array([pair[1] for pair in pairs]).T

    def response(self, block: Block) -> Array:
        if self.target.levels is not None:
            return block.codes(self.target.name, self.target.levels).astype(float)
        return np.log(block[self.target.name]) if self.log_target else block[self.target.name]

    def precisions(self, block: Block) -> Array | None:
        return block[self.weights] if self.weights and self.weights in block.positions else None

    def repeats(self, block: Block) -> Array | None:
        return block[self.frequency] if self.frequency and self.frequency in block.positions else None

    def row_weights(self, block: Block) -> Array | None:
        precisions, repeats = self.precisions(block), self.repeats(block)
        if precisions is None or repeats is None:
            return repeats if precisions is None else precisions
        return np.asarray(precisions * repeats)

    def batch(self, block: Block) -> Batch:
        weights, repeats = self.row_weights(block), self.repeats(block)
        return Batch(self.matrix(block), self.response(block), weights, block.lines, repeats)

    @cached_property
    def dense_terms(self) -> tuple[Term, ...]:
        """The terms that are not simply a level of a category."""
        return tuple(term for term in self.terms if len(term) > 1 or term[0].level is None)

    @cached_property
    def _counted_keys(self) -> tuple[Hashable, ...]:
        key_of = dict(zip(self.terms, self.keys, strict=False))
        levels = [key_of.get((factor,), factor) for factor in self._level_numbers]
        return (*levels, *(key_of[term] for term in self.dense_terms), self.keys[-1])

    def _counting_pays(self, rows: int) -> bool:
        """Counting costs a pass for each pair of columns, so for many small categories a product is
        faster.
        """
        categories = len(self._places)
        passes = categories * (categories / 2 + len(self.dense_terms) + 1)
        seconds = rows * (1e-9 * len(self.terms) + 1e-11 * len(self.terms) ** 2)
        few = len(self.terms) <= 500  # the dense matrix of a run of rows must stay small
        return categories > 0 and (not few or passes * (5e-6 + 2e-9 * rows) < seconds)

    def summary(self, block: Block, factored: bool = False) -> Summary:
        """Its columns come in any order, and may be more than the terms: select `keys` once all are
        merged.
        """
        counted = not factored and self._counting_pays(len(block))
        columns = self._columns(block, self.dense_terms if counted else self.terms)
        columns[-1] = self.response(block)
        weights, repeats = self.row_weights(block), self.repeats(block)
        if not counted:
            return Summary.of(self.keys, columns, weights, factored=factored, repeats=repeats)
        categories = [
            (codes, len(self.variables[name].levels or ())) for name, codes in self._codes(block).items()
        ]
        return Summary.of(self._counted_keys, columns, weights, categories, repeats=repeats)

    def substitution(self, lines: Mapping[str, tuple[Any, Any]]) -> Iterator[tuple[int, int, Any]]:
        """Put a·z + b in place of each variable z, and expand: (made term, original term, multiplier).

        Terms count from the intercept. The numbers may be floats or exact fractions.
        """
        position = {frozenset(term): number for number, term in enumerate([(), *self.terms])}
        for number, term in enumerate([(), *self.terms]):
            choices = []
            for factor in term:
                (a, b), k = lines.get(factor.name, (1, 0)), factor.power
                powers = range(0 if b else k, k + 1)
                choices.append([(factor._replace(power=j), comb(k, j) * a**j * b ** (k - j)) for j in powers])
            for choice in product(*choices):
                made = frozenset(factor for factor, _ in choice if factor.power)
                yield position[made], number, prod(multiplier for _, multiplier in choice)

    def in_plain_terms(self, coefficients: Array, number: Any = float) -> Array:
        """Rows of coefficients for the matrix's columns, restated for powers of the variables as they are."""
        lines = {v.name: (1 / number(v.scale), -number(v.shift) / number(v.scale)) for v in self.numeric}
        result = coefficients * 0
        for made, original, multiplier in self.substitution(lines):
            result[made] += multiplier * coefficients[original]
        return result

    def to_json(self) -> Json:
        used = [*self.feature_columns, *self.target.columns, *filter(None, [self.weights, self.frequency])]
        plain = "log_target", "intercept", "impute", "weights", "frequency", "accepts_new_levels"
        return {
            "columns": [asdict(self.columns[name]) for name in dict.fromkeys(used)],
            "variables": [asdict(variable) for variable in self.variables.values()],
            "terms": [
                [[f.name, f.power if f.level is None else f.level] for f in term] for term in self.terms
            ],
            "target": asdict(self.target),
            **{name: getattr(self, name) for name in plain},
        }

    @staticmethod
    def from_json(saved: Json) -> "Design":
        def variable(fields: Json) -> Variable:
            levels = None if fields["levels"] is None else tuple(fields["levels"])
            return replace(Variable(**fields), levels=levels)

        def factor(name: str, detail: str | float) -> Factor:
            return Factor(name, 1, detail) if isinstance(detail, str) else Factor(name, int(detail))

        parsed: Json = {
            "columns": {fields["name"]: Column(**fields) for fields in saved["columns"]},
            "variables": {fields["name"]: variable(fields) for fields in saved["variables"]},
            "terms": tuple(tuple(factor(*pair) for pair in term) for term in saved["terms"]),
            "target": variable(saved["target"]),
        }
        return Design(**saved | parsed)
