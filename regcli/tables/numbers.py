"""Numbers as people write them: with either decimal mark, thousands marks, currency and percent signs."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from regcli.core.text import is_plain_number, narrowed
from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray, Texts

_SYMBOLS = "$€£¥₹₩₽₺₪₫₱฿￥"
_CODES = r"(?:US|[RAC])\$|USD|EUR|GBP|CHF|kr\.?|zł|Kč"
_CURRENCY = f"(?:[{_SYMBOLS}]|{_CODES})"
_BLANKS = " \u00a0\u202f\u2009"
_GROUP_MARKS = f"{_BLANKS}'’"
_LONGEST_NUMBER = 400
_FULL_WIDTH = re.compile(rb"\xef[\xbc\xbd]|\xe3\x80\x80")
"""The UTF-8 of full-width digits, signs and spaces."""


def _other(decimal: str) -> str:
    """Return whichever of the point and the comma is left to set off thousands."""
    return "," if decimal == "." else "."


def _plain(decimal: str) -> str:
    """Return the pattern of a number as programs write it, such as -1.5e3."""
    point = re.escape(decimal)
    return rf"[-+]?+(?:[0-9]++(?:{point}[0-9]*+)?+|{point}[0-9]++)(?:[eE][-+]?[0-9]++)?+"


def _written(decimal: str) -> str:
    """Return the pattern of a number as people write it, such as $1,200.50, 12 % or (300).

    Python's engine and Arrow's both take it.
    """
    point = re.escape(decimal)
    space = f"[{_BLANKS}]*"
    mark = f"[{_GROUP_MARKS}{_other(decimal)}]"
    whole = rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[0-9]+"
    if decimal == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    size = rf"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    before = f"{_CURRENCY}{space}"
    after = f"(?:{space}(?:%|{_CURRENCY}))?"
    sign = "[-+−–]"
    prefix = f"{sign}?(?:{space}{before})?|{before}{sign}"
    usual = f"(?:{prefix}){size}{after}"
    trailing_minus = f"{size}-"
    bracketed_loss = rf"(?:{before})?\((?:{before})?{size}{after}\)"
    return f"{usual}|{trailing_minus}|{bracketed_loss}"


@cache
def _all_plain(decimal: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?: *+{_plain(decimal)} *+)?+\n)*+")


def are_plain(cells: Sequence[str], decimal: str) -> bool:
    """Tell whether every cell is empty or a number that Arrow reads itself."""
    text = "\n".join([*cells, ""])
    return text.count("\n") == len(cells) and _all_plain(decimal).fullmatch(text) is not None


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    cell = narrowed(cell.strip())
    if len(cell) > _LONGEST_NUMBER:
        return False
    if is_plain_number(cell):
        return True
    # Most labels fail this test, which spares compiling the full patterns.
    if not re.fullmatch(r"\W*+(?:US|[RAC]\$|USD|EUR|GBP|CHF|kr|zł|Kč)?\W*+[0-9].*", cell):
        return False
    return any(re.fullmatch(_written(mark), cell) for mark in ".,")


def parse_numbers(cells: Texts, decimal: str) -> Array:
    """Return each cell's value, or NaN if it is not a number."""
    if isinstance(cells, list) and decimal == "." and all(cells) and are_plain(cells, decimal):
        return np.array(cells, dtype=float)  # this spares a small fit the import of Arrow's kernels
    texts = arrow.from_texts(cells)
    if _FULL_WIDTH.search(arrow.joined(texts)):
        texts = arrow.from_texts(list(map(narrowed, texts.to_pylist())))
    texts = arrow.kernels().utf8_trim_whitespace(texts)
    is_readable = arrow.matches(texts, f"^(?:{_written(decimal)})$")
    numbers = _as_plain(texts.filter(arrow.from_numpy(is_readable)), decimal)
    values = np.full(len(texts), np.nan)
    values[is_readable] = arrow.stored_numbers(numbers.cast("float64"))
    return values


def _as_plain(numbers: ArrowArray, decimal: str) -> ArrowArray:
    """Rewrite numbers as programs write them. Each step is skipped unless some number needs it."""
    kernels = arrow.kernels()
    text = arrow.joined(numbers).decode()
    if "-" in text and arrow.matches(numbers, "-$").any():
        numbers = kernels.replace_substring_regex(numbers, "^(.*)-$", r"-\1")
    if any(letter in text for letter in "URACGkzK"):  # every currency code has one of these
        numbers = kernels.replace_substring_regex(numbers, _CODES, "")
    replacements = dict.fromkeys(f"{_SYMBOLS}{_GROUP_MARKS}%){_other(decimal)}", "")
    replacements |= dict.fromkeys("(−–", "-")
    if decimal == ",":
        replacements[","] = "."
    for mark, replacement in replacements.items():
        if mark in text:
            numbers = kernels.replace_substring(numbers, mark, replacement)
    return numbers


def parse_either(cells: Texts) -> Array:
    """Parse each cell with its own decimal mark. One whose mark could also set off thousands is NaN."""
    with_point = parse_numbers(cells, ".")
    with_comma = parse_numbers(cells, ",")
    values = np.where(np.isnan(with_point), with_comma, with_point)
    reads_both_ways = ~np.isnan(with_point) & ~np.isnan(with_comma)
    values[reads_both_ways & (with_point != with_comma)] = np.nan
    return values


def units_in(cells: Sequence[str]) -> set[str]:
    """Return the percent sign, currency signs and currency codes that occur in these cells."""
    text = "\n".join(cells)
    units = {symbol for symbol in f"%{_SYMBOLS}" if symbol in text}
    if any(letter in text for letter in "UEGCkzK"):  # quicker than searching for the codes themselves
        units.update(re.findall("USD|EUR|GBP|CHF|kr|zł|Kč", text))
    return units


def decimal_of(cells: Sequence[str]) -> str | None:
    """Return the decimal mark that makes more of the cells numbers, or None if neither does."""
    text = "\n".join(cells)
    if "," not in text and are_plain(cells, "."):
        # Any point settles it, except one that could set off thousands, as in 1.200.
        has_clear_point = re.search(r"^(?! *[-+]?[1-9][0-9]{0,2}\.[0-9]{3} *$).*\.", text, re.MULTILINE)
        return "." if has_clear_point else None
    failures_with_point = np.count_nonzero(np.isnan(parse_numbers(cells, ".")))
    failures_with_comma = np.count_nonzero(np.isnan(parse_numbers(cells, ",")))
    if failures_with_point == failures_with_comma:
        return None
    return "." if failures_with_point < failures_with_comma else ","
