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
"""A term is named as a cause if it makes up more than this share of a dropped term's length."""
_MOST_EXPLAINED = 4


def dependence_notices(data: Dataset, fit: LeastSquares) -> list[Notice]:
    """Name each dropped term, and the earlier ones that it is made of."""
    names = data.design.names[1:]
    dropped = np.flatnonzero(~fit.factorised.kept)
    if not len(dropped):
        return []
    parts = []
    for term in dropped[:_MOST_EXPLAINED].tolist():
        causes = [quoted(names[cause]) for cause in _causes(fit, term)]
        why = f"follows from {listed(causes, 4)}" if causes else "is constant"
        parts.append(f"{quoted(names[term])}, which {why}")
    if len(dropped) > _MOST_EXPLAINED:
        others = [quoted(names[term]) for term in dropped[_MOST_EXPLAINED:]]
        parts.append(f"also {listed(others, 5)}")
    return [Notice("dependent", f"Dropped {'; '.join(parts)}.")]


def _causes(fit: LeastSquares, dropped: int) -> Array:
    """Find the kept terms that a dropped one is made of, by regressing it on them."""
    inverse = fit.factorised.inverse
    lengths = np.sqrt(fit.problem.squares[:-1])
    slopes = inverse @ (fit.problem.cross[:-1, dropped] @ inverse)
    return np.flatnonzero(np.abs(slopes * lengths) > _NOTABLE_SHARE * lengths[dropped])


def undetermined_directions(data: Dataset, fit: LeastSquares) -> Array | None:
    """Make a column for each dropped term: that term less the mix of the others that it equalled.

    A row for which this is not 0, such as one in an empty cell of an interaction, has no prediction.
    Each column is scaled so that rounding keeps it within ±1.
    """
    dropped = np.flatnonzero(~fit.factorised.kept)
    if not len(dropped):
        return None
    summary = data.summary
    inverse = fit.factorised.inverse
    relations = -inverse @ (inverse.T @ fit.problem.cross[:-1, dropped])
    relations[dropped, np.arange(len(dropped))] = 1
    sizes = or_one(np.hypot(summary.mean, summary.deviation)[:-1])
    rounding = _SAME_RELATION * sizes + 20 * ROUNDING * data.design.origins
    allowed = rounding @ np.abs(relations)
    is_negligible = np.abs(relations) * sizes[:, None] < _SAME_RELATION * allowed
    relations[is_negligible] = 0
    constants = -summary.mean[:-1] @ relations if data.design.intercept else np.zeros(len(dropped))
    return np.asarray(np.vstack([constants, relations]) / allowed)
