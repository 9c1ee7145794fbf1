"""The responses of a model that was fitted to each group: every row answers by its own group's model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regcli.analysis.questions.responses import Change, Probe, Responses, Setting, shown, with_setting
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import total
from regcli.tables.block import Block


@dataclass
class GroupedProbe(Probe):
    """It has no covariance, since no fit tells how the groups' errors are related."""

    predictor: GroupedPredictor
    probes: dict[str, Probe]

    def __post_init__(self) -> None:
        self.is_exact = all(probe.is_exact for probe in self.probes.values())

    def on(self, block: Block) -> Responses:
        return _GroupResponses(block, self)


class _Group(NamedTuple):
    rows: Array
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
        positions = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        return [
            _Group(rows, probe.on(self.block.take(rows)))
            for rows, probe in zip(positions, self._probes.values(), strict=False)
            if len(rows)
        ]

    def predict(self, setting: Setting | None) -> Array:
        """The setting may move a row to another group."""
        columns = [column.name for column in self._predictor.columns()]
        block = with_setting(self.block, setting, columns) if setting else self.block
        return self._predictor.predict(block).values

    def change(self, before: Setting | None, after: Setting, weights: Array, per: Any = 1.0) -> Change:
        def change_in(rows: Array, responses: Responses) -> Change:
            if not all(responses.has_level(setting) for setting in (before, after) if setting):
                return _unknown(responses.total(weights[rows]))
            divisors = np.broadcast_to(per, len(weights))[rows]
            return responses.change(before and before.of(rows), after.of(rows), weights[rows], divisors)

        return self._summed(change_in)

    def slope(self, column: str, weights: Array) -> Change:
        return self._summed(lambda rows, responses: responses.slope(column, weights[rows]))

    def total(self, weights: Array) -> Change:
        return Change(weights.sum(), shown(self.predict(None)) @ weights)

    def _summed(self, change_in: Callable[[Array, Responses], Change]) -> Change:
        return total(self._in_all_classes(change_in(*group), group.responses) for group in self._groups)

    def _in_all_classes(self, change: Change, responses: Responses) -> Change:
        """Each group has its own relations among the terms, and may lack some classes."""
        values = (_unknown(change) if change.weight and change.mean().is_undetermined else change).values
        classes, group_classes = self._predictor.classes, responses.design.classes
        if len(group_classes) == len(classes):
            return Change(change.weight, values)
        by_class = np.zeros(len(classes))
        places = [classes.index(label) for label in group_classes]
        by_class[places] = np.r_[-values, values] if len(group_classes) == 2 else values
        return Change(change.weight, shown(by_class))


def _unknown(change: Change) -> Change:
    return Change(change.weight, np.full_like(change.values, np.nan))
