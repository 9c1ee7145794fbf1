"""From parsed rows to usable ones: gaps are dropped and counted, and impossible values are refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted
from regcli.design.roles import Roles
from regcli.design.variables import derive, undefined, with_missing_level
from regcli.reading.block import Block


@dataclass(frozen=True)
class Cleaner:
    roles: Roles
    missing: str | None
    ranges: Mapping[Any, str]
    """The kinds of target that are asked for, each with a method that asks."""

    def __call__(self, block: Block) -> Block:
        roles, tally = self.roles, dict(block.tally)
        weights, frequency = roles.steered_by("weights"), roles.steered_by("frequency")
        # A row that counts for nothing leaves first, so that nothing else in it can stop the fit.
        if weights and not block[weights].all():
            tally["weightless"] = int(np.count_nonzero(block[weights] == 0))
            block = block.take(block[weights] != 0)
        if frequency and not block[frequency].all():
            block = block.take(block[frequency] != 0)
        check_weights(block, weights, frequency)
        block = derive(block, roles.variables)
        if np.isnan(block.values.sum()):
            block = self._without_gaps(block, tally)
        if roles.log_target:
            _refuse(block, roles.target.name, lambda y: y <= 0, "only positive values have a logarithm")
        if method := self.ranges.get("count"):
            _refuse(block, roles.target.name, lambda y: y < 0, f"{method} takes no negative values")
        if method := self.ranges.get("positive"):
            _refuse(block, roles.target.name, lambda y: y <= 0, f"{method} takes only positive values")
        return replace(block, tally=tally)

    def _without_gaps(self, block: Block, tally: dict[str, Any]) -> Block:
        roles = self.roles
        for variable in roles.variables:
            if variable.expression and (rows := undefined(block, variable)).any():
                problem = f"{variable.name} is undefined for this row. Mend the row, or change the formula."
                raise block.error(int(rows.argmax()), problem)
        vital = [roles.target, *roles.steering.values()] if self.missing == "impute" else roles.variables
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
            tally["dropped"] = int(repeats.sum())
            tally["gaps"] = {name: int(count) for name, count in zip(needed, counts, strict=True) if count}
            tally["lost targets"] = np.array([np.nan_to_num(targets), ~np.isnan(targets)]) @ repeats
            block = block.take(~lost)
        if self.missing == "impute":
            block = with_missing_level(block, [name for name in roles.features if name in block.levels])
        return block


def check_weights(block: Block, weights: str | None, frequency: str | None) -> None:
    if weights:
        _refuse(block, weights, lambda values: values < 0, "weights cannot be negative")
    if frequency:
        rule = "--frequency takes counts of rows, from 0 to 1e12"
        _refuse(block, frequency, lambda counts: (counts < 0) | (counts > 1e12) | (counts % 1 > 0), rule)


def _refuse(block: Block, name: str, is_wrong: Callable[[Array], Array], rule: str) -> None:
    wrong = is_wrong(block[name])
    if wrong.any():
        row = int(wrong.argmax())
        raise block.error(
            row, f"{quoted(name)} is {block[name][row]:g}, and {rule}. Mend the row, or change the model."
        )


def worst_gaps(counts: Mapping[str, int]) -> str:
    worst = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return listed((f"{name} ({count:,})" for name, count in worst), 5)


def dropped_notices(tally: dict[str, Any], kept: int, target: str, kept_mean: float | None) -> list[Notice]:
    notices = []
    if dropped := tally.get("dropped", 0):
        message = f"Dropped {dropped:,} of {kept + dropped:,} rows for gaps in {worst_gaps(tally['gaps'])}."
        summed, count = tally["lost targets"]
        if dropped > (kept + dropped) / 10 and count:
            if kept_mean is not None:
                message += (
                    f" The mean of {target} is {kept_mean:.4g} in the rows kept, "
                    f"{summed / count:.4g} in those lost."
                )
            message += " --missing impute keeps them."
        notices.append(Notice("rows-dropped", message))
    if weightless := tally.get("weightless", 0):
        notices.append(Notice("zero-weights", f"Left out {counted(weightless, 'row')} of weight 0."))
    return notices
