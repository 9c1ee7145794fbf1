"""Nonlinear least squares, as R's nls, but with no need of starting values."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.compute.arrays import Array, Batch, or_one, triangle_of
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, suggestion
from regcli.curves.fitted import FittedCurve
from regcli.curves.marquardt import Descent, Position
from regcli.curves.search import Problem, best_values
from regcli.data.dataset import Dataset
from regcli.design.design import Design
from regcli.estimation.estimator import Estimates, Estimator
from regcli.estimation.solution import Covariance
from regcli.linear.coefficients import coefficient_rows
from regcli.linear.least_squares import TooFewRowsError
from regcli.linear.robust_errors import Sandwich
from regcli.linear.row_scores import RowScores
from regcli.linear.squares import inference_metrics
from regcli.options.spec import Spec
from regcli.results.fit import ErrorKind
from regcli.stats.families import Place

_MOST_STEPS = 500
_TO_ROUNDING, _WITHIN_AN_ERROR = 1e-28, 1e-12
"""What a step may still gain: of the SSE, on few rows; and of the residual variance, on many."""
_CONVERGED = 1e-8
"""Of the SSE."""
_INSEPARABLE = 1e-9
"""A mix of parameters that moves the curve less than this, for their own sizes, is not determined."""
_TAKES_PART = 1e-4


@dataclass(frozen=True)
class _Rows:
    """The triangle of [J r] for some rows. Those of consecutive rows add up."""

    triangle: Array
    sse: Array

    def __add__(self, other: _Rows) -> _Rows:
        return _Rows(
            triangle_of(np.concatenate([self.triangle, other.triangle], axis=1)), self.sse + other.sse
        )


@dataclass(frozen=True, kw_only=True)
class _CurveSandwich(Sandwich):
    curve: FittedCurve

    def _rows(self, batch: Batch) -> RowScores:
        return RowScores((self.curve.gradient(batch) @ self.inverse)[None], *self.derivatives(batch))


class Curve(Estimator):
    solution_type = FittedCurve

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        formula = data.training.roles.curve
        assert formula is not None
        scales = {variable.name: variable.scale for variable in data.design.features}
        self._blank = FittedCurve(formula.expression, formula.parameters, np.empty(0), scales, formula.name)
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

    def _problem(self, rows: Batch) -> Problem:
        root_weights = np.sqrt(rows.weigh(np.ones(len(rows))))
        return Problem(self._blank.function, self._blank.columns_of(rows), rows.y, root_weights, self._bounds)

    @cached_property
    def _descent(self) -> Descent:
        """On all the rows."""
        every, summary = np.arange(len(self._start)), self.data.summary

        def measure(values: Array) -> Position:
            rows = self.data.reduce(lambda batch: _Rows(*self._problem(batch).triangles(values, every)))
            return Position(values.copy(), rows.triangle, rows.sse)

        return Descent(measure, every, self._bounds, math.sqrt(summary.uncentred().squares[-1]))

    @cached_property
    def _optimum(self) -> Position:
        data, count = self.data, len(self._start)
        if data.observations < count:
            raise TooFewRowsError(f"{counted(data.observations, 'row')} cannot determine {count} parameters.")
        tolerance = _TO_ROUNDING if data.is_cheap else _WITHIN_AN_ERROR / data.observations
        with progress.task("Fitting the curve", None):
            values, _ = best_values(
                self._problem(self._searched_rows()), self._start, self.spec.validation.seed
            )
            values = self._conventional(values).clip(*self._bounds)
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
        is_zero = np.array([is_rounding(move) for move in moves.tolist()])
        if not is_zero.any() or not is_rounding(math.sqrt(found.sse[0]) / root_weight):
            return found
        tidy = self._descent.measure(np.where(is_zero, 0, found.values).clip(*self._bounds))
        return tidy if is_rounding(math.sqrt(tidy.sse[0]) / root_weight) else found

    def _searched_rows(self) -> Batch:
        """A sample, with each column's extremes, since the curve must be defined there too."""
        data, design = self.data, self.data.design
        rows = design.batch(
            data.subset.sample if len(data.subset.sample) > len(self._start) else data.sample()
        )
        if len(rows) == data.count:
            return rows

        def extremes(batch: Batch) -> list[Batch]:
            values = np.column_stack([batch.x, batch.y])
            return [replace(batch[np.unique([values.argmin(axis=0), values.argmax(axis=0)])], groups=None)]

        return Batch.join([rows, *extremes(Batch.join(data.reduce(extremes)))])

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

    def explain(self) -> Estimates:
        data, at, curve = self.data, self._optimum, self.solve()
        found, names, sse = (
            self.scored(Estimates(curve, "marquardt")),
            np.array(curve.parameters),
            float(at.sse[0]),
        )
        is_held = self._descent.held(at)[0]
        inverse, blind = _inverse_information(at.triangle[0, :-1, :-1], is_held)
        rank, errors, freedom = inverse.shape[1], np.full(len(names), np.nan), math.inf
        if self._descent.gains(at)[0] > _CONVERGED * sse + self._descent.noise(at.sse)[0]:
            message = (
                "The fit did not converge, so it has no standard errors. Some parameter may be running off "
                "to infinity, as when the data never level off. Simplify the curve, or give --bounds."
            )
            found.notices.append(Notice("not-converged", message))
        elif data.observations > rank:
            total = data.summary.squares[-1]
            metrics = inference_metrics(sse, total, data.observations, rank, True, data.summary.log_weights)
            found.metrics |= {name: x for name, x in metrics.items() if not name.startswith(("f_", "adj_"))}
            curve = self._with_errors(found, replace(curve, sigma=metrics["sigma"]), inverse, blind)
            assert curve.covariance is not None
            errors = np.where(is_held, np.nan, curve.covariance.errors_of(lambda directions: directions))
            freedom = curve.covariance.test_freedom
        for code, chosen, cause in (
            (
                "at-bound",
                is_held,
                "a bound holds the fit back there, and the other errors take that as fixed",
            ),
            (
                "inseparable",
                blind.any(axis=1),
                "the data cannot tell these values from others. Fix or drop one",
            ),
        ):
            if chosen.any():
                message = f"No standard error for {listed(map(quoted, names[chosen]))}: {cause}."
                found.notices.append(Notice(code, message))
        places = [Place(name, row) for row, name in enumerate(curve.parameters)]
        found.coefficients = coefficient_rows(
            places, curve.values, errors, freedom, self.spec.inference.level, False
        )
        return replace(found, solution=curve)

    def _with_errors(self, found: Estimates, curve: FittedCurve, inverse: Array, blind: Array) -> FittedCurve:
        """It also sets the kind of errors in `found`."""
        freedom, sigma = self.data.observations - inverse.shape[1], curve.sigma or 0.0
        if not self.spec.inference.is_robust:
            found.errors = ErrorKind("classical")
            return replace(
                curve, covariance=Covariance(sigma * inverse, freedom, sigma * blind if blind.size else None)
            )

        def derivatives(rows: Batch) -> tuple[Array, Array]:
            return rows.weigh(rows.y - curve.predict(rows))[None], rows.weigh(np.ones((1, 1, len(rows))))

        sandwich = _CurveSandwich(
            self.data, self.spec.inference, inverse, derivatives, flat=blind, curve=curve
        )
        covariance, found.errors, _ = sandwich.covariance(freedom)
        return replace(curve, covariance=covariance)


def _inverse_information(triangle: Array, is_held: Array) -> tuple[Array, Array]:
    """F, where F Fᵀ inverts JᵀJ for the free parameters; and the directions that do not move the curve."""
    free, lengths = np.flatnonzero(~is_held), or_one(np.linalg.norm(triangle, axis=0))
    _, sizes, right = np.linalg.svd(triangle[:, free] / lengths[free])
    is_seen, directions = sizes > _INSEPARABLE, np.zeros((len(is_held), len(free)))
    directions[free] = right.T
    blind = np.where(np.abs(directions) > _TAKES_PART, directions, 0)[:, ~is_seen]
    return directions[:, is_seen] / sizes[is_seen] / lengths[:, None], blind / lengths[:, None]
