"""Whether one model is a special case of another on the same rows, and the test of the difference."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.questions.made_up import made_up_rows
from regcli.analysis.questions.wald import Combinations, TestableModel
from regcli.analysis.results.questions import ModelTest
from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import METHODS
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.design.terms import INTERCEPT
from regcli.design.variables import Variable, derive
from regcli.fitted.result import FitResult
from regcli.models.covariance import joint_test
from regcli.numerics.arrays import Array
from regcli.numerics.matrix import with_ones
from regcli.numerics.tolerances import DEPENDENT_LENGTH
from regcli.tables.block import Block, Levels
from regcli.tables.columns import number_label

_SAME_SUM = 1e-12
"""Two checksums agree if they differ by under this share of the largest that they could be."""
_SAME_SUM_OF_WEIGHTS = 1e-9
"""The weights' checksums agree if they differ by under this share of their size."""


@dataclass(frozen=True)
class NamedModel:
    name: str
    testable: TestableModel
    result: FitResult

    @property
    def design(self) -> Design:
        return self.testable.design


def nested_test(small: NamedModel, big: NamedModel, largest: NamedModel) -> ModelTest:
    """Test a model against a bigger one, as R's anova does, whose scale is that of the largest model."""
    _check_alike(small, big)
    restriction = _restriction(small.design, big.testable)
    if restriction is None:
        raise _not_nested(small, big)
    df = int(np.count_nonzero(big.testable.is_fitted) - np.count_nonzero(small.testable.is_fitted))
    if df <= 0:
        raise UsageError(f"{big.name} adds nothing to {small.name}, so there is nothing to test.")

    added = _added_terms(small.design, big.design)
    if not _can_compare_deviances(small, big, largest):
        return ModelTest(model=big.name, added=added, by="Wald", joint=restriction.test())
    residual_df = largest.testable.covariance.degrees_of_freedom
    if residual_df is None:  # no scale was estimated
        gain = big.result.metrics["log_likelihood"] - small.result.metrics["log_likelihood"]
        joint = joint_test(2 * gain, df, None)
        return ModelTest(model=big.name, added=added, by="likelihood ratio", joint=joint)
    drop = small.result.metrics["deviance"] - big.result.metrics["deviance"]
    sigma = largest.result.metrics["sigma"]
    if math.isfinite(sigma):
        joint = joint_test(np.divide(drop, sigma**2), df, residual_df)
        return ModelTest(model=big.name, added=added, by="sum of squares", sum_sq=drop, joint=joint)
    joint = joint_test(np.divide(drop, largest.result.metrics["dispersion"]), df, residual_df)
    return ModelTest(model=big.name, added=added, by="deviance", joint=joint)


def _can_compare_deviances(small: NamedModel, big: NamedModel, largest: NamedModel) -> bool:
    """Whether the fits maximised a likelihood whose errors are trusted. Any others need Wald's test."""
    is_penalised = any("penalty" in model.result.params for model in (small, big, largest))
    kinds = [model.result.errors.standard_errors or "" for model in (big, largest)]
    is_model_based = all(kind.startswith(("classical", "quasi")) for kind in kinds)
    return is_model_based and not is_penalised and math.isfinite(big.result.metrics["deviance"])


def _added_terms(small: Design, big: Design) -> list[str]:
    """Name the terms that have more columns in the bigger model."""
    small_widths = _term_widths(small)
    added = [label for label, width in _term_widths(big).items() if width > small_widths.get(label, 0)]
    return [INTERCEPT, *added] if big.intercept and not small.intercept else added


def _term_widths(design: Design) -> dict[str, int]:
    terms = zip(design.terms, design.term_products, strict=True)
    return {term.label: len(products) for term, products in terms}


def _not_nested(small: NamedModel, big: NamedModel) -> UsageError:
    if _restriction(big.design, small.testable) is not None:
        return UsageError(f"{big.name} is nested in {small.name}. Name the smaller model first.")
    big_labels = {term.label for term in big.design.terms}
    lacked = [quoted(term.label) for term in small.design.terms if term.label not in big_labels]
    what = f", which lacks {listed(lacked, 4)}" if lacked else ""
    return UsageError(
        f"{small.name} is not nested in {big.name}{what}. Compare their AICs with regcli show, or their "
        "held-out errors with regcli cv."
    )


def _check_alike(small: NamedModel, big: NamedModel) -> None:
    """Refuse two models that differ in more than their terms."""
    big_aspects = _aspects(big)
    for aspect, value in _aspects(small).items():
        if value != big_aspects[aspect]:
            raise UsageError(
                f"{small.name} and {big.name} have different {aspect}, so neither is a special case of the "
                "other. Set them side by side with regcli show, or compare their errors with regcli score."
            )
    same_count = small.result.n == big.result.n
    if not same_count or not _share_rows(small.design, big.design, small.result.n):
        sizes = "" if same_count else f" ({small.result.n:,} and {big.result.n:,})"
        raise DataError(
            f"{small.name} and {big.name} were fitted to different rows{sizes}. If gaps in a column dropped "
            "some, fit both with a --where that leaves those out, such as --where 'x == x'"
        )


def _aspects(model: NamedModel) -> dict[str, object]:
    """Return what two nested models must have in common, by the words that a refusal uses."""
    result = model.result
    is_ordered = METHODS[result.method].target == "ordered classes"
    return {
        "targets": (model.design.target.name, model.design.log_target),
        "methods": result.method,
        "quantiles": result.params.get("quantile"),
        "orders of classes": model.design.classes if is_ordered else None,
        "weights": result.weights,
        "absorbed effects": {effect.term for effect in result.absorbed or ()},
        "endogenous terms": bool(result.first_stage),
    }


def _share_rows(first: Design, second: Design, count: int) -> bool:
    """Whether two fits to `count` rows agree on the ranges and checksums of the variables that both use."""
    if set(first.classes) != set(second.classes):
        return False
    shared = [name for name in first.variables if name in second.variables]
    pairs = [(first.variables[name], second.variables[name]) for name in shared]
    for variable, twin in [*pairs, (first.target, second.target)]:
        if (variable.levels is None) != (twin.levels is None):  # numbers in one model, labels in the other
            continue
        if not np.allclose([variable.low, variable.high], [twin.low, twin.high], rtol=_SAME_SUM, atol=0):
            return False
        # The checksums are the variable's sum of products with the target, and then its plain sum.
        first_sums = first.checksums.get(variable.name, [])
        second_sums = second.checksums.get(variable.name, [])
        multipliers = (_largest_size(first.target), 1)
        for first_sum, second_sum, multiplier in zip(first_sums, second_sums, multipliers, strict=False):
            if abs(first_sum - second_sum) > _SAME_SUM * count * _largest_size(variable) * multiplier:
                return False
    return _share_weights(first, second)


def _largest_size(variable: Variable) -> float:
    """Bound a variable's absolute values. In checksums, labels count by a hash that is under 2."""
    return max(-variable.low, variable.high) if variable.levels is None else 2.0


def _share_weights(first: Design, second: Design) -> bool:
    if not first.weights or not second.weights:
        return True
    first_sums = first.checksums.get(first.weights.name)
    second_sums = second.checksums.get(second.weights.name)
    if not first_sums or not second_sums:
        return True
    return bool(np.allclose(first_sums, second_sums, rtol=_SAME_SUM_OF_WEIGHTS, atol=0))


def _restriction(small: Design, big: TestableModel) -> Combinations | None:
    """Find what is 0 in the bigger model if the smaller is true. Return None if they are not nested."""
    small_columns = _column_keys(small)
    big_columns = _column_keys(big.design)
    small_offsets = [offset.name for offset in small.offsets]
    big_offsets = [offset.name for offset in big.design.offsets]
    if small_columns <= big_columns and small_offsets == big_offsets:
        is_added = [frozenset(factors) not in small_columns for factors in [(), *big.design.products]]
        return big.of_columns(np.array(is_added))
    return _restriction_by_span(small, big)


def _column_keys(design: Design) -> set[frozenset[object]]:
    """Identify each column of a design's matrix by its factors. The intercept has none."""
    keys: set[frozenset[object]] = {frozenset(factors) for factors in design.products}
    if design.intercept:
        keys.add(frozenset())
    return keys


def _restriction_by_span(small: Design, big: TestableModel) -> Combinations | None:
    """Find the restriction from made-up rows, which show whether the big model's columns span the small's.

    This serves for another reference level, for C(x) in place of x, and for a + b in place of I(a + b).
    """
    small_design = replace(small, effects=None)  # both models absorb the same effects
    big_design = replace(big.design, effects=None)
    block = made_up_rows([big_design, small_design], 100 + 4 * len(big_design.names))
    small_x, small_offset = _matrix_and_offset(small_design, block)
    big_x, big_offset = _matrix_and_offset(big_design, block)
    wanted = np.column_stack([small_x, small_offset - big_offset])
    is_defined = np.isfinite(wanted).all(axis=1) & np.isfinite(big_x).all(axis=1)
    wanted = wanted[is_defined]
    big_x = big_x[is_defined]
    mixing = np.linalg.lstsq(big_x, wanted)[0]
    misfit = np.linalg.norm(wanted - big_x @ mixing, axis=0)
    is_unspanned = misfit > DEPENDENT_LENGTH * np.linalg.norm(wanted, axis=0)
    if len(big_x) <= big_x.shape[1] or is_unspanned.any():
        return None

    # The small model holds the big one's coefficients to: offset_mixing + free_directions @ anything.
    offset_mixing = mixing[:, -1]
    intercept_direction = np.zeros(len(mixing))
    if big.design.effects or not big.design.intercept:  # then there is no intercept to test
        intercept_direction[0] = 1
    free_directions = np.column_stack([mixing[:, :-1], intercept_direction])
    directions, singular_values, _ = np.linalg.svd(free_directions)
    rank = np.count_nonzero(singular_values > DEPENDENT_LENGTH * singular_values[0])
    constraints = directions[:, rank:].T
    outputs_with_slopes = np.unique(big.outputs[big.design_columns > 0])
    restriction = big.shifted.mixed(big.for_each_output(constraints, outputs_with_slopes))
    null_values = np.tile(constraints @ offset_mixing, len(outputs_with_slopes))
    return replace(restriction, values=restriction.values - null_values)


def _matrix_and_offset(design: Design, block: Block) -> tuple[Array, Array]:
    """Build a design's matrix and offset. The first column is the intercept's, and is 0 if it has none."""
    block = block.only(design.needed_columns)
    for name in design.needed_columns:
        if design.columns[name].is_label and name not in block.levels:  # numbers in the other model
            distinct, codes = np.unique(block[name], return_inverse=True)
            block[name][:] = codes
            labels = Levels([number_label(value) for value in distinct.tolist()])
            block = replace(block, levels={**block.levels, name: labels})
    block = derive(block, [*design.features, *design.offsets])
    rows = design.new_rows(block)
    matrix = with_ones(rows.x)
    for variable in design.features:
        if variable.expression and variable.expression[0] in ("factor", "bands"):
            matrix[block.codes(variable.name, variable.levels or ()) < 0] = np.nan  # it has no such level
    if not design.intercept:
        matrix[:, 0] = 0
    offset = np.zeros(len(block)) if rows.offset is None else rows.offset
    return matrix, offset
