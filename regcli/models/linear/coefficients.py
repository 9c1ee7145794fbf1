"""The solution of every model that has coefficients, and its table of estimates."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from regcli.design.design import Design
from regcli.models.covariance import Combine, Covariance, Interval
from regcli.models.figures import Coefficient
from regcli.models.inference import Evidence
from regcli.models.solution import Equations, Solution
from regcli.numerics import categorical  # noqa: F401 - its families must be known to a model that is loaded
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.distributions import wald_figures
from regcli.numerics.families import GAUSSIAN, Family, Place, linear_predictor
from regcli.numerics.links import Identity
from regcli.numerics.matrix import with_ones
from regcli.numerics.summary import Summary


@dataclass(frozen=True, eq=False)
class Coefficients(Solution):
    """A linear predictor, and the family that turns it into a prediction."""

    family: Family
    values: Array
    """The coefficients of the design's matrix, as (1 + columns, outputs), with the intercepts first."""
    covariance: Covariance | None = None
    """The covariance of the values, one output's after another's."""
    sigma: float | None = None
    """The residual SD, which is known only where prediction intervals are exact."""
    undetermined: Array | None = None
    """A column for each dropped term. A row [1 x] has a prediction if its products with all are within ±1."""

    takes_sparse_rows = True

    @staticmethod
    def of_line(values: Array) -> Coefficients:
        return Coefficients(GAUSSIAN, values.reshape(-1, 1))

    @property
    def outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_line(self) -> bool:
        return isinstance(self.family.link, Identity)

    def predict(self, rows: Batch) -> Array:
        return self.family.predict(linear_predictor(rows, self.values))

    @property
    def uncertainty(self) -> Covariance | None:
        return self.covariance

    def has_interval(self, kind: Interval) -> bool:
        if self.covariance is None or self.outputs > 1:
            return False
        return kind == "confidence" or self.sigma is not None

    def interval(self, rows: Batch, kind: Interval, level: float, noise: Array) -> Array:
        assert self.covariance is not None
        terms = with_ones(rows.x)
        eta = linear_predictor(rows, self.values)[0]
        new_row_sd = (self.sigma or 0) * noise if kind == "prediction" else None
        ends = self.covariance.interval(eta, lambda root: terms @ root, level, new_row_sd)
        return self.family.link.mean(ends)

    def error_scale(self, predictions: Array) -> Array:
        return np.sqrt(self.family.variance(predictions))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.family.bounds

    def lacking_terms(self, rows: Batch) -> Array:
        if self.undetermined is None:
            return super().lacking_terms(rows)
        # A dropped term depends on earlier ones, so it is the last in its relation.
        is_involved = self.undetermined != 0
        dropped = len(self.values) - 1 - is_involved[::-1].argmax(axis=0)
        departures = linear_predictor(replace(rows, offset=None), self.undetermined)
        is_broken = ~(np.abs(departures) <= 1)  # a NaN breaks it too
        return np.where(is_broken.any(axis=0), dropped[is_broken.argmax(axis=0)], 0)

    def squared_error(self, summary: Summary) -> float | None:
        return float(summary.sse(self.values)[0]) if self.is_line else None

    def equations(self, design: Design) -> Equations:
        outputs = self.family.expressions([["predictor", output] for output in range(self.outputs)])
        return Equations(
            self.family.left_sides(design.fitted_target, design.classes),
            self.values,
            [["exp", output] for output in outputs] if design.log_target else outputs,
            self.undetermined,
            in_target_units=self.is_line and not design.log_target,
        )

    def meaning(self, design: Design) -> str | None:
        return self.family.meaning(design.classes)

    @property
    def ratio(self) -> str | None:
        return self.family.ratio

    def without_inference(self) -> Self:
        return replace(self, covariance=None, sigma=None)

    def as_in_validation(self) -> Self:
        return replace(self, undetermined=None)

    def places(self, design: Design) -> list[Place]:
        """List the lines of its table of estimates."""
        has_intercept = design.intercept and not design.effects
        places = self.family.places(design.names, design.classes)
        return [place for place in places if place.row > 0 or has_intercept]

    def reporter(self, design: Design, in_plain_terms: bool = True) -> Combine:
        """Make the map from the values, one output's after another's, to the lines of its table."""
        places = self.places(design)
        rows = [place.row for place in places]
        outputs = [place.output for place in places]
        signs = np.array([place.sign for place in places])[:, None]

        def reported(values: Array) -> Array:
            by_row = values.reshape(self.outputs, len(self.values), values.shape[-1]).transpose(1, 0, 2)
            if in_plain_terms:
                by_row = design.in_plain_terms(by_row)
            return np.asarray(by_row[rows, outputs] * signs)

        return reported

    def evidence(self, design: Design, **rest: Any) -> Evidence:
        """Complete what the inference step needs with the part that its table of estimates decides."""
        terms = [place.term for place in self.places(design)]
        return Evidence(terms=terms, reported=self.reporter(design), **rest)

    def table(
        self, design: Design, level: float, kept: Array | None = None, plain_values: Array | None = None
    ) -> list[Coefficient]:
        """Make its table of estimates, in the variables' own units.

        `plain_values` may give the estimates more exactly than a conversion to those units would.
        """
        values = design.in_plain_terms(self.values) if plain_values is None else plain_values
        if kept is not None:
            values = np.where(np.r_[True, kept][:, None], values, np.nan)
        places = self.places(design)
        estimates = np.array([values[place.row, place.output] * place.sign for place in places])
        estimates = estimates + 0.0  # turns -0 into 0
        covariance = self.covariance and self.covariance.of(self.reporter(design))
        return tested_rows(places, estimates, covariance, level, bool(self.ratio))


def tested_rows(
    places: list[Place], estimates: Array, covariance: Covariance | None, level: float, has_ratios: bool
) -> list[Coefficient]:
    """Make the lines of a table of estimates that have this covariance."""
    if covariance is None:
        return coefficient_rows(places, estimates, np.full(len(places), np.nan), np.inf, level, has_ratios)
    errors, df = covariance.errors_and_df()
    errors[np.isnan(estimates)] = np.nan
    rows = coefficient_rows(places, estimates, errors, df, level, has_ratios)
    if not covariance.has_uneven_support:
        return rows
    shown_df = np.where(np.isnan(errors), np.nan, df).tolist()
    return [replace(row, df=row_df) for row, row_df in zip(rows, shown_df, strict=True)]


def coefficient_rows(
    places: list[Place], estimates: Array, errors: Array, df: Array | float, level: float, has_ratios: bool
) -> list[Coefficient]:
    """Make the lines of a table of estimates that have these standard errors."""
    figures = wald_figures(estimates, errors, df, level)
    if has_ratios:
        has_ratio = [place.has_ratio for place in places]
        for ratio, log in (("ratio", "estimate"), ("ratio_low", "conf_low"), ("ratio_high", "conf_high")):
            figures[ratio] = np.where(has_ratio, np.exp(figures[log]), np.nan)
    rows = np.column_stack(list(figures.values())).tolist()
    return [
        Coefficient(class_=place.label, term=place.term, **dict(zip(figures, row, strict=True)))
        for place, row in zip(places, rows, strict=True)
    ]


@dataclass(frozen=True)
class CoefficientPath:
    """Least-squares coefficients for each point of a grid, in columns, so that summaries can score them."""

    values: Array

    def __call__(self, rows: Batch) -> Array:
        return linear_predictor(rows, self.values)
