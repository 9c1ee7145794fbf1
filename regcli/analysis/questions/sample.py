"""The rows that an average counts, and their weights."""

import numpy as np

from regcli.design.design import Design
from regcli.design.training.cleaning import check_weights
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.predictor import with_weights
from regcli.fitted.tally import Tally, note
from regcli.numerics.arrays import Array
from regcli.tables.block import Block


def weights_of(design: Design, block: Block) -> Array:
    """Return what each row counts for: its trials or weight, times its frequency."""
    weights = design.row_weights(block)
    return np.ones(len(block)) if weights is None else weights


def counted_rows(predictor: GroupedPredictor, block: Block) -> tuple[Block, Tally]:
    """Keep the rows that can be predicted and have some weight. As in a fit, one of weight 0 is no row."""
    design = predictor.design
    block = with_weights(block, design)
    check_weights(block, design.weights, design.frequency)
    is_weightless = weights_of(design, block) == 0
    if is_weightless.any():
        block = block.take(~is_weightless)
    usable, tally = predictor.usable(block)
    for variable in (design.weights, design.frequency):
        if variable and variable.name in block.positions:
            gaps = np.isnan(block[variable.name])
            note(tally.gaps, variable.name, gaps)
            usable &= ~gaps
    tally.failed = int(np.count_nonzero(~usable))
    if not usable.all():
        block = block.take(usable)
    return block, tally
