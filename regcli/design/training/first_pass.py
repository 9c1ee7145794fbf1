"""Summaries made while the input is first read, before the levels and the design are known."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from regcli.core import limits
from regcli.core.options.spec import Spec
from regcli.design.design import Design
from regcli.design.roles import Roles
from regcli.design.terms import Indicators, Powers, Term
from regcli.design.training.split import FEWEST_SCATTERED_ROWS, Split
from regcli.design.training.summaries import ByPart, Summariser
from regcli.numerics.splits import scattered
from regcli.tables.block import Block

Need = Literal["summary", "fold summaries", "rows"]
"""What the models to be fitted work from."""


def part_count(roles: Roles, spec: Spec, degree: int, need: Need, expected_rows: float) -> int:
    """Say how many summaries can be made while reading: none, one of all the rows, or one for each fold."""
    asked = spec.columns
    if need == "rows" or asked.by or asked.frequency or spec.validation.test_size or roles.watched_date:
        return 0
    # Powers, interactions, fills and classes all depend on what the pass has yet to learn.
    if degree != 1 or roles.formula_terms is not None or asked.missing == "impute" or roles.classifies:
        return 0
    if roles.scaled:
        return 0
    if len(roles.features) > min(expected_rows, limits.TERMS):  # the rows are then the smaller summary
        return 0
    if need == "summary":
        return 1
    split = Split.planned(spec, roles, FEWEST_SCATTERED_ROWS, sorted_by=None)
    return split.k if split.is_scattered(FEWEST_SCATTERED_ROWS) and not spec.reading.scheduler else 0


def summariser(roles: Roles, parts: int, seed: int) -> Callable[[Block], ByPart]:
    """Return the function that summarises a block's variables as they are, in so many parts."""
    categories = [name for name, variable in roles.features.items() if variable.levels is not None]
    of_numbers = None if categories else Summariser(_raw_design(roles, {}))

    def of_levels_in(block: Block) -> Summariser:
        # Each block brings the levels that it has; merging pads the others with zeros.
        levels = {name: tuple(sorted(block.levels[name].names)) for name in categories}
        return Summariser(_raw_design(roles, levels))

    def summarise(block: Block) -> ByPart:
        raw = of_numbers or of_levels_in(block)
        if parts == 1:
            return {0: raw.of(block)}
        return raw.by_part(block, scattered(block.index[0], block.index[-1] + 1, parts, seed))

    return summarise


def _raw_design(roles: Roles, levels: Mapping[str, tuple[str, ...]]) -> Design:
    """Make a design with no shifts or scales, and a column for each of the given levels."""
    features = []
    terms = []
    for name, variable in roles.features.items():
        if name in levels:
            features.append(replace(variable, levels=levels[name]))
            terms.append(Term((Indicators(name, levels[name]),)))
        else:
            features.append(variable)
            terms.append(Term((Powers(name, (1,)),)))
    return Design(
        inputs=(),
        features=tuple(features),
        terms=tuple(terms),
        target=roles.target,
        log_target=roles.log_target,
        weights=roles.steering.get("weights"),
        offsets=tuple(roles.offsets),
    )


def restated(summaries: ByPart, design: Design) -> ByPart:
    """Restate the first pass's summaries in the design's shifted and scaled columns."""
    raw_design = design.with_variables({name: {"shift": 0.0, "scale": 1.0} for name in design.variables})
    column_shifts, column_scales = design.affine
    shifts = np.r_[column_shifts, 0]  # the target stays as it is
    scales = np.r_[column_scales, 1]
    return {
        part: replace(summary.select(raw_design.keys).rescaled(shifts, scales), keys=design.keys)
        for part, summary in summaries.items()
    }
