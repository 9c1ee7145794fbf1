"""What robust errors need from a regression within effects: the rows' scores, leverages and jackknife.

A row's score is its weighted residual times its regressors, or with instruments their first-stage fits. The
coordinates are whitened, so that the information is the identity, and `Regression.inverse` turns them back
into slopes. Coordinate 0 is the fit at the columns' means, which stays 0 if there is no intercept or effect.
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
"""A jackknife that the user asked for is refused beyond these."""
_ALWAYS_REFITTED = 20
_CHEAP_REFITTED_ROWS = 2e6
"""With more clusters and more rows than these, leaving one out hardly moves the effects that they share."""


def panel_scores(rows: PanelRows, fit: Regression, mixes: Array | None = None) -> Scores:
    """Return the scores of the fit, or else the products of its residuals with some orthonormal mixes."""
    within = fit.within
    whitened_mixes = fit.stand_ins @ fit.inverse if mixes is None else mixes

    def batch(block: Block) -> Batch:
        columns = within.columns(block)
        weights = within.weights[span_of(block)]
        repeats = within.data.design.repeats(block)
        return Batch(columns @ whitened_mixes, columns @ fit.residual_mix, weights, block.index, repeats)

    return _PanelScores(
        replace(within.data, batch_of=batch),
        np.eye(1 + whitened_mixes.shape[1]),
        squared_error_derivatives(lambda batch: 0.0),  # the batches' targets are residuals already
        is_least_squares=True,  # so is Poisson's last step, whose weighted residuals are its scores
        rows=rows,
        fit=fit,
    )


@dataclass(frozen=True, kw_only=True)
class _PanelScores(Scores):
    """Its batches have residuals in place of the target, and the rows' numbers in place of their lines."""

    rows: PanelRows
    fit: Regression

    @property
    def _constant_term(self) -> float:
        """Give the value of the whitened constant column."""
        return 1 / math.sqrt(self.fit.within.total_weight) if self.fit.within.effects else 0.0

    def whitened_terms(self, batch: Batch) -> Array:
        terms: Array = with_ones(batch.x)
        terms[:, 0] = self._constant_term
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
        """Add the rows' leverage in the effects. That includes the constant's, which `hat` has already."""
        weights = rows.information[0, 0]
        by_effects = weights * self._leverages_of_effects[batch.lines]
        hat[:, 0, 0] += by_effects - weights * self._constant_term**2
        hat[by_effects > sandwich.FULL_LEVERAGE] = 0  # such a row has no residual, and no say in the slopes
        return hat

    def parameter_count(self, clusters: Sequence[Numbering] = ()) -> int:
        return len(self.fit.regressors) + self.rows.structure.rank_outside(clusters)

    def serial_correction(self, periods: int) -> float:
        """Give fixest's correction, since effects can use up many degrees of freedom."""
        count = self.data.observations
        return periods / (periods - 1) * (count - 1) / (count - self.parameter_count())

    def refitted_jackknife(self, clusters: Numbering, is_requested: bool) -> tuple[Array, Array] | None:
        """Leave out each cluster and refit, since the effects and the first stage change too.

        If the user did not name the jackknife, a large panel returns None, and gets the usual shortcut.
        """
        refitted_rows = clusters.size * self.data.count
        if is_requested:
            if clusters.size > _MOST_REFITS or refitted_rows > _MOST_REFITTED_ROWS:
                raise UsageError(f"The jackknife would refit {clusters.size:,} times. Use --se hc1.")
        elif clusters.size >= _ALWAYS_REFITTED and refitted_rows > _CHEAP_REFITTED_ROWS:
            return None

        whole = self.fit.within
        scores = np.zeros((clusters.size, self.rank))
        information = np.zeros((clusters.size, self.rank, self.rank))
        residual_sums = np.bincount(clusters.codes, whole.weights * whole.in_rows(self.fit.residual_mix))
        for cluster in progress.track(range(clusters.size), "Leaving out each cluster"):
            weights = np.where(clusters.codes == cluster, 0, whole.weights)
            rest = Within(whole.data, whole.effects, whole.target, weights)
            scores[cluster], information[cluster] = self._normal_equations(rest, -residual_sums[cluster])
        if not whole.effects:  # coordinate 0 is unused, and must not seem undetermined
            information[:, 0, 0] += 1
        return sandwich.jackknife_meat(scores, information)

    def _normal_equations(self, rest: Within, residual_sum: float) -> tuple[Array, Array]:
        """Return the score and information of the rows that remain, at the fit to all the rows.

        Solving them gives how far the fit moves. `residual_sum` is the weighted sum of those rows' residuals.
        """
        fit = self.fit
        score = np.zeros(self.rank)
        information = np.zeros((self.rank, self.rank))
        regressors = rest.triangle @ replace(fit, within=rest).stand_ins @ fit.inverse
        score[1:] = rest.triangle @ fit.residual_mix @ regressors
        information[1:, 1:] = regressors.T @ regressors

        # The fit at the rest's means is independent of the slopes; that at the means of all the rows is not.
        shift_of_means = np.zeros_like(rest.means) if self.absorbed else rest.means - fit.within.means
        mean_row = np.r_[self._constant_term, shift_of_means[fit.regressors] @ fit.inverse]
        score += residual_sum * mean_row
        information += rest.total_weight * np.outer(mean_row, mean_row)
        return score, information
