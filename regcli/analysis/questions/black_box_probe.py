"""The responses of any model, which are worked out by predicting the changed rows again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.analysis.questions.responses import (
    Change,
    Probe,
    Responses,
    Setting,
    reported_predictions,
    variables_under,
)
from regcli.analysis.questions.slopes import widening
from regcli.design.variables import Variable
from regcli.fitted.predictor import Predictor
from regcli.numerics.arrays import Array
from regcli.tables.block import Block


@dataclass
class BlackBoxProbe(Probe):
    predictor: Predictor

    def on(self, block: Block) -> Responses:
        return _BlackBoxResponses(block, self.predictor)


class _BlackBoxResponses(Responses):
    def __init__(self, block: Block, predictor: Predictor) -> None:
        super().__init__(block, predictor.design)
        self._predictor = predictor

    @cached_property
    def _unchanged_predictions(self) -> Array:
        return self._predictor.predict(self.block).values

    def predict(self, setting: Setting | None) -> Array:
        if setting is None:
            return self._unchanged_predictions
        return self._predictor.predict(variables_under(setting, self.block, self.design)).values

    def change(
        self, before: Setting | None, after: Setting, weights: Array, divisors: Array | float = 1.0
    ) -> Change:
        return _summed((self.predict(after) - self.predict(before)) / divisors, weights)

    def slope(self, column: str, weights: Array) -> Change:
        """Sum the slopes across a wide nudge, since the model may move in steps.

        It is the variables that are moved, along their tangents: log(x) can go far where x itself cannot.
        """
        variables = self._variables_of(column)
        down, up = self._nudges(column)
        below = variables_under(down, self.block, self.design)
        above = variables_under(up, self.block, self.design)
        positions = [below.positions[variable.name] for variable in variables]
        centres = (above.values[positions] + below.values[positions]) / 2
        half_moves = (above.values[positions] - below.values[positions]) / 2
        deviations = [
            _standard_deviation(variable, values, weights)
            for variable, values in zip(variables, centres, strict=True)
        ]
        factors = widening(half_moves, np.array(deviations))
        below.values[positions] = centres - factors * half_moves
        above.values[positions] = centres + factors * half_moves
        rises = self._predictor.predict(above).values - self._predictor.predict(below).values
        runs = factors * np.subtract(up.values, down.values)
        return _summed(rises / runs, weights)

    def total(self, weights: Array) -> Change:
        return _summed(self._unchanged_predictions, weights)


def _summed(values: Array, weights: Array) -> Change:
    is_defined = np.isfinite(values).all(axis=0)
    weights = weights[is_defined]
    return Change(weights.sum(), reported_predictions(values)[:, is_defined] @ weights)


def _standard_deviation(variable: Variable, values: Array, weights: Array) -> float:
    """Measure a variable's SD in these rows; or, if it does not vary in them, guess it from its range."""
    is_known = ~np.isnan(values)
    if not is_known.any() or not np.ptp(values[is_known]):
        return (variable.high - variable.low) / 4 or 1.0
    return float(np.sqrt(np.cov(values[is_known], aweights=weights[is_known], ddof=0)))
