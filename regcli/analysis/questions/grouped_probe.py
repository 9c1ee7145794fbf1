"""The responses of a model that was fitted to each group: every row answers by its group's model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.analysis.questions.responses import (
    Change,
    Probe,
    Responses,
    Setting,
    reported_predictions,
    with_setting,
)
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import total
from regcli.tables.block import Block


@dataclass
class GroupedProbe(Probe):
    """A probe for each group. It has no covariance, since no fit tells how the groups' errors are related."""

    predictor: GroupedPredictor
    probes: dict[str, Probe]

    def __post_init__(self) -> None:
        self.is_exact = all(probe.is_exact for probe in self.probes.values())

    def on(self, block: Block) -> Responses:
        return _GroupResponses(block, self)


@dataclass(frozen=True)
class _Group:
    rows: Array
    """The positions of the group's rows in the block."""
    responses: Responses


class _GroupResponses(Responses):
    def __init__(self, block: Block, probe: GroupedProbe) -> None:
        super().__init__(block, probe.predictor.design)
        self._predictor = probe.predictor
        self._probes = probe.probes

    @cached_property
    def _groups(self) -> list[_Group]:
        assert self._predictor.by is not None
        variable = self._predictor.by.variable
        codes = derive(self.block, [variable]).codes(variable.name, list(self._probes))
        rows_by_group = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        return [
            _Group(rows, probe.on(self.block.take(rows)))
            for rows, probe in zip(rows_by_group, self._probes.values(), strict=False)
            if len(rows)
        ]

    def predict(self, setting: Setting | None) -> Array:
        """Predict by the whole model, since the setting may move a row to another group."""
        columns = [column.name for column in self._predictor.columns()]
        block = with_setting(self.block, setting, columns) if setting else self.block
        return self._predictor.predict(block).values

    def change(
        self, before: Setting | None, after: Setting, weights: Array, divisors: Array | float = 1.0
    ) -> Change:
        def change_in(group: _Group) -> Change:
            if not all(group.responses.has_level(setting) for setting in (before, after) if setting):
                return _unknown(group.responses.total(weights[group.rows]))
            return group.responses.change(
                before.for_rows(group.rows) if before else None,
                after.for_rows(group.rows),
                weights[group.rows],
                np.broadcast_to(divisors, len(weights))[group.rows],
            )

        return self._summed(change_in)

    def slope(self, column: str, weights: Array) -> Change:
        return self._summed(lambda group: group.responses.slope(column, weights[group.rows]))

    def total(self, weights: Array) -> Change:
        return Change(weights.sum(), reported_predictions(self.predict(None)) @ weights)

    def _summed(self, change_in: Callable[[_Group], Change]) -> Change:
        return total(self._in_common_terms(change_in(group), group) for group in self._groups)

    def _in_common_terms(self, change: Change, group: _Group) -> Change:
        """Make a group's change fit to be added to the others'.

        Each group has different relations among the terms, and may lack some classes.
        """
        if change.weight and change.mean().is_undetermined:
            change = _unknown(change)
        classes = self._predictor.classes
        group_classes = group.responses.design.classes
        if len(group_classes) == len(classes):
            return Change(change.weight, change.values)
        values = change.values
        if len(group_classes) == 2:  # what the event gains, the other class loses
            values = np.r_[-values, values]
        by_class = np.zeros(len(classes))
        by_class[[classes.index(label) for label in group_classes]] = values
        return Change(change.weight, reported_predictions(by_class))


def _unknown(change: Change) -> Change:
    return Change(change.weight, np.full_like(change.values, np.nan))
