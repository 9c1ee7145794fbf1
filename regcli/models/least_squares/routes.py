"""The ways to solve least squares, and the one choice among them."""

from enum import Enum, auto

from regcli.core import limits
from regcli.design.training.dataset import Dataset
from regcli.models.linear.coordinates import PenaltyWeights

REPORTED_CONDITION = 1e5
"""Past this condition number, cross-products leave a reported coefficient fewer than about 11 digits."""
COMPARED_CONDITION = 1e9
"""Comparing models needs fewer digits, so it trusts cross-products up to this condition number."""


class Route(Enum):
    GRAM = auto()
    """Cholesky on the cross-products XᵀX. It is the fastest, but loses twice as many digits as QR."""
    QR = auto()
    """A QR factor of the rows, which may take another pass over them."""
    GRAM_THEN_QR = auto()
    """Gram, and then QR if the cross-products prove ill-conditioned."""
    SVD = auto()
    """The pseudo-inverse, which shares a coefficient among dependent terms and drops none."""
    DUAL = auto()
    """A ridge from the rows' products with each other, XXᵀ."""
    ACTIVE_SET = auto()
    """A search for the terms that an L1 penalty leaves in the model."""


def choose_route(
    data: Dataset, solver: str, penalty: PenaltyWeights | None = None, is_small: bool = False
) -> Route:
    """Choose the route that `solver` names, or else the fastest one that keeps the digits.

    `penalty` is None for ordinary least squares. `is_small` says that no route would take noticeable time.
    """
    if solver == "normal":
        return Route.GRAM
    if solver == "qr":
        return Route.QR
    if penalty is not None and not penalty.l1 and data.is_wide:
        # With fewer rows than terms, XXᵀ is the smaller matrix. Past the limit, XᵀX is never formed.
        needs_dual = penalty.l2 > 0 or data.width > limits.TERMS
        if needs_dual:
            return Route.DUAL
    if solver == "svd":
        return Route.SVD
    if penalty is not None:
        # An L1 penalty has no closed form. A ridge only improves the cross-products' condition.
        return Route.ACTIVE_SET if penalty.l1 else Route.GRAM_THEN_QR
    if is_small or data.summary.factored:  # the most exact route then costs nothing more
        return Route.QR
    return Route.GRAM_THEN_QR
