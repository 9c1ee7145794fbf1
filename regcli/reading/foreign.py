"""Tables that are in memory already, in other forms than pandas'."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from regcli.core.errors import UsageError
from regcli.reading.reader import Reader, fresh_name


def names_inputs(data: object) -> bool:
    """Whether it is a path, or a list of inputs, and not one table's values."""
    inputs = str, os.PathLike, Reader, pd.DataFrame
    is_list = isinstance(data, list | tuple) and all(isinstance(item, inputs) for item in data)
    return is_list or isinstance(data, str | os.PathLike | Reader)


def as_frame(data: Any) -> pd.DataFrame:
    """An array's columns are named x1, x2 and so on."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series) and data.name is not None:
        return data.to_frame()
    try:
        if isinstance(data, Mapping) or (isinstance(data, list) and isinstance(data[0], Mapping)):
            return pd.DataFrame(data)
        if isinstance(data, np.ndarray | pd.Series | list | tuple):
            frame = pd.DataFrame(data, copy=True).infer_objects()
            is_named = isinstance(data, np.ndarray) and data.dtype.names
            return frame if is_named else frame.set_axis([f"x{n + 1}" for n in range(frame.shape[1])], axis=1)
    except (ValueError, TypeError) as error:
        raise UsageError(f"The data is no table of rows and columns: {error}") from None
    return _by_narwhals(data)


def _by_narwhals(data: Any) -> pd.DataFrame:
    """Column by column, since a whole polars frame converts only where pyarrow is installed."""
    import narwhals as nw

    table = nw.from_native(data, pass_through=True, allow_series=True)
    table = table.collect() if isinstance(table, nw.LazyFrame) else table
    table = table.to_frame() if isinstance(table, nw.Series) else table
    if not isinstance(table, nw.DataFrame):
        raise UsageError(
            "The data must be a pandas or polars frame, an Arrow table, a dict of columns, an array, a path "
            f"or a list of paths, not {type(data).__name__}."
        )

    def values(series: Any) -> Any:
        if series.dtype in (nw.Categorical, nw.Enum):
            return pd.Categorical(series.to_list())
        if series.dtype.is_integer() and series.null_count():  # gaps must not make floats of long codes
            return pd.array(series.to_list())
        return series.to_numpy()

    return pd.DataFrame({series.name: values(series) for series in table.iter_columns()})


def with_target(data: Any, target: Any, name: str | None = None) -> tuple[Any, Any]:
    """Where a target's values are given in place of its name: a frame that has them, and their name."""
    if target is None or isinstance(target, str | Integral):
        return data, target
    if names_inputs(data):
        raise UsageError("With a file, the target is the name of one of its columns.")
    frame, is_series = as_frame(data), isinstance(target, pd.Series | pd.DataFrame)
    column = as_frame(
        target if isinstance(target, list | tuple) or hasattr(target, "shape") else np.asarray(target)
    )
    if column.shape != (len(frame), 1):
        raise UsageError(
            f"The target has the shape {column.shape}, and needs one value for each of {len(frame):,} rows."
        )
    if is_series and isinstance(data, pd.DataFrame | pd.Series) and not column.index.equals(frame.index):
        raise UsageError("The target's index differs from the data's. Align them, or pass target.to_numpy().")
    values, own = column.iloc[:, 0].set_axis(frame.index), getattr(target, "name", None) or "y"
    if name is None:  # the target's own column must not stay on as a feature
        is_there = own in frame.columns and frame[own].astype(object).equals(values.astype(object))
        name = str(own) if is_there else fresh_name(str(own), set(map(str, frame.columns)))
    return frame.assign(**{name: values}), name
