"""The one way from typed values to strict JSON, and back. Reports and model files both use it."""

import base64
import math
import zlib
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from regcli.core import limits
from regcli.numerics.arrays import Array

_READABLE_NUMBERS = 5000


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
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: to_json(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        return arrays(value)
    if isinstance(value, np.generic):
        return to_json(value.item())
    if hasattr(value, "to_json"):
        return value.to_json()
    entries: dict[str, Any] = {}
    kind: Any = type(value)
    for key, declared in _fields(kind).items():
        if _is_left_out(value, declared):
            continue
        item = to_json(getattr(value, declared.name), arrays)
        if "inline" in declared.metadata:
            entries.update(item)
        else:
            entries[key] = item
    return entries


def _is_left_out(record: Any, declared: Field[Any]) -> bool:
    if "beside" not in declared.metadata:
        return False
    return getattr(record, declared.metadata["beside"] or declared.name) is None


def from_json[T](kind: type[T], saved: Any) -> T:
    """The reverse of `to_json`. A null number comes back as NaN, and an absent field as its default."""
    value: T = _reader(cast(Any, kind))(saved)
    return value


@cache
def _fields(kind: Any) -> dict[str, Field[Any]]:
    """Give a dataclass's fields by their keys in JSON, where `class_` needs no underscore."""
    return {declared.name.rstrip("_"): declared for declared in fields(kind)}


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin = get_origin(kind)
    arguments = get_args(kind)
    if kind is float:
        return lambda saved: math.nan if saved is None else saved
    if kind is Array or kind == Array:
        return unpack
    if origin is Union:
        return lambda saved: None if saved is None else _reader(_member(arguments, saved))(saved)
    if origin in (list, tuple):
        return lambda saved: origin(map(_reader(arguments[0]), saved))
    if origin is dict:
        return lambda saved: {key: _reader(arguments[1])(item) for key, item in saved.items()}
    if hasattr(kind, "from_json"):
        return kind.from_json  # type: ignore[no-any-return]
    if is_dataclass(kind):
        return _dataclass_reader(kind)
    return lambda saved: saved


def _member(kinds: tuple[Any, ...], saved: Any) -> Any:
    """Dataclasses in a union are told apart by their fields."""
    kinds = tuple(kind for kind in kinds if kind is not NoneType)
    if len(kinds) == 1:
        return kinds[0]
    return next(kind for kind in kinds if _fields(kind).keys() == saved.keys())


def _dataclass_reader(kind: Any) -> Callable[[Any], Any]:
    hints = get_type_hints(kind)

    def read(saved: Any) -> Any:
        values = {}
        for key, declared in _fields(kind).items():
            hint = hints[declared.name]
            if "inline" in declared.metadata:
                values[declared.name] = _reader(hint)(saved)
            elif key in saved:
                is_number = "beside" in declared.metadata and float in get_args(hint)
                values[declared.name] = _reader(float if is_number else hint)(saved[key])
        return kind(**values)

    return read
