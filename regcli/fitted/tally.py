"""What happened to the rows that were predicted or scored."""

from dataclasses import dataclass, field

import numpy as np

from regcli.design.effects import AbsorbedEffect
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import Mergeable
from regcli.tables.block import Block, ReadingTally
from regcli.tables.columns import number_label

Counts = dict[str, int]

_MOST_NAMED_LEVELS = 20


@dataclass
class Tally(Mergeable):
    reading: ReadingTally = field(default_factory=ReadingTally)
    rows: int = 0
    labelled: int = 0
    """It counts the rows that have a target."""
    failed: int = 0
    gaps: Counts = field(default_factory=dict)
    """This and the next five are the causes of failure, by variable or term."""
    undefined: Counts = field(default_factory=dict)
    unseen: dict[str, Counts] = field(default_factory=dict)
    without_effect: dict[str, Counts] = field(default_factory=dict)
    undetermined: Counts = field(default_factory=dict)
    overflow: int = 0
    unsolved: Counts = field(default_factory=dict)
    """The rows that have no single answer, as in --solve-for, by cause."""
    filled: int = 0
    fills: dict[str, Counts] = field(default_factory=dict)
    """For each variable, the levels that were filled in for."""
    outside: int = 0
    beyond: Counts = field(default_factory=dict)
    """For each variable, the rows outside its training range."""
    no_interval: Counts = field(default_factory=dict)
    """It counts, by cause, the rows that have a prediction and no interval."""

    def note_unknown_levels(self, block: Block, name: str, unknown: Array) -> None:
        note(self.gaps, name, np.isnan(block[name]) & unknown)
        if levels := levels_in(block, name, unknown):
            self.unseen[name] = levels


def note(counts: Counts, name: str, rows: Array) -> None:
    if rows.any():
        counts[name] = counts.get(name, 0) + int(np.count_nonzero(rows))


def levels_in(block: Block, name: str, rows: Array) -> Counts:
    return dict.fromkeys(block.take(rows).labels(name)[:_MOST_NAMED_LEVELS], 1) if rows.any() else {}


def effect_levels_in(block: Block, effect: AbsorbedEffect, rows: Array) -> Counts:
    def label(name: str, row: int) -> str:
        value = float(block[name][row])
        return block.levels[name].names[int(value)] if name in block.levels else number_label(value)

    named = np.flatnonzero(rows)[:_MOST_NAMED_LEVELS].tolist()
    return {":".join(label(variable.name, row) for variable in effect.variables): 1 for row in named}
