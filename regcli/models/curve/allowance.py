"""Withholding the errors of a wave, a peak or a step that the search could have found in noise.

A feature of no height has no place, so the tangent plane's errors do not hold for it (Davies's problem): the
best of a hundred frequencies always looks significant. Each feature is therefore first tested against the
curve without it, by an F test whose p-value is multiplied by the number of separate places searched.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.models.covariance import Covariance
from regcli.models.curve.features import Feature, features_of
from regcli.models.curve.marquardt import inverse_information
from regcli.models.curve.squares import AllRows, Minimum
from regcli.models.curve.waves import frequency_parameters
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.distributions import f_p

_SIGNIFICANCE_LEVEL = 0.01
"""It is strict because a feature that passes keeps p-values that ignore the search."""
# So many of a column's values give the search one more try, by the volumes of Hotelling's tubes.
_VALUES_PER_WAVE = 2
_VALUES_PER_PEAK = 6
_TAINTING_CORRELATION = 0.15
"""An estimate whose multiple correlation with a chance feature is above this shares its bias."""


@dataclass(frozen=True)
class SearchAllowance:
    """The test of each feature of a fitted curve against what a search finds by chance."""

    rows: AllRows
    optimum: Minimum
    covariance: Covariance
    """This is the covariance that would be reported, which may be a robust one."""
    classical_root: Array
    """This is F, as (parameters, rank), where F Fᵀ is the classical covariance."""

    def apply(self) -> tuple[Covariance, list[Notice]]:
        """Make the covariance blind to each feature that noise could have given, and say why."""
        function = self.rows.function
        features = self._searched_features()
        is_withheld = np.zeros(len(function.names), dtype=bool)
        notices = []
        for feature in features:
            is_in_feature = function.mask_of(feature.parameters_of_terms(function))
            tries = self._tries(feature, is_alone=len(features) == 1)
            p_value = min(tries * self._unadjusted_p_value(feature, is_in_feature), 1)  # Bonferroni's bound
            if p_value <= _SIGNIFICANCE_LEVEL:
                continue
            is_affected = is_in_feature | self._is_correlated_with(is_in_feature)
            is_withheld |= is_affected
            notices.append(_notice(feature, function.names_in(is_affected), p_value))
        if not notices:
            return self.covariance, []
        # A blind direction must be on the scale of its parameter's error, even if the robust one is 0.
        scales = np.linalg.norm(np.hstack([self.covariance.root, self.classical_root]), axis=1)
        return self.covariance.blinded(np.diag(scales)[:, is_withheld]), notices

    def _searched_features(self) -> list[Feature]:
        """Give the features that the bounds do not fix in place."""
        function = self.rows.function
        free_names = set(function.names_in(self.rows.bounds.is_free))
        return [
            feature for feature in features_of(function.expression) if free_names & set(feature.parameters)
        ]

    def _tries(self, feature: Feature, is_alone: bool) -> float:
        """Count the nearly independent places that the search chose among."""
        distinct_values = max(map(self.rows.distinct_values, feature.columns))
        if feature.angles:
            if not frequency_parameters(self.rows.sample, feature, self.optimum.values):
                return 1  # only its phase was fitted
            return max(distinct_values / _VALUES_PER_WAVE, 1)
        tries = distinct_values / _VALUES_PER_PEAK
        if feature.is_single_cut and is_alone:  # its places overlap, whereas two steps can make a narrow peak
            tries = min(tries, 2 * math.log(distinct_values))
        return max(tries, 1)

    def _unadjusted_p_value(self, feature: Feature, is_in_feature: Array) -> float:
        """Make the F test of the curve against the one without this feature, as if there was no search."""
        reduced_rows = replace(self.rows, function=feature.removed_from(self.rows.function))
        reduced = reduced_rows.settled(self.optimum.values[None])
        if not reduced_rows.is_clearly_lower(self.optimum.sse, reduced.sse):
            return 1.0

        free_count = int(np.count_nonzero(self.rows.bounds.is_free))
        feature_df = max(free_count - _parameters_left(reduced_rows, reduced, feature), 1)
        residual_df = max(self.rows.data.observations - free_count, 1)
        variance = self.optimum.sse / residual_df * self._variance_inflation(is_in_feature)
        statistic = (reduced.sse - self.optimum.sse) / feature_df / variance if variance else math.inf
        # Errors from a few clusters have fewer degrees of freedom than the residuals do.
        _, errors_df = self.covariance.errors_and_df(lambda parameters: parameters[is_in_feature])
        denominator_df = float(np.fmin.reduce(np.ravel(errors_df), initial=residual_df))
        return f_p(statistic, feature_df, denominator_df)

    def _variance_inflation(self, is_in_feature: Array) -> float:
        """Give the mean ratio of a feature's reported variances to its classical ones, but at least 1."""
        classical = np.square(self.classical_root[is_in_feature]).sum(axis=1)
        reported = np.square(self.covariance.root[is_in_feature]).sum(axis=1)
        has_variance = classical > 0
        if not has_variance.any():
            return 1.0
        ratios = reported[has_variance] / classical[has_variance]
        return max(float(ratios.mean()), 1.0)

    def _is_correlated_with(self, is_in_feature: Array) -> Array:
        """Mark the parameters whose estimates are correlated with those of a feature."""
        unit_rows = self.classical_root / or_one(np.linalg.norm(self.classical_root, axis=1, keepdims=True))
        feature_rows = unit_rows[is_in_feature]
        projected = unit_rows @ np.linalg.pinv(feature_rows) @ feature_rows
        multiple_correlations = np.linalg.norm(projected, axis=1)
        return np.asarray(multiple_correlations > _TAINTING_CORRELATION)


def _parameters_left(reduced_rows: AllRows, reduced: Minimum, removed: Feature) -> int:
    """Count the parameters that the curve still has without a feature.

    That is the rank of its Jacobian, plus the places of any other steps, which have no derivatives.
    """
    jacobian_factor = reduced_rows.full_descent.measure(reduced.values[None]).jacobian_factor[0]
    rank = inverse_information(jacobian_factor, is_held=~reduced_rows.bounds.is_free).rank
    other_steps = set(reduced_rows.function.pinned) - set(removed.parameters)
    return rank + len(other_steps)


def _notice(feature: Feature, withheld: list[str], p_value: float) -> Notice:
    searched = listed(map(quoted, feature.parameters))
    return Notice(
        "searched",
        f"No standard error for {listed(map(quoted, withheld))}: a search over {searched} can fit noise as "
        f"well as this (p = {p_value:.2g}, allowing for the search). Drop that part of the curve, or write "
        "in values that were known beforehand.",
    )
