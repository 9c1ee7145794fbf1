"""The responses of a nonlinear curve, with their derivatives by its parameters."""

from dataclasses import dataclass

import numpy as np

from regcli.analysis.questions.responses import Change, Probe, Responses, Setting, variables_under
from regcli.design.design import Design
from regcli.models.curve.fitted import FittedCurve
from regcli.numerics.arrays import Array
from regcli.tables.block import Block


@dataclass
class CurveProbe(Probe):
    design: Design
    curve: FittedCurve

    is_exact = True

    def __post_init__(self) -> None:
        self.covariance = self.curve.covariance

    def on(self, block: Block) -> Responses:
        return _CurveResponses(block, self)


class _CurveResponses(Responses):
    def __init__(self, block: Block, probe: CurveProbe) -> None:
        super().__init__(block, probe.design)
        self._curve = probe.curve

    def _may_bend(self, column: str) -> bool:
        return True

    def _functions_of(self, column: str, rows: Array, values: Array) -> Array:
        nudge = Setting(column, column, values, is_nudge=True)
        block = variables_under(nudge, self.block.take(rows), self.design)
        return self._curve.predict(self.design.new_rows(block))[None]

    def _values_and_gradient(self, setting: Setting | None) -> Array:
        """Stack each row's prediction on its derivatives by the parameters, as (1 + parameters, rows)."""
        rows = self.design.new_rows(variables_under(setting, self.block, self.design))
        values = self._curve.predict(rows)
        gradient = self._curve.gradient(rows).T
        if self.design.log_target:
            return np.asarray(np.vstack([np.ones(len(rows)), gradient]) * np.exp(values))
        return np.vstack([values, gradient])

    def predict(self, setting: Setting | None) -> Array:
        return self._values_and_gradient(setting)[:1]

    def change(
        self, before: Setting | None, after: Setting, weights: Array, divisors: Array | float = 1.0
    ) -> Change:
        differences = self._values_and_gradient(after) - self._values_and_gradient(before)
        return _summed(differences / divisors, weights)

    def total(self, weights: Array) -> Change:
        return _summed(self._values_and_gradient(None), weights)


def _summed(values_and_gradient: Array, weights: Array) -> Change:
    is_defined = np.isfinite(values_and_gradient[0])
    sums = values_and_gradient[:, is_defined] @ weights[is_defined]
    return Change(weights[is_defined].sum(), values=sums[:1], gradient=sums[None, 1:])
