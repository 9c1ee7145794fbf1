"""The one way from typed values to strict JSON, and back. Reports and model files both use it."""

import base64
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from regcli.core import limits
from regcli.numerics.arrays import Array

_READABLE_NUMBERS = 5000
# A union written in place would be built anew for each of millions of values.
_AS_THEY_ARE = (str, int)
_SEQUENCES = (list, tuple)


def as_lists(array: Array) -> Any:
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array, np.array(None))).tolist()


def pack(array: Array) -> Any:
    """Write a small array as lists, and a large one as compressed bytes."""
    if 0 < array.size <= _READABLE_NUMBERS:
        return array.tolist()
    data = zlib.compress(np.ascontiguousarray(array, dtype="<f8").tobytes(), 1)
    return {"shape": list(array.shape), "float64": base64.b64encode(data).decode()}


def unpack(packed: Any) -> Array:
    if not isinstance(packed, dict):
        return np.array(packed, dtype=float)
    size = 8 * math.prod(packed["shape"])
    limits.require_memory(size / 8, "This model", "Open it on a larger machine.")
    data = zlib.decompressobj().decompress(base64.b64decode(packed["float64"]), size + 1)
    return np.frombuffer(data, dtype="<f8").reshape(packed["shape"])


def to_json(value: Any, arrays: Callable[[Array], Any] = as_lists) -> Any:
    """NaN and infinity become null. A class with a `to_json` of its own speaks for itself."""
    if value is None:
        return None
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, dict):
        return {key: to_json(item, arrays) for key, item in value.items()}
    if isinstance(value, _SEQUENCES):
        return [to_json(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        return arrays(value)
    if isinstance(value, np.generic):
        return to_json(value.item())
    if hasattr(value, "to_json"):
        return value.to_json()
    return _record_as_json(value, arrays)


def _record_as_json(record: Any, arrays: Callable[[Array], Any]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    kind: Any = type(record)
    for entry in _entries(kind):
        if entry.beside and getattr(record, entry.beside) is None:
            continue
        item = getattr(record, entry.name)
        if entry.is_inline:
            entries.update(to_json(item, arrays))
        else:
            entries[entry.key] = to_json(item, arrays)
    return entries


def from_json[T](kind: type[T], saved: Any) -> T:
    """The reverse of `to_json`. A null number comes back as NaN, and an absent field as its default."""
    value: T = _reader(cast(Any, kind))(saved)
    return value


@dataclass(frozen=True)
class _Entry:
    """How a field of a dataclass is written."""

    name: str
    key: str
    """It is the name, but that `class_` needs no underscore."""
    is_inline: bool
    beside: str | None
    """It is left out whenever the field of this name is None."""


@cache
def _entries(kind: Any) -> list[_Entry]:
    entries = []
    for declared in fields(kind):
        name = declared.name
        beside = (declared.metadata["beside"] or name) if "beside" in declared.metadata else None
        entries.append(_Entry(name, name.rstrip("_"), "inline" in declared.metadata, beside))
    return entries


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin = get_origin(kind)
    arguments = get_args(kind)
    if kind is float:
        return lambda saved: math.nan if saved is None else saved
    if kind is Array or kind == Array:
        return unpack
    if origin is Union:
        read = _union_reader([member for member in arguments if member is not NoneType])
        return lambda saved: None if saved is None else read(saved)
    if origin in (list, tuple):
        read = _reader(arguments[0])
        return lambda saved: origin(map(read, saved))
    if origin is dict:
        read = _reader(arguments[1])
        return lambda saved: {key: read(item) for key, item in saved.items()}
    if hasattr(kind, "from_json"):
        return kind.from_json  # type: ignore[no-any-return]
    if is_dataclass(kind):
        return _dataclass_reader(kind)
    return lambda saved: saved


def _union_reader(kinds: list[Any]) -> Callable[[Any], Any]:
    """Dataclasses in a union are told apart by their fields."""
    if len(kinds) == 1:
        return _reader(kinds[0])
    by_keys: dict[frozenset[str], Any] = {
        frozenset(entry.key for entry in _entries(kind)): kind for kind in kinds
    }
    return lambda saved: _reader(by_keys[frozenset(saved)])(saved)


def _dataclass_reader(kind: Any) -> Callable[[Any], Any]:
    def read(saved: Any) -> Any:
        values = {}
        for entry, read_entry in _entry_readers(kind):
            if entry.is_inline:
                values[entry.name] = read_entry(saved)
            elif entry.key in saved:
                values[entry.name] = read_entry(saved[entry.key])
        return kind(**values)

    return read


@cache
def _entry_readers(kind: Any) -> list[tuple[_Entry, Callable[[Any], Any]]]:
    """Find the readers of a dataclass's fields. It waits for first use, since a class may hold its like."""
    hints = get_type_hints(kind)
    readers = []
    for entry in _entries(kind):
        hint = hints[entry.name]
        is_number = entry.beside and float in get_args(hint)
        readers.append((entry, _reader(float if is_number else hint)))
    return readers
