"""R's cut(): the bands between some breaks, each with R's label and the condition for lying in it."""

import math
from collections.abc import Sequence
from itertools import pairwise

from regcli.core.report import Expression
from regcli.design.term_functions import keywords_of

_FEWEST_DIGITS = 3
_MOST_DIGITS = 17


def as_bands(cut: Expression) -> Expression:
    """Restate cut() as ["bands", ["band", label, condition], ...], from the lowest band up."""
    _, x, (_, *numbers), *_ = cut
    keywords = keywords_of(cut)
    breaks = sorted(number for _, number in numbers)
    closes_left = "right" in keywords
    closes_both_ends = "include.lowest" in keywords
    texts = _break_texts(breaks)

    bands = []
    for place, (low, high) in enumerate(pairwise(breaks)):
        has_low = closes_left or (closes_both_ends and low == breaks[0])
        has_high = not closes_left or (closes_both_ends and high == breaks[-1])
        label = f"{'[' if has_low else '('}{texts[place]},{texts[place + 1]}{']' if has_high else ')'}"
        if "labels" in keywords:
            label = keywords["labels"][place + 1][1]
        ends = [(">=" if has_low else ">", low), ("<=" if has_high else "<", high)]
        tests = [[test, x, ["number", end]] for test, end in ends if math.isfinite(end)]
        bands.append(["band", label, ["&", *tests] if tests else ["==", x, x]])
    return ["bands", *bands]


def _break_texts(breaks: Sequence[float]) -> list[str]:
    """Write the breaks with three digits, or as many more as tell them apart."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
        texts = [f"{number + 0.0:.{digits}g}".replace("inf", "Inf") for number in breaks]
        if len(set(texts)) == len(texts):
            break
    if texts[0] == "-Inf" and texts[-1] == "Inf":  # R pads the two to one width
        texts[-1] = " Inf"
    return texts
