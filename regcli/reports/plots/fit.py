"""How a fit meets its training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from regcli.analysis.final_fit import FinalFit
from regcli.core.options.registry import Trait
from regcli.core.plot import Axis, Plot, Series
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import FitResult
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, or_one
from regcli.reports.plots.along import Along
from regcli.reports.plots.losses import descent_plots
from regcli.reports.plots.parts import MOST_LINES, guide, line, scatter
from regcli.reports.words import fit_caption
from regcli.tables.block import Block

_MOST_LOCAL_POINTS = 1000
"""A local method predicts no more rows than this for a plot, since each takes a pass over its rows."""
_MOST_ROC_CORNERS = 300


@dataclass(frozen=True)
class _LevelRows:
    """The rows at one level of a category. The level's number gives them their colour."""

    number: int
    level: str
    block: Block


def _by_level(block: Block, column: str, levels: Sequence[str]) -> list[_LevelRows]:
    """Split the rows by a column, leaving out the levels that none of them has."""
    codes = block.codes(column, levels)
    return [
        _LevelRows(number, level, block.take(codes == number))
        for number, level in enumerate(levels)
        if number in codes
    ]


def final_plots(final: FinalFit, tested: Block | None = None) -> list[Plot]:
    """Plot the fit, the descent of a named solver, and any diagnostics. `tested` has some held-out rows."""
    estimator = final.estimator
    solution = final.predictor.solution
    plots = [_fit_plot(final, tested)]
    if final.run and estimator.spec.solving.solver != "auto":
        plots += descent_plots({"": final.run}, estimator.spec, estimator.data.design)
    if estimator.spec.inference.diagnose and isinstance(solution, Coefficients) and solution.outputs == 1:
        plots += _residual_plots(estimator.data, solution)
    return plots


def _fit_plot(final: FinalFit, tested: Block | None) -> Plot:
    """Draw the fitted curve, if that shows the whole model. Else compare predictions with the target."""
    predictor = final.predictor
    design = predictor.design
    block = final.estimator.data.sample()
    if along := Along.of(design, with_category=True):
        return _curves_over_rows(along, final, block, tested)
    if final.estimator.method.has(Trait.LOCAL):
        block = block.take(slice(None, None, 1 + len(block) // _MOST_LOCAL_POINTS))
    predicted = predictor.predict(block).values
    if design.classes:
        return _roc_plot(predicted, design.response(block), design.classes)
    plot = _agreement_plot(design, [scatter(block[design.target.name], predicted[0])])
    return replace(plot, caption=fit_caption(predictor, final.result))


def _curves_over_rows(along: Along, final: FinalFit, block: Block, tested: Block | None) -> Plot:
    predictor = final.predictor
    design = predictor.design
    sigma = final.result.metrics["sigma"]
    coverage = final.result.level
    x = block[along.column]
    rows: list[Series] = []
    curves: list[Series] = []
    if along.category is None:
        rows += along.rows(block, sigma=sigma)
        curves.append(along.curve(predictor, x, band=coverage))
    else:
        for part in _by_level(block, along.category, design.maker.categories[along.category]):
            rows += along.rows(part.block, part.number, sigma)
            curve = along.curve(predictor, part.block[along.column], part.level, part.level, band=coverage)
            curves.append(replace(curve, colour=part.number))
    rows += along.test_rows(tested)
    plot = along.plot(f"{design.target.name} and the fit", x, rows, curves)
    return replace(plot, caption=fit_caption(predictor, final.result) + _band_caption(curves, coverage))


def _band_caption(curves: Sequence[Series], coverage: float) -> str:
    return f"; {100 * coverage:g}% confidence shaded" if any(curve.band for curve in curves) else ""


def group_plots(data: Dataset, predictor: GroupedPredictor, result: FitResult) -> list[Plot]:
    """Draw each group's curve, if that shows the whole model. Else compare predictions with the target."""
    assert predictor.by is not None
    assert result.groups is not None
    by = predictor.by.variable.name
    target = data.design.target.name

    def coloured_groups(block: Block) -> list[_LevelRows]:
        return _by_level(block, by, list(predictor.groups)) if len(predictor.groups) <= MOST_LINES else []

    def cloud(block: Block, label: str = "", colour: int | None = None) -> Series:
        return scatter(block[target], predictor.predict(block).values[0], label, colour)

    block = data.sample()
    groups = coloured_groups(block)
    if groups and (along := Along.of(data.design)):
        rows: list[Series] = []
        curves: list[Series] = []
        for group in groups:
            rows += along.rows(group.block, group.number, result.groups[group.number].metrics["sigma"])
            x = group.block[along.column]
            curve = along.curve(predictor.groups[group.level], x, group.level, band=result.level)
            curves.append(replace(curve, colour=group.number))
        plot = along.plot(f"{target} by {by}", block[along.column], rows, curves)
        return [replace(plot, caption=f"n = {result.n:,}{_band_caption(curves, result.level)}")]
    if data.classes:
        return []
    block = data.subset.sample
    clouds = [cloud(group.block, group.level, group.number) for group in coloured_groups(block)]
    return [_agreement_plot(data.design, clouds or [cloud(block)])]


def _agreement_plot(design: Design, clouds: list[Series]) -> Plot:
    """Plot predicted against actual values, with the line on which they would agree."""
    actual = [value for cloud in clouds for value in cloud.x]
    ends = [min(actual, default=np.nan), max(actual, default=np.nan)]
    x_axis = Axis(f"actual {design.target.name}", log=design.log_target)
    y_axis = Axis("predicted", log=design.log_target)
    return Plot("Predicted against actual", x_axis, y_axis, [*clouds, guide(ends, ends)])


def _roc_plot(probabilities: Array, y: Array, classes: Sequence[str]) -> Plot:
    """Plot the ROC curve of the event, or of each class against the rest.

    `probabilities` is (classes, rows), and `y` has the number of each row's class.
    """
    labels = {1: ""} if len(classes) == 2 else dict(enumerate(classes[:MOST_LINES]))
    curves = [_roc_curve(probabilities[number], y == number, label) for number, label in labels.items()]
    chance = guide([0, 0.5, 1], [0, 0.5, 1])
    return Plot("ROC curve", Axis("false positive rate"), Axis("true positive rate"), [*curves, chance])


def _roc_curve(scores: Array, is_event: Array, label: str) -> Series:
    order = np.argsort(-scores, kind="stable")
    # Rows with tied scores pass a threshold together, so only the last of them makes a corner.
    corners = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    corners = np.r_[corners[:: 1 + len(corners) // _MOST_ROC_CORNERS], corners[-1]]

    def positive_rate(is_counted: Array) -> Array:
        return np.asarray(np.r_[0, is_counted[order].cumsum()[corners] / is_counted.sum()])

    return line(positive_rate(~is_event), positive_rate(is_event), label)


def _residual_plots(data: Dataset, solution: Coefficients) -> Iterator[Plot]:
    """Plot Pearson's residuals against the fitted values, and against a normal's quantiles."""
    from regcli.analysis.diagnostics.residuals import pearson_residuals

    batch = data.design.batch(data.sample())
    residuals = pearson_residuals(solution, batch)[0]
    fitted = np.atleast_2d(solution.predict(batch))[-1]
    series = [scatter(fitted, residuals), guide([fitted.min(), fitted.max()], [0, 0])]
    yield Plot("Residuals against fitted", Axis("fitted"), Axis("residual"), series)
    if not data.classes:  # a class's residuals are never normal
        yield _normal_qq_plot(residuals)


def _normal_qq_plot(residuals: Array) -> Plot:
    count = len(residuals)
    standardised = (residuals - residuals.mean()) / or_one(residuals.std())
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
    ends = quantiles[[0, -1]]
    series = [scatter(quantiles, np.sort(standardised)), guide(ends, ends)]
    return Plot("Normal Q-Q", Axis("normal quantile"), Axis("standardised residual"), series)
