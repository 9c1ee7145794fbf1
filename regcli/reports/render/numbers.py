"""Figures for reading: a few significant digits, with the decimal points of a column in line."""

import math
from collections.abc import Sequence

from regcli.core.report import Estimate, Figures, Marked, PValue, Ranked, Ratio, Share, is_blank
from regcli.core.text import printable

_DIGITS = {Estimate: 6, Ranked: 5}
_USUAL_DIGITS = 4


def cell_text(heading: str, value: object, decimals: int | None = None) -> str:
    digits = _DIGITS.get(type(heading), _USUAL_DIGITS)
    if is_blank(value):
        return ""
    if isinstance(value, Marked):
        return value.before + ", ".join(cell_text(heading, figure) for figure in value.figures) + value.after
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return printable(str(value))
    if isinstance(heading, PValue):
        return "<1e-16" if value < 1e-16 else f"{value:.0e}" if value < 1e-4 else f"{value:.4f}"
    if decimals is not None:
        return f"{round(value, decimals) + 0.0:.{decimals}f}"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    places = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    gap = abs(1 - value) if isinstance(heading, Ratio) else 1 - value
    if 1e-9 < gap < 5e-4:  # an R² of 0.99999 must not read as perfect, nor a ratio as no effect
        places = max(places, min(9, 1 - math.floor(math.log10(gap))))
    return f"{value:.{places}f}"


def column_texts(heading: str, values: Sequence[object], decimals: int | None) -> tuple[list[str], bool]:
    """The cells, and whether they are figures."""
    values = [None if is_blank(value) else value for value in values]
    figures = [value for value in values if isinstance(value, float) and value]
    if isinstance(heading, Share) and all(-10 < value < 0.9995 for value in figures):
        decimals = 4
    texts = [cell_text(heading, value, decimals) for value in values]
    if not any(isinstance(value, int | float | Marked) for value in values):
        return texts, isinstance(heading, Figures)
    if isinstance(heading, PValue):
        return texts, True
    tails = list(map(_tail, values, texts, strict=True))
    widest = max(tails)
    padded = zip(values, texts, tails, strict=True)
    return [
        text if isinstance(value, str) or text.endswith("]") else text + " " * (widest - tail)
        for value, text, tail in padded
    ], True


def _tail(value: object, text: str) -> int:
    """The length from the last decimal point on, or from where that would be."""
    if isinstance(value, str) or text.endswith("]"):
        return 0
    return len(text) - (text.rindex(".") if "." in text else len(text.rstrip("*)")))
