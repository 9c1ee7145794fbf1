"""The model to beat: it ignores the features."""

import numpy as np

from regcli.estimation.estimator import Estimator
from regcli.linear.coefficients import Coefficients
from regcli.options.spec import Spec


class Mean(Estimator):
    solution_type = Coefficients

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        return True

    def seconds(self) -> float:
        return 0.0

    def solve(self) -> Coefficients:
        data, classes = self.data, self.data.classes
        values = np.zeros((data.width + 1, classes or 1))
        if not classes:
            values[0] = data.summary.mean[-1]
            return Coefficients("gaussian", values)
        counts = data.reduce(lambda batch: np.bincount(batch.y.astype(np.intp), batch.weights, classes))
        values[0] = np.log(np.maximum(counts / counts.sum(), 1e-300))
        return Coefficients("symmetric multinomial", values)
