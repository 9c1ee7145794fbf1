"""A linear model as text, with enough digits to reproduce its predictions."""

import math

import numpy as np

from regcli.compute.arrays import Array
from regcli.design.design import Design, Term, term_name
from regcli.linear.coefficients import Coefficients

_RELATIVE_ERROR = 1e-7


def _reach(design: Design, term: Term, shifted: bool) -> float:
    """The term's largest size on the training rows."""
    factors = [(design.variables[f.name], f.power) for f in term if f.level is None]
    sizes = [
        np.float64(max(abs(end - v.shift * shifted) for end in (v.low, v.high))) ** power
        for v, power in factors
    ]
    return float(math.prod(sizes))


def shifted_values(design: Design, values: Array) -> Array:
    """The coefficients for powers of (variable − shift). Scales are powers of two, so this is exact."""
    scales = [
        math.prod(np.float64(design.variables[f.name].scale) ** f.power for f in term)
        for term in design.terms
    ]
    return np.asarray(values / np.array([1, *scales])[:, None])


def _shifted_name(design: Design, term: Term) -> str:
    def name(text: str) -> str:
        shift = design.variables[text].shift
        return f"({text} {'-' if shift > 0 else '+'} {abs(shift)!r})" if shift else text

    return term_name(tuple(factor._replace(name=name(factor.name)) for factor in term))


def equations(design: Design, solution: Coefficients) -> list[str]:
    """One for each output. Where plain powers would cancel to nothing, the variables are shown shifted."""
    target, identity = design.target, solution.family == "gaussian" and not design.log_target
    allowed = _RELATIVE_ERROR * ((target.high - target.low or abs(target.high) or 1) if identity else 1)
    for shifted in (False, True):
        values = (
            shifted_values(design, solution.values) if shifted else design.in_plain_terms(solution.values)
        )
        reach = np.array([1, *(_reach(design, term, shifted) for term in design.terms)])
        if (reach @ np.abs(values)).max() * 1e-15 <= allowed:
            break
    names = [
        "",
        *(f" * {_shifted_name(design, term) if shifted else term_name(term)}" for term in design.terms),
    ]
    lines = []
    for left, column in zip(_left_sides(design, solution), values.T, strict=True):
        for digits in range(6, 18):
            texts = [f"{abs(value):.{digits}g}" for value in column]
            if reach @ np.abs(np.array(texts, dtype=float) - np.abs(column)) <= allowed:
                break
        parts = [
            f"{'-' if value < 0 else '+'} {text}{name}"
            for value, text, name in zip(column, texts, names, strict=True)
            if value
        ]
        right = " ".join(parts).removeprefix("+ ") or "0"
        lines.append(f"{left} = {'-' + right[2:] if right.startswith('- ') else right}")
    return lines


def _left_sides(design: Design, solution: Coefficients) -> list[str]:
    name, classes = design.target.name, design.target.levels
    if classes is None:
        return [name if solution.family == "gaussian" and not design.log_target else f"log({name})"]
    if solution.values.shape[1] == len(classes):
        return [f"score({label})" for label in classes]
    return [f"log(P({label}) / P({classes[0]}))" for label in classes[1:]]
