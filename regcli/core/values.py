"""Parsers of option values, from the shell's strings and Python's objects alike.

Each raises ValueError with what the value must be.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

Parser = Callable[[Any], Any]


def same(value: Any) -> Any:
    return value


def text(value: Any) -> str:
    if not isinstance(value, str | Integral):
        raise ValueError("text")
    return str(value)


def lower_case(value: Any) -> str:
    return text(value).lower()


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, [value] if isinstance(value, str) else items(value)))


def flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


def several(parse: Parser) -> Parser:
    return lambda value: tuple(map(parse, items(value)))


def or_auto(parse: Parser) -> Parser:
    return lambda value: None if str(value).lower() == "auto" else parse(value)


def choice(names: Sequence[str]) -> Parser:
    def parse(value: Any) -> str:
        if str(value).lower() not in names:
            raise ValueError("one of " + ", ".join(map(repr, names)))
        return str(value).lower()

    return parse


def _float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def number(
    least: float = -math.inf, most: float = math.inf, above: float = -math.inf, below: float = math.inf
) -> Parser:
    bounds = {"at least": least, "at most": most, "above": above, "below": below}
    wanted = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if math.isfinite(bound))

    def parse(value: Any) -> float:
        result = _float(value)
        if not (least <= result <= most and above < result < below):
            raise ValueError(f"a number {wanted}".strip())
        return result

    return parse


def integer(least: int, most: float = math.inf) -> Parser:
    def parse(value: Any) -> int:
        result = _float(value)
        if not (result.is_integer() and least <= result <= most):
            raise ValueError(f"a whole number from {least} " + (f"to {most}" if most < math.inf else "up"))
        return int(result)

    return parse


@dataclass(frozen=True)
class Lines:
    """Ranges of line numbers, with both ends included."""

    ranges: tuple[tuple[int, float], ...] = ()
    complete: bool = False
    """Whether every other line is said to be a row, whatever its label."""

    @cached_property
    def end(self) -> float:
        """The first line of a range that runs to the file's end, if there is one."""
        return min((first for first, last in self.ranges if last == math.inf), default=math.inf)

    @cached_property
    def _last(self) -> float:
        return max((last for _, last in self.ranges), default=0)

    def __contains__(self, line: int) -> bool:
        return line <= self._last and any(first <= line <= last for first, last in self.ranges)

    def __str__(self) -> str:
        spans = (f"{a}-" if b == math.inf else f"{a}-{b}" if b > a else str(a) for a, b in self.ranges)
        return ",".join([*spans, *(["none"] if self.complete else [])])


def lines(value: Any) -> Lines:
    parts, ranges = [str(part).lower() for part in items(value)], []
    for part in (part for part in parts if part != "none"):
        found = re.fullmatch(r"([1-9][0-9]{0,17})(-([0-9]{0,18}))?", part)
        first, last = (int(found[1]), int(found[3] or found[1])) if found else (1, 0)
        if last < first:
            raise ValueError("line numbers and ranges, such as 2-3,7,40-; or none")
        ranges.append((first, math.inf if part.endswith("-") else last))
    return Lines(tuple(ranges), "none" in parts)


def character(value: Any) -> str:
    result = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(value).lower(), str(value))
    if len(result) != 1 or not result.isascii() or result in '"\r\n\0':
        raise ValueError("one ASCII character, 'tab' or 'space'")
    return result


def encoding_name(value: Any) -> str:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        raise ValueError("the name of an encoding, such as cp1252, latin-1 or utf-16") from None
    return str(value)
