"""From parsed rows to usable ones: gaps are dropped and counted, and impossible values are refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.options.registry import Target
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted
from regcli.design.roles import Roles
from regcli.design.variables import Variable, derive, undefined, with_missing_level
from regcli.numerics.arrays import Array
from regcli.tables.block import Block, ReadingTally

_MOST_FREQUENT = 1e12
_NOTABLE_LOSS = 0.1


@dataclass(frozen=True)
class Cleaner:
    roles: Roles
    missing: str | None
    ranges: Mapping[Target, str]
    """The kinds of target that are asked for, each with a method that asks."""

    def __call__(self, block: Block) -> Block:
        roles, tally = self.roles, replace(block.tally)
        weights, frequency = roles.steering.get("weights"), roles.steering.get("frequency")
        block = derive(block, roles.variables)
        check_weights(block, weights, frequency)
        if np.isnan(block.values.sum()):
            block = self._without_gaps(block, tally)
        self._check_target(block)
        return replace(block, tally=tally)

    def _check_target(self, block: Block) -> None:
        target = self.roles.target
        if self.roles.log_target:
            _refuse(block, target, lambda y: y <= 0, "only positive values have a logarithm")
        if self.roles.target_kind == "proportion":
            _refuse(block, target, lambda y: (y < 0) | (y > 1), "a share of successes lies from 0 to 1")
        if method := self.ranges.get("count"):
            _refuse(block, target, lambda y: y < 0, f"{method} takes no negative values")
        if method := self.ranges.get("positive"):
            _refuse(block, target, lambda y: y <= 0, f"{method} takes only positive values")

    def _without_gaps(self, block: Block, tally: ReadingTally) -> Block:
        roles = self.roles
        for variable in roles.variables:
            if variable.expression and (rows := undefined(block, variable)).any():
                way_out = "Mend the row, leave it out with --where, or change the model."
                raise block.error(int(rows.argmax()), f"{variable.name} is undefined for this row. {way_out}")
        vital = roles.vital if self.missing == "impute" else roles.variables
        needed = list(dict.fromkeys(name for variable in vital for name in variable.columns))
        gaps = np.isnan(block.values)[[block.positions[name] for name in needed]]
        lost = np.asarray(gaps.any(axis=0))
        if lost.any():
            if self.missing == "error":
                row = int(lost.argmax())
                name = quoted(needed[gaps[:, row].argmax()])
                raise block.error(row, f"column {name} has a gap. Fill it, or use --missing drop or impute.")
            frequency, targets = roles.steered_by("frequency"), block[roles.target.name][lost]
            repeats = np.nan_to_num(block[frequency][lost], nan=1) if frequency else np.ones(len(targets))
            counts = (gaps[:, lost] @ repeats).tolist()
            tally.dropped = int(repeats.sum())
            tally.gaps = {name: int(count) for name, count in zip(needed, counts, strict=True) if count}
            tally.dropped_targets = int(~np.isnan(targets) @ repeats)
            tally.dropped_target_sum = float(np.nan_to_num(targets) @ repeats)
            block = block.take(~lost)
        if self.missing == "impute":
            block = with_missing_level(block, [name for name in roles.features if name in block.levels])
        return block


def check_weights(block: Block, weights: Variable | None, frequency: Variable | None) -> None:
    """Of those that were read."""
    if weights and weights.name in block.positions:
        _refuse(block, weights, lambda values: values < 0, "weights cannot be negative")
    if frequency and frequency.name in block.positions:
        rule = "--frequency takes counts of rows, from 0 to 1e12"
        _refuse(block, frequency, lambda n: (n < 0) | (n > _MOST_FREQUENT) | (n % 1 > 0), rule)


def _refuse(block: Block, variable: Variable, is_wrong: Callable[[Array], Array], rule: str) -> None:
    values = block[variable.name]
    wrong = is_wrong(values)
    if wrong.any():
        row = int(wrong.argmax())
        problem = f"{quoted(variable.name)} is {values[row]:g}, and {rule}."
        raise block.error(row, f"{problem} Mend the row, or change the model.")


def worst_gaps(counts: Mapping[str, int]) -> str:
    worst = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return listed((f"{name} ({count:,})" for name, count in worst), 5)


def dropped_notices(tally: ReadingTally, kept: int, target: str, kept_mean: float | None) -> list[Notice]:
    notices = []
    if tally.dropped:
        rows = kept + tally.dropped
        message = f"Dropped {tally.dropped:,} of {rows:,} rows for gaps in {worst_gaps(tally.gaps)}."
        if tally.dropped > _NOTABLE_LOSS * rows and tally.dropped_targets:
            if kept_mean is not None:
                message += (
                    f" The mean of {target} is {kept_mean:.4g} in the rows kept, "
                    f"{tally.dropped_target_sum / tally.dropped_targets:.4g} in those lost."
                )
            message += " --missing impute keeps them."
        notices.append(Notice("rows-dropped", message))
    if tally.weightless:
        notices.append(Notice("zero-weights", f"Left out {counted(tally.weightless, 'row')} of weight 0."))
    return notices
