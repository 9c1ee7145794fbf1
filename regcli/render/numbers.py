"""Figures for reading: a few significant digits, with the decimal points of a column in line."""

import math
from collections.abc import Sequence

from regcli.core.text import printable

_DIGITS = 4


def is_p_value(label: str) -> bool:
    return label == "p" or label.startswith("p of")


def cell_text(
    value: object, p_value: bool = False, decimals: int | None = None, digits: int = _DIGITS
) -> str:
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return printable(str(value))
    if p_value:
        return "<1e-16" if value < 1e-16 else f"{value:.0e}" if value < 1e-4 else f"{value:.4f}"
    if decimals is not None:
        return f"{round(value, decimals) + 0.0:.{decimals}f}"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    places = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    if 0.9995 < value < 1 - 1e-9:  # an R² of 0.99999 must not read as perfect
        places = min(9, 1 - math.floor(math.log10(1 - value)))
    return f"{value:.{places}f}"


def column_texts(label: str, values: Sequence[object], decimals: int | None) -> tuple[list[str], bool]:
    """The cells, and whether they are figures."""
    digits = 6 if label in ("estimate", "prediction", "lower", "upper", "final_loss") else _DIGITS
    figures = [value for value in values if isinstance(value, float) and value]
    if label in ("aic", "bic", "rmse", "mse", "test mse", "train mse") and len(set(figures)) > 1:
        digits = 5  # neighbours in a ranking often differ late
    if label in ("r2", "R²", "accuracy", "auc") and all(-10 < value < 0.9995 for value in figures):
        decimals = 4
    texts = [cell_text(value, is_p_value(label), decimals, digits) for value in values]
    if not any(isinstance(value, int | float) for value in values):
        return texts, False
    if is_p_value(label):
        return texts, True
    tails = [len(text) - text.index(".") if "." in text else 0 for text in texts]
    widest = max(tails)
    padded = zip(values, texts, tails, strict=True)
    return [
        text if isinstance(value, str) else text + " " * (widest - tail) for value, text, tail in padded
    ], True
