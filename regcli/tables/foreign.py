"""Tables that are in memory already, in other forms than pandas'."""

import os
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from regcli.core.errors import UsageError
from regcli.core.text import quoted
from regcli.tables.reader import Reader, fresh_name


def names_inputs(data: object) -> bool:
    """Tell whether `data` is a path or a list of inputs, rather than one table's values."""
    if isinstance(data, list | tuple):
        return all(isinstance(item, str | os.PathLike | Reader | pd.DataFrame) for item in data)
    return isinstance(data, str | os.PathLike | Reader)


def is_array(data: Any) -> bool:
    """Tell whether `data` is a table whose columns have no names."""
    if isinstance(data, list | tuple):
        return not names_inputs(data) and not isinstance(data[0], Mapping)
    if isinstance(data, np.ndarray):
        return not data.dtype.names
    if isinstance(data, pd.Series):
        return data.name is None
    return isinstance(data, pd.api.extensions.ExtensionArray | pd.Index)


def as_frame(data: Any) -> pd.DataFrame:
    """Convert any table in memory to pandas. An array's columns are named x1, x2 and so on."""
    if isinstance(data, pd.DataFrame):
        return data
    try:
        if is_array(data):
            frame = pd.DataFrame(data, copy=True).infer_objects()
            return frame.set_axis([f"x{n + 1}" for n in range(frame.shape[1])], axis=1)
        if isinstance(data, Mapping | np.ndarray | pd.Series | list | tuple):
            return pd.DataFrame(data, copy=True)
    except (ValueError, TypeError) as error:
        raise UsageError(f"The data is no table of rows and columns: {error}") from None
    return _by_narwhals(data)


def _by_narwhals(data: Any) -> pd.DataFrame:
    """Convert column by column, since a whole polars frame converts only where pyarrow is installed."""
    import narwhals as nw

    table = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    if isinstance(table, nw.Series):
        table = table.to_frame()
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
        return pd.Series(series.to_list()) if series.dtype.is_nested() else series.to_numpy()

    return pd.DataFrame({series.name: values(series) for series in table.iter_columns()})


def with_target(data: Any, target: Any, name: str | None = None) -> tuple[Any, Any]:
    """Return the data and the name of its target.

    Where the target's values are given in place of its name, the data gains them as a column.
    """
    if target is None or isinstance(target, str | Integral):
        return data, target
    if names_inputs(data):
        raise UsageError("With a file, the target is the name of one of its columns.")
    frame = as_frame(data)
    is_convertible = isinstance(target, list | tuple) or hasattr(target, "shape")
    column = as_frame(target if is_convertible else np.asarray(target))
    if column.shape != (len(frame), 1):
        raise UsageError(
            f"The target has the shape {column.shape}, and needs one value for each of {len(frame):,} rows."
        )
    if _has_index(target) and _has_index(data) and not column.index.equals(frame.index):
        raise UsageError("The target's index differs from the data's. Align them, or pass target.to_numpy().")
    values = column.iloc[:, 0].set_axis(frame.index)
    name = name or _target_name(frame, values, None if is_array(target) else values.name)
    return frame.assign(**{name: values}), name


def _has_index(data: Any) -> bool:
    parts = data.values() if isinstance(data, Mapping) else [data]
    return any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)


def _target_name(frame: pd.DataFrame, values: pd.Series[Any], given: Any) -> str:
    """Name a target that came as values, so that its own column does not stay on as a feature."""
    name = given or "y"
    if name not in frame.columns or frame[name].astype(object).equals(values.astype(object)):
        return str(name)
    if given:
        raise UsageError(
            f"The target differs from the data's column {quoted(str(name))}, which would give it away if it "
            "came from there. Drop that column; or, to keep it as a feature, rename the target."
        )
    return fresh_name(name, set(map(str, frame.columns)))


def as_arguments(data: Any, target: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Turn the arguments of a command's Python function into its data and options."""
    data, name = with_target(data, target)
    left, tilde, _ = str(options.get("formula") or options.get("curve")).partition("~")
    came_as_name = name is target
    if came_as_name or not tilde:
        return data, {"target": name, **options}
    if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", left):
        raise UsageError(f"The target is called {quoted(name)} here, and belongs on the formula's left.")
    return data, dict(options)
