"""Arrow's arrays to and from numpy's and Python's.

pyarrow's own conversions (`pa.array`, `pa.scalar`, `to_numpy`) import pandas, which takes longer than a small
fit does. These go through the arrays' buffers instead.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from regcli.numerics.arrays import Array

type ArrowArray = Any
type Texts = Sequence[str] | ArrowArray

TEXT = pa.large_string()
"""The one type for text. Its offsets have 64 bits, as numpy's indexes do."""


@cache
def kernels() -> Any:
    """Return `pyarrow.compute`, which a table of plain numbers never has to import."""
    import pyarrow.compute

    return pyarrow.compute


def from_numpy(values: Array) -> ArrowArray:
    """Wrap numbers or a mask."""
    stored = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(stored)])


def from_bytes(data: Any, offsets: Array) -> ArrowArray:
    """Wrap UTF-8 bytes as the texts that lie between successive offsets."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def from_texts(texts: Texts) -> ArrowArray:
    if isinstance(texts, pa.Array):
        return texts
    encoded = [text.encode(errors="replace") for text in texts]
    return from_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def scalar(text: str) -> Any:
    return from_texts([text])[0]


def whole(column: Any) -> ArrowArray:
    """Return a table's column as one array."""
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def bytes_of(texts: ArrowArray) -> tuple[Array, Array]:
    """Return the bytes of some texts, end to end, and the offsets between them, which start from 0."""
    _, offset_buffer, data_buffer = texts.buffers()
    if not len(texts):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def joined(texts: ArrowArray) -> bytes:
    return bytes_of(texts)[0].tobytes()


def _bits(array: ArrowArray, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)
    first_byte, first_bit = divmod(array.offset, 8)
    bits = np.unpackbits(packed[first_byte:], count=first_bit + len(array), bitorder="little")
    return bits[first_bit:].view(bool)


def is_present(array: ArrowArray) -> Array:
    """Return a mask of the values that are not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _bits(array, 0)


def to_mask(truths: ArrowArray) -> Array:
    """Return a mask in which a null is false."""
    return np.asarray(_bits(truths, 1) & is_present(truths)) if len(truths) else np.zeros(0, bool)


def stored_numbers(array: ArrowArray) -> Array:
    """Return a view of the numbers as they are stored. Those of nulls mean nothing."""
    if pa.types.is_floating(array.type):
        kind = "f"
    else:
        kind = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    stored = np.frombuffer(
        array.buffers()[1] or b"", f"{kind}{array.type.byte_width}", array.offset + len(array)
    )
    return stored[array.offset :]


def to_floats(array: ArrowArray) -> Array:
    """Return a copy of the stored numbers as doubles, with NaN for null."""
    values = stored_numbers(array).astype(float)
    if array.null_count:
        values[~is_present(array)] = np.nan
    return values


def to_matrix(batch: Any) -> Array:
    """Return a copy of a record batch's numbers, with shape (columns, rows) and NaN for null."""
    if not batch.num_rows or not batch.num_columns:
        return np.empty((batch.num_columns, batch.num_rows))
    if all(column_type == pa.float64() for column_type in batch.schema.types):
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T
    return np.array([to_floats(column) for column in batch.columns])


def matches(texts: ArrowArray, pattern: str) -> Array:
    """Return a mask of the texts in which an RE2 pattern is found. Other threads run meanwhile."""
    return to_mask(kernels().match_substring_regex(texts, pattern))


def literal(text: str) -> str:
    """Return the RE2 pattern that matches just this text."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def distinct(array: ArrowArray) -> tuple[Array, ArrowArray]:
    """Return each row's position among the values that occur (-1 for null), and those values."""
    if pa.types.is_null(array.type):
        return np.full(len(array), -1), from_texts([])
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = array.dictionary
    codes = stored_numbers(array.indices).astype(np.intp)
    if array.null_count:
        codes[~is_present(array.indices)] = -1
    is_used = np.zeros(len(values) + 1, bool)  # the last serves the nulls
    is_used[codes] = True
    is_used = is_used[:-1] & is_present(values)
    if is_used.all():
        return codes, values
    new_codes = np.append(np.where(is_used, is_used.cumsum() - 1, -1), -1)
    return new_codes[codes], values.filter(from_numpy(is_used))


def floats_as_text(values: Array) -> ArrowArray:
    """Spell floats in their shortest exact digits, with what is not finite left empty.

    orjson is ten times as fast at this as Arrow or `repr`.
    """
    if not len(values):
        return from_texts([])
    listed = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    cells = listed[1:-1] if np.isfinite(values).all() else listed[1:-1].replace(b"null", b"")
    commas = np.flatnonzero(np.frombuffer(cells, np.uint8) == ord(","))
    digits = cells.replace(b",", b"")
    return from_bytes(digits, np.concatenate([[0], commas - np.arange(len(commas)), [len(digits)]]))


def as_text(array: ArrowArray) -> ArrowArray:
    """Spell the values of any type as Python does, with nulls empty."""
    if array.type != TEXT:
        array = _spelt(array)
    return kernels().coalesce(array, scalar("")) if array.null_count else array


def _spelt(array: ArrowArray) -> ArrowArray:
    if pa.types.is_dictionary(array.type):
        return as_text(array.dictionary).take(array.indices)
    if pa.types.is_floating(array.type):
        # A float32 prints its own digits only while it stays one.
        values = to_floats(array).astype(np.float32 if array.type == pa.float32() else float)
        if np.isinf(values).any():
            return from_texts(["" if np.isnan(value) else str(value) for value in values])
        return floats_as_text(values)
    if pa.types.is_boolean(array.type):
        return kernels().if_else(array, scalar("True"), scalar("False"))
    if pa.types.is_timestamp(array.type):
        text = kernels().replace_substring_regex(array.cast(TEXT), r"\.0+($|[-+Z])", r"\1")
        text = kernels().replace_substring(text, "Z", "+0000")
        return kernels().replace_substring_regex(text, r"([-+]\d\d)(\d\d)$", r"\1:\2")
    if pa.types.is_duration(array.type):
        return floats_as_text(days_of(array))
    try:
        return array.cast(TEXT)
    except pa.ArrowException:  # lists, records and bytes that are not text
        return from_texts(["" if value is None else str(value) for value in array.to_pylist()])


_UNITS_IN_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def days_of(array: ArrowArray) -> Array:
    """Return dates and timestamps as days since 1970-01-01 in UTC, and durations and times of day as days."""
    if pa.types.is_date32(array.type):
        return to_floats(array)
    unit = "ms" if pa.types.is_date64(array.type) else array.type.unit
    return to_floats(array) / _UNITS_IN_A_DAY[unit]
