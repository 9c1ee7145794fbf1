"""Parsers of option values, from the shell's strings and Python's objects alike.

Each raises ValueError with what the value must be.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

Parser = Callable[[Any], Any]
_METHOD_SPELLINGS = {
    **dict.fromkeys(("lm", "linear"), "ols"),
    **dict.fromkeys(("logit", "binomial"), "logistic"),
    **dict.fromkeys(("multinomial", "mlogit"), "softmax"),
    **dict.fromkeys(("elasticnet", "enet"), "elastic-net"),
    **dict.fromkeys(("negative-binomial", "nb"), "negbin"),
    **dict.fromkeys(("ologit", "polr"), "ordinal"),
    "nls": "curve",
}
_CHOICE_SPELLINGS = {"robust": "hc1", "l1": "lasso", "l2": "ridge", "elasticnet": "elastic-net"}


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


def conditions(value: Any) -> tuple[str, ...]:
    """A condition may hold commas, so a text is one condition. An empty one says nothing."""
    typed = [value] if isinstance(value, str) else items(value)
    if not all(isinstance(condition, str) for condition in typed):
        raise ValueError("a condition as text, or a list of them")
    return tuple(filter(None, typed))


def pairs(value: Any) -> tuple[str, ...]:
    """Each as name=value. Either may hold commas, so a text is one pair."""
    found = texts([f"{name}={item}" for name, item in value.items()] if isinstance(value, dict) else value)
    if not all("=" in pair for pair in found):
        raise ValueError("a column and a level, such as region=north")
    return found


def _by_name(value: Any, example: str) -> list[tuple[str, Any]]:
    """From a dict, from text such as a=1,b=2, or from the pairs that a saved model holds."""
    if isinstance(value, dict):
        return [(str(name), item) for name, item in value.items()]
    found = [item.split("=") if isinstance(item, str) else list(item) for item in items(value)]
    if not all(len(pair) == 2 for pair in found):
        raise ValueError(example)
    if len({name.strip() for name, _ in found}) < len(found):
        raise ValueError("a list that names each parameter once")
    return [(name.strip(), item) for name, item in found]


def starts(value: Any) -> tuple[tuple[str, float], ...]:
    example = "names with numbers, such as a=1,k=0.5"
    found = tuple((name, _float(item)) for name, item in _by_name(value, example))
    if not all(math.isfinite(number) for _, number in found):
        raise ValueError(example)
    return found


def bounds(value: Any) -> tuple[tuple[str, tuple[float, float]], ...]:
    example, found = "names with ranges, such as k=0:,c=0:100", []
    for name, item in _by_name(value, example):
        ends = [end.strip() or None for end in item.split(":")] if isinstance(item, str) else items(item)
        if len(ends) != 2:
            raise ValueError(example)
        low, high = (
            way * math.inf if end is None else _float(end) for end, way in zip(ends, (-1, 1), strict=True)
        )
        if not low <= high or low == math.inf or high == -math.inf:
            raise ValueError(example)
        found.append((name, (low, high)))
    return tuple(found)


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


def method_name(value: Any) -> str:
    name = lower_case(value).replace("_", "-")
    return _METHOD_SPELLINGS.get(name, name)


def choice(names: Sequence[str]) -> Parser:
    def parse(value: Any) -> str:
        name = str(value).lower()
        name = name if name in names else _CHOICE_SPELLINGS.get(name, name)
        if name not in names:
            raise ValueError("one of " + ", ".join(map(repr, names)))
        return name

    return parse


def _float(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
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

    ranges: tuple[tuple[str, int, float], ...] = ()
    """Each has the name of the file that it is for, or "" for every file."""
    complete: bool = False
    """Whether every other line is said to be a row, whatever its label."""
    file: str = ""
    among_others: bool = False
    """Whether other files are read too, which advice about this one must leave alone."""

    def of_file(self, file: str, among_others: bool) -> Lines:
        return replace(self, file=file, among_others=among_others)

    @cached_property
    def own(self) -> list[tuple[int, float]]:
        return [(first, last) for file, first, last in self.ranges if file in ("", self.file)]

    @cached_property
    def end(self) -> float:
        """The first line of a range that runs to the file's end, if there is one."""
        return min((first for first, last in self.own if last == math.inf), default=math.inf)

    def __contains__(self, line: int) -> bool:
        return any(first <= line <= last for first, last in self.own)

    def with_more(self, spans: str) -> str:
        """The option's text, with more lines of this file."""
        more = [
            f"{self.file}:{span}" if self.among_others and span != "none" else span
            for span in spans.split(",")
        ]
        return ",".join(filter(None, [str(self), *more]))

    def __str__(self) -> str:
        parts = []
        for file, first, last in self.ranges:
            span = f"{first}-" if last == math.inf else f"{first}-{last}" if last > first else str(first)
            parts.append(f"{file}:{span}" if file else span)
        return ",".join([*parts, "none"] if self.complete else parts)


def lines(value: Any) -> Lines:
    parts, ranges = [str(part) for part in items(value)], []
    spans = [part for part in parts if part.lower() != "none"]
    for part in spans:
        found = re.fullmatch(r"(?:(.+):)?([1-9][0-9]{0,17})(?:-([0-9]{0,18}))?", part)
        if not found or int(found[3] or found[2]) < int(found[2]):
            raise ValueError("line numbers and ranges, such as 2-3,7,40- or a.csv:2; or none")
        last = math.inf if part.endswith("-") else int(found[3] or found[2])
        ranges.append((found[1] or "", int(found[2]), last))
    return Lines(tuple(ranges), complete=len(spans) < len(parts))


def character(value: Any) -> str:
    result = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(value).lower(), str(value))
    if len(result) != 1 or not result.isascii() or result in '"\r\n\0':
        raise ValueError("one ASCII character, 'tab' or 'space'")
    return result


def encoding_name(value: Any) -> str:
    try:
        "a".encode(value)
    except LookupError, TypeError, ValueError:
        raise ValueError("the name of an encoding, such as cp1252, latin-1 or utf-16") from None
    return str(value)
