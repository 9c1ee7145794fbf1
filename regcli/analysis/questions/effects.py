"""Average effects, comparisons of levels, and the mean prediction along a column, with their errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from regcli.analysis.questions.levers import Lever, Moves
from regcli.analysis.questions.responses import Change, Probe, Responses
from regcli.analysis.questions.wald import estimated
from regcli.analysis.results.questions import AverageEffect, Estimated, LevelPair, ResponseCurve
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import holm

_CURVE_POINTS = 21
_CURVE_QUANTILES = (0.01 + 1e-9, 0.99 - 1e-9)
"""A curve's ends lie just inside these percentiles, so that rounding never decides between two rows."""


@dataclass(frozen=True)
class _MeanChange:
    """One effect of a column: a slope, or the step from a reference to a level."""

    column: str
    level: str | None
    reference: str | None
    change: Change


@dataclass(frozen=True)
class DeltaMethod:
    """It turns mean changes into estimates, with errors from their gradients and the model's covariance."""

    probe: Probe
    classes: Sequence[str]
    level: float

    @property
    def _labels(self) -> Sequence[str | None]:
        """The class of each reported prediction. A single prediction needs none."""
        return self.classes if len(self.classes) > 2 else [None]

    def _figures(self, changes: Sequence[Change]) -> list[Estimated]:
        """Estimate each change, for each of the labels in turn. One that the model cannot tell is NaN."""
        if not changes:
            return []
        is_undetermined = np.array([change.is_undetermined for change in changes])
        values = np.where(is_undetermined[:, None], np.nan, [change.values for change in changes]).ravel()
        covariance = self.probe.covariance
        if covariance is None:
            return [Estimated(value) for value in values.tolist()]
        gradient = np.vstack([change.gradient for change in changes if change.gradient is not None])
        errors, degrees_of_freedom = covariance.errors_and_df(lambda directions: gradient @ directions)
        errors[np.isnan(values)] = np.nan
        errors[np.repeat([change.needs_absorbed_errors for change in changes], len(self._labels))] = np.nan
        return estimated(values, errors, degrees_of_freedom, self.level)

    def effects(self, moves: dict[Lever, Moves]) -> list[AverageEffect]:
        means = [mean for lever in moves for mean in _mean_changes(lever, moves[lever])]
        estimates = self._figures([mean.change for mean in means])
        subjects = [(mean, label) for mean in means for label in self._labels]
        return [
            AverageEffect(
                column=mean.column, level=mean.level, reference=mean.reference, class_=label, figures=figures
            )
            for (mean, label), figures in zip(subjects, estimates, strict=True)
        ]

    def pairs(self, moves: Moves) -> list[LevelPair]:
        """Compare every pair of a category's levels, with p-values adjusted by Holm's method."""
        means = {level: change.mean() for level, change in moves.by_level.items()}
        pairs = list(combinations(means, 2))
        estimates = self._figures([means[b].less(means[a]) for a, b in pairs])
        adjusted = holm(np.array([figures.p_value for figures in estimates])).tolist()
        subjects = [(a, b, label) for a, b in pairs for label in self._labels]
        return [
            LevelPair(a=a, b=b, class_=label, figures=replace(figures, p_value=p_value))
            for (a, b, label), figures, p_value in zip(subjects, estimates, adjusted, strict=True)
        ]

    def curves(
        self, lever: Lever, responses: Responses, weights: Array, at: Sequence[float]
    ) -> list[ResponseCurve]:
        """Trace the mean prediction with every row set to each level in turn, or to each number of `at`."""
        points: list[float] | list[str] = list(lever.levels) if lever.levels else list(at)
        mean_prediction = responses.total(weights).mean()
        means = []
        for point in points:
            change = responses.change(None, lever.at(point), weights).mean()
            means.append(mean_prediction + replace(change, weight=0.0))
        estimates = self._figures(means)
        return [
            self._curve(lever.column, label, points, estimates[position :: len(self._labels)])
            for position, label in enumerate(self._labels)
        ]

    def _curve(
        self, column: str, label: str | None, points: list[float] | list[str], estimates: list[Estimated]
    ) -> ResponseCurve:
        lower = None
        upper = None
        if self.probe.covariance and self.probe.has_bands:
            band = np.array([[row.conf_low for row in estimates], [row.conf_high for row in estimates]])
            if self.classes:
                band = band.clip(0, 1)
            lower, upper = band.tolist()
        predictions = [row.estimate for row in estimates]
        return ResponseCurve(
            column=column, class_=label, at=points, prediction=predictions, lower=lower, upper=upper
        )


def _mean_changes(lever: Lever, moves: Moves) -> list[_MeanChange]:
    """List a lever's effects: a number's slope, or else the steps from the first level to the others."""
    is_continuous = moves.non_binary_rows > 0 or not moves.by_level
    if moves.slope and is_continuous:
        return [_MeanChange(lever.column, None, None, moves.slope.mean())]
    reference, *levels = moves.by_level
    at_reference = moves.by_level[reference].mean()
    steps = {level: moves.by_level[level].mean().less(at_reference) for level in levels}
    if lever.is_comparison:
        return [_MeanChange(lever.column, lever.name, None, step) for step in steps.values()]
    return [_MeanChange(lever.column, level, reference, step) for level, step in steps.items()]


def curve_points(values: Array, weights: Array) -> list[float]:
    """Choose where to trace a curve: at the values if they are few, or on a grid that omits the wildest."""
    is_known = ~np.isnan(values)
    distinct = np.unique(values[is_known])
    if len(distinct) <= _CURVE_POINTS:
        return list(distinct.tolist())
    low, high = np.quantile(
        values[is_known], _CURVE_QUANTILES, weights=weights[is_known], method="inverted_cdf"
    )
    if low == high:
        low, high = distinct[[0, -1]]
    return list(np.linspace(low, high, _CURVE_POINTS).tolist())
