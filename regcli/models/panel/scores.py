"""The rows' scores in a regression within effects.

Coordinates are whitened. The first is the level at the columns' means, which is 0 with no intercept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.core import progress
from regcli.core.errors import UsageError
from regcli.design.training.numbering import Numbering
from regcli.models.panel.projection import DENSE_LEVELS
from regcli.models.panel.regression import Regression
from regcli.models.panel.rows import PanelRows
from regcli.models.panel.within import Within, span_of
from regcli.models.sandwich.row_scores import RowScores
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.numerics import sandwich
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.matrix import with_ones
from regcli.tables.block import Block

_MOST_REFITS = 2000
_MOST_REFITTED_ROWS = 1e9
_ALWAYS_REFITTED = 20
_CHEAP_REFITTED_ROWS = 2e6
"""With more clusters and more rows than these, leaving one out hardly moves the effects that they share."""


def panel_scores(rows: PanelRows, fit: Regression, whitening: Array | None = None) -> Scores:
    """Of the fit's residuals times its stand-ins, or else times the mixes of columns in `whitening`."""
    within = fit.within
    mixes = fit.stand_ins @ fit.inverse if whitening is None else whitening

    def batch(block: Block) -> Batch:
        columns = within.columns(block)
        weights = within.weights[span_of(block)]
        repeats = within.data.design.repeats(block)
        return Batch(columns @ mixes, columns @ fit.residual, weights, block.index, repeats)

    return _PanelScores(
        replace(within.data, batch_of=batch),
        np.eye(1 + mixes.shape[1]),
        squared_error_derivatives(lambda residuals: 0.0),
        is_least_squares=True,
        rows=rows,
        fit=fit,
    )


@dataclass(frozen=True, kw_only=True)
class _PanelScores(Scores):
    """Its batches have residuals in place of the target, and the rows' numbers in place of their lines."""

    rows: PanelRows
    fit: Regression

    @property
    def _level_term(self) -> float:
        return 1 / math.sqrt(self.fit.within.weight) if self.fit.within.effects else 0.0

    def whitened_terms(self, batch: Batch) -> Array:
        terms: Array = with_ones(batch.x)
        terms[:, 0] = self._level_term
        return terms[None]

    @property
    def absorbed(self) -> dict[str, Numbering]:
        return self.rows.numberings

    @property
    def has_leverages(self) -> bool:
        projection = self.fit.within.projection
        return projection is None or projection.is_small

    @cached_property
    def _leverages_of_effects(self) -> Array:
        if not self.has_leverages:
            raise UsageError(
                f"--se hc3 takes at most {DENSE_LEVELS:,} levels beside the largest effect's. Use --se hc1."
            )
        within = self.fit.within
        return within.projection.leverages() if within.projection else np.zeros(len(within.weights))

    def with_absorbed_leverage(self, hat: Array, batch: Batch, rows: RowScores) -> Array:
        weights = rows.information[0, 0]
        by_effects = weights * self._leverages_of_effects[batch.lines]
        hat[:, 0, 0] += by_effects - weights * self._level_term**2
        hat[by_effects > sandwich.FULL_LEVERAGE] = 0  # such a row has no residual, and no say in the slopes
        return hat

    def parameter_count(self, clusters: Sequence[Numbering] = ()) -> int:
        return len(self.fit.regressors) + self.rows.structure.rank_outside(clusters)

    def serial_correction(self, periods: int) -> float:
        """It is fixest's, since effects can use up many degrees of freedom."""
        count = self.data.observations
        return periods / (periods - 1) * (count - 1) / (count - self.parameter_count())

    def refitted_jackknife(self, clusters: Numbering, is_named: bool) -> tuple[Array, Array] | None:
        """The effects and the first stage change when a cluster is left out, so this refits them."""
        work = clusters.size * self.data.count
        if not is_named and clusters.size >= _ALWAYS_REFITTED and work > _CHEAP_REFITTED_ROWS:
            return None
        if is_named and (clusters.size > _MOST_REFITS or work > _MOST_REFITTED_ROWS):
            raise UsageError(f"The jackknife would refit {clusters.size:,} times. Use --se hc1.")
        fit = self.fit
        whole = fit.within
        scores = np.zeros((clusters.size, self.rank))
        information = np.zeros((clusters.size, self.rank, self.rank))
        residual_sums = np.bincount(clusters.codes, whole.weights * whole.mixed(fit.residual))
        for cluster in progress.track(range(clusters.size), "Leaving out each cluster"):
            weights = np.where(clusters.codes == cluster, 0, whole.weights)
            rest = Within(whole.data, whole.effects, whole.target, weights)
            terms = rest.triangle @ replace(fit, within=rest).stand_ins @ fit.inverse
            scores[cluster, 1:] = rest.triangle @ fit.residual @ terms
            information[cluster, 1:, 1:] = terms.T @ terms
            # The level at the rest's means is independent of the slopes; that at the means of all is not.
            moved = np.zeros_like(rest.means) if self.absorbed else rest.means - whole.means
            level = np.r_[self._level_term, moved[fit.regressors] @ fit.inverse]
            scores[cluster] -= residual_sums[cluster] * level
            information[cluster] += rest.weight * np.outer(level, level)
        if not whole.effects:
            information[:, 0, 0] += 1
        return sandwich.jackknife_meat(scores, information)
