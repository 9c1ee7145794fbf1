"""Fits for several values of an option, or by several solvers: their table and their plots."""

import math

from regcli.analysis.comparison.runs import ValueComparison
from regcli.analysis.comparison.solvers import SolverComparison
from regcli.analysis.results.comparison import FitRun, RunsResult
from regcli.analysis.validation.testing_rows import TestRows
from regcli.core.options.spec import public_name
from regcli.core.plot import Plot
from regcli.core.report import Estimate, Figures, Json, Report, Section, Table, Text, is_blank
from regcli.core.text import counted
from regcli.design.design import Design
from regcli.fitted.serialise import to_json
from regcli.models.figures import Params
from regcli.reports.plots.along import Along, overlaid_fits
from regcli.reports.plots.fit import final_plots
from regcli.reports.plots.losses import descent_plots, gap_plot, loss_plot, path_plots
from regcli.reports.plots.parts import error_plot, line
from regcli.reports.words import describe_params, headline_figures, metric_label, symbol_of, training_label
from regcli.tables.block import Block

_SOLVER_OPTIONS = {"solver", "learning_rate"}
"""Fits that differ only in these all solve one problem."""


def run_label(values: Params) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return describe_params(given, whole=True) or "auto"


def runs_report(comparison: ValueComparison) -> Report:
    result = comparison.result
    design = comparison.plan.training.design()
    varied = [public_name(name) for name in comparison.plan.varied]
    shown = [_shown_values(run, varied) | _shown_figures(run, design, result.method) for run in result.runs]

    advice = "Name one value for its whole report."
    is_tested = any(run.test_metrics for run in result.runs)
    compares_descents = all(run.convergence for run in result.runs)
    if not is_tested and not compares_descents:
        advice += " Training error favours the most flexible fit; --test-size or regcli cv judges."
    sections: list[Section] = [
        Text(f"{result.method} of {design.fitted_target} ({counted(result.n, 'row')})", "title"),
        Table.of(shown),
        Text(advice),
    ]
    fields = to_json(result)
    table = Table.of([_flattened(run) for run in fields["runs"]])
    return Report(fields, table, sections, result.notices, lambda: _runs_plots(comparison, varied, design))


def _shown_values(run: FitRun, varied: list[str]) -> dict[str, object]:
    """Show each value as it was typed, where a column of figures would pad it."""
    cells: dict[str, object] = {}
    for name in varied:
        value = run.params.get(name)
        cells[Figures(symbol_of(name))] = f"{value:g}" if isinstance(value, float) else value
    return cells


def _shown_figures(run: FitRun, design: Design, method: str) -> dict[str, object]:
    figures: dict[str, object] = dict(headline_figures(run.metrics, run.test_metrics, design, method))
    descent = run.convergence
    if descent is None:
        return figures
    if descent.converged:
        outcome = "converged"
    elif figures:
        outcome = "stopped"
    else:
        outcome = "diverged"
    loss = descent.final_loss if figures else None
    return {"outcome": outcome, "iterations": descent.iterations, Estimate("loss"): loss} | figures


def _flattened(run: Json) -> Json:
    """Make a run's JSON one row of the table that CSV prints."""
    record = dict(run["params"])
    if run["convergence"]:
        record |= {name: run["convergence"][name] for name in ("converged", "iterations", "final_loss")}
    record |= {name: value for name, value in run["metrics"].items() if value is not None}
    if run["test_metrics"]:
        record |= {f"test_{name}": value for name, value in run["test_metrics"].items()}
    return record


def rows_to_draw(test: TestRows, design: Design) -> Block | None:
    """Return some of the test rows, if a plot of this design has a place for them."""
    along = Along.of(design, with_category=True)
    return test.sample(design, along.column) if along else None


def solver_plots(comparison: SolverComparison) -> list[Plot]:
    if math.isnan(comparison.optimum):
        return final_plots(comparison.winner)
    return [
        gap_plot(comparison.descents, comparison.optimum),
        *path_plots(comparison.descents, comparison.spec, comparison.winner.predictor.design),
    ]


def _runs_plots(comparison: ValueComparison, varied: list[str], design: Design) -> list[Plot]:
    plan = comparison.plan
    descents = comparison.descents
    if set(plan.varied) <= _SOLVER_OPTIONS:
        return descent_plots(descents, plan.specs[-1], design) if descents else []
    losses = [loss_plot(descents, plan.specs[-1])] if descents else []
    along = Along.of(design)
    if along is None:
        return [*_error_plots(comparison.result, varied, design), *losses]
    rows = next(iter(comparison.finals.values())).estimator.data.sample()
    predictors = {label: final.predictor for label, final in comparison.finals.items()}
    title = f"{comparison.result.target} and the fits"
    return [overlaid_fits(along, rows, predictors, title, rows_to_draw(plan.test, design)), *losses]


def _error_plots(result: RunsResult, varied: list[str], design: Design) -> list[Plot]:
    """Plot the errors along the option that varies, if only one does."""
    name = varied[0]
    runs = [run for run in result.runs if run.params[name] is not None]
    if len(varied) > 1 or len(runs) < 2:
        return []
    runs.sort(key=lambda run: run.params[name])
    values = [run.params[name] for run in runs]
    metric = _plotted_metric(result)
    series = [line(values, [run.metrics[metric] for run in runs], "training")]
    label = training_label(metric, design, result.method)
    if any(run.test_metrics for run in runs):
        tested = line(values, [(run.test_metrics or {}).get(metric) for run in runs], "test")
        # Errors in a log share no axis with those in the target's units.
        series = [tested] if design.log_target else [*series, tested]
        label = metric_label(metric)
    log_x = name != "degree" and values[0] > 0
    return [error_plot(f"Error by {name}", name, label, series, log_x)]


def _plotted_metric(result: RunsResult) -> str:
    for metric in ("pinball", "rmse"):
        if any(not is_blank(run.metrics.get(metric)) for run in result.runs):
            return metric
    return "log_loss"
