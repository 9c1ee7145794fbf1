"""Why a generalised model has no finite optimum."""

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core.errors import DataError
from regcli.core.text import listed, quoted
from regcli.data.dataset import Dataset


class SeparationError(DataError):
    """Some coefficient would grow without bound."""


def separation_error(data: Dataset) -> SeparationError:
    what = f"{'the classes' if data.classes else 'the zeros'} of {quoted(data.design.target.name)}"
    culprits = _separating_columns(data)
    subject = f"{listed(map(quoted, culprits), 4)} separate{'s' * (len(culprits) == 1)}" if culprits else None
    return SeparationError(
        f"{subject or 'A combination of columns separates'} {what}, so no finite coefficients fit best. "
        f"Add --penalty ridge{', or leave it out with --exclude' if len(culprits) == 1 else ''}."
    )


def _separating_columns(data: Dataset) -> list[str]:
    """The variables with a term, or a reference level, at which one class's rows all lie to one side."""
    design, classes = data.design, data.classes
    owners = [
        term[0].name if len(term) == 1 else ":".join(factor.name for factor in term) for term in design.terms
    ]
    categories = [name for name, variable in design.variables.items() if variable.levels]
    members = np.array([[owner == name for name in categories] for owner in owners], dtype=float).reshape(
        len(owners), len(categories)
    )

    def ranges(batch: Batch) -> list[Array]:
        x, labels = np.hstack([batch.x, batch.x @ members]), batch.y if classes else batch.y > 0
        parts = [x[labels == label] for label in range(classes or 2)]
        return [
            np.array(
                [[part.min(axis=0, initial=np.inf), -part.max(axis=0, initial=-np.inf)] for part in parts]
            )
        ]

    bounds = np.min(data.reduce(ranges), axis=0)
    low, high = bounds[:, 0], -bounds[:, 1]
    found = np.zeros(low.shape[1], dtype=bool)
    for label in np.flatnonzero(np.isfinite(low).all(axis=1)) if classes else [0]:
        rest_low, rest_high = (
            np.delete(low, label, axis=0).min(axis=0),
            np.delete(high, label, axis=0).max(axis=0),
        )
        apart = (high[label] <= rest_low) | (low[label] >= rest_high)
        found |= apart & (classes > 0 or rest_low == rest_high)
    found &= low.min(axis=0) < high.max(axis=0)
    return list(dict.fromkeys(name for name, hit in zip([*owners, *categories], found, strict=True) if hit))
