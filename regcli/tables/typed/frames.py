"""A pandas frame. Its numbers are copied straight into blocks, and its other columns go by way of Arrow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from regcli.core.options.groups import ReadingOptions
from regcli.numerics.arrays import Array, slices
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.typed.reader import SAMPLE_ROWS, TypedReader, computable


def _as_arrow(series: pd.Series[Any]) -> ArrowArray:
    """Convert a column. What Arrow has no type for, such as a mix of objects, counts by its text."""
    dtype = series.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return _as_arrow(series.dt.start_time)
    if isinstance(dtype, pd.SparseDtype):
        return _as_arrow(pd.Series(series.to_numpy()))
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        categories = dtype.categories
        values = _as_arrow(pd.Series(categories if categories.dtype.kind in "fiu" else categories.map(str)))
        return pa.DictionaryArray.from_arrays(
            pa.array(codes, mask=codes < 0), values, ordered=bool(dtype.ordered)
        )
    if dtype.kind in "fiubmM":
        is_odd_float = isinstance(dtype, np.dtype) and (not dtype.isnative or dtype.itemsize > 8)
        converted = pa.array(series.astype(float) if is_odd_float else series, from_pandas=True)
    else:
        is_text = pd.api.types.infer_dtype(series) == "string"
        texts = series if is_text else series.astype(object).map(str, na_action="ignore").astype(object)
        converted = pa.array(texts, arrow.TEXT, from_pandas=True)
    return computable(arrow.whole(converted) if isinstance(converted, pa.ChunkedArray) else converted)


@cache
def _numeric_type(dtype: np.dtype[Any]) -> pa.DataType:
    return pa.float32() if dtype == np.float32 else pa.float64()


@dataclass(frozen=True)
class _FrameRows:
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, position: int) -> ArrowArray:
        return _as_arrow(self.frame.iloc[:, position])

    def numbers(self, positions: Sequence[int]) -> Array:
        is_whole_frame = list(positions) == list(range(self.frame.shape[1]))
        frame = self.frame if is_whole_frame else self.frame.iloc[:, list(positions)]
        return np.ascontiguousarray(frame.to_numpy(float).T)


class FrameReader(TypedReader):
    def __init__(self, frame: pd.DataFrame, options: ReadingOptions, name: str = "the DataFrame") -> None:
        super().__init__(name, [str(label) for label in frame.columns.tolist()], len(frame), options)
        self.is_in_memory = True
        # Copy-on-write then shields the rows from the caller's later edits.
        self._frame = frame.copy(deep=False)
        self._dtypes = frame.dtypes.tolist()
        self._heads: dict[int, ArrowArray] = {}

    def _type(self, position: int) -> pa.DataType:
        dtype = self._dtypes[position]
        # Plain numbers are not converted, since their columns may be many.
        if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
            return _numeric_type(dtype)
        return self._head(position)[0].type

    @cached_property
    def _is_blank_at_top(self) -> Array:
        return np.asarray(pd.isna(self._frame.iloc[:1].to_numpy(object)).all(axis=0))

    def _starts_blank(self, position: int) -> bool:
        return bool(self._is_blank_at_top[position])

    def _head(self, position: int) -> list[ArrowArray]:
        if position not in self._heads:
            self._heads[position] = _as_arrow(self._frame.iloc[:, position].iloc[:SAMPLE_ROWS])
        return [self._heads[position]]

    def _runs(self, size: int, positions: Sequence[int]) -> Iterator[_FrameRows]:
        return (_FrameRows(self._frame.iloc[rows]) for rows in slices(max(len(self._frame), 1), size))
