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
    """Parse conditions. One may hold commas, so a text is one condition. An empty one says nothing."""
    typed = [value] if isinstance(value, str) else items(value)
    if not all(isinstance(condition, str) for condition in typed):
        raise ValueError("a condition as text, or a list of them")
    return tuple(condition for condition in typed if condition)


def pairs(value: Any) -> tuple[str, ...]:
    """Parse pairs, each written name=value. Either side may hold commas, so a text is one pair."""
    if isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    written = texts(value)
    if not all("=" in pair for pair in written):
        raise ValueError("a column and a level, such as region=north")
    return written


def _by_name(value: Any, example: str) -> list[tuple[str, Any]]:
    """Read names and values from a dict, from text such as a=1,b=2, or from a saved model's pairs."""
    if isinstance(value, dict):
        return [(str(name), item) for name, item in value.items()]
    sides = [item.split("=") if isinstance(item, str) else list(item) for item in items(value)]
    if not all(len(pair) == 2 for pair in sides):
        raise ValueError(example)
    named = [(name.strip(), item) for name, item in sides]
    if len(dict(named)) < len(named):
        raise ValueError("a list that names each parameter once")
    return named


def starts(value: Any) -> tuple[tuple[str, float], ...]:
    example = "names with numbers, such as a=1,k=0.5"
    named = tuple((name, _float(item)) for name, item in _by_name(value, example))
    if not all(math.isfinite(start) for _, start in named):
        raise ValueError(example)
    return named


def bounds(value: Any) -> tuple[tuple[str, tuple[float, float]], ...]:
    example = "names with ranges, such as k=0:,c=0:100"
    named = []
    for name, item in _by_name(value, example):
        ends = [end.strip() or None for end in item.split(":")] if isinstance(item, str) else items(item)
        if len(ends) != 2:
            raise ValueError(example)
        low = -math.inf if ends[0] is None else _float(ends[0])
        high = math.inf if ends[1] is None else _float(ends[1])
        if not low <= high or low == math.inf or high == -math.inf:
            raise ValueError(example)
        named.append((name, (low, high)))
    return tuple(named)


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
        if name not in names:
            name = _CHOICE_SPELLINGS.get(name, name)
        if name not in names:
            raise ValueError("one of " + ", ".join(map(repr, names)))
        return name

    return parse


def _float(value: Any) -> float:
    """What is not a number becomes NaN, which fails every test of a range."""
    try:
        return float(value)
    except TypeError, ValueError:
        return math.nan


def number(
    least: float = -math.inf, most: float = math.inf, above: float = -math.inf, below: float = math.inf
) -> Parser:
    limits = {"at least": least, "at most": most, "above": above, "below": below}
    wanted = " and ".join(f"{word} {limit}" for word, limit in limits.items() if math.isfinite(limit))

    def parse(value: Any) -> float:
        result = _float(value)
        if not (least <= result <= most and above < result < below):
            raise ValueError(f"a number {wanted}".strip())
        return result

    return parse


def integer(least: int, most: float = math.inf) -> Parser:
    upper_end = f"to {most}" if most < math.inf else "up"

    def parse(value: Any) -> int:
        result = _float(value)
        if not (result.is_integer() and least <= result <= most):
            raise ValueError(f"a whole number from {least} {upper_end}")
        return int(result)

    return parse


@dataclass(frozen=True)
class LineRange:
    """A range of line numbers, with both ends included."""

    file: str
    """The name of the file that it is for, or "" for every file."""
    first: int
    last: float
    """It is infinite if the range runs to the file's end."""

    def __str__(self) -> str:
        if self.last == math.inf:
            span = f"{self.first}-"
        elif self.last > self.first:
            span = f"{self.first}-{self.last}"
        else:
            span = str(self.first)
        return f"{self.file}:{span}" if self.file else span


@dataclass(frozen=True)
class Lines:
    """The value of --ignore-lines."""

    ranges: tuple[LineRange, ...] = ()
    complete: bool = False
    """Whether every other line is said to be a row, whatever its label."""
    file: str = ""
    """The file that is being read."""
    among_others: bool = False
    """Whether other files are read too, which advice about this one must leave alone."""

    def of_file(self, file: str, among_others: bool) -> Lines:
        return replace(self, file=file, among_others=among_others)

    @cached_property
    def own(self) -> list[LineRange]:
        """The ranges that apply to the file that is being read."""
        return [span for span in self.ranges if span.file in ("", self.file)]

    @cached_property
    def end(self) -> float:
        """The first line of a range that runs to the file's end, or infinity if none does."""
        return min((span.first for span in self.own if span.last == math.inf), default=math.inf)

    def __contains__(self, line: int) -> bool:
        return any(span.first <= line <= span.last for span in self.own)

    def with_more(self, spans: str) -> str:
        """Return the option's text, with more lines of this file."""
        parts = [str(self)]
        for span in spans.split(","):
            needs_file = self.among_others and span != "none"
            parts.append(f"{self.file}:{span}" if needs_file else span)
        return ",".join(part for part in parts if part)

    def __str__(self) -> str:
        parts = [str(span) for span in self.ranges]
        if self.complete:
            parts.append("none")
        return ",".join(parts)


def lines(value: Any) -> Lines:
    parts = [str(part) for part in items(value)]
    ranges = tuple(_line_range(part) for part in parts if part.lower() != "none")
    return Lines(ranges, complete=len(ranges) < len(parts))


def _line_range(typed: str) -> LineRange:
    wanted = "line numbers and ranges, such as 2-3,7,40- or a.csv:2; or none"
    match = re.fullmatch(r"(?:(?P<file>.+):)?(?P<first>[1-9][0-9]{0,17})(?:-(?P<last>[0-9]{0,18}))?", typed)
    if match is None:
        raise ValueError(wanted)
    first = int(match["first"])
    last = math.inf if typed.endswith("-") else int(match["last"] or first)
    if last < first:
        raise ValueError(wanted)
    return LineRange(match["file"] or "", first, last)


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
