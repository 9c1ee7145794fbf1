"""From parsed rows to usable ones: gaps are dropped and counted, and impossible values are refused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.errors import DataError
from regcli.core.options.registry import Target
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted, shell_list
from regcli.design.roles import Roles
from regcli.design.variables import Variable, derive, undefined, with_missing_level
from regcli.numerics.arrays import Array
from regcli.tables.block import Block, ReadingTally
from regcli.tables.expression import outlasts_gaps

_GREATEST_FREQUENCY = 1e12
_NOTABLE_LOSS = 0.1
"""If gaps cost more than this share of the rows, the notice compares the rows kept with those lost."""


@dataclass(frozen=True)
class Cleaner:
    roles: Roles
    missing: str | None
    """The value of --missing."""
    methods_by_target: Mapping[Target, str]
    """The kinds of target that are asked for, each with a method that asks for it."""

    def __call__(self, block: Block) -> Block:
        block = derive(block, self.roles.variables)
        check_weights(block, self.roles.steering.get("weights"), self.roles.steering.get("frequency"))
        if np.isnan(block.values.sum()):
            self._refuse_undefined(block)
            block = self._without_gaps(block)
            if self.missing == "impute":
                categories = [name for name in self.roles.features if name in block.levels]
                block = with_missing_level(block, categories)
        self._check_target(block)
        return block

    def _refuse_undefined(self, block: Block) -> None:
        for variable in self.roles.variables:
            if not variable.expression:
                continue
            is_undefined = undefined(block, variable)
            if is_undefined.any():
                way_out = "Mend the row, leave it out with --where, or change the model."
                if variable.bands:
                    way_out = (
                        "It lies in no band. Add include.lowest=TRUE for a value at the outer break, "
                        "add -Inf or Inf to the breaks, or leave it out with --where."
                    )
                row = int(is_undefined.argmax())
                raise block.error(row, f"{variable.name} is undefined for this row. {way_out}")

    def _without_gaps(self, block: Block) -> Block:
        """Drop the rows that have a gap which will not be filled."""
        unfilled = self.roles.vital if self.missing == "impute" else self.roles.variables
        names = list(dict.fromkeys(name for variable in unfilled for name in variable.columns))
        gaps = _costly_gaps(block, names, unfilled)
        is_lost = np.asarray(gaps.any(axis=0))
        if not is_lost.any():
            return block
        if self.missing == "error":
            row = int(is_lost.argmax())
            name = quoted(names[gaps[:, row].argmax()])
            raise block.error(row, f"column {name} has a gap. Fill it, or use --missing drop or impute.")
        targets = block[self.roles.target.name][is_lost]
        frequency = self.roles.steered_by("frequency")
        repeats = np.nan_to_num(block[frequency][is_lost], nan=1) if frequency else np.ones(len(targets))
        gap_counts = (gaps[:, is_lost] @ repeats).tolist()
        tally = replace(
            block.tally,
            dropped=int(repeats.sum()),
            gaps={name: int(count) for name, count in zip(names, gap_counts, strict=True) if count},
            dropped_targets=int(repeats[~np.isnan(targets)].sum()),
            dropped_target_sum=float(np.nan_to_num(targets) @ repeats),
        )
        return replace(block.take(~is_lost), tally=tally)

    def _check_target(self, block: Block) -> None:
        target = self.roles.target
        if self.roles.log_target:
            _refuse(block, target, lambda y: y <= 0, "only positive values have a logarithm")
        if self.roles.target_kind == "proportion":
            _refuse(block, target, lambda y: (y < 0) | (y > 1), "a share of successes lies from 0 to 1")
        if method := self.methods_by_target.get("count"):
            _refuse(block, target, lambda y: y < 0, f"{method} takes no negative values")
        if method := self.methods_by_target.get("positive"):
            _refuse(block, target, lambda y: y <= 0, f"{method} takes only positive values")


def _costly_gaps(block: Block, names: Sequence[str], variables: Sequence[Variable]) -> Array:
    """Mark, as (columns, rows), the gaps that leave one of these variables without a value.

    As in R, a gap costs nothing where it does not matter, as in a > 0 | b > 0 with a positive b.
    """
    gaps = np.isnan(block.values)[[block.positions[name] for name in names]]
    tolerant = {v.name: v for v in variables if v.expression and outlasts_gaps(v.expression)}
    always_needed = {name for v in variables if v.name not in tolerant for name in v.columns}
    for position, name in enumerate(names):
        if name not in always_needed:
            users = [variable.name for variable in tolerant.values() if name in variable.columns]
            gaps[position] &= np.isnan(block.columns(users)).any(axis=0)
    return np.asarray(gaps)


def check_weights(block: Block, weights: Variable | None, frequency: Variable | None) -> None:
    """Refuse impossible weights and frequencies, if the block has those columns."""
    if weights and weights.name in block.positions:
        _refuse(block, weights, lambda values: values < 0, "weights cannot be negative")
    if frequency and frequency.name in block.positions:
        rule = "--frequency takes counts of rows, from 0 to 1e12"
        _refuse(block, frequency, lambda n: (n < 0) | (n > _GREATEST_FREQUENCY) | (n % 1 > 0), rule)


def _refuse(block: Block, variable: Variable, is_wrong: Callable[[Array], Array], rule: str) -> None:
    values = block[variable.name]
    wrong = is_wrong(values)
    if wrong.any():
        row = int(wrong.argmax())
        problem = f"{quoted(variable.name)} is {values[row]:g}, and {rule}."
        raise block.error(row, f"{problem} Mend the row, or change the model.")


def check_enough_rows(source: str, kept: int, tally: ReadingTally, spec: Spec) -> None:
    """Refuse fewer than two rows, or the loss of most rows to gaps unless --missing allows it."""
    loses_most = tally.dropped_targets > kept and spec.columns.missing is None
    if tally.dropped and (kept < 2 or loses_most):
        raise _too_many_gaps(kept, tally)
    if kept < 2:
        condition = " where --where holds" if spec.reading.where else ""
        raise DataError(f"{source} has {counted(kept, 'usable row')}{condition}, and a fit needs at least 2.")


def _too_many_gaps(kept: int, tally: ReadingTally) -> DataError:
    gaps = tally.gaps
    worst = [name for name in sorted(gaps, key=gaps.__getitem__, reverse=True) if gaps[name] > kept / 4]
    exclude = f"--exclude {shell_list(worst)}" if 0 < len(worst) <= 8 else "--exclude"
    other_ways = "or fill the gaps with --missing impute"
    if kept >= 2:
        other_ways = "fill the gaps with --missing impute, or fit the rest with --missing drop"
    how_many = f"Only {kept:,}" if kept else "None"
    return DataError(
        f"{how_many} of {kept + tally.dropped:,} rows have no gaps. Most gaps are in {worst_gaps(gaps)}. "
        f"Leave columns out with {exclude}, {other_ways}."
    )


def worst_gaps(counts: Mapping[str, int]) -> str:
    """List the columns that have the most gaps, each with its count."""
    worst = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return listed((f"{name} ({count:,})" for name, count in worst), 5)


def dropped_notices(tally: ReadingTally, kept: int, target: str, kept_mean: float | None) -> list[Notice]:
    notices = []
    if tally.dropped:
        rows = kept + tally.dropped
        message = f"Dropped {tally.dropped:,} of {rows:,} rows for gaps in {worst_gaps(tally.gaps)}."
        if tally.dropped > _NOTABLE_LOSS * rows and tally.dropped_targets:
            if kept_mean is not None:
                lost_mean = tally.dropped_target_sum / tally.dropped_targets
                message += f" The mean of {target} is {kept_mean:.4g} in the rows kept,"
                message += f" {lost_mean:.4g} in those lost."
            message += " --missing impute keeps them."
        notices.append(Notice("rows-dropped", message))
    if tally.weightless:
        notices.append(Notice("zero-weights", f"Left out {counted(tally.weightless, 'row')} of weight 0."))
    return notices
