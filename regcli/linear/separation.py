"""Why a generalised model has no finite optimum."""

from collections.abc import Iterator

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core.errors import DataError
from regcli.core.text import counted, listed, quoted
from regcli.data.dataset import Dataset
from regcli.design.design import term_name
from regcli.reading.block import Block


class SeparationError(DataError):
    """Some coefficient would grow without bound."""

    def __init__(self, cause: str, penalties: tuple[str, ...] = ("firth", "ridge")) -> None:
        super().__init__(cause, penalties)
        self.cause, self.penalties = cause, penalties

    def __str__(self) -> str:
        return f"{self.cause} Add {' or '.join(f'--penalty {name}' for name in self.penalties)}."


def separation_error(data: Dataset) -> SeparationError:
    what = f"{'the classes' if data.classes else 'the zeros'} of {quoted(data.design.target.name)}"
    culprits = [*_separating_terms(data), *_separating_levels(data)] or ["A combination of columns"]
    verb = "separates" if len(culprits) == 1 else "separate"
    return SeparationError(f"{listed(culprits, 4)} {verb} {what}, so no finite coefficients fit best.")


def _outcomes(data: Dataset, y: Array) -> Array:
    """Each row's class or, for counts, whether it is above zero."""
    return (y if data.classes else y > 0).astype(np.intp)


def _separating_levels(data: Dataset) -> Iterator[str]:
    """The levels, the reference included, whose rows lack an outcome that they need."""
    design, outcomes = data.design, data.classes or 2
    categories = {name: v.levels for name, v in design.variables.items() if v.levels and len(v.levels) > 1}

    def tables(block: Block) -> dict[str, Array]:
        outcome, repeats = _outcomes(data, design.response(block)), design.repeats(block)
        return {
            name: np.bincount(block.codes(name, levels) * outcomes + outcome, repeats, len(levels) * outcomes)
            for name, levels in categories.items()
        }

    labels = [quoted(label) for label in design.target.levels or ()] or ["0"]
    for name, table in data.subset.rows.reduce(tables).items():
        for level, counts in zip(categories[name], table.reshape(-1, outcomes), strict=True):
            if counts.any() and not (counts.all() if data.classes else counts[1]):
                one_outcome = np.count_nonzero(counts) == 1
                how = f"all {labels[counts.argmax()]}" if one_outcome else f"no {labels[counts.argmin()]}"
                yield f"{quoted(f'{name}[{level}]')} ({counted(int(counts.sum()), 'row')}, {how})"


def _separating_terms(data: Dataset) -> list[str]:
    """The terms, other than plain levels, at which one outcome's rows all lie to one side."""
    design, classes = data.design, data.classes
    dense = set(design.dense_terms)
    columns = [position for position, term in enumerate(design.terms) if term in dense]

    def ranges(batch: Batch) -> list[Array]:
        x, outcome = batch.x[:, columns], _outcomes(data, batch.y)
        parts = [x[outcome == label] for label in range(classes or 2)]
        return [np.array([[p.min(axis=0, initial=np.inf), (-p).min(axis=0, initial=np.inf)] for p in parts])]

    bounds = np.min(data.reduce(ranges), axis=0)
    low, high = bounds[:, 0], -bounds[:, 1]
    found = np.zeros(len(columns), dtype=bool)
    for label in np.flatnonzero(np.isfinite(low).all(axis=1)) if classes else [0]:
        rest_low, rest_high = np.delete(low, label, 0).min(axis=0), np.delete(high, label, 0).max(axis=0)
        apart = (high[label] <= rest_low) | (low[label] >= rest_high)
        found |= apart if classes else apart & (rest_low == rest_high)
    found &= low.min(axis=0) < high.max(axis=0)
    return [quoted(term_name(design.terms[columns[position]])) for position in np.flatnonzero(found)]
