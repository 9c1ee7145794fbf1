"""The rows of a panel that are in use, with the few numbers that are held for each."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import counted
from regcli.design.effects import AbsorbedEffect
from regcli.design.training.dataset import Dataset
from regcli.design.training.numbering import Numbering, number_rows
from regcli.design.variables import Variable
from regcli.models.panel.structure import Structure
from regcli.numerics.arrays import Array
from regcli.tables.block import Block

_CAUSES = {
    "singletons": "alone in a level",
    "all-zero": "in levels whose counts are all 0",
    "separated": "of 0 that the terms predict exactly",
}
"""Why a row may be left out: the code of the notice, and its words."""


@dataclass(frozen=True, eq=False)
class PanelRows:
    """The arrays have an entry for each row. The columns are not held, and `data` makes them in each pass."""

    data: Dataset
    """Its design has the instruments after the terms, and no effects."""
    numberings: dict[str, Numbering]
    """The rows' levels in each effect, by its label, in the formula's order."""
    y: Array
    offset: Array
    weights: Array
    repeats: Array | None
    removed: dict[str, int] = field(default_factory=dict)
    """The number of observations that were left out for each cause."""

    @staticmethod
    def of(data: Dataset) -> PanelRows:
        terms = (*data.design.terms, *(data.design.instruments or ()))
        design = replace(data.design, terms=terms, effects=None)
        numberings = {
            effect.label: number_rows(data, [variable.name for variable in effect.variables])
            for effect in data.design.effects or ()
        }
        readers = (design.response, design.offset, design.row_weights, design.repeats)

        def read(block: Block) -> list[Array | None]:
            return [reader(block) for reader in readers]

        parts_by_reader = zip(*data.subset.rows.map(read), strict=True)
        y, offset, weights, repeats = (
            None if parts[0] is None else np.concatenate(parts) for parts in parts_by_reader
        )
        assert y is not None
        if offset is None:
            offset = np.broadcast_to(0.0, len(y))
        if weights is None:
            weights = np.ones(len(y))
        return PanelRows(replace(data, design=design), numberings, y, offset, weights, repeats)

    @property
    def observations(self) -> int:
        return len(self.y) if self.repeats is None else int(self.repeats.sum())

    @cached_property
    def labels(self) -> list[str]:
        """Give the effects' labels in the structure's order, which starts with the most levels."""
        return sorted(self.numberings, key=lambda label: -self.numberings[label].size)

    @cached_property
    def structure(self) -> Structure:
        """Give the effects to take out. With none in the formula, an intercept is an effect of one level."""
        if self.data.design.intercept and not self.numberings:
            one_level = Numbering(np.zeros(len(self.y), np.int8), np.zeros((1, 1)))
            return Structure([one_level])
        return Structure([self.numberings[label] for label in self.labels])

    def informative(self, are_counts: bool, separated: Array | None = None) -> PanelRows:
        """Leave out the rows that would be fitted exactly whatever the slopes.

        A level's own value fits an observation that is alone in it, and counts that are all 0. Leaving some
        out can make others so, and the search repeats until it finds none. `separated` marks more rows to
        leave out.
        """
        observations = np.ones(len(self.y)) if self.repeats is None else self.repeats
        is_used = np.ones(len(self.y), dtype=bool)
        removed = Counter(self.removed)

        def leave_out(rows: Array, cause: str) -> None:
            removed[cause] += int(observations[rows & is_used].sum())
            is_used[rows] = False

        def leave_out_levels(values: Array, greatest_sum: int, cause: str) -> None:
            """Leave out each level in which the values of the rows in use sum to no more than this."""
            for effect in self.numberings.values():
                sums = np.bincount(effect.codes, np.where(is_used, values, 0), effect.size)
                is_uninformative = sums <= greatest_sum
                if is_uninformative.any():
                    leave_out(is_uninformative[effect.codes], cause)

        if separated is not None:
            leave_out(separated, "separated")
        while True:
            removed_before = removed.total()
            if are_counts:
                leave_out_levels(self.y, 0, "all-zero")
            leave_out_levels(observations, 1, "singletons")
            if removed.total() == removed_before:
                break

        if is_used.all():
            return self
        if not is_used.any():
            raise DataError("The effects fit every row exactly, so nothing is left. Absorb coarser ones.")
        return self._where(is_used, {cause: removed[cause] for cause in _CAUSES})

    def _where(self, is_used: Array, removed: dict[str, int]) -> PanelRows:
        subset = self.data.subset.where(lambda: is_used, int(np.count_nonzero(is_used)))
        return PanelRows(
            data=replace(self.data, subset=subset),
            numberings={label: numbering.where(is_used) for label, numbering in self.numberings.items()},
            y=self.y[is_used],
            offset=self.offset[is_used],
            weights=self.weights[is_used],
            repeats=None if self.repeats is None else self.repeats[is_used],
            removed=removed,
        )

    def notices(self) -> list[Notice]:
        notices = []
        for cause, count in self.removed.items():
            if count:
                message = (
                    f"Left out {counted(count, 'row')} {_CAUSES[cause]}, which cannot inform the slopes."
                )
                notices.append(Notice(cause, message))
        return notices

    def fitted(self, effect: AbsorbedEffect, values: Array) -> AbsorbedEffect:
        """Return the effect as prediction needs it: with its levels, and these values for them."""
        variables = tuple(self._with_levels(variable) for variable in effect.variables)
        cells = self.numberings[effect.label].cells
        return AbsorbedEffect(variables, cells, values, self._networks_of(effect.label))

    def _with_levels(self, variable: Variable) -> Variable:
        _, levels = self.data.training.key(variable.name)
        return replace(variable, levels=tuple(levels) if levels else None)

    def _networks_of(self, label: str) -> dict[str, Array]:
        """Return each level's network, for every other effect with which this one forms several.

        The sum of two levels' values is known only if they are in the same network.
        """
        by_other_label = {}
        for (first, second), networks in self.structure.networks.items():
            if networks.count == 1:
                continue
            if self.labels[first] == label:
                by_other_label[self.labels[second]] = networks.of_first.astype(float)
            elif self.labels[second] == label:
                by_other_label[self.labels[first]] = networks.of_second.astype(float)
        return by_other_label
