"""Numbers as people write them: with either decimal mark, thousands marks, currency and percent signs."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from regcli.core.text import narrowed
from regcli.numerics.arrays import Array

_SYMBOLS = "$€£¥₹₩₽₺₪₫₱฿￥"
_CODES = r"(?:US|[RAC])\$|USD|EUR|GBP|CHF|kr\.?|zł|Kč"
_CURRENCY = f"(?:[{_SYMBOLS}]|{_CODES})"
_BLANKS = " \u00a0\u202f\u2009"
_GROUP_MARKS = f"{_BLANKS}'’"


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


def _plain(decimal: str) -> str:
    point = re.escape(decimal)
    return rf"[-+]?+(?:[0-9]++(?:{point}[0-9]*+)?+|{point}[0-9]++)(?:[eE][-+]?[0-9]++)?+"


def _written(decimal: str) -> str:
    point, space = re.escape(decimal), f"[{_BLANKS}]*+"
    mark = f"[{_GROUP_MARKS}{_other(decimal)}]"
    whole = rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})++(?![0-9])|[0-9]++"
    if decimal == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2}(?![0-9]))++,[0-9]{3}"  # lakhs and crores
    size = rf"(?:(?:{whole})(?:{point}[0-9]*+)?+|{point}[0-9]++)(?:[eE][-+]?[0-9]++)?+"
    before, after, sign = f"{_CURRENCY}{space}", f"(?:{space}(?:%|{_CURRENCY}))?", "[-+−–]"
    prefix = f"{sign}?(?:{space}{before})?|{before}{sign}"
    return rf"(?:{prefix}){size}{after}|{size}-|(?:{before})?\((?:{before})?{size}{after}\)"


@cache
def _all_plain(decimal: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?: *+{_plain(decimal)} *+)?+\n)*+")


@cache
def _not_a_number(decimal: str) -> re.Pattern[str]:
    return re.compile(rf"^(?!(?:{_written(decimal)})$).*$", re.MULTILINE)


def are_plain(cells: Sequence[str], decimal: str) -> bool:
    """Whether every cell is empty or a number that pandas reads itself."""
    return _all_plain(decimal).fullmatch("\n".join(cells) + "\n") is not None


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    cell = narrowed(cell.strip())
    if len(cell) > 400 or not any(map(str.isdigit, cell)) or "\n" in cell:
        return False
    if are_plain([cell], "."):
        return True
    # Most labels fail this test, which spares compiling the full patterns.
    if not re.fullmatch(r"\W*+(?:US|[RAC]\$|USD|EUR|GBP|CHF|kr|zł|Kč)?\W*+[0-9].*", cell):
        return False
    return any(not _not_a_number(mark).match(cell) for mark in ".,")


def parse_numbers(cells: Sequence[str], decimal: str) -> Array:
    """NaN where a cell is not a number."""
    if not len(cells):
        return np.empty(0)
    # One pass over one string is several times faster than a call for each cell.
    text = "\n".join(map(str.strip, cells))
    if text.count("\n") >= len(cells):
        text = "\n".join(cell.strip().replace("\n", "/") for cell in cells)
    text = _not_a_number(decimal).sub("nan", narrowed(text))
    if "-\n" in text or text.endswith("-"):
        text = re.sub("(?m)^(.*)-$", r"-\1", text)
    if any(letter in text for letter in "URACGkzK"):
        text = re.sub(_CODES, "", text)
    for mark in f"{_SYMBOLS}{_GROUP_MARKS}%){_other(decimal)}":
        text = text.replace(mark, "")
    for mark in "(−–":
        text = text.replace(mark, "-")
    return np.array(text.replace(",", ".").split("\n"), dtype=float)


def parse_either(cells: Sequence[str]) -> Array:
    """With each cell's own decimal mark. NaN also where that could be a thousands mark."""
    point, comma = (parse_numbers(cells, mark) for mark in ".,")
    return np.where(np.isnan(point) | (point == comma), comma, np.where(np.isnan(comma), point, np.nan))


def units_in(cells: Sequence[str]) -> set[str]:
    text = "\n".join(cells)
    found = {symbol for symbol in f"%{_SYMBOLS}" if symbol in text}
    return found | set(
        re.findall("USD|EUR|GBP|CHF|kr|zł|Kč", text) if any(c in text for c in "UEGCkzK") else ()
    )


def decimal_of(cells: Sequence[str]) -> str | None:
    """The decimal mark that makes more of the cells numbers, if either does."""
    if "," not in (joined := "\n".join(cells)) and are_plain(cells, "."):
        return (
            "." if re.search(r"^(?! *[-+]?[1-9][0-9]{0,2}\.[0-9]{3} *$).*\.", joined, re.MULTILINE) else None
        )
    point, comma = (np.isnan(parse_numbers(cells, mark)).sum() for mark in ".,")
    return None if point == comma else "." if point < comma else ","
