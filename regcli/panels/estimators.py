"""Least squares and Poisson models for a formula with bars."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from regcli.compute.arrays import Array, Batch
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.estimation.estimator import Estimates, Estimator, Likelihood
from regcli.estimation.solution import Covariance
from regcli.linear.coefficients import Coefficients
from regcli.linear.dependence import undetermined_directions
from regcli.linear.least_squares import TooFewRowsError, least_squares
from regcli.linear.likelihood import Deviance, dispersion_notices, with_model_errors
from regcli.linear.squares import error_metrics, inference_metrics
from regcli.panels.errors import RobustErrors
from regcli.panels.regression import Regression
from regcli.panels.rows import PanelRows
from regcli.panels.stages import Stages, weakness_notices
from regcli.panels.within import Within
from regcli.results.fit import Absorbed, ErrorKind
from regcli.stats.families import GAUSSIAN, Family, family_named
from regcli.stats.metrics import Errors

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_SETTLED = 1e-7
"""The largest change in a linear predictor."""
_LEVELLED, _FALLING = 1e-9, -0.5
"""Under separation the deviance levels off, while some linear predictors fall by 1 in every step."""


class _Panel(Estimator):
    solution_type = Coefficients

    @property
    def family(self) -> Family:
        return family_named(*self.method.family) if self.method.family else GAUSSIAN

    @abstractmethod
    def _fitted(self) -> tuple[PanelRows, Stages]: ...

    @abstractmethod
    def _judge(self, found: Estimates, rows: PanelRows, stages: Stages, fit: Regression) -> Covariance:
        """Add the metrics and the kind of errors. The covariance is whitened, as in `errors`."""

    def seconds(self) -> float:
        return 1e-6 * self.data.count

    def solve(self) -> Coefficients:
        raise DataError("A model with effects or instruments is not cross-validated.")

    def explain(self) -> Estimates:
        with progress.task("Fitting", None):
            rows, stages = self._fitted()
            fit = stages.second()
            if rows.observations <= (rank := len(fit.regressors) + rows.structure.rank):
                raise TooFewRowsError(f"{rows.observations:,} rows are too few for {rank:,} parameters.")
            kept = np.isin(np.arange(self.data.width), fit.regressors)
            if unshifted := self.data.design.unshifted_for(kept):
                return self.on(replace(self.data, design=unshifted)).explain()
            design, level = self._final_design(rows, fit, kept)
            found = Estimates(Coefficients(self.family, np.empty(0)), "within", kept=kept, design=design)
            found.notices = [*rows.notices(), *stages.dropped_notices()]
            covariance = self._judge(found, rows, stages, fit)
        # From the kept regressors, about their means, to the final design's columns.
        own = [self.data.design.positions[frozenset(factors)] for factors in design.products]
        placing = np.equal.outer(own, fit.regressors) * 1.0
        basis = np.zeros((1 + len(own), 1 + len(fit.regressors)))
        basis[1:, 1:] = placing @ fit.inverse
        if design.intercept:
            basis[0] = [fit.within.weight**-0.5, *(-fit.within.means[fit.regressors] @ fit.inverse)]
        values = np.r_[level, placing @ fit.slopes][:, None]
        sigma = None if design.effects else found.metrics["sigma"]
        solution = Coefficients(self.family, values, covariance.of(basis.__matmul__), sigma)
        if not design.effects and not kept.all():
            solution = replace(
                solution, undetermined=undetermined_directions(self.data, least_squares(self.data))
            )
        found.solution, found.coefficients = (
            solution,
            solution.table(design, self.spec.inference.level, kept[own]),
        )
        found.left_out = sum(rows.removed.values())
        found.absorbed = [
            Absorbed(effect.label, len(effect.values)) for effect in design.effects or ()
        ] or None
        if unknown := [
            quoted(c.term) for c in found.coefficients if math.isnan(c.std_error) > math.isnan(c.estimate)
        ]:
            cause = "the estimate rests on a single row or cluster, whose error cannot be seen"
            found.notices.append(Notice("no-errors", f"No standard error for {listed(unknown, 4)}: {cause}."))
        return found

    def _final_design(self, rows: PanelRows, fit: Regression, kept: Array) -> tuple[Design, float]:
        """With the effects' values, which average 0, and no term that they absorb; and its intercept."""
        design, within = self.data.design, fit.within
        values = [own @ fit.residual for own in within.values]
        means = [
            own[e.codes] @ within.weights / within.weight
            for own, e in zip(values, within.effects, strict=True)
        ]
        centred = {label: own - mean for label, own, mean in zip(rows.labels, values, means, strict=False)}
        by_term = np.split(kept, np.cumsum(list(map(len, design.term_products))))
        terms = [
            term for term, own in zip(design.terms, by_term, strict=False) if own.any() or not design.effects
        ]
        effects = design.effects and tuple(
            rows.fitted(effect, centred[effect.label]) for effect in design.effects
        )
        final = replace(design.restricted(terms), effects=effects, instruments=None, endogenous=None)
        return final, float(within.centre @ fit.residual + sum(means))

    def _robust_errors(self, rows: PanelRows, within: Within) -> RobustErrors | None:
        asked = self.spec.inference
        return RobustErrors(within, rows.structure, asked, dict(rows.numberings)) if asked.is_robust else None


class PanelLine(_Panel):
    def _fitted(self) -> tuple[PanelRows, Stages]:
        rows = PanelRows.of(self.data).informative(are_counts=False)
        within = Within(rows.data, rows.structure.effects, rows.y - rows.offset, rows.weights)
        return rows, Stages.of(within, self.data.design)

    def _judge(self, found: Estimates, rows: PanelRows, stages: Stages, fit: Regression) -> Covariance:
        within, design, count = fit.within, self.data.design, rows.observations
        robust, found.errors = self._robust_errors(rows, within), ErrorKind("classical")

        def covariance_of(own: Regression) -> Covariance:
            freedom = count - len(own.regressors) - rows.structure.rank
            if freedom <= 0:
                raise TooFewRowsError(f"{count:,} rows are too few for so many instruments. Use fewer.")
            if not robust:
                return Covariance(math.sqrt(own.sse / freedom) * np.eye(1 + len(own.regressors)), freedom)
            covariance, found.errors = robust.of(own, freedom)
            return covariance

        total, rank = float(within.lengths[-1] ** 2), len(fit.regressors) + rows.structure.rank
        mae = (
            np.abs(within.mixed(fit.residual)) @ rows.weights / within.weight
            if self.data.is_cheap
            else math.nan
        )
        precisions = rows.weights if rows.repeats is None else rows.weights / rows.repeats
        logs = np.log(precisions) @ (rows.weights / precisions) if design.weights else 0.0
        found.metrics = error_metrics(fit.sse, float(mae), total, within.weight)
        found.metrics |= inference_metrics(fit.sse, total, count, rank, design.intercept, float(logs))
        covariance = covariance_of(fit)
        tested = covariance.of(lambda whitened: fit.inverse @ whitened[1:]).f_test(fit.slopes)
        found.metrics["f_statistic"], found.metrics["f_p_value"] = tested
        if design.effects:
            found.metrics["within_r2"] = float(1 - fit.sse / np.square(within.triangle[:, -1]).sum())
        if stages.endogenous:  # its residuals are not the least, so they make no likelihood
            found.metrics |= dict.fromkeys(("deviance", "log_likelihood", "aic", "bic"), math.nan)
            found.first_stage, found.overidentification = (
                stages.first_stages(covariance_of),
                stages.sargan(fit, count),
            )
            found.notices += weakness_notices(found.first_stage)
        return covariance


class PanelCounts(_Panel):
    """Each step of Newton's method is a weighted regression within the effects."""

    def _fitted(self) -> tuple[PanelRows, Stages]:
        rows = PanelRows.of(self.data).informative(are_counts=True)
        while not isinstance(outcome := self._iterated(rows), Stages):
            rows = rows.informative(are_counts=True, separated=outcome)
        return rows, outcome

    def _iterated(self, rows: PanelRows) -> Stages | Array:
        """The last step; or the rows whose means tend to 0."""
        family, y = self.family, rows.y
        eta, deviance = np.log((y + np.average(y, weights=rows.weights)) / 2), math.inf
        for _ in range(_MOST_STEPS):
            mean = np.exp(eta)
            working = (y - mean) / mean
            within = Within(
                rows.data, rows.structure.effects, eta - rows.offset + working, rows.weights * mean
            )
            stages = Stages.of(within, self.data.design)
            step = working - within.mixed(stages.second().residual)
            if np.abs(step).max() < _SETTLED:
                return stages
            falling, before = (y == 0) & (step < _FALLING), deviance
            for _ in range(_MOST_HALVINGS):
                deviance = float(family.deviance(y, (eta + step)[None]) @ rows.weights)
                if deviance <= before * (1 + _LEVELLED):
                    break
                step /= 2
            if falling.any() and before - deviance < _LEVELLED * (deviance + 1):
                return np.asarray(falling)
            eta += step
        raise DataError(f"{self.method.name} did not converge with these effects. Absorb coarser ones.")

    def _judge(self, found: Estimates, rows: PanelRows, stages: Stages, fit: Regression) -> Covariance:
        within, family, asked = fit.within, self.family, self.spec.inference
        eta = within.target + rows.offset - within.mixed(fit.residual)
        mean, batch = np.exp(eta), Batch(np.empty((len(eta), 0)), rows.y, rows.weights, eta, rows.repeats)
        rank, value = (
            len(fit.regressors) + rows.structure.rank,
            batch.total(family.deviance(rows.y, eta[None])),
        )
        freedom, likelihood = rows.observations - rank, family.saturated(batch, 1.0) - value / 2
        deviance = Deviance(
            value, batch.total((rows.y - mean) ** 2 / mean) / freedom, freedom, Likelihood(likelihood, rank)
        )
        found.metrics = Errors.of(mean, batch, False, None).metrics() | deviance.metrics(rows.observations)
        null = rows.offset + math.log(batch.total(rows.y) / batch.total(np.exp(rows.offset)))
        found.metrics["null_deviance"] = batch.total(family.deviance(rows.y, null[None]))
        found.metrics["df_null"] = rows.observations - 1
        if robust := self._robust_errors(rows, within):
            covariance, found.errors = robust.of(fit, None)
            return covariance
        blank = Coefficients(family, np.empty(0))
        tested, found.errors = with_model_errors(blank, np.eye(1 + len(fit.regressors)), deviance, asked)
        found.notices += dispersion_notices(self.data, blank, deviance) if asked.se is None else []
        assert tested.covariance is not None
        return tested.covariance
