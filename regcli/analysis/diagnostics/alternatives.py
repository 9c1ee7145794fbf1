"""Other forms of a model, tried on a sample, so that none is advised unless it helps."""

import math

import numpy as np

from regcli.analysis.diagnostics.residuals import pearson_residuals
from regcli.design.training.dataset import Dataset
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.matrix import with_ones
from regcli.numerics.tolerances import DEPENDENT_LENGTH

_BETTER_LOG_LIKELIHOOD = 2
_SPARE_ROWS = 30
_MOST_CODES = 24
_WIDEST_CODES = 100
_NOTABLE_SHARE = 0.05
_VERY_SURE = 0.001


def logs_fit_better(data: Dataset) -> bool:
    """Make Box and Cox's comparison: the likelihoods of least squares on y and on log(y), in y's units."""
    design = data.design
    if design.log_target or design.offsets or design.target.low <= 0:
        return False
    rows = design.batch(data.sample())
    log_y = np.log(rows.y)
    root_weights = np.sqrt(rows.weigh(np.ones(len(rows))))[:, None]
    terms = with_ones(rows.x) * root_weights
    targets = np.column_stack([rows.y, log_y]) * root_weights
    residuals = targets - terms @ np.linalg.lstsq(terms, targets)[0]
    plain_squares, logged_squares = np.square(residuals).sum(axis=0)
    log_jacobian = -rows.repeat(log_y).sum()
    gain = rows.observations / 2 * np.log(plain_squares / logged_squares) + log_jacobian
    return bool(gain > _BETTER_LOG_LIKELIHOOD)


def numbers_better_as_labels(data: Dataset, solution: Coefficients) -> list[str]:
    """Name the small whole numbers that, as levels, explain enough more of the residuals to lower the BIC."""
    block = data.sample()
    if solution.outputs > 1 or len(block) < 2 * data.width + _SPARE_ROWS:
        return []
    rows = data.design.batch(block)
    residuals, weights = pearson_residuals(solution, rows)
    root_weights = np.sqrt(weights)[:, None]
    basis = np.linalg.qr(with_ones(rows.x) * root_weights).Q
    names = []
    for variable in data.design.numeric:
        values = block[variable.name]
        levels = np.unique(values)
        if variable.expression or not _may_be_codes(levels):
            continue
        indicators = np.where(values[:, None] == levels, root_weights, 0.0)
        indicators -= basis @ (basis.T @ indicators)
        added_df = len(levels) - 2  # the model already has their constant and their slope
        if _explain_much(indicators, residuals, added_df):
            names.append(variable.name)
    return names


def _may_be_codes(levels: Array) -> bool:
    if not 3 <= len(levels) <= _MOST_CODES:
        return False
    return bool((levels == np.round(levels)).all() and np.ptp(levels) <= _WIDEST_CODES)


def _explain_much(columns: Array, residuals: Array, added_df: int) -> bool:
    """Whether new columns explain a notable share of the residuals, by the BIC and by a score test too."""
    explained = columns @ np.linalg.lstsq(columns, residuals, rcond=DEPENDENT_LENGTH)[0]
    share = explained @ explained / (residuals @ residuals)
    statistic = len(residuals) * share
    lowers_bic = statistic > added_df * math.log(len(residuals))
    return bool(share > _NOTABLE_SHARE and lowers_bic and chi_squared_p(statistic, added_df) < _VERY_SURE)
