"""Summaries made while the input is first read, before the levels and the design are known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from regcli.core import limits
from regcli.core.options.spec import Spec
from regcli.design.design import Design
from regcli.design.roles import Roles
from regcli.design.terms import Indicators, Powers, Term
from regcli.design.training.folds import ByPart, summarise_parts
from regcli.design.training.split import FEWEST_SCATTERED_ROWS, Split
from regcli.numerics.splits import scattered
from regcli.tables.block import Block

Need = Literal["summary", "fold summaries", "rows"]


def part_count(roles: Roles, spec: Spec, degree: int, need: Need, expected_rows: float) -> int:
    """How many summaries can be made while reading: none, one of all the rows, or one for each fold."""
    asked = spec.columns
    is_plain = (
        degree == 1 and roles.formula_terms is None and asked.missing != "impute" and not roles.classifies
    )
    needs_rows = asked.by or asked.frequency or spec.validation.test_size or roles.watched_date
    is_wide = len(roles.features) > min(expected_rows, limits.TERMS)  # the rows are then the smaller summary
    if need == "rows" or not is_plain or needs_rows or is_wide:
        return 0
    if need == "summary":
        return 1
    split = Split.planned(spec, roles, FEWEST_SCATTERED_ROWS, sorted_by=None)
    return split.k if split.is_scattered(FEWEST_SCATTERED_ROWS) and not spec.reading.scheduler else 0


def _raw_design(roles: Roles, levels: dict[str, tuple[str, ...]]) -> Design:
    """The variables as they are, with a column for each of the given levels."""
    features = (replace(v, levels=levels[n]) if n in levels else v for n, v in roles.features.items())
    encodings = (Indicators(n, levels[n]) if n in levels else Powers(n, (1,)) for n in roles.features)
    return Design(
        (),
        tuple(features),
        tuple(Term((encoding,)) for encoding in encodings),
        roles.target,
        roles.log_target,
        weights=roles.steering.get("weights"),
        offsets=tuple(roles.offsets),
    )


def summariser(roles: Roles, parts: int, seed: int) -> Callable[[Block], ByPart]:
    categories = [name for name, variable in roles.features.items() if variable.levels is not None]
    fixed = None if categories else _raw_design(roles, {})

    def summarise(block: Block) -> ByPart:
        # Each block brings the levels it has; merging pads the others with zeros.
        design = fixed or _raw_design(roles, {n: tuple(sorted(block.levels[n].names)) for n in categories})
        if parts == 1:
            return {0: design.summary(block)}
        return summarise_parts(
            design, block, scattered(block.index[0], block.index[-1] + 1, parts, seed), False
        )

    return summarise


def restated(summaries: ByPart, design: Design) -> ByPart:
    """The first pass's summaries, in the design's own shifted and scaled columns."""
    raw_keys = design.with_variables({name: {"shift": 0.0, "scale": 1.0} for name in design.variables}).keys
    shift, scale = design.affine
    return {
        part: replace(summary.select(raw_keys).rescaled(np.r_[shift, 0], np.r_[scale, 1]), keys=design.keys)
        for part, summary in summaries.items()
    }
