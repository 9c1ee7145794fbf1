"""Nonlinear least squares, as R's nls, but with no need of starting values.

`_start` searches for values near the least SSE, `_optimum` descends from them on all the rows, and `fit` adds
the standard errors of the linear regression on the curve's derivatives there.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, suggestion
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.covariance import as_they_are
from regcli.models.curve.allowance import SearchAllowance
from regcli.models.curve.fitted import FittedCurve
from regcli.models.curve.marquardt import Bounds, Descent, InverseInformation, Positions, inverse_information
from regcli.models.curve.origins import check_origins, origin_notices, with_origin
from regcli.models.curve.search import search
from regcli.models.curve.squares import AllRows, Minimum
from regcli.models.curve.steps import step_parameters, with_steps_placed
from regcli.models.curve.waves import with_waves_tuned
from regcli.models.estimator import Estimates, Estimator
from regcli.models.figures import Coefficient
from regcli.models.inference import Evidence
from regcli.models.least_squares.exact import TooFewRowsError
from regcli.models.least_squares.squared_error import inference_metrics
from regcli.models.linear.coefficients import tested_rows
from regcli.models.sandwich.scores import Scores, squared_error_derivatives
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Place

_MOST_STEPS = 500
_FIRST_DAMPING = 1e-12
"""The last descent starts near the minimum, where plain Gauss-Newton steps are best."""
_ROUNDING_SHARE_OF_SSE = 1e-28
"""On few rows, the last descent goes on until a step would gain only this."""
_FINAL_SHARE_OF_VARIANCE = 1e-12
"""On many rows it stops at this gain, within a millionth of a standard error, since each step is a pass."""
_CONVERGED_SHARE_OF_SSE = 1e-8
"""A fit from which a step could still gain more than this has not converged."""

_NOT_CONVERGED = (
    "The fit did not converge, so it has no standard errors. Some parameter may be running off "
    "to infinity, as when the data never level off. Simplify the curve, or give --bounds."
)
_WHY_NO_ERROR = {
    "at-bound": "a bound holds the fit back there, and the other errors take that as fixed",
    "step": "a step fits as well anywhere between two rows, and the other errors take its place as fixed",
    "inseparable": "the data cannot tell these values from others. Fix or drop one",
}


@dataclass(frozen=True)
class _Start:
    """What the search hands to the last descent."""

    rows: AllRows
    """In its function, the places of any steps are pinned."""
    values: Array


@dataclass(frozen=True, kw_only=True)
class _CurveScores(Scores):
    """The scores of the curve's tangent plane, whose terms are the derivatives by the parameters."""

    curve: FittedCurve

    def whitened_terms(self, batch: Batch) -> Array:
        return np.asarray(self.curve.gradient(batch) @ self.bread)[None]


class NonlinearSquares(Estimator):
    solution_type = FittedCurve

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        formula = data.training.roles.curve
        assert formula is not None
        self._unfitted = FittedCurve(
            expression=with_origin(formula, data.design),
            parameters=formula.parameters,
            values=np.empty(0),
            scales={variable.name: variable.scale for variable in data.design.features},
            name=formula.name,
        )
        self._given_start, self._bounds = _start_and_bounds(spec, formula.parameters)

    @classmethod
    def adapted(cls, design: Design) -> Design:
        """Leave the columns unshifted. The curve needs them back exactly, and undoing a shift would round."""
        return design.with_variables({name: {"shift": 0.0} for name in design.variables})

    def seconds(self) -> float:
        return 0.1 + 1e-7 * self.data.count * len(self._unfitted.parameters)

    # The estimates

    def solve(self) -> FittedCurve:
        return replace(self._unfitted, values=self._optimum.values[0])

    @cached_property
    def _start(self) -> _Start:
        """Search a sample of the rows, and then use all the rows to tune any waves and place any steps."""
        rows = AllRows(self._unfitted.function, self._bounds, self.data, self._unfitted.columns_of)
        seed = self.spec.validation.seed
        best = search(rows.sample, self._given_start, seed)
        check_origins(rows.sample, best, self.data.design, seed)
        if not np.isfinite(best.sse):
            return _Start(rows, best.values)

        if steps := step_parameters(rows.sample, best.values):
            rows = replace(rows, function=replace(rows.function, pinned=steps))
        values = with_waves_tuned(rows, best.values, lacks_start=np.isnan(self._given_start))
        return _Start(rows, with_steps_placed(rows, values))

    @cached_property
    def _descent(self) -> Descent:
        return self._start.rows.full_descent

    @cached_property
    def _optimum(self) -> Positions:
        """Descend to the least SSE over all the rows. The result has just one set of values."""
        observations = self.data.observations
        parameter_count = len(self._unfitted.parameters)
        if observations < parameter_count:
            raise TooFewRowsError(
                f"{counted(observations, 'row')} cannot determine {parameter_count} parameters."
            )
        tolerance = _ROUNDING_SHARE_OF_SSE if self.data.is_cheap else _FINAL_SHARE_OF_VARIANCE / observations
        with progress.task("Fitting the curve", None):
            values = self._in_usual_form(self._start.values)
            optimum = self._descent.run(values[None], tolerance, _MOST_STEPS, _FIRST_DAMPING)
        if not np.isfinite(optimum.sse[0]):
            has_full_start = not np.isnan(self._given_start).any()
            where = "at the values in --start" if has_full_start else "at every value tried"
            raise DataError(
                f"The curve is undefined or overflows in some row, {where}. Look for a logarithm or a power "
                "of a negative number, subtract a large origin from a column, or give another --start."
            )
        return self._with_exact_zeros(optimum)

    def _in_usual_form(self, values: Array) -> Array:
        """Rewrite a named curve's values as people expect them, if the bounds allow that."""
        by_name = _usual_values(self._unfitted.name, self._unfitted.function.by_name(values))
        usual = np.array(list(by_name.values()))
        return usual if self._bounds.contains(usual).all() else self._bounds.clip(values)

    def _with_exact_zeros(self, optimum: Positions) -> Positions:
        """In a perfect fit, set to 0 each parameter that only rounding keeps from 0."""
        is_rounding = self.data.design.is_rounding
        root_weight = math.sqrt(self.data.summary.weight)

        def is_perfect(position: Positions) -> bool:
            return is_rounding(math.sqrt(position.sse[0]) / root_weight)

        if not is_perfect(optimum):
            return optimum
        # A parameter's effect is about how far the curve would move, in a typical row, if it were 0.
        effects = np.abs(optimum.values[0]) * np.linalg.norm(optimum.jacobian_factor[0], axis=0) / root_weight
        is_zero = np.array([is_rounding(effect) for effect in effects.tolist()]) & ~self._is_step
        if not is_zero.any():
            return optimum
        zeroed = self._descent.measure(self._bounds.clip(np.where(is_zero, 0, optimum.values)))
        return zeroed if is_perfect(zeroed) else optimum

    @property
    def _is_step(self) -> Array:
        return self._start.rows.function.is_pinned

    # Their errors

    def fit(self) -> Estimates:
        curve = self.solve()
        is_held = self._descent.is_held(self._optimum)[0] | self._is_step
        inverse = inverse_information(self._optimum.jacobian_factor[0], is_held)
        has_converged = self._has_converged()

        notices = origin_notices(curve.name, curve.expression, self.data.design)
        if not has_converged:
            notices.append(Notice("not-converged", _NOT_CONVERGED))
        estimates = self.scored(Estimates(curve, "marquardt", notices=notices))
        if has_converged and self.data.observations > inverse.rank:
            estimates = self._with_errors(estimates, curve, inverse)
        return replace(
            estimates,
            coefficients=self._table(estimates, is_held),
            notices=[*estimates.notices, *self._missing_error_notices(is_held, inverse)],
        )

    def _has_converged(self) -> bool:
        """Tell whether a further step could gain nothing.

        The SSE has a corner wherever a bend meets a row. Its least is often at such a corner, where its slope
        is not 0. So a gain below the residual variance also passes, if only the bends' parameters offer it.
        """
        optimum = self._optimum
        sse = optimum.sse[0]
        gain = self._descent.gains(optimum)[0]
        negligible_gain = _CONVERGED_SHARE_OF_SSE * sse
        if gain <= negligible_gain + self._descent.rounding_in(optimum.sse)[0]:
            return True
        is_corner_column = np.r_[self._unfitted.function.has_corner, False]  # the last column is r
        bends_fixed = replace(optimum, triangle=np.where(is_corner_column, 0, optimum.triangle))
        variance = sse / self.data.observations
        return bool(gain <= variance and self._descent.gains(bends_fixed)[0] <= negligible_gain)

    def _with_errors(
        self, estimates: Estimates, curve: FittedCurve, inverse: InverseInformation
    ) -> Estimates:
        """Add the covariance of the regression on J, which is σ²(JᵀJ)⁻¹ unless the errors are robust."""
        data = self.data
        summary = data.summary
        sse = float(self._optimum.sse[0])
        linear_metrics = inference_metrics(
            sse, summary.squares[-1], data.observations, inverse.rank, True, summary.log_weights
        )
        # The overall F test and the adjusted R² compare with a constant, which a curve need not contain.
        metrics = {
            name: value for name, value in linear_metrics.items() if not name.startswith(("f_", "adj_"))
        }
        sigma = metrics["sigma"]
        evidence = Evidence(
            scores=_CurveScores(data, inverse.root, squared_error_derivatives(curve.predict), curve=curve),
            terms=curve.parameters,
            reported=as_they_are,
            residual_df=data.observations - inverse.rank,
            dispersion=sigma**2,
        )
        inference = self.infer(evidence)
        assert inference.covariance is not None

        allowance = SearchAllowance(
            rows=self._start.rows,
            optimum=Minimum(curve.values, sse),
            covariance=inference.covariance.blinded(sigma * inverse.inseparable),
            classical_root=sigma * inverse.root,
        )
        covariance, notices = allowance.apply()
        estimates = estimates.inferred(replace(curve, covariance=covariance, sigma=sigma), inference)
        return replace(estimates, metrics=estimates.metrics | metrics, notices=[*estimates.notices, *notices])

    def _table(self, estimates: Estimates, is_held: Array) -> list[Coefficient]:
        """Make the table of estimates, in which a parameter that was held has no error or test."""
        places = [Place(name, row) for row, name in enumerate(self._unfitted.parameters)]
        covariance = estimates.solution.uncertainty
        level = self.spec.inference.level
        rows = tested_rows(places, self._optimum.values[0], covariance, level, has_ratios=False)
        return [row.without_inference() if held else row for row, held in zip(rows, is_held, strict=True)]

    def _missing_error_notices(self, is_held: Array, inverse: InverseInformation) -> list[Notice]:
        lacks_error_by_cause = {
            "at-bound": is_held & ~self._is_step,
            "step": self._is_step,
            "inseparable": inverse.inseparable.any(axis=1),
        }
        notices = []
        for cause, lacks_error in lacks_error_by_cause.items():
            if names := self._unfitted.function.names_in(lacks_error):
                message = f"No standard error for {listed(map(quoted, names))}: {_WHY_NO_ERROR[cause]}."
                notices.append(Notice(cause, message))
        return notices


def _start_and_bounds(spec: Spec, names: Sequence[str]) -> tuple[Array, Bounds]:
    """Check --start and --bounds, and put them in the parameters' order. A start that is not given is NaN."""
    start_of = dict(spec.parameters.start)
    bounds_of = dict(spec.parameters.bounds)
    if unknown := sorted({*start_of, *bounds_of} - set(names)):
        hint = suggestion(unknown[0], names)
        raise UsageError(
            f"The curve has no parameter {quoted(unknown[0])}.{hint} It has: {listed(names, 20)}."
        )

    start = np.array([start_of.get(name, np.nan) for name in names])
    low, high = np.array([bounds_of.get(name, (-np.inf, np.inf)) for name in names]).T
    bounds = Bounds(low, high)
    if outside := np.flatnonzero(bounds.excludes(start)).tolist():
        raise UsageError(f"--start puts {quoted(names[outside[0]])} outside its --bounds. Change one.")
    return start, bounds


def _usual_values(curve_name: str | None, values: Mapping[str, float]) -> dict[str, float]:
    """Of the sets of values that draw the same named curve, give the one that people expect."""
    usual = dict(values)
    if curve_name == "dose-response" and values["top"] < values["bottom"]:
        usual["top"] = values["bottom"]
        usual["bottom"] = values["top"]
        usual["hill"] = -values["hill"]
    elif curve_name == "peak":
        usual["width"] = abs(values["width"])
    elif curve_name == "sine" and all(map(math.isfinite, values.values())):
        phase = values["phase"]
        if values["period"] <= 0:  # sin(phase − t) is sin(t + π − phase)
            phase = math.pi - phase
        if values["amplitude"] < 0:  # −sin(t) is sin(t + π)
            phase += math.pi
        usual["amplitude"] = abs(values["amplitude"])
        usual["period"] = abs(values["period"])
        usual["phase"] = math.remainder(phase, math.tau)
    return usual
