"""The solution of every model that has coefficients, and its table of estimates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regcli.compute.arrays import Array, with_ones
from regcli.core.report import Json, Notice
from regcli.core.text import listed, quoted
from regcli.data.dataset import Dataset
from regcli.design.design import Design
from regcli.estimation.estimator import Solution
from regcli.solvers.direct import Factorised
from regcli.stats.families import FAMILIES, linear_predictor
from regcli.stats.inference import wald_columns
from regcli.stats.summary import Summary

INFERENCE = ("std_error", "statistic", "p_value", "conf_low", "conf_high")
_LEANING = 1e-5
"""A smaller share than this is rounding."""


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
    blind: Array | None = None
    """As columns like those of `spread`, the directions in which the data cannot give a robust error."""
    undetermined: Array | None = None
    """A column for each dropped term. A row [1 x] has a prediction if its products with all are within ±1."""

    def predict(self, x: Array) -> Array:
        return FAMILIES[self.family].predict(linear_predictor(x, self.values))

    def error_scale(self, predictions: Array) -> Array:
        return np.sqrt(FAMILIES[self.family].variance(predictions))

    def standard_errors(self, x: Array) -> Array:
        """Of each row's linear predictor."""
        return self._errors_of(lambda directions: with_ones(x) @ directions)

    def term_errors(self, design: Design) -> Array:
        """Of the coefficients in the variables' own units, laid out as `values` is."""

        def in_plain_terms(directions: Array) -> Array:
            by_output = directions.reshape(self.values.shape[1], len(self.values), -1)
            return design.in_plain_terms(by_output.transpose(1, 0, 2))

        return self._errors_of(in_plain_terms)

    def _errors_of(self, combine: Callable[[Array], Array]) -> Array:
        """Of some linear combinations of the values; NaN for one that leans on a blind direction."""
        assert self.spread is not None
        errors = np.linalg.norm(combine(self.spread), axis=-1)
        if self.blind is not None:
            errors[np.linalg.norm(combine(self.blind), axis=-1) > _LEANING * errors] = np.nan
        return np.asarray(errors)

    def lacking_terms(self, x: Array) -> Array:
        if self.undetermined is None:
            return super().lacking_terms(x)
        # A dropped term depends on earlier ones, so it is the last in its relation.
        dropped = len(self.values) - 1 - (self.undetermined[::-1] != 0).argmax(axis=0)
        broken = ~(np.abs(linear_predictor(x, self.undetermined)) <= 1)
        return np.where(broken.any(axis=0), dropped[broken.argmax(axis=0)], 0)


@dataclass(frozen=True)
class CoefficientPath:
    """Least-squares coefficients for each point of a grid, in columns, so that summaries can score them."""

    values: Array

    def __call__(self, x: Array) -> Array:
        return linear_predictor(x, self.values)


def estimates_table(
    design: Design, solution: Solution, kept: Array, level: float, estimates: Array | None = None
) -> list[Json]:
    """A row for each term of each output, in the variables' own units.

    `estimates` may give them more exactly.
    """
    assert isinstance(solution, Coefficients)
    size, outputs = solution.values.shape
    every_error = None if solution.spread is None else solution.term_errors(design)
    estimates = design.in_plain_terms(solution.values) if estimates is None else estimates
    estimates = np.where(np.r_[True, kept][:, None], estimates + 0.0, np.nan)
    classes = (design.target.levels or ())[-outputs:] if "multinomial" in solution.family else ()
    rows = []
    for output in range(outputs):
        columns = {"estimate": estimates[:, output]} | dict.fromkeys(INFERENCE, np.full(size, np.nan))
        if every_error is not None:
            errors = np.where(np.isnan(estimates[:, output]), np.nan, every_error[:, output])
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
