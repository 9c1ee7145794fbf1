"""The frame that `Model.predict` returns."""

from typing import Any

import numpy as np
import pandas as pd

from regcli.core.errors import UsageError


def _by_row(name: str) -> Any:
    def operate(frame: pd.DataFrame, other: Any) -> Any:
        is_by_column = isinstance(other, pd.Series) and other.index.isin(frame.columns).all()
        is_column = not isinstance(other, pd.DataFrame) and np.ndim(other) == 1
        if is_by_column or not is_column or (not isinstance(other, pd.Series) and len(other) != len(frame)):
            return getattr(pd.DataFrame, name)(frame, other)
        if frame.shape[1] > 1:
            raise UsageError(
                f"These predictions have {frame.shape[1]} columns. Choose one, such as .prediction"
            )
        return getattr(frame.iloc[:, 0], name)(other)

    return operate


class Predictions(pd.DataFrame):
    """In arithmetic with a value for each row, it stands for its one column.

    A plain DataFrame would match those values with its columns, so that y less it would be a square of NaN.
    """

    __add__, __radd__ = _by_row("__add__"), _by_row("__radd__")
    __sub__, __rsub__ = _by_row("__sub__"), _by_row("__rsub__")
    __mul__, __rmul__ = _by_row("__mul__"), _by_row("__rmul__")
    __truediv__, __rtruediv__ = _by_row("__truediv__"), _by_row("__rtruediv__")
