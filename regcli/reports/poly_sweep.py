"""Training and held-out error by degree."""

from dataclasses import replace

from regcli.analysis.comparison.sweep import Sweep
from regcli.analysis.results.comparison import Degree
from regcli.core.plot import Plot
from regcli.core.report import Report, Section, Table, Text, metric_heading
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.reports.plots.along import Along, overlaid_fits
from regcli.reports.plots.parts import error_plot, line
from regcli.reports.runs import rows_to_draw

_VERDICTS = {
    "close": "Close: within one standard error of the best.",
    "undetermined": "Undetermined: too few distinct rows for that degree. --method ridge can fit it.",
}


def sweep_report(sweep: Sweep) -> Report:
    result = sweep.result
    rows = result.results
    metric = result.metric
    penalty = ["lambda"] if any("lambda" in (row.params or {}) for row in rows) else []
    columns = ["degree", "terms", *penalty, f"train_{metric}", f"test_{metric}", "std_error", "verdict"]
    table = Table.of([(row.params or {}) | to_json(row) for row in rows], columns)

    errors = [metric_heading(metric, f"{side} {metric.replace('_', ' ')}") for side in ("train", "test")]
    shown_table = replace(
        table,
        columns=["degree", "terms", *penalty, *errors, "std error", "verdict"],
        optional=[["terms"], ["std error"]],
        highlight=[row.degree for row in rows].index(result.best.degree),
    )
    verdicts = {row.verdict for row in rows}
    title = f"{result.method} of {result.target} ({counted(result.n, 'row')}), tested {sweep.tested_how}"
    sections: list[Section] = [
        Text(title, "title"),
        shown_table,
        *(Text(meaning) for verdict, meaning in _VERDICTS.items() if verdict in verdicts),
        Text(f"Best: degree {result.best.degree}. To fit it:", "result"),
        Text(result.best.command or "", "code"),
    ]
    return Report(to_json(result), table, sections, result.notices, lambda: _plots(sweep))


def _plots(sweep: Sweep) -> list[Plot]:
    by_degree = _degree_plot([fit.row for fit in sweep.fits], sweep.result.metric)
    data = sweep.best.estimator.data
    along = Along.of(data.design)
    if along is None:
        return [by_degree]
    shown = {f"degree {fit.row.degree}": fit.predictor for fit in (sweep.fits[0], sweep.best, sweep.fits[-1])}
    title = "The lowest, best and highest degrees"
    return [
        by_degree,
        overlaid_fits(along, data.sample(), shown, title, rows_to_draw(sweep.test, data.design)),
    ]


def _degree_plot(rows: list[Degree], metric: str) -> Plot:
    degrees = [row.degree for row in rows]
    training = line(degrees, [row.errors[f"train_{metric}"] for row in rows], "training")
    held_out = line(degrees, [row.errors[f"test_{metric}"] for row in rows], "held out")
    return error_plot("Error by degree", "degree", metric, [training, held_out])
