"""Least squares and Poisson models for a formula with bars."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.design.design import Design
from regcli.models.covariance import Covariance
from regcli.models.estimator import Estimates, Estimator, Likelihood
from regcli.models.figures import Absorbed, Metrics
from regcli.models.generalised.likelihood import Deviance, are_whole_counts, family_evidence
from regcli.models.inference import Choice, Evidence, choose, infer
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
from regcli.numerics.solvers import newton
from regcli.numerics.solvers.objective import Point

_MOST_STEPS = 100
_SETTLED_STEP = 1e-7
"""The fit has converged when no linear predictor would change by this much."""
_LEVELLED_DEVIANCE = 1e-9
"""A change in the deviance by less than this share is none."""
_FALLING_STEP = -0.5
"""Under separation the deviance levels off, while some linear predictors fall by 1 in every step."""


@dataclass(frozen=True)
class _Assessment:
    """The figures of a fit's report, and what its standard errors are made from."""

    metrics: Metrics
    evidence: Evidence


class _Panel(Estimator):
    """Turns a regression within the effects into a report. Each subclass finds and judges that regression."""

    solution_type = Coefficients

    @property
    def family(self) -> Family:
        return family_named(*self.method.family) if self.method.family else GAUSSIAN

    @abstractmethod
    def _fitted(self) -> tuple[PanelRows, Stages]:
        """Return the rows that inform the fit, and the regression within the effects."""

    @abstractmethod
    def _assess(
        self, rows: PanelRows, fit: Regression, solution: Coefficients, design: Design
    ) -> _Assessment:
        """Judge the fit as its family requires. `design` is the final one, which the solution is for."""

    def _with_tests(
        self, estimates: Estimates, rows: PanelRows, stages: Stages, choice: Choice, covariance: Covariance
    ) -> Estimates:
        """Add any tests of the whole model. The covariance is whitened, as in `panel_scores`."""
        return estimates

    def seconds(self) -> float:
        return 1e-6 * self.data.count

    def solve(self) -> Coefficients:
        raise DataError("A model with effects or instruments is not cross-validated.")

    def fit(self) -> Estimates:
        with progress.task("Fitting", None):
            rows, stages = self._fitted()
            fit = stages.regression()
            rank = _rank(rows, fit)
            if rows.observations <= rank:
                raise TooFewRowsError(f"{rows.observations:,} rows are too few for {rank:,} parameters.")
            kept = np.isin(np.arange(self.data.width), fit.regressors)
            # Undoing a variable's shift may need a column that was dropped. The fit then starts again.
            if unshifted := self.data.design.unshifted_for(kept):
                return self.on(replace(self.data, design=unshifted)).fit()
            return self._estimates(rows, stages, kept)

    def _estimates(self, rows: PanelRows, stages: Stages, kept: Array) -> Estimates:
        """Restate the regression in the design that predicts, and add its standard errors and tests."""
        fit = stages.regression()
        design, intercept = self._final_design(rows, fit, kept)
        columns = [self.data.design.positions[frozenset(factors)] for factors in design.products]
        # It puts each kept regressor in its place among the final design's columns.
        placing = np.equal.outer(columns, fit.regressors).astype(float)
        solution = Coefficients(self.family, np.r_[intercept, placing @ fit.slopes][:, None])
        assessment = self._assess(rows, fit, solution, design)

        # The scores are whitened, so their covariance is too, and must be turned into the design's.
        basis = _whitened_to_design(fit, placing, design.intercept)
        to_reported = assessment.evidence.reported
        evidence = replace(assessment.evidence, reported=lambda whitened: to_reported(basis @ whitened))
        choice = choose(evidence, self.spec.inference)
        inference = infer(evidence, choice)
        assert inference.covariance is not None
        solution = replace(solution, covariance=inference.covariance.of(lambda whitened: basis @ whitened))

        absorbed = None
        if design.effects:
            absorbed = [Absorbed(effect.label, len(effect.values)) for effect in design.effects]
        else:
            solution = replace(solution, sigma=assessment.metrics["sigma"])
            if not kept.all():
                undetermined = undetermined_directions(self.data, least_squares(self.data))
                solution = replace(solution, undetermined=undetermined)
        estimates = Estimates(
            solution,
            "within",
            assessment.metrics,
            solution.table(design, self.spec.inference.level, kept[columns]),
            kept=kept,
            errors=inference.kind,
            notices=[*rows.notices(), *stages.dropped_notices(), *inference.notices],
            design=design,
            left_out=sum(rows.removed.values()),
            absorbed=absorbed,
        )
        return self._with_tests(estimates, rows, stages, choice, inference.covariance)

    def _final_design(self, rows: PanelRows, fit: Regression, kept: Array) -> tuple[Design, float]:
        """Return the design that predicts, and its intercept.

        It holds the effects' values, which average 0 over the rows, and no term that they absorb.
        """
        design = self.data.design
        within = fit.within
        # Taking out the effects is linear, so their values are the same mix of their fits to the columns.
        values = [by_column @ fit.residual_mix for by_column in within.level_values]
        means = [
            by_level[effect.codes] @ within.weights / within.total_weight
            for by_level, effect in zip(values, within.effects, strict=True)
        ]
        intercept = float(within.centre @ fit.residual_mix + sum(means))

        terms = list(design.terms)
        effects = design.effects
        if effects:
            centred = {
                label: by_level - mean
                for label, by_level, mean in zip(rows.labels, values, means, strict=False)
            }
            effects = tuple(rows.fitted(effect, centred[effect.label]) for effect in effects)
            term_ends = np.cumsum([len(products) for products in design.term_products])
            kept_by_term = np.split(kept, term_ends)
            terms = [term for term, is_kept in zip(terms, kept_by_term, strict=False) if is_kept.any()]
        final = replace(design.restricted(terms), effects=effects, instruments=None, endogenous=None)
        return final, intercept


def _rank(rows: PanelRows, fit: Regression) -> int:
    """Count the free parameters, the effects' included."""
    return len(fit.regressors) + rows.structure.rank


def _whitened_to_design(fit: Regression, placing: Array, has_intercept: bool) -> Array:
    """Return the matrix that turns the whitened mean and slopes into the final design's coefficients."""
    within = fit.within
    basis = np.zeros((1 + len(placing), 1 + len(fit.regressors)))
    basis[1:, 1:] = placing @ fit.inverse
    if has_intercept:  # the regressors were taken about their means
        basis[0, 0] = within.total_weight**-0.5
        basis[0, 1:] = -within.means[fit.regressors] @ fit.inverse
    return basis


class PanelLine(_Panel):
    """Least squares within the effects, in two stages if there are instruments."""

    def _fitted(self) -> tuple[PanelRows, Stages]:
        rows = PanelRows.of(self.data).informative(are_counts=False)
        within = Within(rows.data, rows.structure.effects, rows.y - rows.offset, rows.weights)
        return rows, Stages.of(within, self.data.design)

    def _assess(
        self, rows: PanelRows, fit: Regression, solution: Coefficients, design: Design
    ) -> _Assessment:
        metrics = self._metrics(rows, fit)
        residual_df = rows.observations - _rank(rows, fit)
        evidence = solution.evidence(
            design, scores=panel_scores(rows, fit), residual_df=residual_df, dispersion=fit.sse / residual_df
        )
        return _Assessment(metrics, evidence)

    def _metrics(self, rows: PanelRows, fit: Regression) -> Metrics:
        within = fit.within
        design = self.data.design
        total_squares = float(within.lengths[-1] ** 2)
        mae = math.nan
        if self.data.is_cheap:
            mae = float(np.abs(within.in_rows(fit.residual_mix)) @ rows.weights / within.total_weight)
        log_weights = 0.0
        if design.weights:
            precisions = rows.weights if rows.repeats is None else rows.weights / rows.repeats
            log_weights = float(np.log(precisions) @ (rows.weights / precisions))
        metrics = error_metrics(fit.sse, mae, total_squares, within.total_weight)
        metrics |= inference_metrics(
            fit.sse, total_squares, rows.observations, _rank(rows, fit), design.intercept, log_weights
        )
        if design.effects:
            metrics["within_r2"] = float(1 - fit.sse / np.square(within.triangle[:, -1]).sum())
        if fit.instruments:  # its residuals are not the least, so they make no likelihood
            metrics |= dict.fromkeys(("deviance", "log_likelihood", "aic", "bic"), math.nan)
        return metrics

    def _with_tests(
        self, estimates: Estimates, rows: PanelRows, stages: Stages, choice: Choice, covariance: Covariance
    ) -> Estimates:
        fit = stages.regression()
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


class _CountsProblem(newton.Problem):
    """The Poisson deviance as a function of the rows' linear predictors, which here are Newton's w.

    Each step is a weighted regression of the working response within the effects.
    """

    rounding = _LEVELLED_DEVIANCE
    stages: Stages
    """The regression of the latest step."""

    def __init__(self, rows: PanelRows, design: Design, family: Family) -> None:
        self._rows = rows
        self._design = design
        self._family = family
        self._mean_count = np.average(rows.y, weights=rows.weights)
        self._row_deviance = self._mean_count * rows.weights.mean()  # a typical size
        self.separated: Array | None = None
        """The rows whose means tend to 0, once any are known."""

    def start(self) -> Point:
        """No coefficients give these predictors, so the first step must be taken whatever its deviance."""
        return Point(np.log((self._rows.y + self._mean_count) / 2), math.inf)

    def step_from(self, point: Point) -> newton.Step:
        rows = self._rows
        eta = point.w
        mean = np.exp(eta)
        working_residuals = (rows.y - mean) / mean
        working_response = eta - rows.offset + working_residuals
        within = Within(rows.data, rows.structure.effects, working_response, rows.weights * mean)
        self.stages = Stages.of(within, self._design)
        return newton.Step(point, working_residuals - within.in_rows(self.stages.regression().residual_mix))

    def trial(self, w: Array, is_full_step: bool) -> Point:
        return Point(w, float(self._family.deviance(self._rows.y, w[None]) @ self._rows.weights))

    def should_stop(self, step: newton.Step) -> bool:
        if np.abs(step.change).max() < _SETTLED_STEP:
            return True
        is_falling = (self._rows.y == 0) & (step.change < _FALLING_STEP)
        if is_falling.any() and self._has_levelled(step):
            self.separated = is_falling
            return True
        return False

    def _has_levelled(self, step: newton.Step) -> bool:
        deviance = self.trial(step.origin.w + step.change, is_full_step=True).value
        return bool(abs(step.origin.value - deviance) < _LEVELLED_DEVIANCE * (deviance + self._row_deviance))


class PanelCounts(_Panel):
    """Poisson regression within the effects."""

    def _fitted(self) -> tuple[PanelRows, Stages]:
        """Rows whose means tend to 0 say nothing about the slopes, so the fit starts again without them."""
        rows = PanelRows.of(self.data).informative(are_counts=True)
        while True:
            problem = _CountsProblem(rows, self.data.design, self.family)
            outcome = newton.minimise(problem, problem.start(), problem.should_stop, _MOST_STEPS)
            if outcome.last_step is None:
                raise DataError(
                    f"{self.method.name} did not converge with these effects. Absorb coarser ones."
                )
            if problem.separated is None:
                return rows, problem.stages
            rows = rows.informative(are_counts=True, separated=problem.separated)

    def _assess(
        self, rows: PanelRows, fit: Regression, solution: Coefficients, design: Design
    ) -> _Assessment:
        family = self.family
        eta = fit.within.target + rows.offset - fit.within.in_rows(fit.residual_mix)
        mean = np.exp(eta)
        no_columns = np.empty((len(eta), 0))
        no_lines = np.zeros(len(eta), dtype=np.intp)
        batch = Batch(no_columns, rows.y, rows.weights, no_lines, rows.repeats)
        rank = _rank(rows, fit)
        residual_df = rows.observations - rank
        total_deviance = batch.total(family.deviance(rows.y, eta[None]))
        deviance = Deviance(
            value=total_deviance,
            dispersion=batch.total((rows.y - mean) ** 2 / mean) / residual_df,
            residual_df=residual_df,
            likelihood=Likelihood(family.saturated(batch, 1.0) - total_deviance / 2, rank),
            has_whole_counts=are_whole_counts(family, rows.y),
        )

        null_eta = rows.offset + math.log(batch.total(rows.y) / batch.total(np.exp(rows.offset)))
        metrics = Errors.of(mean, batch, False, None).metrics() | deviance.metrics(rows.observations)
        metrics["null_deviance"] = batch.total(family.deviance(rows.y, null_eta[None]))
        metrics["df_null"] = rows.observations - 1

        mean_weight = float(rows.weights.sum()) / rows.observations if self.data.design.weights else None
        evidence = family_evidence(solution, design, panel_scores(rows, fit), deviance, mean_weight)
        return _Assessment(metrics, evidence)
