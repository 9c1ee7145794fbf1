"""Whether one model is a special case of another on the same rows, and the test of the difference."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.questions.made_up import made_up_rows
from regcli.analysis.questions.wald import Combinations, Tested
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
from regcli.tables.block import Block, Levels
from regcli.tables.columns import number_label

_SAME_SUM = 1e-12
"""Of the largest that the sum could be."""
_SPANNED = 1e-7


@dataclass(frozen=True)
class Named:
    name: str
    tested: Tested
    result: FitResult

    @property
    def design(self) -> Design:
        return self.tested.design


def _check_alike(small: Named, big: Named) -> None:
    aspects: dict[str, Callable[[Named], object]] = {
        "targets": lambda model: (model.design.target.name, model.design.log_target),
        "methods": lambda model: model.result.method,
        "quantiles": lambda model: model.result.params.get("quantile"),
        "orders of classes": lambda model: (
            METHODS[model.result.method].target == "ordered classes" and model.design.classes
        ),
        "weights": lambda model: model.result.weights,
        "absorbed effects": lambda model: {effect.term for effect in model.result.absorbed or ()},
        "endogenous terms": lambda model: bool(model.result.first_stage),
    }
    for aspect, of in aspects.items():
        if of(small) != of(big):
            raise UsageError(
                f"{small.name} and {big.name} have different {aspect}, so neither is a special case of the "
                "other. Set them side by side with regcli show, or compare their errors with regcli score."
            )
    if not _share_rows(small, big):
        sizes = f" ({small.result.n:,} and {big.result.n:,})" if small.result.n != big.result.n else ""
        raise DataError(
            f"{small.name} and {big.name} were fitted to different rows{sizes}. If gaps in a column dropped "
            "some, fit both with a --where that leaves those out, such as --where 'x == x'"
        )


def _share_rows(small: Named, big: Named) -> bool:
    first, second, count = small.design, big.design, small.result.n
    if count != big.result.n or set(first.classes) != set(second.classes):
        return False

    def size(variable: Variable) -> float:
        return max(-variable.low, variable.high) if variable.levels is None else 2.0

    pairs = [(v, second.variables[name]) for name, v in first.variables.items() if name in second.variables]
    for own, other in [*pairs, (first.target, second.target)]:
        if (own.levels is None) != (other.levels is None):
            continue
        if not np.allclose([own.low, own.high], [other.low, other.high], _SAME_SUM, 0):
            return False
        sums = first.checksums.get(own.name, []), second.checksums.get(own.name, [])
        for a, b, unit in zip(*sums, (size(first.target), 1), strict=False):
            if abs(a - b) > _SAME_SUM * count * size(own) * unit:
                return False
    weights = [
        design.checksums.get(design.weights.name) if design.weights else None for design in (first, second)
    ]
    return not all(weights) or bool(np.allclose(weights[0] or 0, weights[1] or 0, 1e3 * _SAME_SUM, 0))


def _matrix(design: Design, block: Block) -> tuple[Array, Array]:
    """With the intercept's column, which is 0 if it has none; and the offset."""
    block = block.only(design.needed_columns)
    for name in design.needed_columns:
        if design.columns[name].is_label and name not in block.levels:  # numbers in the other model
            distinct, block[name][:] = np.unique(block[name], return_inverse=True)
            block = replace(
                block, levels={**block.levels, name: Levels(list(map(number_label, distinct.tolist())))}
            )
    rows = design.new_rows(derive(block, [*design.features, *design.offsets]))
    matrix = with_ones(rows.x)
    matrix[:, 0] = design.intercept
    return matrix, np.zeros(len(block)) if rows.offset is None else rows.offset


def _restriction(small: Design, big: Tested) -> Combinations | None:
    """What is 0 in the bigger model if the smaller is true; None if they are not nested."""
    design, small = replace(big.design, effects=None), replace(small, effects=None)  # both have the same
    own, wider = ([*([()] if d.intercept else []), *map(frozenset, d.products)] for d in (small, design))
    if set(own) <= set(wider) and [v.name for v in small.offsets] == [v.name for v in design.offsets]:
        shared = set(own)
        return big.of_columns(np.array([key not in shared for key in [(), *map(frozenset, design.products)]]))
    # Another reference level, C(x) for x, or I(a + b) for a + b: made-up rows show what spans what.
    block = made_up_rows([design, small], 100 + 4 * len(design.names))
    (narrow, narrow_offset), (wide, wide_offset) = _matrix(small, block), _matrix(design, block)
    wanted = np.column_stack([narrow, narrow_offset - wide_offset])
    defined = np.isfinite(wanted).all(axis=1) & np.isfinite(wide).all(axis=1)
    wanted, wide = wanted[defined], wide[defined]
    mixing = np.linalg.lstsq(wide, wanted)[0]
    misfit = np.linalg.norm(wanted - wide @ mixing, axis=0)
    if len(wide) <= wide.shape[1] or (misfit > _SPANNED * np.linalg.norm(wanted, axis=0)).any():
        return None
    free = np.column_stack(
        [mixing[:, :-1], np.eye(len(mixing))[:, :1] * (bool(big.design.effects) or not design.intercept)]
    )
    directions, sizes, _ = np.linalg.svd(free)
    constraints = directions[:, np.count_nonzero(sizes > _SPANNED * sizes[0]) :].T
    outputs = np.array([place.output for place in big.places])
    rows = np.array([place.row for place in big.places])
    with_slopes = np.unique(outputs[np.nonzero(rows)])
    weights = np.vstack([constraints[:, rows] * (outputs == output) for output in with_slopes])
    found = big.shifted.mixed(weights)
    return replace(found, values=found.values - np.tile(constraints @ mixing[:, -1], len(with_slopes)))


def compared(small: Named, big: Named, largest: Named) -> ModelTest:
    """As R's anova, whose scale is the largest model's. Other errors than a likelihood's get Wald's test."""
    _check_alike(small, big)
    restriction = _restriction(small.design, big.tested)
    count = int(big.tested.is_fitted.sum() - small.tested.is_fitted.sum())
    labels = [[term.label for term in model.design.terms] for model in (small, big)]
    if restriction is None or count <= 0:
        raise _not_nested(small, big, [label for label in labels[0] if label not in labels[1]], restriction)
    added, covariance = _added(small.design, big.design), largest.tested.covariance
    before, after, scale = small.result.metrics, big.result.metrics, largest.result.metrics
    kinds = {model.result.errors.standard_errors for model in (big, largest)}
    is_penalised = any("penalty" in model.result.params for model in (small, big, largest))
    is_model_based = all(kind and kind.startswith(("classical", "quasi")) for kind in kinds)
    if is_penalised or not is_model_based or not math.isfinite(after["deviance"]):
        return ModelTest(model=big.name, added=added, by="Wald", joint=restriction.test())
    if covariance.degrees_of_freedom is None:
        ratio = 2 * (after["log_likelihood"] - before["log_likelihood"])
        return ModelTest(
            model=big.name, added=added, by="likelihood ratio", joint=joint_test(ratio, count, None)
        )
    drop, is_squares = before["deviance"] - after["deviance"], math.isfinite(scale["sigma"])
    dispersion = np.float64(scale["sigma"] ** 2 if is_squares else scale["dispersion"])
    joint = joint_test(drop / dispersion, count, covariance.degrees_of_freedom)
    by, sum_sq = ("sum of squares", drop) if is_squares else ("deviance", None)
    return ModelTest(model=big.name, added=added, by=by, sum_sq=sum_sq, joint=joint)


def _added(small: Design, big: Design) -> list[str]:
    sizes = {term.label: len(own) for term, own in zip(small.terms, small.term_products, strict=True)}
    terms = zip(big.terms, big.term_products, strict=True)
    added = [term.label for term, own in terms if len(own) > sizes.get(term.label, 0)]
    return [INTERCEPT, *added] if big.intercept and not small.intercept else added


def _not_nested(small: Named, big: Named, lacked: list[str], restriction: Combinations | None) -> UsageError:
    if restriction is not None:
        return UsageError(f"{big.name} adds nothing to {small.name}, so there is nothing to test.")
    if _restriction(big.design, small.tested) is not None:
        return UsageError(f"{big.name} is nested in {small.name}. Name the smaller model first.")
    what = f", which lacks {listed(map(quoted, lacked), 4)}" if lacked else ""
    return UsageError(
        f"{small.name} is not nested in {big.name}{what}. Compare their AICs with regcli show, or their "
        "held-out errors with regcli cv."
    )
