"""The model to beat: it ignores the features."""

import numpy as np

from regcli.core.options.spec import Spec
from regcli.models.estimator import Estimator
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.categorical import Multinomial
from regcli.numerics.families import Poisson
from regcli.numerics.links import Log, Logit
from regcli.numerics.tolerances import TINY


class Mean(Estimator):
    """Predicts the target's mean, each class's share, or one rate for every exposure."""

    solution_type = Coefficients

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        return not spec.columns.exposure

    def seconds(self) -> float:
        return 0.0

    def solve(self) -> Coefficients:
        data = self.data
        classes = data.classes
        values = np.zeros((data.width + 1, classes or 1))
        if classes:
            counts = data.reduce(lambda rows: np.bincount(rows.y.astype(np.intp), rows.weights, classes))
            values[0] = np.log(np.maximum(counts / counts.sum(), TINY))
            return Coefficients(Multinomial(Logit(), reference=False), values)
        if self.spec.columns.exposure:  # the same rate for every row
            events, exposure = data.reduce(_events_and_exposure)
            values[0] = np.log(max(events / exposure, TINY))
            return Coefficients(Poisson(Log()), values)
        values[0] = data.summary.mean[-1]
        return Coefficients.of_line(values)


def _events_and_exposure(rows: Batch) -> Array:
    assert rows.offset is not None
    return np.array([rows.total(rows.y), rows.total(np.exp(rows.offset))])
