"""Why a generalised model has no finite optimum."""

from collections.abc import Iterator, Sequence

import numpy as np

from regcli.core.errors import DataError
from regcli.core.options.registry import method_of
from regcli.core.options.request import objection
from regcli.core.options.spec import Spec
from regcli.core.text import agreeing, counted, listed, quoted
from regcli.design.terms import is_indicator, product_name
from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array, Batch
from regcli.tables.block import Block


class SeparationError(DataError):
    """Some coefficient would grow without bound, unless one of the penalties holds it."""

    def __init__(self, cause: str, penalties: Sequence[str]) -> None:
        super().__init__(cause, penalties)
        self.cause, self.penalties = cause, penalties

    def __str__(self) -> str:
        return f"{self.cause} Add {' or '.join(f'--penalty {name}' for name in self.penalties)}."


def separation_error(data: Dataset, spec: Spec) -> DataError:
    outcomes = _Outcomes(data, is_ordered=method_of(spec).target == "ordered classes")
    culprits = [*outcomes.separating_terms(), *outcomes.separating_levels()] or ["A combination of columns"]
    subject = f"{listed(culprits, 4)} {agreeing(len(culprits), 'separates', 'separate')}"
    cause = (
        f"{subject} {outcomes.what} of {quoted(data.design.target.name)}, so no finite coefficients fit best."
    )
    if data.design.is_smoothed:
        return DataError(f"{cause} Use --method gam, which shrinks every term, or ns() in place of s().")
    penalties = [
        name for name in ("firth", "ridge") if objection(spec.changed(penalty=name), "penalty") is None
    ]
    return SeparationError(cause, penalties)


class _Outcomes:
    """The classes; failure and success, both of which a proportion may hold; or a count of zero or more."""

    def __init__(self, data: Dataset, is_ordered: bool) -> None:
        self._data, self._is_ordered = data, is_ordered
        self._is_proportion = data.training.roles.target_kind == "proportion"
        self._is_count = not data.classes and not self._is_proportion
        self.what = "the zeros" if self._is_count else "the classes" if data.classes else "the outcomes"
        self._labels = [quoted(label) for label in data.design.classes] or ["0", "1"]

    def _members(self, y: Array) -> Array:
        """Whether each row has each outcome, as (outcomes, rows)."""
        if self._data.classes:
            return np.asarray(y == np.arange(self._data.classes)[:, None])
        return np.array([y < 1 if self._is_proportion else y == 0, y > 0])

    def _lacks_an_outcome(self, counts: Array) -> bool:
        if self._is_ordered:  # a level may skip classes, so long as it is not all at one end
            return not counts[1:].any() or not counts[:-1].any()
        return not counts[1] if self._is_count else not counts.all()

    def separating_levels(self) -> Iterator[str]:
        """The levels, the reference included, whose rows lack an outcome that they need."""
        design = self._data.design
        categories = {name: levels for name, levels in design.maker.categories.items() if len(levels) > 1}

        def tables(block: Block) -> dict[str, Array]:
            repeats = design.repeats(block)
            weights = self._members(design.response(block)) * (1.0 if repeats is None else repeats)
            return {
                name: np.column_stack(
                    [np.bincount(block.codes(name, levels), row, len(levels)) for row in weights]
                )
                for name, levels in categories.items()
            }

        for name, table in self._data.subset.rows.reduce(tables).items():
            for level, counts in zip(categories[name], table, strict=True):
                if counts.any() and self._lacks_an_outcome(counts):
                    has_one = np.count_nonzero(counts) == 1
                    how = (
                        f"all {self._labels[counts.argmax()]}"
                        if has_one
                        else f"no {self._labels[counts.argmin()]}"
                    )
                    yield f"{quoted(f'{name}[{level}]')} ({counted(int(counts.sum()), 'row')}, {how})"

    def separating_terms(self) -> list[str]:
        """The columns, other than plain levels, at which one outcome's rows all lie to one side."""
        products = self._data.design.products
        columns = [position for position, factors in enumerate(products) if not is_indicator(factors)]

        def ranges(rows: Batch) -> list[Array]:
            parts = [rows.x[np.ix_(members, columns)] for members in self._members(rows.y)]
            return [
                np.array([[p.min(axis=0, initial=np.inf), (-p).min(axis=0, initial=np.inf)] for p in parts])
            ]

        bounds = np.min(self._data.reduce(ranges), axis=0)
        low, high = bounds[:, 0], -bounds[:, 1]
        found = np.zeros(len(columns), dtype=bool)
        for outcome in [0] if self._is_count else np.flatnonzero(np.isfinite(low).all(axis=1)):
            rest_low, rest_high = (
                np.delete(low, outcome, 0).min(axis=0),
                np.delete(high, outcome, 0).max(axis=0),
            )
            apart = (high[outcome] <= rest_low) | (low[outcome] >= rest_high)
            found |= apart & (rest_low == rest_high) if self._is_count else apart
        found &= low.min(axis=0) < high.max(axis=0)
        return [quoted(product_name(products[columns[position]])) for position in np.flatnonzero(found)]
