"""Tables that are in memory already, in other forms than pandas'."""

import os
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from regcli.core.errors import UsageError
from regcli.core.text import quoted
from regcli.tables.reader import Reader, fresh_name

if TYPE_CHECKING:
    import pandas as pd


def is_frame(data: object) -> bool:
    """Tell whether `data` is a pandas frame. It cannot be one unless pandas is loaded, which is slow."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def names_inputs(data: object) -> bool:
    """Tell whether `data` is a path or a list of inputs, rather than one table's values."""
    if isinstance(data, list | tuple):
        return all(isinstance(item, str | os.PathLike | Reader) or is_frame(item) for item in data)
    return isinstance(data, str | os.PathLike | Reader)


def is_array(data: Any) -> bool:
    """Tell whether `data` is a table whose columns have no names."""
    if names_inputs(data):
        return False
    import pandas as pd

    if isinstance(data, list | tuple):
        return not isinstance(data[0], Mapping)
    if isinstance(data, np.ndarray):
        return not data.dtype.names
    if isinstance(data, pd.Series):
        return data.name is None
    return isinstance(data, pd.api.extensions.ExtensionArray | pd.Index)


def as_frame(data: Any, copy: bool = True) -> pd.DataFrame:
    """Convert any table in memory to pandas. An array's columns are named x1, x2 and so on.

    Without a `copy`, the frame of an array must not outlive the call, since its owner may then change it.
    """
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    try:
        if is_array(data):
            return _frame_of_array(data, copy)
        if isinstance(data, Mapping | np.ndarray | pd.Series | list | tuple):
            return pd.DataFrame(data, copy=True)
    except (ValueError, TypeError) as error:
        raise UsageError(f"The data is no table of rows and columns: {error}") from None
    table = as_arrow_table(data)
    if table is None:
        raise UsageError(
            "The data must be a pandas or polars frame, an Arrow table, a dict of columns, an array, a path "
            f"or a list of paths, not {type(data).__name__}."
        )
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    return pd.DataFrame({name: _as_series(table[name]) for name in names})


def _frame_of_array(array: Any, copy: bool) -> pd.DataFrame:
    import pandas as pd

    if isinstance(array, np.ndarray):
        # pandas' own copy would transpose it whole, which is several times slower than a run at a time.
        frame = pd.DataFrame(array.copy(order="K") if copy else array, copy=False)
    else:
        frame = pd.DataFrame(array, copy=True)
    frame = frame.infer_objects()
    frame.columns = _numbered_names(frame.shape[1]).view()
    return frame


@lru_cache(maxsize=8)
def _numbered_names(count: int) -> pd.Index:
    """Make the names x1, x2 and so on. An index of text takes longer than a small prediction."""
    import pandas as pd

    return pd.Index([f"x{number}" for number in range(1, count + 1)])


def as_arrow_table(data: Any) -> Any:
    """Return a polars frame, or anything else that offers Arrow's interface, as an Arrow table; or None."""
    import pandas as pd

    if isinstance(data, pd.DataFrame | pd.Series):
        return None
    if hasattr(data, "collect"):  # a lazy frame
        data = data.collect()
    if isinstance(data, pa.ChunkedArray):
        return pa.table({"": data})
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    try:
        return pa.table(data.to_frame() if hasattr(data, "to_frame") else data)
    except pa.ArrowException as error:
        raise UsageError(f"Arrow cannot take this table. Cast or drop its unusual columns: {error}") from None


def _as_series(column: Any) -> Any:
    import pandas as pd

    from regcli.tables import arrow
    from regcli.tables.typed.reader import computable

    # Gaps must not make floats of long whole numbers.
    exact_types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()} if column.null_count else {}
    return computable(arrow.whole(column)).to_pandas(date_as_object=False, types_mapper=exact_types.get)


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
    import pandas as pd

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
