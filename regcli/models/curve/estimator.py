"""Nonlinear least squares, as R's nls, but with no need of starting values."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, suggestion
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.covariance import as_they_are
from regcli.models.curve.all_rows import AllRows
from regcli.models.curve.allowance import Search
from regcli.models.curve.fitted import FittedCurve
from regcli.models.curve.marquardt import Descent, Position, inverse_information
from regcli.models.curve.origins import check_origins, origin_notices, with_origin
from regcli.models.curve.search import best_values
from regcli.models.curve.steps import step_parameters, with_steps_placed
from regcli.models.curve.waves import with_waves_tuned
from regcli.models.estimator import Estimates, Estimator
from regcli.models.inference import Evidence
from regcli.models.least_squares.exact import TooFewRowsError
from regcli.models.least_squares.squared_error import inference_metrics
from regcli.models.linear.coefficients import tested_rows
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Place

_MOST_STEPS = 500
_TO_ROUNDING, _WITHIN_AN_ERROR = 1e-28, 1e-12
"""What a step may still gain: of the SSE, on few rows; and of the residual variance, on many."""
_CONVERGED = 1e-8
"""Of the SSE."""
_NOT_CONVERGED = (
    "The fit did not converge, so it has no standard errors. Some parameter may be running off "
    "to infinity, as when the data never level off. Simplify the curve, or give --bounds."
)
_NO_ERROR = {
    "at-bound": "a bound holds the fit back there, and the other errors take that as fixed",
    "step": "a step fits as well anywhere between two rows, and the other errors take its place as fixed",
    "inseparable": "the data cannot tell these values from others. Fix or drop one",
}


@dataclass(frozen=True, kw_only=True)
class _CurveScores(Scores):
    """Those of the curve's tangent plane."""

    curve: FittedCurve

    def whitened_terms(self, batch: Batch) -> Array:
        return np.asarray(self.curve.gradient(batch) @ self.bread)[None]


class NonlinearSquares(Estimator):
    solution_type = FittedCurve

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        formula = data.training.roles.curve
        assert formula is not None
        scales = {variable.name: variable.scale for variable in data.design.features}
        expression = with_origin(formula, data.design)
        self._blank = FittedCurve(expression, formula.parameters, np.empty(0), scales, formula.name)
        names, start, bounds = formula.parameters, dict(self.parameters.start), dict(self.parameters.bounds)
        for name in sorted({*start, *bounds} - set(names)):
            hint = suggestion(name, names)
            raise UsageError(f"The curve has no parameter {quoted(name)}.{hint} It has: {listed(names, 20)}.")
        self._start = np.array([start.get(name, np.nan) for name in names])
        self._bounds = np.array([bounds.get(name, (-np.inf, np.inf)) for name in names]).T
        for place in np.flatnonzero((self._start < self._bounds[0]) | (self._start > self._bounds[1])):
            raise UsageError(f"--start puts {quoted(names[place])} outside its --bounds. Change one.")

    @classmethod
    def adapted(cls, design: Design) -> Design:
        """A shift would round the columns, and a scale does not."""
        return design.with_variables({name: {"shift": 0.0} for name in design.variables})

    def seconds(self) -> float:
        return 0.1 + 1e-7 * self.data.count * len(self._start)

    @cached_property
    def _searched(self) -> tuple[AllRows, Array]:
        """The rows with any steps pinned, and the values from which the last descent starts."""
        rows = AllRows(self._blank.function, self._bounds, self.data, self._blank.columns_of)
        seed, sample = self.spec.validation.seed, rows.sample
        values, sse = best_values(sample, self._start, seed)
        check_origins(sample, values, sse, self.data.design, seed)
        if not np.isfinite(sse):
            return rows, values
        if steps := step_parameters(sample, values):
            rows = replace(rows, function=replace(rows.function, pinned=steps))
        values = with_waves_tuned(rows, values, np.isnan(self._start))
        return rows, with_steps_placed(rows, values)

    @property
    def _is_step(self) -> Array:
        return np.isin(self._blank.parameters, self._searched[0].function.pinned)

    @cached_property
    def _descent(self) -> Descent:
        return self._searched[0].whole

    @cached_property
    def _optimum(self) -> Position:
        data, count = self.data, len(self._start)
        if data.observations < count:
            raise TooFewRowsError(f"{counted(data.observations, 'row')} cannot determine {count} parameters.")
        tolerance = _TO_ROUNDING if data.is_cheap else _WITHIN_AN_ERROR / data.observations
        with progress.task("Fitting the curve", None):
            values = self._conventional(self._searched[1]).clip(*self._bounds)
            found = self._descent.run(values[None], tolerance, _MOST_STEPS, damping=1e-12)
        if not np.isfinite(found.sse[0]):
            where = "at the values in --start" if not np.isnan(self._start).any() else "at every value tried"
            raise DataError(
                f"The curve is undefined or overflows in some row, {where}. Look for a logarithm or a power "
                "of a negative number, subtract a large origin from a column, or give another --start."
            )
        return self._without_rounding(found)

    def _without_rounding(self, found: Position) -> Position:
        """In a perfect fit, a parameter that only rounding keeps from 0 is 0."""
        root_weight, is_rounding = math.sqrt(self.data.summary.weight), self.data.design.is_rounding
        moves = np.abs(found.values[0]) * np.linalg.norm(found.triangle[0, :, :-1], axis=0) / root_weight
        is_zero = np.array([is_rounding(move) for move in moves.tolist()]) & ~self._is_step
        if not is_zero.any() or not is_rounding(math.sqrt(found.sse[0]) / root_weight):
            return found
        tidy = self._descent.measure(np.where(is_zero, 0, found.values).clip(*self._bounds))
        return tidy if is_rounding(math.sqrt(tidy.sse[0]) / root_weight) else found

    def _conventional(self, values: Array) -> Array:
        """Of the values that give one named curve, those that people expect."""
        named = dict(zip(self._blank.parameters, values.tolist(), strict=True))
        if self._blank.name == "dose-response" and named["top"] < named["bottom"]:
            named |= {"top": named["bottom"], "bottom": named["top"], "hill": -named["hill"]}
        elif self._blank.name == "peak":
            named["width"] = abs(named["width"])
        elif self._blank.name == "sine" and np.isfinite(values).all():
            amplitude, period, phase = named["amplitude"], named["period"], named["phase"]
            phase = (phase if period > 0 else math.pi - phase) + (math.pi if amplitude < 0 else 0)
            named |= {
                "amplitude": abs(amplitude),
                "period": abs(period),
                "phase": math.remainder(phase, math.tau),
            }
        found = np.array(list(named.values()))
        return found if (found == found.clip(*self._bounds)).all() else values

    def solve(self) -> FittedCurve:
        return replace(self._blank, values=self._optimum.values[0])

    def _has_converged(self, at: Position) -> bool:
        """The error has a corner wherever a bend meets a row, and the least is often there, with a slope."""
        gain, sse = self._descent.gains(at)[0], at.sse[0]
        if gain <= _CONVERGED * sse + self._descent.noise(at.sse)[0]:
            return True
        is_smooth = np.r_[~self._blank.function.has_corner, True]
        without_bends = replace(at, triangle=at.triangle * is_smooth)
        variance = sse / self.data.observations
        return bool(gain <= variance and self._descent.gains(without_bends)[0] <= _CONVERGED * sse)

    def fit(self) -> Estimates:
        optimum = self._optimum
        curve = self.solve()
        estimates = self.scored(Estimates(curve, "marquardt"))
        notices = origin_notices(curve.name, curve.expression, self.data.design)
        is_held = self._descent.held(optimum)[0] | self._is_step
        bread, inseparable = inverse_information(optimum.triangle[0, :-1, :-1], is_held)
        has_converged = self._has_converged(optimum)
        if not has_converged:
            notices.append(Notice("not-converged", _NOT_CONVERGED))
        estimates = replace(estimates, notices=notices)
        if has_converged and self.data.observations > bread.shape[1]:
            estimates = self._with_errors(estimates, curve, bread, inseparable)
        lacking = {
            "at-bound": is_held & ~self._is_step,
            "step": self._is_step,
            "inseparable": inseparable.any(axis=1),
        }
        notices = list(estimates.notices)
        for code, is_lacking in lacking.items():
            if names := [quoted(name) for name in compress(curve.parameters, is_lacking)]:
                notices.append(Notice(code, f"No standard error for {listed(names)}: {_NO_ERROR[code]}."))
        places = [Place(name, row) for row, name in enumerate(curve.parameters)]
        rows = tested_rows(
            places, curve.values, estimates.solution.uncertainty, self.spec.inference.level, False
        )
        rows = [row.without_inference() if held else row for row, held in zip(rows, is_held, strict=True)]
        return replace(estimates, coefficients=rows, notices=notices)

    def _with_errors(
        self, estimates: Estimates, curve: FittedCurve, bread: Array, inseparable: Array
    ) -> Estimates:
        data = self.data
        sse = float(self._optimum.sse[0])
        rank = bread.shape[1]
        total = data.summary.squares[-1]
        metrics = inference_metrics(sse, total, data.observations, rank, True, data.summary.log_weights)
        metrics = {name: value for name, value in metrics.items() if not name.startswith(("f_", "adj_"))}
        sigma = metrics["sigma"]
        evidence = Evidence(
            scores=_CurveScores(data, bread, squared_error_derivatives(curve.predict), curve=curve),
            terms=curve.parameters,
            reported=as_they_are,
            residual_df=data.observations - rank,
            dispersion=sigma**2,
        )
        inference = self.infer(evidence)
        assert inference.covariance is not None
        search = Search(self._searched[0], curve.values, sse, sigma * bread)
        covariance, notices = search.allowed_for(inference.covariance.blinded(sigma * inseparable))
        estimates = estimates.inferred(replace(curve, covariance=covariance, sigma=sigma), inference)
        return replace(estimates, metrics=estimates.metrics | metrics, notices=[*estimates.notices, *notices])
