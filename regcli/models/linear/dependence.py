"""Terms that follow from earlier ones: how they are named, and which new rows they leave unpredicted."""

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.training.dataset import Dataset
from regcli.models.least_squares.exact import LeastSquares
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.tolerances import ROUNDING

_SAME_RELATION = 1e-6
"""A new row may break a relation among the terms by this share of their sizes."""
_NOTABLE_SHARE = 1e-5
_MOST_EXPLAINED = 4


def dependence_notices(data: Dataset, fit: LeastSquares) -> list[Notice]:
    """Name each dropped term, and the earlier ones that it is made of."""
    names, dropped = data.design.names[1:], np.flatnonzero(~fit.factorised.kept)
    lengths, inverse, parts = np.sqrt(fit.problem.squares[:-1]), fit.factorised.inverse, []
    for position in dropped[:_MOST_EXPLAINED]:
        shares = inverse @ (fit.problem.cross[:-1, position] @ inverse) * lengths
        causes = [
            quoted(names[i]) for i in np.flatnonzero(np.abs(shares) > _NOTABLE_SHARE * lengths[position])
        ]
        why = f"follows from {listed(causes, 4)}" if causes else "is constant"
        parts.append(f"{quoted(names[position])}, which {why}")
    if len(dropped) > _MOST_EXPLAINED:
        parts.append(f"also {listed((quoted(names[i]) for i in dropped[_MOST_EXPLAINED:]), 5)}")
    return [Notice("dependent", f"Dropped {'; '.join(parts)}.")] if parts else []


def undetermined_directions(data: Dataset, fit: LeastSquares) -> Array | None:
    """For each dropped term, a column: that term less the mix of the others that it equalled.

    A row for which this is not 0, such as one in an empty cell of an interaction, has no prediction.
    Each column is scaled so that rounding keeps it within ±1.
    """
    dropped, inverse = np.flatnonzero(~fit.factorised.kept), fit.factorised.inverse
    if not len(dropped):
        return None
    summary, design = data.summary, data.design
    relations = -inverse @ (inverse.T @ fit.problem.cross[:-1, dropped])
    relations[dropped, np.arange(len(dropped))] = 1
    sizes = np.hypot(summary.mean, summary.deviation)[:-1]
    rounding = _SAME_RELATION * or_one(sizes) + 20 * ROUNDING * design.origins
    allowed = rounding @ np.abs(relations)
    relations[np.abs(relations) * or_one(sizes)[:, None] < _SAME_RELATION * allowed] = 0
    constants = -summary.mean[:-1] @ relations if design.intercept else np.zeros(len(dropped))
    return np.asarray(np.vstack([constants, relations]) / allowed)
