"""The solution of every model that has coefficients, and its table of estimates."""

import math
from dataclasses import dataclass

import numpy as np

from regcli.compute.arrays import Array, with_ones
from regcli.core.report import Json, Notice
from regcli.core.text import listed, quoted
from regcli.data.dataset import Dataset
from regcli.design.design import Design
from regcli.methods.base import Solution
from regcli.solvers.direct import Factorised
from regcli.stats.families import FAMILIES, linear_predictor
from regcli.stats.inference import wald_columns
from regcli.stats.summary import Summary

INFERENCE = ("std_error", "statistic", "p_value", "conf_low", "conf_high")


@dataclass(frozen=True, eq=False)
class Coefficients(Solution):
    family: str
    values: Array
    """For the design's matrix: the intercept's row, then a row for each term; a column for each output."""
    spread: Array | None = None
    """F, where F Fᵀ is the covariance of the values, one output's after another's."""
    freedom: float | None = None
    """Of t tests; None for z tests."""
    sigma: float | None = None
    """Known only where prediction intervals are exact."""

    def predict(self, x: Array) -> Array:
        return FAMILIES[self.family].predict(linear_predictor(x, self.values))

    def error_scale(self, predictions: Array) -> Array:
        return np.sqrt(FAMILIES[self.family].variance(predictions))

    def standard_errors(self, x: Array) -> Array:
        """Of each row's linear predictor."""
        assert self.spread is not None
        return np.asarray(np.linalg.norm(with_ones(x) @ self.spread, axis=1))


@dataclass(frozen=True)
class CoefficientPath:
    """Least-squares coefficients for each point of a grid, in columns, so that summaries can score them."""

    values: Array

    def __call__(self, x: Array) -> Array:
        return linear_predictor(x, self.values)


def estimates_table(
    design: Design, solution: Coefficients, kept: Array, level: float, estimates: Array | None = None
) -> list[Json]:
    """A row for each term of each output, in the variables' own units.

    `estimates` may give them more exactly.
    """
    size, outputs = solution.values.shape
    estimates = design.in_plain_terms(solution.values) if estimates is None else estimates
    estimates = np.where(np.r_[True, kept][:, None], estimates + 0.0, np.nan)
    classes = (design.target.levels or ())[-outputs:] if "multinomial" in solution.family else ()
    rows = []
    for output in range(outputs):
        columns = {"estimate": estimates[:, output]} | dict.fromkeys(INFERENCE, np.full(size, np.nan))
        if solution.spread is not None:
            errors = np.linalg.norm(design.in_plain_terms(solution.spread[output * size :][:size]), axis=1)
            errors[np.isnan(estimates[:, output])] = np.nan
            columns |= wald_columns(estimates[:, output], errors, solution.freedom or math.inf, level)
        label = {"class": classes[output]} if classes else {}
        figures = np.column_stack(list(columns.values())).tolist()
        named = [
            {**label, "term": name, **dict(zip(columns, row, strict=True))}
            for name, row in zip(design.names, figures, strict=True)
        ]
        rows += named[not design.intercept :]
    return rows


def rounding_noise(design: Design, summary: Summary) -> Array:
    """The length of the error that reading its cells put in each term's column."""
    shift, scale = design.affine
    return np.asarray(1e-15 * np.sqrt(summary.weight) * np.abs(summary.mean[:-1] + shift / scale))


def dependence_notices(data: Dataset, problem: Summary, factorised: Factorised) -> list[Notice]:
    """Name each dropped term, and the earlier ones that it is made of."""
    names, dropped = data.design.names[1:], np.flatnonzero(~factorised.kept)
    lengths, parts = np.sqrt(problem.squares[:-1]), []
    for position in dropped[:4]:
        share = factorised.inverse @ (problem.cross[:-1, position] @ factorised.inverse) * lengths
        causes = [quoted(names[i]) for i in np.flatnonzero(np.abs(share) > 1e-5 * lengths[position])]
        parts.append(
            f"{quoted(names[position])}, which "
            + (f"follows from {listed(causes, 4)}" if causes else "is constant")
        )
    if len(dropped) > 4:
        parts.append(f"also {listed((quoted(names[i]) for i in dropped[4:]), 5)}")
    return [Notice("dependent", f"Dropped {'; '.join(parts)}.")] if parts else []
