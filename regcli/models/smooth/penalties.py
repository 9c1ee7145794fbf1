"""Which columns of a design are penalised, how heavily, and which of them share a stiffness."""

from typing import NamedTuple

import numpy as np

from regcli.core.errors import DataError
from regcli.design.design import Design
from regcli.design.terms import Product
from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array
from regcli.numerics.solvers.direct import by_cholesky

UNPENALISED = -1
"""This is the group of a coefficient that has no penalty."""


class Penalties(NamedTuple):
    """The penalty is Σ stiffness[group] · roughness · coefficient², summed over the entries of these."""

    groups: Array
    roughness: Array


def penalties_of(design: Design) -> Penalties:
    """Give the penalties of the intercept and of each column.

    A term has up to two groups. One is its rough columns, so that a high stiffness leaves a straight line. In
    a shrunk term the other columns are a second group, so that the term can vanish altogether, as with mgcv's
    `select = TRUE`.
    """
    groups = [UNPENALISED]
    roughness = [0.0]
    for number, (term, columns) in enumerate(zip(design.terms, design.term_products, strict=True)):
        rough_group = 2 * number
        straight_group = 2 * number + 1
        for column in columns:
            column_roughness = _roughness_of(column, design)
            if column_roughness:
                groups.append(rough_group)
                roughness.append(column_roughness)
            elif term.is_shrunk:
                groups.append(straight_group)
                roughness.append(1.0)
            else:
                groups.append(UNPENALISED)
                roughness.append(0.0)
    return Penalties(np.array(groups), np.array(roughness))


def _roughness_of(column: Product, design: Design) -> float:
    """Add up the roughness of those factors of a column that come from a penalised spline."""
    roughness = []
    for factor in column:
        spline = design.variables[factor.name].spline
        if spline and spline.roughness and isinstance(factor.level, int):
            roughness.append(spline.roughness[factor.level - 1])  # a spline's columns count from 1
    return sum(roughness)


def determined_columns(data: Dataset, penalties: Penalties) -> Array:
    """Mark the columns to keep: any with a penalty, and any other that does not follow from earlier ones."""
    is_kept = np.ones(data.width, dtype=bool)
    unpenalised = np.flatnonzero(penalties.groups[1:] == UNPENALISED)
    if len(unpenalised):
        *column_keys, target_key = data.summary.keys
        summary = data.summary.select((*(column_keys[column] for column in unpenalised), target_key))
        is_kept[unpenalised] = by_cholesky(summary.centred_if(data.design.intercept)).kept
    unpenalised_rank = np.count_nonzero(is_kept[unpenalised]) + (1 if data.design.intercept else 0)
    if unpenalised_rank >= data.observations:
        raise DataError(f"{data.observations:,} rows are too few for these smooths. Use fewer terms.")
    return is_kept
