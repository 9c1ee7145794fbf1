"""Least squares and Poisson models for a formula with bars."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.design.design import Design
from regcli.models.covariance import Covariance
from regcli.models.estimator import Estimates, Estimator, Likelihood
from regcli.models.figures import Absorbed, Metrics
from regcli.models.generalised.likelihood import Deviance, are_whole_counts, family_evidence
from regcli.models.inference import Choice, choose, infer
from regcli.models.least_squares.exact import TooFewRowsError, least_squares
from regcli.models.least_squares.squared_error import error_metrics, f_metrics, inference_metrics
from regcli.models.linear.coefficients import Coefficients
from regcli.models.linear.dependence import undetermined_directions
from regcli.models.panel.instruments import first_stages, overidentification
from regcli.models.panel.regression import Regression
from regcli.models.panel.rows import PanelRows
from regcli.models.panel.scores import panel_scores
from regcli.models.panel.stages import Stages
from regcli.models.panel.within import Within
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import GAUSSIAN, Family, family_named
from regcli.numerics.metrics import Errors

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
    def _metrics(self, rows: PanelRows, fit: Regression) -> tuple[Metrics, dict[str, Any]]:
        """The figures of the report, and the part of the fit's `Evidence` that its family decides."""

    def _with_tests(
        self, estimates: Estimates, rows: PanelRows, stages: Stages, choice: Choice, covariance: Covariance
    ) -> Estimates:
        """With any tests of the whole model. The covariance is whitened, as in `scores`."""
        return estimates

    def seconds(self) -> float:
        return 1e-6 * self.data.count

    def solve(self) -> Coefficients:
        raise DataError("A model with effects or instruments is not cross-validated.")

    def fit(self) -> Estimates:
        with progress.task("Fitting", None):
            rows, stages = self._fitted()
            fit = stages.second()
            if rows.observations <= (rank := len(fit.regressors) + rows.structure.rank):
                raise TooFewRowsError(f"{rows.observations:,} rows are too few for {rank:,} parameters.")
            kept = np.isin(np.arange(self.data.width), fit.regressors)
            if unshifted := self.data.design.unshifted_for(kept):
                return self.on(replace(self.data, design=unshifted)).fit()
            return self._estimates(rows, stages, kept)

    def _estimates(self, rows: PanelRows, stages: Stages, kept: Array) -> Estimates:
        fit = stages.second()
        design, level = self._final_design(rows, fit, kept)
        # From the kept regressors, about their means, to the final design's columns.
        columns = [self.data.design.positions[frozenset(factors)] for factors in design.products]
        placing = np.equal.outer(columns, fit.regressors).astype(float)
        basis = np.zeros((1 + len(columns), 1 + len(fit.regressors)))
        basis[1:, 1:] = placing @ fit.inverse
        if design.intercept:
            basis[0] = [fit.within.weight**-0.5, *(-fit.within.means[fit.regressors] @ fit.inverse)]
        metrics, of_family = self._metrics(rows, fit)
        solution = Coefficients(self.family, np.r_[level, placing @ fit.slopes][:, None])
        evidence = solution.evidence(design, scores=panel_scores(rows, fit), **of_family)
        report = evidence.reported
        evidence = replace(evidence, reported=lambda whitened: report(basis @ whitened))
        choice = choose(evidence, self.spec.inference)
        inference = infer(evidence, choice)
        assert inference.covariance is not None
        solution = replace(solution, covariance=inference.covariance.of(basis.__matmul__))
        if not design.effects:
            undetermined = (
                None if kept.all() else undetermined_directions(self.data, least_squares(self.data))
            )
            solution = replace(solution, sigma=metrics["sigma"], undetermined=undetermined)
        estimates = Estimates(
            solution,
            "within",
            metrics,
            solution.table(design, self.spec.inference.level, kept[columns]),
            kept=kept,
            errors=inference.kind,
            notices=[*rows.notices(), *stages.dropped_notices(), *inference.notices],
            design=design,
            left_out=sum(rows.removed.values()),
            absorbed=[Absorbed(effect.label, len(effect.values)) for effect in design.effects or ()] or None,
        )
        return self._with_tests(estimates, rows, stages, choice, inference.covariance)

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


class PanelLine(_Panel):
    def _fitted(self) -> tuple[PanelRows, Stages]:
        rows = PanelRows.of(self.data).informative(are_counts=False)
        within = Within(rows.data, rows.structure.effects, rows.y - rows.offset, rows.weights)
        return rows, Stages.of(within, self.data.design)

    def _metrics(self, rows: PanelRows, fit: Regression) -> tuple[Metrics, dict[str, Any]]:
        within = fit.within
        design = self.data.design
        total = float(within.lengths[-1] ** 2)
        rank = len(fit.regressors) + rows.structure.rank
        mae = math.nan
        if self.data.is_cheap:
            mae = float(np.abs(within.mixed(fit.residual)) @ rows.weights / within.weight)
        log_weights = 0.0
        if design.weights:
            precisions = rows.weights if rows.repeats is None else rows.weights / rows.repeats
            log_weights = float(np.log(precisions) @ (rows.weights / precisions))
        metrics = error_metrics(fit.sse, mae, total, within.weight)
        metrics |= inference_metrics(fit.sse, total, rows.observations, rank, design.intercept, log_weights)
        if design.effects:
            metrics["within_r2"] = float(1 - fit.sse / np.square(within.triangle[:, -1]).sum())
        if fit.instruments:  # its residuals are not the least, so they make no likelihood
            metrics |= dict.fromkeys(("deviance", "log_likelihood", "aic", "bic"), math.nan)
        residual_df = rows.observations - rank
        return metrics, {"residual_df": residual_df, "dispersion": fit.sse / residual_df}

    def _with_tests(
        self, estimates: Estimates, rows: PanelRows, stages: Stages, choice: Choice, covariance: Covariance
    ) -> Estimates:
        fit = stages.second()
        of_slopes = covariance.of(lambda whitened: fit.inverse @ whitened[1:]).test(fit.slopes)
        estimates = replace(estimates, metrics=estimates.metrics | f_metrics(of_slopes))
        if not stages.endogenous:
            return estimates
        first_stage, notices = first_stages(rows, stages, choice)
        return replace(
            estimates,
            first_stage=first_stage,
            overidentification=overidentification(rows, stages, fit, choice),
            notices=[*estimates.notices, *notices],
        )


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
        mean_count = np.average(y, weights=rows.weights)
        unit = mean_count * rows.weights.mean()  # the size of one row's deviance
        eta = np.log((y + mean_count) / 2)
        deviance = math.inf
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
            if falling.any() and before - deviance < _LEVELLED * (deviance + unit):
                return np.asarray(falling)
            eta += step
        raise DataError(f"{self.method.name} did not converge with these effects. Absorb coarser ones.")

    def _metrics(self, rows: PanelRows, fit: Regression) -> tuple[Metrics, dict[str, Any]]:
        within = fit.within
        family = self.family
        eta = within.target + rows.offset - within.mixed(fit.residual)
        mean = np.exp(eta)
        batch = Batch(np.empty((len(eta), 0)), rows.y, rows.weights, eta, rows.repeats)
        rank = len(fit.regressors) + rows.structure.rank
        residual_df = rows.observations - rank
        value = batch.total(family.deviance(rows.y, eta[None]))
        deviance = Deviance(
            value,
            batch.total((rows.y - mean) ** 2 / mean) / residual_df,
            residual_df,
            Likelihood(family.saturated(batch, 1.0) - value / 2, rank),
            are_whole_counts(family, rows.y),
        )
        metrics = Errors.of(mean, batch, False, None).metrics() | deviance.metrics(rows.observations)
        null = rows.offset + math.log(batch.total(rows.y) / batch.total(np.exp(rows.offset)))
        metrics["null_deviance"] = batch.total(family.deviance(rows.y, null[None]))
        metrics["df_null"] = rows.observations - 1
        mean_weight = float(rows.weights.sum()) / rows.observations if self.data.design.weights else None
        return metrics, family_evidence(family, deviance, mean_weight)
