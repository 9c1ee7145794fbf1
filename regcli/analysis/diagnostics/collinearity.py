"""How nearly a model's terms determine each other."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.least_squares.exact import LeastSquares, least_squares
from regcli.models.linear.coordinates import Coordinates


@dataclass(frozen=True)
class Collinearity:
    vif: dict[str, float]
    """It has each fitted term's variance inflation factor."""
    condition_number: float


def centred_fit(data: Dataset) -> LeastSquares:
    """Fit least squares with an intercept, even if the model has none. Its inverse whitens the terms."""
    return least_squares(replace(data, design=replace(data.design, intercept=True)))


def collinearity_of(data: Dataset, centred: LeastSquares) -> Collinearity:
    """Measure the terms as they are reported, as R would, and not as they were shifted for the fit.

    The factors are the diagonal of the inverse of the terms' correlation matrix. The condition number is the
    square root of that matrix's.
    """
    design = data.design
    is_kept = centred.factorised.kept
    names = [name for name, kept in zip(design.names[1:], is_kept, strict=True) if kept]
    if not names:
        return Collinearity({}, math.nan)
    plain_summary = Coordinates(design, data.summary, standardize=False).summary
    lengths = np.sqrt(plain_summary.squares[:-1][is_kept, None])
    inverse_root = design.in_plain_terms(centred.inverse)[1:, 1:][is_kept] * lengths
    factors = np.square(inverse_root).sum(axis=1)
    correlation = plain_summary.correlation[:-1, :-1][np.ix_(is_kept, is_kept)]
    largest_eigenvalue = np.linalg.eigvalsh(correlation).max()
    condition_number = math.sqrt(largest_eigenvalue) * float(np.linalg.norm(inverse_root, 2))
    return Collinearity(dict(zip(names, factors.tolist(), strict=True)), condition_number)
