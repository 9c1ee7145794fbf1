"""Robust errors for a regression within effects.

Coordinates are whitened. The first is the level at the columns' means, which is 0 with no intercept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.core import progress
from regcli.core.errors import UsageError
from regcli.data.numbering import Numbering, number_rows
from regcli.estimation.solution import Covariance
from regcli.linear.robust_errors import Meat, Sandwich
from regcli.linear.row_scores import RowScores
from regcli.options.groups import InferenceOptions
from regcli.panels.projection import DENSE_LEVELS
from regcli.panels.regression import Regression
from regcli.panels.structure import Structure
from regcli.panels.within import Within, span_of
from regcli.reading.block import Block
from regcli.results.fit import ErrorKind
from regcli.stats import sandwich

_MOST_REFITS, _MOST_REFITTED_ROWS = 2000, 1e9


@dataclass(eq=False)
class RobustErrors:
    """What the stages of one fit share."""

    within: Within
    structure: Structure
    asked: InferenceOptions
    numberings: dict[str, Numbering]
    """Those that are known already, by their columns."""

    def of(self, fit: Regression, freedom: int | None) -> tuple[Covariance, ErrorKind]:
        whitening, design = fit.stand_ins @ fit.inverse, self.within.data.design

        def batch(block: Block) -> Batch:
            columns, weights = self.within.columns(block), self.within.weights[span_of(block)]
            return Batch(
                columns @ whitening, columns @ fit.residual, weights, block.index, design.repeats(block)
            )

        def derivatives(rows: Batch) -> tuple[Array, Array]:
            return rows.weigh(rows.y)[None], rows.weigh(np.ones((1, 1, len(rows))))

        data, identity = replace(self.within.data, batch_of=batch), np.eye(1 + len(fit.regressors))
        own = _PanelSandwich(
            data, self.asked, identity, derivatives, least_squares=True, shared=self, fit=fit
        )
        return own.covariance(freedom)[:2]

    @cached_property
    def leverages(self) -> Array:
        projection = self.within.projection
        if projection and not projection.is_small:
            raise UsageError(
                f"--se hc3 takes at most {DENSE_LEVELS:,} levels beside the largest effect's. Use --se hc1."
            )
        return projection.leverages() if projection else np.zeros(len(self.within.weights))


@dataclass(frozen=True, kw_only=True)
class _PanelSandwich(Sandwich):
    """In place of their lines, its batches have their rows' numbers."""

    shared: RobustErrors
    fit: Regression

    @property
    def _level_term(self) -> float:
        return 1 / math.sqrt(self.fit.within.weight) if self.fit.within.effects else 0.0

    def _rows(self, batch: Batch) -> RowScores:
        terms = with_ones(batch.x)
        terms[:, 0] = self._level_term
        return RowScores(terms[None], *self.derivatives(batch))

    def _hat(self, batch: Batch, rows: RowScores) -> Array:
        hat, weights = super()._hat(batch, rows), rows.information[0, 0]
        if self.asked.se != "hc3":
            return hat
        by_effects = weights * self.shared.leverages[batch.lines]
        hat[:, 0, 0] += by_effects - weights * self._level_term**2
        hat[by_effects > sandwich.FULL_LEVERAGE] = 0  # such a row has no residual, and no say in the slopes
        return hat

    def _parameters(self, clusters: Sequence[Numbering]) -> int:
        return len(self.fit.regressors) + self.shared.structure.rank_outside(clusters)

    def _serial(self) -> Meat:
        """With fixest's correction for small samples, since effects can use up many degrees of freedom."""
        meat, count = super()._serial(), self.data.observations
        periods = meat.degrees_of_freedom + 1 if meat.degrees_of_freedom else count
        correction = periods / (periods - 1) * (count - 1) / (count - self._parameters(()))
        return replace(meat, matrix=meat.matrix * correction)

    def _numbered(self, name: str) -> Numbering:
        known = self.shared.numberings
        if name not in known:
            known[name] = number_rows(self.data, [name])
        return known[name]

    def _less_overlap(self, matrix: Array, overlap: Array) -> Array:
        """Effects can leave the level a negative variance, which must not spill into the slopes'."""
        matrix = matrix - overlap
        if self.data.training.roles.effects:
            matrix[0, 1:] = matrix[1:, 0] = 0
        return matrix

    def _jackknife(self, clusters: Numbering) -> tuple[Array, Array]:
        """The effects and the first stage change when a cluster is left out, so this refits them."""
        fit, whole = self.fit, self.fit.within
        if clusters.size > _MOST_REFITS or clusters.size * whole.data.count > _MOST_REFITTED_ROWS:
            raise UsageError(f"The jackknife would refit {clusters.size:,} times. Use --se hc1.")
        size = len(self.inverse)
        scores, information = np.zeros((clusters.size, size)), np.zeros((clusters.size, size, size))
        sums = np.bincount(clusters.codes, whole.weights * whole.mixed(fit.residual))
        for cluster in progress.track(range(clusters.size), "Leaving out each cluster"):
            rest = Within(
                whole.data, whole.effects, whole.target, whole.weights * (clusters.codes != cluster)
            )
            terms = rest.triangle @ replace(fit, within=rest).stand_ins @ fit.inverse
            scores[cluster, 1:], information[cluster, 1:, 1:] = (
                rest.triangle @ fit.residual @ terms,
                terms.T @ terms,
            )
            # The level at the rest's means is independent of the slopes; that at the means of all is not.
            moved = 0 * rest.means if self.data.training.roles.effects else rest.means - whole.means
            level = np.r_[self._level_term, moved[fit.regressors] @ fit.inverse]
            scores[cluster] -= sums[cluster] * level
            information[cluster] += rest.weight * np.outer(level, level)
        information[:, 0, 0] += not whole.effects
        return sandwich.jackknife_meat(scores, information)
