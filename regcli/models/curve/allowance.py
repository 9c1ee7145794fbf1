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
from regcli.models.curve.all_rows import AllRows
from regcli.models.curve.features import Feature, features_of
from regcli.models.curve.marquardt import inverse_information
from regcli.models.curve.waves import frequency_parameters
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.distributions import f_p

_LEVEL = 0.01
"""It is strict because a feature that passes keeps p-values that ignore the search."""
_VALUES_PER_WAVE, _VALUES_PER_PEAK = 2, 6
"""How many of a column's values give the search one more try, by the volumes of Hotelling's tubes."""
_LEANS = 0.15
"""An estimate that is this much correlated with a chance feature shares its bias."""


@dataclass(frozen=True)
class Search:
    """Where the search for a curve ended."""

    rows: AllRows
    values: Array
    sse: float
    classical_root: Array
    """F, as (parameters, rank), where F Fᵀ is the classical covariance."""

    def allowed_for(self, covariance: Covariance) -> tuple[Covariance, list[Notice]]:
        """Make the covariance blind to each feature that noise could have given, and say why."""
        function = self.rows.function
        names = np.array(function.names)
        features = [
            f for f in features_of(function.expression) if self._is_free[np.isin(names, f.parameters)].any()
        ]
        is_withheld, notices = np.zeros(len(names), dtype=bool), []
        for feature in features:
            is_part = np.isin(names, list(feature.parameters_of_terms(function)))
            tries = self._tries(feature, is_alone=len(features) == 1)
            p_value = min(tries * self._p_value(feature, is_part, covariance), 1)
            if not p_value <= _LEVEL:
                is_affected = is_part | self._leans_on(is_part)
                is_withheld |= is_affected
                notices.append(_notice(feature, names[is_affected].tolist(), p_value))
        if not notices:
            return covariance, []
        errors = np.linalg.norm(np.hstack([covariance.root, self.classical_root]), axis=1)
        return covariance.blinded(np.diag(errors)[:, is_withheld]), notices

    @property
    def _is_free(self) -> Array:
        return np.asarray(self.rows.bounds[0] < self.rows.bounds[1])

    def _tries(self, feature: Feature, is_alone: bool) -> float:
        """Count the nearly independent places that the search chose among."""
        values = max(map(self.rows.distinct, feature.columns))
        if feature.angles:
            is_stretched = frequency_parameters(self.rows.sample, feature, self.values)
            return max(values / _VALUES_PER_WAVE, 1) if is_stretched else 1
        tries = values / _VALUES_PER_PEAK
        if feature.is_cut and is_alone:  # its places overlap, whereas two steps can make a narrow peak
            tries = min(tries, 2 * math.log(values))
        return max(tries, 1)

    def _p_value(self, feature: Feature, is_part: Array, covariance: Covariance) -> float:
        """Test the curve against the one without this feature, as if there had been no search."""
        rest = replace(self.rows, function=feature.levelled(self.rows.function))
        values, sse = rest.settled(self.values[None])
        triangle = rest.triangles(values[None], np.arange(len(values)))[0][0]
        is_other_step = np.isin(
            rest.function.names, list(set(rest.function.pinned) - set(feature.parameters))
        )
        rank = inverse_information(triangle[:-1, :-1], ~self._is_free)[0].shape[1]
        parameters = int(self._is_free.sum())
        added = max(parameters - int(is_other_step.sum()) - rank, 1)
        degrees_of_freedom = max(self.rows.data.observations - parameters, 1)
        if not rest.is_better(self.sse, sse):
            return 1.0
        variance = self.sse / degrees_of_freedom * self._inflation(is_part, covariance)
        statistic = (sse - self.sse) / added / variance if variance else math.inf
        of_errors = covariance.errors_and_df(lambda parameters: parameters[is_part])[1]
        return f_p(statistic, added, float(np.fmin.reduce(np.ravel(of_errors), initial=degrees_of_freedom)))

    def _inflation(self, is_part: Array, covariance: Covariance) -> float:
        """Give how many times the classical variances robust errors find a feature's to be, if more."""
        classical = np.square(self.classical_root[is_part]).sum(axis=1)
        ratios = np.square(covariance.root[is_part]).sum(axis=1)[classical > 0] / classical[classical > 0]
        return max(float(ratios.mean()), 1.0) if len(ratios) else 1.0

    def _leans_on(self, is_part: Array) -> Array:
        """Mark the parameters whose estimates are correlated with those of a feature."""
        units = self.classical_root / or_one(np.linalg.norm(self.classical_root, axis=1, keepdims=True))
        explained = units @ np.linalg.pinv(units[is_part]) @ units[is_part]
        return np.asarray(np.linalg.norm(explained, axis=1) > _LEANS)


def _notice(feature: Feature, withheld: list[str], p_value: float) -> Notice:
    searched = listed(map(quoted, feature.parameters))
    return Notice(
        "searched",
        f"No standard error for {listed(map(quoted, withheld))}: a search over {searched} can fit noise as "
        f"well as this (p = {p_value:.2g}, allowing for the search). Drop that part of the curve, or write "
        "in values that were known beforehand.",
    )
