"""Average effects, comparisons of levels, and the mean prediction along a column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from regcli.analysis.questions.made_up import levels_of
from regcli.analysis.questions.responses import Change, Probe, Responses, Setting
from regcli.analysis.questions.wald import estimated
from regcli.analysis.results.questions import AverageEffect, Estimated, LevelPair, ResponseCurve
from regcli.core.report import Expression
from regcli.design.variables import TRUTHS
from regcli.fitted.groups import GroupedPredictor
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import holm
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block, Levels
from regcli.tables.expression import COMPARISONS

_CURVE_POINTS = 21
_CURVE_REACH = 0.01 + 1e-9, 0.99 - 1e-9
"""Just inside, so that rounding never decides between two rows."""


@dataclass(frozen=True)
class Lever:
    """One way to move a column: along its numbers, between its levels, or across a comparison."""

    column: str
    name: str
    """The column's, or the comparison's."""
    levels: tuple[str, ...] | None
    is_labelled: bool = False
    """Whether its levels are read as labels, rather than as numbers."""
    span: tuple[float, float] | None = None

    def others_in(self, block: Block) -> int:
        """How many rows show that a number which ran from 0 to 1 in training is more than a yes or a no."""
        values = block[self.column]
        return int(np.count_nonzero(np.abs(values * (values - 1)) > 0)) if self.span == (0, 1) else 0

    def at(self, value: str | float) -> Setting:
        if self.is_labelled:
            return Setting(self.column, self.name, 0.0, Levels([str(value)]), str(value))
        return Setting(self.column, self.name, float(value), level=str(value) if self.levels else None)


def levers_of(predictor: GroupedPredictor) -> list[Lever]:
    designs, design = [own.design for own in predictor.groups.values()], predictor.design
    switches = [variable for variable in design.numeric if _is_comparison(variable.expression)]
    numeric = [variable for variable in (*design.numeric, *design.offsets) if variable not in switches]
    numbers = {column for variable in numeric for column in variable.columns}
    levers = []
    for column in design.needed_columns:
        is_label = design.columns[column].is_label
        if levels_of(design, column) is not None:
            levels = dict.fromkeys(level for own in designs for level in levels_of(own, column) or ())
            levers.append(Lever(column, column, tuple(levels), is_label))
        elif column in numbers and not is_label:
            ends = [end for own in designs for end in own.range_of(column) or ()]
            span = (min(ends), max(ends)) if ends else None
            levers.append(Lever(column, column, None, span=span))
    for variable in design.features:
        if variable.expression and variable.expression[0] == "truth" and len(variable.levels or ()) > 1:
            levers.append(Lever(variable.columns[0], variable.name, TRUTHS, is_labelled=True))
    levers += [Lever(variable.columns[0], variable.name, ("0", "1")) for variable in switches]
    # An absorbed column is allowed for, and not asked about: its own effect has no error.
    return [lever for lever in levers if lever.column not in design.absorbed_columns]


def _is_comparison(expression: Expression | None) -> bool:
    """A curve takes one as a number, 0 or 1."""
    match expression:
        case ["is", *_] | ["-", ["number", 1], ["is", *_]]:
            return True
    return expression is not None and expression[0] in COMPARISONS


@dataclass
class Moves(Mergeable):
    """What a lever does to some rows."""

    by_level: dict[str, Change]
    """From the first level. A number that may be only 0 and 1 has those two."""
    slope: Change | None = None
    others: int = 0
    """The rows that hold neither 0 nor 1."""


def moves_of(lever: Lever, responses: Responses, weights: Array) -> Moves:
    levels = lever.levels or (("0", "1") if lever.span == (0, 1) else ())
    moves = Moves(
        {level: responses.change(lever.at(levels[0]), lever.at(level), weights) for level in levels}
    )
    if lever.levels is None:
        moves.others = lever.others_in(responses.block)
        moves.slope = responses.slope(lever.column, weights)
    return moves


@dataclass(frozen=True)
class Estimating:
    """From mean changes to estimates with their errors."""

    probe: Probe
    classes: Sequence[str]
    level: float

    @property
    def labels(self) -> Sequence[str | None]:
        """Of each prediction that is shown."""
        return self.classes if len(self.classes) > 2 else [None]

    def figures(self, changes: Sequence[Change]) -> list[Estimated]:
        """For each change, one for each of the `labels`. One that the model cannot determine is NaN."""
        if not changes:
            return []
        covariance = self.probe.covariance
        broken = [change.is_undetermined for change in changes]
        values = np.where(np.array(broken)[:, None], np.nan, [change.values for change in changes]).ravel()
        if covariance is None:
            return [Estimated(value) for value in values.tolist()]
        gradient = np.vstack([change.gradient for change in changes if change.gradient is not None])
        errors, freedoms = covariance.errors_and_df(lambda directions: gradient @ directions)
        errors[np.isnan(values)] = np.nan
        errors[np.repeat([change.needs_absorbed_errors for change in changes], len(self.labels))] = np.nan
        return estimated(values, errors, freedoms, self.level)

    def effects(self, moves: dict[Lever, Moves]) -> list[AverageEffect]:
        steps = [(lever, *step) for lever, own in moves.items() for step in _steps(lever, own)]
        figures = iter(self.figures([change for *_, change in steps]))
        return [
            AverageEffect(
                column=lever.column, level=level, reference=reference, class_=label, figures=next(figures)
            )
            for lever, level, reference, _ in steps
            for label in self.labels
        ]

    def pairs(self, moves: Moves) -> list[LevelPair]:
        means = {level: change.mean() for level, change in moves.by_level.items()}
        pairs = list(combinations(means, 2))
        figures = self.figures([means[b].less(means[a]) for a, b in pairs])
        adjusted = holm(np.array([own.p_value for own in figures])).tolist()
        names = [(a, b, label) for a, b in pairs for label in self.labels]
        return [
            LevelPair(a=a, b=b, class_=label, figures=replace(own, p_value=p_value))
            for (a, b, label), own, p_value in zip(names, figures, adjusted, strict=True)
        ]

    def curves(
        self, lever: Lever, responses: Responses, weights: Array, at: Sequence[float]
    ) -> list[ResponseCurve]:
        """`at` is for a number."""
        points: list[float] | list[str] = list(lever.levels) if lever.levels else list(at)
        base, means = responses.total(weights).mean(), []
        for point in points:
            change = responses.change(None, lever.at(point), weights).mean()
            means.append(base + replace(change, weight=0.0))
        figures, curves = self.figures(means), []
        for position, label in enumerate(self.labels):
            own = figures[position :: len(self.labels)]
            ends = np.array([[row.conf_low for row in own], [row.conf_high for row in own]])
            ends = ends.clip(0, 1) if self.classes else ends
            lower, upper = ends.tolist() if self.probe.covariance and self.probe.has_bands else (None, None)
            predictions = [row.estimate for row in own]
            curves.append(
                ResponseCurve(
                    column=lever.column,
                    class_=label,
                    at=points,
                    prediction=predictions,
                    lower=lower,
                    upper=upper,
                )
            )
        return curves


def _steps(lever: Lever, moves: Moves) -> Iterator[tuple[str | None, str | None, Change]]:
    """Each effect's level, its reference and its mean change."""
    if moves.slope and (moves.others or not moves.by_level):
        yield None, None, moves.slope.mean()
        return
    (reference, first), *others = ((level, change.mean()) for level, change in moves.by_level.items())
    for level, change in others:
        is_comparison = lever.name != lever.column
        yield (
            (lever.name, None, change.less(first))
            if is_comparison
            else (level, reference, change.less(first))
        )


def curve_points(values: Array, weights: Array) -> list[float]:
    """Its own values if they are few, and else an even grid that leaves out the wildest."""
    known = ~np.isnan(values)
    if len(distinct := np.unique(values[known])) <= _CURVE_POINTS:
        return list(distinct.tolist())
    low, high = np.quantile(values[known], _CURVE_REACH, weights=weights[known], method="inverted_cdf")
    if low == high:
        low, high = distinct[[0, -1]]
    return list(np.linspace(low, high, _CURVE_POINTS).tolist())
