"""The rows of a panel that are in use, with the few numbers that are held for each."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import counted
from regcli.design.effects import AbsorbedEffect
from regcli.design.training.dataset import Dataset
from regcli.design.training.numbering import Numbering, number_rows
from regcli.models.panel.structure import Structure, without_singletons
from regcli.numerics.arrays import Array
from regcli.tables.block import Block

_CAUSES = {
    "singletons": "alone in a level",
    "all-zero": "in levels whose counts are all 0",
    "separated": "of 0 that the terms predict exactly",
}


@dataclass(frozen=True, eq=False)
class PanelRows:
    data: Dataset
    """Its design has the instruments after the terms, and no effects."""
    numberings: dict[str, Numbering]
    """By the effects' labels."""
    y: Array
    offset: Array
    weights: Array
    repeats: Array | None
    removed: dict[str, int] = field(default_factory=dict)
    """Observations, by cause."""

    @staticmethod
    def of(data: Dataset) -> PanelRows:
        design = replace(
            data.design, terms=(*data.design.terms, *(data.design.instruments or ())), effects=None
        )
        numberings = {
            effect.label: number_rows(data, [variable.name for variable in effect.variables])
            for effect in data.design.effects or ()
        }

        def values(block: Block) -> list[Array | None]:
            return [
                design.response(block),
                design.offset(block),
                design.row_weights(block),
                design.repeats(block),
            ]

        y, offset, weights, repeats = (
            None if parts[0] is None else np.concatenate(parts)
            for parts in zip(*data.subset.rows.map(values), strict=True)
        )
        assert y is not None
        offset = np.broadcast_to(0.0, len(y)) if offset is None else offset
        weights = np.ones(len(y)) if weights is None else weights
        return PanelRows(replace(data, design=design), numberings, y, offset, weights, repeats)

    @property
    def observations(self) -> int:
        return len(self.y) if self.repeats is None else int(self.repeats.sum())

    @cached_property
    def labels(self) -> list[str]:
        """In the structure's order."""
        return sorted(self.numberings, key=lambda label: -self.numberings[label].size)

    @cached_property
    def structure(self) -> Structure:
        if self.numberings or not self.data.design.intercept:
            return Structure([self.numberings[label] for label in self.labels])
        return Structure([Numbering(np.zeros(len(self.y), np.int8), np.zeros((1, 1)))])

    def informative(self, are_counts: bool, separated: Array | None = None) -> PanelRows:
        """Without the rows that would be fitted exactly whatever the slopes."""
        start = np.ones(len(self.y), dtype=bool) if separated is None else ~separated
        effects, counts = list(self.numberings.values()), self.y if are_counts else None
        used, alone, zeros = without_singletons(effects, start, self.repeats, counts)
        if used.all():
            return self
        if not used.any():
            raise DataError("The effects fit every row exactly, so nothing is left. Absorb coarser ones.")
        apart = int((~start).sum() if self.repeats is None else self.repeats[~start].sum())
        lost = dict(zip(_CAUSES, (alone, zeros, apart), strict=True))
        return PanelRows(
            replace(self.data, subset=self.data.subset.where(lambda: used, int(used.sum()))),
            {label: numbering.where(used) for label, numbering in self.numberings.items()},
            self.y[used],
            self.offset[used],
            self.weights[used],
            None if self.repeats is None else self.repeats[used],
            {cause: count + self.removed.get(cause, 0) for cause, count in lost.items()},
        )

    def notices(self) -> list[Notice]:
        return [
            Notice(
                cause, f"Left out {counted(count, 'row')} {_CAUSES[cause]}, which cannot inform the slopes."
            )
            for cause, count in self.removed.items()
            if count
        ]

    def fitted(self, effect: AbsorbedEffect, values: Array) -> AbsorbedEffect:
        """With its levels, and these values for them."""
        own, networks = self.labels.index(effect.label), {}
        for pair, sides in self.structure.networks.items():
            if own in pair and sides[0].any():
                networks[self.labels[sum(pair) - own]] = sides[pair.index(own)].astype(float)
        keys = (self.data.training.key(variable.name)[1] for variable in effect.variables)
        variables = (
            replace(v, levels=tuple(key) if key else None)
            for v, key in zip(effect.variables, keys, strict=True)
        )
        return AbsorbedEffect(tuple(variables), self.numberings[effect.label].cells, values, networks)
