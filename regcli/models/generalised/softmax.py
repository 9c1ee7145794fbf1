"""Multinomial logistic regression."""

from regcli.models.generalised.glm import Generalised
from regcli.numerics.arrays import Array
from regcli.numerics.categorical import Multinomial
from regcli.numerics.links import Logit


class Softmax(Generalised):
    """The first class is the reference, unless there is a penalty: shrinking treats all classes alike."""

    @property
    def family(self) -> Multinomial:
        return Multinomial(Logit(), reference=not self.shrinks)

    @property
    def outputs(self) -> int:
        return self.data.classes if self.shrinks else self.data.classes - 1

    def _coefficients(self, w: Array) -> Array:
        if self.shrinks and self.data.design.intercept and not self.parameters.penalize_intercept:
            by_class = w.reshape(self.outputs, -1).copy()
            by_class[:, 0] -= by_class[:, 0].mean()  # the intercepts can all shift, so they are centred
            w = by_class.ravel()
        return super()._coefficients(w)
