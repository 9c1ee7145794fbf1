"""The ways in which a model's columns can be moved, and what each move does to some rows' predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regcli.analysis.questions.made_up import levels_of, made_up_rows
from regcli.analysis.questions.responses import Change, Probe, Responses, Setting
from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.design.variables import TRUTHS
from regcli.fitted.groups import GroupedPredictor
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block, Levels
from regcli.tables.expression import CONDITIONS

MOST_LEVELS = 100
"""Each level costs a pass over the rows, unless its effect is the same in all; and their pairs are many."""
_ZERO_AND_ONE = ("0", "1")


@dataclass(frozen=True)
class Lever:
    """One way to move a column: along its numbers, between its levels, or across a comparison."""

    column: str
    name: str
    """The name of what moves: the column, or the comparison."""
    levels: tuple[str, ...] | None
    """The levels to move between. A number has None."""
    is_labelled: bool = False
    """Whether its levels are read as labels, rather than as numbers."""
    span: tuple[float, float] | None = None
    """A number's range in training, if the model saved it."""

    @property
    def is_comparison(self) -> bool:
        return self.name != self.column

    @property
    def may_be_binary(self) -> bool:
        """Whether it is a number that ran from 0 to 1 in training, and so may be just a yes or a no."""
        return self.span == (0, 1)

    @property
    def has_too_many_levels(self) -> bool:
        return len(self.levels or ()) > MOST_LEVELS

    def non_binary_rows(self, block: Block) -> int:
        """Count the rows that show a number which may be binary to be more than that."""
        if not self.may_be_binary:
            return 0
        values = block[self.column]
        return int(np.count_nonzero(np.abs(values * (values - 1)) > 0))

    def at(self, value: str | float) -> Setting:
        """Set every row to one level or number."""
        if self.is_labelled:
            return Setting(self.column, self.name, 0.0, Levels([str(value)]), str(value))
        return Setting(self.column, self.name, float(value), level=str(value) if self.levels else None)


def levers_of(predictor: GroupedPredictor) -> list[Lever]:
    design = predictor.design
    group_designs = [group.design for group in predictor.groups.values()]
    comparisons = [variable for variable in design.numeric if _is_comparison(variable.expression)]
    numbers = [variable for variable in (*design.numeric, *design.offsets) if variable not in comparisons]
    numeric_columns = {column for variable in numbers for column in variable.columns}

    levers = []
    for column in design.needed_columns:
        is_label = design.columns[column].is_label
        if levels_of(design, column) is not None:
            levels = [level for group in group_designs for level in levels_of(group, column) or ()]
            levers.append(Lever(column, column, tuple(dict.fromkeys(levels)), is_label))
        elif column in numeric_columns and not is_label:
            ends = [end for group in group_designs for end in group.range_of(column) or ()]
            span = (min(ends), max(ends)) if ends else None
            levers.append(Lever(column, column, None, span=span))
    for variable in design.features:
        if variable.expression and variable.is_computed_category and len(variable.levels or ()) > 1:
            computed_levels = TRUTHS if variable.expression[0] == "truth" else variable.levels
            levers.append(Lever(variable.columns[0], variable.name, computed_levels, is_labelled=True))
    levers += [Lever(variable.columns[0], variable.name, _ZERO_AND_ONE) for variable in comparisons]
    # An absorbed column is allowed for, and not asked about: its effect has no standard error.
    return [lever for lever in levers if lever.column not in design.absorbed_columns]


def _is_comparison(expression: Expression | None) -> bool:
    """Whether a numeric variable is a comparison, which a curve takes as 0 or 1."""
    match expression:
        case ["is", *_] | ["-", ["number", 1], ["is", *_]]:
            return True
    return expression is not None and expression[0] in CONDITIONS


@dataclass(frozen=True)
class Moves(Mergeable):
    """What a lever does to the predictions of some rows."""

    by_level: dict[str, Change]
    """The change from the first level to each. A number that may be binary has the levels 0 and 1."""
    slope: Change | None = None
    non_binary_rows: int = 0


def moves_of(lever: Lever, responses: Responses, weights: Array) -> Moves:
    levels = _ZERO_AND_ONE if lever.may_be_binary else lever.levels or ()
    by_level = {level: responses.change(lever.at(levels[0]), lever.at(level), weights) for level in levels}
    if lever.levels is not None:
        return Moves(by_level)
    return Moves(by_level, responses.slope(lever.column, weights), lever.non_binary_rows(responses.block))


def constant_moves(probe: Probe, levers: Sequence[Lever], design: Design) -> dict[Lever, Moves]:
    """Work out, on one made-up row, the moves of the levers whose effect is the same in every row."""
    constant = [lever for lever in levers if probe.is_constant(lever.column)]
    if not constant:
        return {}
    responses = probe.on(made_up_rows([design], 1))
    return {lever: moves_of(lever, responses, np.ones(1)) for lever in constant}
