"""Fits for several values of an option, in one table."""

from collections.abc import Callable

from regcli.analysis.results.comparison import FitRun, RunsResult
from regcli.core.plot import Plot
from regcli.core.report import Estimate, Figures, Report, Section, Table, Text, is_blank
from regcli.core.text import counted
from regcli.design.design import Design
from regcli.fitted.serialise import to_json
from regcli.reports import plots
from regcli.reports.words import headline_figures, metric_label, symbol_of, training_label


def runs_report(
    result: RunsResult, varied: list[str], design: Design, drawn: Callable[[], list[Plot]]
) -> Report:
    fields = to_json(result)
    shown = [
        {Figures(symbol_of(name)): _value(run, name) for name in varied}
        | _figures(run, design, result.method)
        for run in result.runs
    ]
    is_tested = any(run.test_metrics for run in result.runs)
    advice = (
        "" if is_tested else " Training error favours the most flexible fit; --test-size or regcli cv judges."
    )
    is_one_problem = all(run.convergence for run in result.runs)
    sections: list[Section] = [
        Text(f"{result.method} of {design.fitted_target} ({counted(result.n, 'row')})", "title"),
        Table.of(shown),
        Text(f"Name one value for its whole report.{'' if is_one_problem else advice}"),
    ]
    records = [
        run["params"]
        | {
            name: run["convergence"][name]
            for name in ("converged", "iterations", "final_loss")
            if run["convergence"]
        }
        | {name: value for name, value in run["metrics"].items() if value is not None}
        | {f"test_{name}": value for name, value in (run["test_metrics"] or {}).items()}
        for run in fields["runs"]
    ]
    return Report(fields, Table.of(records), sections, result.notices, drawn)


def _value(run: FitRun, name: str) -> object:
    """As it was typed, where a column of figures would pad it."""
    value = run.params.get(name)
    return f"{value:g}" if isinstance(value, float) else value


def _figures(run: FitRun, design: Design, method: str) -> dict[str, object]:
    figures: dict[str, object] = dict(headline_figures(run.metrics, run.test_metrics, design, method))
    if descent := run.convergence:
        outcome = "converged" if descent.converged else "stopped" if figures else "diverged"
        loss = descent.final_loss if figures else None
        return {"outcome": outcome, "iterations": descent.iterations, Estimate("loss"): loss} | figures
    return figures


def values_plots(result: RunsResult, varied: list[str], design: Design) -> list[Plot]:
    """The errors along the one option that varies."""
    name = varied[0]
    known = (m for m in ("pinball", "rmse") if any(not is_blank(run.metrics.get(m)) for run in result.runs))
    metric = next(known, "log_loss")
    runs = sorted(
        (run for run in result.runs if run.params[name] is not None), key=lambda run: run.params[name]
    )
    values = [run.params[name] for run in runs]
    if len(varied) > 1 or len(runs) < 2:
        return []
    series = [plots.line(values, [run.metrics[metric] for run in runs], "training")]
    label = training_label(metric, design, result.method)
    if any(run.test_metrics for run in runs):
        tested = plots.line(values, [(run.test_metrics or {}).get(metric) for run in runs], "test")
        # Errors in a log share no axis with those in the target's units.
        series, label = [tested] if design.log_target else [*series, tested], metric_label(metric)
    log_x = name != "degree" and values[0] > 0
    return [plots.error_plot(f"Error by {name}", name, label, series, log_x)]
