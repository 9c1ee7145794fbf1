"""Summaries made while the input is first read, before the levels and the design are known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from regcli.data.subset import MOST_SUMMARISED_PARTS, Partition, Subset, summarise_parts
from regcli.design.design import Design, Factor
from regcli.design.roles import Roles
from regcli.options.spec import Spec
from regcli.reading.block import Block
from regcli.stats.splits import scattered
from regcli.stats.summary import Summary

Need = Literal["summary", "fold summaries", "rows"]


def part_count(roles: Roles, spec: Spec, degree: int, need: Need) -> int:
    """How many summaries can be made while reading: none, one of all the rows, or one for each fold."""
    plain = degree == 1 and roles.formula_terms is None and spec.missing != "impute" and not roles.classifies
    if need == "rows" or not plain or spec.by or spec.test_size or spec.frequency or roles.watched_date:
        return 0
    if need == "summary":
        return 1
    steered = spec.group or spec.fold_column or spec.order_by or spec.scheduler
    shuffled = spec.split == "kfold" or (spec.split is None and not roles.date_feature)
    return spec.k if shuffled and not steered and spec.k <= MOST_SUMMARISED_PARTS else 0


def _raw_design(roles: Roles, levels: dict[str, Any]) -> Design:
    """The variables as they are, with a term for each of the given levels."""
    variables = {
        n: replace(v, levels=tuple(levels[n])) if n in levels else v for n, v in roles.features.items()
    }
    terms = tuple(
        (Factor(name, 1, level),)
        for name, v in variables.items()
        for level in ((None,) if v.levels is None else v.levels)
    )
    return Design(
        roles.columns, variables, terms, roles.target, roles.log_target, weights=roles.steered_by("weights")
    )


def summariser(roles: Roles, parts: int, seed: int) -> Callable[[Block], dict[int, Summary]]:
    categories = [name for name, variable in roles.features.items() if variable.levels is not None]
    fixed = None if categories else _raw_design(roles, {})

    def summarise(block: Block) -> dict[int, Summary]:
        # Each block brings the levels it has; merging pads the others with zeros.
        design = fixed or _raw_design(roles, {name: sorted(block.levels[name].names) for name in categories})
        if parts == 1:
            return {0: design.summary(block)}
        return summarise_parts(
            design, block, scattered(block.index[0], block.index[-1] + 1, parts, seed), False
        )

    return summarise


def adopt(design: Design, whole: Subset, summaries: dict[int, Summary], parts: int) -> None:
    """Restate the first pass's summaries in the design's own terms, and put them where they will be
    sought.
    """
    raw_keys = design.with_variables({name: {"shift": 0.0, "scale": 1.0} for name in design.variables}).keys
    shift, scale = design.affine
    restated = {
        part: replace(summary.select(raw_keys).rescaled(np.r_[shift, 0], np.r_[scale, 1]), keys=design.keys)
        for part, summary in summaries.items()
    }
    if parts == 1:
        whole.summaries.add(restated)
    elif whole.split.is_scattered(whole.count):
        whole.partition = Partition(whole, whole.split)
        whole.partition.summaries.add(restated)
