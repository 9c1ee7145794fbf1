"""Why a generalised model has no finite optimum, or none that can be found."""

from collections.abc import Iterator, Sequence

import numpy as np

from regcli.core.errors import DataError
from regcli.core.options.registry import method_of
from regcli.core.options.request import objection
from regcli.core.options.spec import Spec
from regcli.core.text import agreeing, counted, listed, quoted
from regcli.design.terms import is_indicator, product_name
from regcli.design.training.dataset import Dataset
from regcli.numerics.arrays import Array, Batch
from regcli.tables.block import Block

_FEWEST_TELLING_VALUES = 5


class SeparationError(DataError):
    """Some coefficient would grow without bound, unless one of the penalties holds it."""

    def __init__(self, cause: str, penalties: Sequence[str]) -> None:
        super().__init__(cause, penalties)
        self.cause = cause
        self.penalties = penalties

    def __str__(self) -> str:
        remedies = " or ".join(f"--penalty {name}" for name in self.penalties)
        return f"{self.cause} Add {remedies}."


def separation_error(data: Dataset, spec: Spec) -> DataError:
    """Build the error that names the columns and levels to blame, and the penalties that would help."""
    outcomes = _Outcomes(data, is_ordered=method_of(spec).target == "ordered classes")
    culprits = [*outcomes.separating_terms(), *outcomes.separating_levels()] or ["A combination of columns"]
    subject = f"{listed(culprits, 4)} {agreeing(len(culprits), 'separates', 'separate')}"
    cause = (
        f"{subject} {outcomes.what} of {quoted(data.design.target.name)}, so no finite coefficients fit best."
    )
    if data.design.is_smoothed:
        return DataError(f"{cause} Use --method gam, which shrinks every term, or ns() in place of s().")
    penalties = [
        name for name in ("firth", "ridge") if objection(spec.changed(penalty=name), "penalty") is None
    ]
    return SeparationError(cause, penalties)


def refuse_dwarfed_columns(data: Dataset, farthest: float) -> None:
    """Refuse a column in which a few huge values drag the mean over `farthest` IQRs from the median.

    Once the huge rows are fitted exactly they weigh nothing. What is left of the centred column is then
    constant to rounding, so that Newton's method stops short, or seems to run off.
    """
    sample = data.design.batch(data.subset.sample).x
    for position, factors in enumerate(data.design.products):
        values = np.unique(sample[:, position])
        if len(values) < _FEWEST_TELLING_VALUES:
            continue
        lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
        if abs(data.summary.mean[position] - median) > farthest * (upper - lower):
            raise DataError(
                f"A few huge values of {quoted(product_name(factors))} dwarf the others, which are lost to "
                "rounding. regcli describe shows its range. If they mark gaps, name them with --na; if not, "
                "take a log, or leave those rows out with --where."
            )


class _Outcomes:
    """The outcomes that a column may separate.

    They are the classes; or failure and success, both of which a proportion may hold; or a count of zero and
    a count above it.
    """

    def __init__(self, data: Dataset, is_ordered: bool) -> None:
        self._data = data
        self._is_ordered = is_ordered
        self._is_proportion = data.training.roles.target_kind == "proportion"
        self._is_count = not data.classes and not self._is_proportion
        self._labels = [quoted(label) for label in data.design.classes] or ["0", "1"]

    @property
    def what(self) -> str:
        """What a message calls them."""
        if self._is_count:
            return "the zeros"
        return "the classes" if self._data.classes else "the outcomes"

    def _members(self, y: Array) -> Array:
        """Tell whether each row has each outcome, as (outcomes, rows)."""
        if self._data.classes:
            return np.asarray(y == np.arange(self._data.classes)[:, None])
        if self._is_proportion:
            return np.array([y < 1, y > 0])
        return np.array([y == 0, y > 0])

    def _lacks_an_outcome(self, counts: Array) -> bool:
        if self._is_ordered:  # a level may skip classes, so long as it is not all at one end
            return not counts[1:].any() or not counts[:-1].any()
        if self._is_count:  # it need not have zeros
            return not counts[1]
        return not counts.all()

    def separating_levels(self) -> Iterator[str]:
        """Describe the levels, the reference included, whose rows lack an outcome that they need."""
        design = self._data.design
        categories = {name: levels for name, levels in design.maker.categories.items() if len(levels) > 1}

        def cross_tables(block: Block) -> dict[str, Array]:
            """Count the observations for each category, as (levels, outcomes)."""
            repeats = design.repeats(block)
            observations = np.where(
                self._members(design.response(block)), 1.0 if repeats is None else repeats, 0
            )
            tables = {}
            for name, levels in categories.items():
                codes = block.codes(name, levels)
                by_outcome = [np.bincount(codes, of_outcome, len(levels)) for of_outcome in observations]
                tables[name] = np.column_stack(by_outcome)
            return tables

        for name, table in self._data.subset.rows.reduce(cross_tables).items():
            for level, counts in zip(categories[name], table, strict=True):
                if counts.any() and self._lacks_an_outcome(counts):
                    yield self._described(f"{name}[{level}]", counts)

    def _described(self, term: str, counts: Array) -> str:
        if np.count_nonzero(counts) == 1:
            outcomes = f"all {self._labels[counts.argmax()]}"
        else:
            outcomes = f"no {self._labels[counts.argmin()]}"
        return f"{quoted(term)} ({counted(int(counts.sum()), 'row')}, {outcomes})"

    def separating_terms(self) -> list[str]:
        """Name the columns, other than plain levels, in which one outcome's rows all lie to one side."""
        products = self._data.design.products
        columns = [position for position, factors in enumerate(products) if not is_indicator(factors)]
        lowest, highest = self._ranges(columns)
        occurring = np.flatnonzero(np.isfinite(lowest).all(axis=1))
        separates = np.zeros(len(columns), dtype=bool)
        for outcome in [0] if self._is_count else occurring:
            others_lowest = np.delete(lowest, outcome, 0).min(axis=0)
            others_highest = np.delete(highest, outcome, 0).max(axis=0)
            is_apart = (highest[outcome] <= others_lowest) | (lowest[outcome] >= others_highest)
            if self._is_count:  # the means of the positive counts must stay as they are
                is_apart &= others_lowest == others_highest
            separates |= is_apart
        varies = lowest.min(axis=0) < highest.max(axis=0)
        return [
            quoted(product_name(products[columns[place]])) for place in np.flatnonzero(separates & varies)
        ]

    def _ranges(self, columns: list[int]) -> tuple[Array, Array]:
        """Return the lowest and the highest value of these columns, each as (outcomes, columns)."""

        def extremes(rows: Batch) -> tuple[list[Array], list[Array]]:
            by_outcome = [rows.x[np.ix_(members, columns)] for members in self._members(rows.y)]
            lowest = np.array([x.min(axis=0, initial=np.inf) for x in by_outcome])
            highest = np.array([x.max(axis=0, initial=-np.inf) for x in by_outcome])
            return [lowest], [highest]  # `reduce` joins lists, where it would add arrays

        lowest, highest = self._data.reduce(extremes)
        return np.min(lowest, axis=0), np.max(highest, axis=0)
