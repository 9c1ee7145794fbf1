"""How a fit meets its training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from regcli.reports.curve_plots import Along, band_caption, fit_caption
from regcli.reports.loss_plots import descent_plots
from regcli.reports.plots import MOST_LINES, guide, line, scatter
from regcli.tables.block import Block

_MOST_LOCAL_POINTS = 1000
_MOST_CORNERS = 300


def final_plots(final: FinalFit, tested: Block | None = None) -> list[Plot]:
    """`tested` has some held-out rows."""
    estimator, solution = final.estimator, final.predictor.solution
    found = [_fit_plot(final, tested)]
    if final.run and estimator.spec.solving.solver != "auto":
        found += descent_plots({"": final.run}, estimator.spec, estimator.data.design)
    if estimator.spec.inference.diagnose and isinstance(solution, Coefficients) and solution.outputs == 1:
        found += _residual_plots(estimator.data, solution)
    return found


def _fit_plot(final: FinalFit, tested: Block | None) -> Plot:
    predictor, result, block = final.predictor, final.result, final.estimator.data.sample()
    design = predictor.design
    if along := Along.of(design, with_category=True):
        x, sigma, band = block[along.column], result.metrics["sigma"], result.level
        if along.category is None:
            rows, curves = along.rows(block, sigma=sigma), [along.curve(predictor, x, band=band)]
        else:
            rows, curves = [], []
            for colour, level, own in _parts(block, along.category, design.maker.categories[along.category]):
                rows += along.rows(own, colour, sigma)
                curves.append(
                    replace(along.curve(predictor, own[along.column], level, level, band), colour=colour)
                )
        plot = along.plot(f"{design.target.name} and the fit", x, [*rows, *along.test_rows(tested)], curves)
        return replace(plot, caption=fit_caption(predictor, result) + band_caption(curves, band))
    if final.estimator.method.has(Trait.LOCAL):
        block = block.take(slice(None, None, 1 + len(block) // _MOST_LOCAL_POINTS))
    predicted = predictor.predict(block).values
    if design.classes:
        return _roc_plot(predicted, design.response(block), design.classes)
    actual = block[design.target.name]
    return replace(
        _agreement_plot(design, [scatter(actual, predicted[0])]), caption=fit_caption(predictor, result)
    )


def _parts(block: Block, name: str, levels: Sequence[str]) -> Iterator[tuple[int, str, Block]]:
    """Each level that these rows have, with its number and its rows."""
    codes = block.codes(name, levels)
    return ((code, level, block.take(codes == code)) for code, level in enumerate(levels) if code in codes)


def group_plots(data: Dataset, predictor: GroupedPredictor, result: FitResult) -> list[Plot]:
    assert predictor.by is not None and result.groups is not None
    design, block, by = data.design, data.sample(), predictor.by.variable.name
    name, is_few = design.target.name, len(predictor.groups) <= MOST_LINES
    parts = list(_parts(block, by, list(predictor.groups))) if is_few else []
    if parts and (along := Along.of(design)):
        rows, curves = list[Series](), list[Series]()
        for colour, group, own in parts:
            rows += along.rows(own, colour, result.groups[colour].metrics["sigma"])
            curve = along.curve(predictor.groups[group], own[along.column], group, band=result.level)
            curves.append(replace(curve, colour=colour))
        plot = along.plot(f"{name} by {by}", block[along.column], rows, curves)
        return [replace(plot, caption=f"n = {result.n:,}{band_caption(curves, result.level)}")]
    if data.classes:
        return []
    block = data.subset.sample
    parts = list(_parts(block, by, list(predictor.groups))) if is_few else []
    clouds = [
        scatter(own[name], predictor.predict(own).values[0], group, colour) for colour, group, own in parts
    ]
    return [_agreement_plot(design, clouds or [scatter(block[name], predictor.predict(block).values[0])])]


def _agreement_plot(design: Design, clouds: list[Series]) -> Plot:
    actual = [value for cloud in clouds for value in cloud.x] or [np.nan]
    ends, is_log = [min(actual), max(actual)], design.log_target
    axes = Axis(f"actual {design.target.name}", is_log), Axis("predicted", is_log)
    return Plot("Predicted against actual", *axes, [*clouds, guide(ends, ends)])


def _roc_plot(probabilities: Array, y: Array, classes: Sequence[str]) -> Plot:
    def roc(number: int, label: str) -> Series:
        scores, events = probabilities[number], y == number
        order = np.argsort(-scores, kind="stable")
        corners = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
        corners = np.r_[corners[:: 1 + len(corners) // _MOST_CORNERS], corners[-1]]
        false, true = (np.r_[0, hits[order].cumsum()[corners] / hits.sum()] for hits in (~events, events))
        return line(false, true, label)

    shown = {1: ""} if len(classes) == 2 else dict(enumerate(classes[:MOST_LINES]))
    series = [*(roc(number, label) for number, label in shown.items()), guide([0, 0.5, 1], [0, 0.5, 1])]
    return Plot("ROC curve", Axis("false positive rate"), Axis("true positive rate"), series)


def _residual_plots(data: Dataset, solution: Coefficients) -> Iterator[Plot]:
    from regcli.analysis.diagnostics.residuals import pearson_residuals

    batch = data.design.batch(data.sample())
    residuals, fitted = pearson_residuals(solution, batch)[0], np.atleast_2d(solution.predict(batch))[-1]
    series = [scatter(fitted, residuals), guide([fitted.min(), fitted.max()], [0, 0])]
    yield Plot("Residuals against fitted", Axis("fitted"), Axis("residual"), series)
    if data.classes:  # a class's residuals are never normal
        return
    standardised = (residuals - residuals.mean()) / or_one(residuals.std())
    normal = np.array([NormalDist().inv_cdf((rank + 0.5) / len(batch)) for rank in range(len(batch))])
    series = [scatter(normal, np.sort(standardised)), guide(normal[[0, -1]], normal[[0, -1]])]
    yield Plot("Normal Q-Q", Axis("normal quantile"), Axis("standardised residual"), series)
