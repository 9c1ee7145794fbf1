"""The terms that penalties and gradient steps act on: standardised, or raw."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcli.core.options.registry import penalty_of
from regcli.core.options.spec import Spec
from regcli.design.design import Design
from regcli.design.terms import Factor, shiftable, substitution
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.matrix import Sparse, sparse_diagonal
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import DEPENDENT_LENGTH, DEPENDENT_LENGTH_IN_A_FACTOR


class Coordinates:
    """New terms z = (x·mixing − shift) / scale, where x is a row of the design's matrix."""

    def __init__(self, design: Design, summary: Summary, standardize: bool, centre: bool = False) -> None:
        """Standardised terms are always centred, if there is an intercept. Raw ones are with `centre`."""
        self.intercept = design.intercept
        self._mixing: Array | None = None
        if design.degree > 1:  # powers and products are made again, from centred or raw variables
            restated = _restated(design, summary, standardize)
            self._mixing = restated[1:, 1:]
            summary, rounding = _mixed(summary, self._mixing)
            shift = -restated[0, 1:]
            scale = np.ones(len(design.products))
        else:
            design_shift, design_scale = design.affine
            rounding = np.zeros(len(design.products))
            shift = -design_shift / design_scale
            scale = 1 / design_scale
        # So far, the shift and the scale give the raw terms.
        if standardize:
            deviation = summary.deviation[:-1]
            shift = np.zeros_like(deviation)
            scale = or_one(deviation)
            if design.intercept:
                shift = summary.mean[:-1]
                # An infinite scale silences a term that is constant but for rounding.
                scale = np.where(deviation > rounding, scale, np.inf)
        elif centre and design.intercept:
            shift = summary.mean[:-1]
        self._shift = shift
        self._scale = scale
        self.summary = summary.rescaled(np.r_[shift, 0], np.r_[scale, 1])

    @cached_property
    def problem(self) -> Summary:
        """The summary to solve: centring takes a free intercept out."""
        return self.summary.centred_if(self.intercept)

    def to_design(self, values: Array) -> Array:
        """Restate columns of an intercept and coefficients of z as the same for x."""
        slopes = values[1:] / self._scale[:, None]
        intercept = values[0] - self._shift @ slopes
        return np.vstack([intercept, slopes if self._mixing is None else self._mixing @ slopes])

    @cached_property
    def basis(self) -> Array:
        """The matrix that does what `to_design` does."""
        return self.to_design(np.eye(len(self._scale) + 1))

    def sparse_basis(self, centred: bool) -> Sparse:
        """Make `basis` sparse, where no term is made of another.

        Unless `centred`, it leaves out the shifts, so that its product with a sparse matrix is sparse.
        """
        from scipy.sparse import block_array

        assert self._mixing is None
        shifts = -self._shift / self._scale if centred else np.zeros(len(self._scale))
        blocks: Any = [[np.ones((1, 1)), shifts[None]], [None, sparse_diagonal(1 / self._scale)]]
        basis: Sparse = block_array(blocks, format="csr")
        return basis

    def free(self, kept: Array | None = None) -> Array:
        """Mark which of the intercept and the terms are fitted."""
        return np.append(self.intercept, np.ones(len(self._scale), dtype=bool) if kept is None else kept)


def _mixed(summary: Summary, mixing: Array) -> tuple[Summary, Array]:
    """Summarise these mixes of the terms, and find the SD that rounding alone could give each."""
    with_target = np.eye(len(mixing) + 1)
    with_target[:-1, :-1] = mixing
    tolerance = DEPENDENT_LENGTH_IN_A_FACTOR if summary.factored else DEPENDENT_LENGTH
    rounding = tolerance * (summary.deviation @ np.abs(with_target))[:-1]
    return summary.mixed(with_target), rounding


def _restated(design: Design, summary: Summary, centred: bool) -> Array:
    """Write each term, made from centred or raw variables, as a column of multiples of the design's terms."""
    if centred:
        means = dict(zip(design.products, summary.mean.tolist(), strict=False))
        lines = {
            name: (1.0, -means.get((Factor(name),), 0.0))
            for name in shiftable(design.products, design.intercept)
        }
    else:
        lines = {variable.name: (variable.scale, variable.shift) for variable in design.numeric}
    size = len(design.products) + 1
    matrix = np.zeros((size, size))
    for restated, original, multiplier in substitution(design.products, lines):
        matrix[restated, original] = multiplier
    return matrix


class PenaltyWeights(NamedTuple):
    """The weights of ‖β‖₁ and ‖β‖²/2 beside the mean loss D/2n."""

    l1: float
    l2: float


def penalty_weights(spec: Spec, strength: float, summary: Summary) -> PenaltyWeights:
    """Divide a penalty of the given strength, λ, into its two parts.

    The lasso and the elastic net take the rows' weights to average 1, as glmnet and scikit-learn do.
    """
    penalty = penalty_of(spec)
    if penalty not in ("lasso", "elastic-net"):
        return PenaltyWeights(0.0, strength / summary.count)
    l1_share = 1.0 if penalty == "lasso" else spec.parameters.l1_ratio
    strength *= summary.weight / summary.count
    return PenaltyWeights(strength * l1_share, strength * (1 - l1_share))


def penalty_grid(spec: Spec, steepest: float, curvature: float, summary: Summary, points: int) -> list[float]:
    """List strengths to try, from the strongest useful one down.

    `steepest` is the loss's largest slope at the null model, and `curvature` its mean second derivative.
    """
    l1, l2 = penalty_weights(spec, 1, summary)
    if l1:
        is_tall = summary.count >= len(summary.keys)
        strongest = (steepest or 1) / l1
        weakest = strongest * (1e-4 if is_tall else 1e-2)
        if l2 and is_tall:  # the L2 part does not scale with the target, so go on to where it is slight
            weakest = min(weakest, 1e-4 * curvature / (l1 + l2))
        strengths = np.geomspace(1.01 * strongest, weakest, points)
    else:
        strengths = np.geomspace(1e3, 1e-6, points) * curvature / l2
    return [float(f"{strength:.3g}") for strength in strengths]  # short enough to type
