"""A fitted curve."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import NAMED_CURVES, substituted
from regcli.design.design import Design
from regcli.models.covariance import Covariance, Interval
from regcli.models.curve.function import Columns, CurveFunction
from regcli.models.curve.origins import spelt_axis
from regcli.models.solution import Equations, Solution
from regcli.numerics.arrays import Array, Batch


@dataclass(frozen=True, eq=False)
class FittedCurve(Solution):
    expression: Expression
    parameters: tuple[str, ...]
    values: Array
    scales: dict[str, float]
    """For each column of the design's matrix, its name and what restores its own units."""
    name: str | None = None
    covariance: Covariance | None = None
    sigma: float | None = None

    @cached_property
    def function(self) -> CurveFunction:
        return CurveFunction(self.expression, self.parameters)

    def columns_of(self, rows: Batch) -> Columns:
        return {
            name: column * scale for (name, scale), column in zip(self.scales.items(), rows.x.T, strict=True)
        }

    def predict(self, rows: Batch) -> Array:
        return np.array(self.function.at(self.columns_of(rows), self.values[None])[0][0])

    def gradient(self, rows: Batch) -> Array:
        """Of each row's prediction by the parameters, as (rows, parameters)."""
        every = range(len(self.parameters))
        return np.asarray(self.function.at(self.columns_of(rows), self.values[None], every)[1][0].T)

    @property
    def uncertainty(self) -> Covariance | None:
        return self.covariance

    def has_interval(self, kind: Interval) -> bool:
        return self.covariance is not None

    def interval(self, rows: Batch, kind: Interval, level: float, noise: Array) -> Array:
        assert self.covariance is not None
        new_row = (self.sigma or 0) * noise if kind == "prediction" else None
        return self.covariance.interval(self.predict(rows), self.gradient(rows).__matmul__, level, new_row)

    def _with_values(self, values: list[float]) -> Expression:
        numbers: dict[str, Expression] = {
            n: ["number", v] for n, v in zip(self.parameters, values, strict=True)
        }
        return substituted(self.expression, "parameter", numbers)

    def equations(self, design: Design) -> Equations:
        output: Expression = ["exp", ["predictor", 0]] if design.log_target else ["predictor", 0]
        no_coefficients = np.zeros((len(design.names), 0))
        curve = self._with_values(self.values.tolist())
        return Equations(
            [design.fitted_target], no_coefficients, [output], None, not design.log_target, curve
        )

    def meaning(self, design: Design) -> str:
        if self.name is None:
            columns = ", ".join(self.scales)
            return f"Its parameters are {', '.join(self.parameters)}, and it uses {columns} from the data."
        meanings = NAMED_CURVES[self.name].meanings.items()
        axis = spelt_axis(self.expression, design)
        return " ".join(f"{name}: {text.format(x=axis, y=design.fitted_target)}." for name, text in meanings)

    def without_inference(self) -> Self:
        return replace(self, covariance=None, sigma=None)
