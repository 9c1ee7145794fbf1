"""The frame that `Model.predict` returns."""

from typing import Any

import numpy as np
import pandas as pd

from regcli.core.errors import UsageError


def _has_value_for_each_row(operand: Any, frame: pd.DataFrame) -> bool:
    if isinstance(operand, pd.Series):
        return not operand.index.isin(frame.columns).all()
    if isinstance(operand, pd.DataFrame):
        return False
    return np.ndim(operand) == 1 and len(operand) == len(frame)


def _by_row(name: str) -> Any:
    """Make the operator of this name, which pairs an operand's values with the rows if it has one each."""

    def operate(frame: pd.DataFrame, operand: Any) -> Any:
        if not _has_value_for_each_row(operand, frame):
            return getattr(pd.DataFrame, name)(frame, operand)
        if frame.shape[1] > 1:
            raise UsageError(
                f"These predictions have {frame.shape[1]} columns. Choose one, such as .prediction"
            )
        if isinstance(operand, pd.Series) and not operand.index.equals(frame.index):
            raise UsageError(
                "The Series' index differs from the predictions'. Align them, or use .to_numpy()"
            )
        return getattr(frame.iloc[:, 0], name)(operand)

    return operate


class Predictions(pd.DataFrame):
    """In arithmetic with a value for each row, it stands for its one column.

    A plain DataFrame would match those values with its columns, so that y less it would be a square of NaN.
    """

    __add__ = _by_row("__add__")
    __radd__ = _by_row("__radd__")
    __sub__ = _by_row("__sub__")
    __rsub__ = _by_row("__rsub__")
    __mul__ = _by_row("__mul__")
    __rmul__ = _by_row("__rmul__")
    __truediv__ = _by_row("__truediv__")
    __rtruediv__ = _by_row("__rtruediv__")
    __eq__ = _by_row("__eq__")
    __ne__ = _by_row("__ne__")
    __lt__ = _by_row("__lt__")
    __le__ = _by_row("__le__")
    __gt__ = _by_row("__gt__")
    __ge__ = _by_row("__ge__")

    @property
    def _constructor(self) -> type[Predictions]:
        """This is pandas' hook for subclasses, so that rounded or joined predictions behave the same."""
        return Predictions
