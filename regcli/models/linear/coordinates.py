"""The terms that penalties and gradient steps act on: standardised, or raw."""

from functools import cached_property
from typing import Any

import numpy as np

from regcli.core.options.registry import penalty_of
from regcli.core.options.spec import Spec
from regcli.design.design import Design
from regcli.design.shifts import shiftable, substitution
from regcli.design.terms import Factor
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import DEPENDENT_LENGTH, DEPENDENT_LENGTH_IN_A_FACTOR


class Coordinates:
    """New terms z = (x·mixing − shift) / scale, where x is a row of the design's matrix."""

    def __init__(self, design: Design, summary: Summary, standardize: bool, centre: bool = False) -> None:
        """Standardised terms are always centred, if there is an intercept. Raw ones are with `centre`."""
        self._mixing: Array | None = None
        self.intercept = design.intercept
        if design.degree > 1:
            mixing = self._mixing = _restated(design, summary, standardize)
            wide = np.eye(len(mixing))
            wide[:-1, :-1] = mixing[1:, 1:]
            noise = (DEPENDENT_LENGTH_IN_A_FACTOR if summary.factored else DEPENDENT_LENGTH) * (
                summary.deviation @ np.abs(wide)
            )[:-1]
            summary, shift, scale = summary.mixed(wide), -mixing[0, 1:], np.ones(len(design.products))
        else:
            noise, (offset, unit) = np.zeros(len(design.products)), design.affine
            shift, scale = -offset / unit, 1 / unit
        if standardize:
            deviation = summary.deviation[:-1]
            shift = summary.mean[:-1] if design.intercept else 0 * deviation
            # An infinite scale silences a term that is constant but for rounding.
            scale = np.where((deviation > noise) | (not design.intercept), or_one(deviation), np.inf)
        elif centre and design.intercept:
            shift = summary.mean[:-1]
        self._shift, self._scale = shift, scale
        self.summary = summary.rescaled(np.r_[shift, 0], np.r_[scale, 1])

    @cached_property
    def problem(self) -> Summary:
        """The summary to solve: centring takes a free intercept out."""
        return self.summary.centred_if(self.intercept)

    def to_design(self, values: Array) -> Array:
        """Columns of an intercept and coefficients of z, as the same for x."""
        slopes = values[1:] / self._scale[:, None]
        intercept = values[0] - self._shift @ slopes
        return np.vstack([intercept, slopes if self._mixing is None else self._mixing[1:, 1:] @ slopes])

    @cached_property
    def basis(self) -> Array:
        """`to_design` as a matrix."""
        return self.to_design(np.eye(len(self._scale) + 1))

    def sparse_basis(self, centred: bool) -> Any:
        """The same, where no term is made of another. Unless `centred`, it keeps a sparse matrix sparse."""
        from scipy.sparse import block_array, diags_array

        assert self._mixing is None
        shifts = -(self._shift / self._scale)[None] * centred
        blocks: Any = [[np.ones((1, 1)), shifts], [None, diags_array(1 / self._scale)]]
        return block_array(blocks, format="csr")

    def free(self, kept: Array | None = None) -> Array:
        """Which of the intercept and the terms are fitted."""
        return np.append(self.intercept, np.ones(len(self._scale), dtype=bool) if kept is None else kept)


def _restated(design: Design, summary: Summary, centred: bool) -> Array:
    """Column j is term j, made from centred or raw variables, as a sum of the design's terms."""
    if centred:
        means = dict(zip(design.products, summary.mean.tolist(), strict=False))
        lines = {
            name: (1.0, -means.get((Factor(name),), 0.0))
            for name in shiftable(design.products, design.intercept)
        }
    else:
        lines = {variable.name: (variable.scale, variable.shift) for variable in design.numeric}
    matrix = np.zeros((len(design.products) + 1,) * 2)
    for made, original, multiplier in substitution(design.products, lines):
        matrix[made, original] = multiplier
    return matrix


def penalty_weights(spec: Spec, strength: float, summary: Summary) -> tuple[float, float]:
    """The L1 and L2 weights on the scale of the mean loss D/2n.

    The lasso and the elastic net take the rows' weights to average 1, as glmnet and scikit-learn do.
    """
    share = {"lasso": 1.0, "elastic-net": spec.parameters.l1_ratio}.get(penalty_of(spec) or "")
    if share is None:
        return 0.0, strength / summary.count
    strength *= summary.weight / summary.count
    return strength * share, strength * (1 - share)


def penalty_grid(spec: Spec, steepest: float, curvature: float, summary: Summary, points: int) -> list[float]:
    """From the strongest useful penalty down. `steepest` is the loss's largest slope at the null model."""
    (l1, l2), tall = penalty_weights(spec, 1, summary), summary.count >= len(summary.keys)
    if not l1:
        values = np.geomspace(1e3, 1e-6, points) * curvature / l2
    else:
        top = (steepest or 1) / l1
        bottom = top * (1e-4 if tall else 1e-2)
        if l2 and tall:  # the L2 part does not scale with the target, so go on to where it is slight
            bottom = min(bottom, 1e-4 * curvature / (l1 + l2))
        values = np.geomspace(1.01 * top, bottom, points)
    return [float(f"{value:.3g}") for value in values]  # short enough to type
