"""Training and held-out error by degree."""

from collections.abc import Callable
from dataclasses import replace

from regcli.analysis.results.comparison import Degree, SweepResult
from regcli.core.plot import Plot
from regcli.core.report import Report, Section, Table, Text, metric_heading
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.reports import plots

_VERDICTS = {
    "close": "Close: within one standard error of the best.",
    "undetermined": "Undetermined: too few distinct rows for that degree. --method ridge can fit it.",
}


def sweep_report(result: SweepResult, how: str, drawn: Callable[[], list[Plot]]) -> Report:
    rows, metric, best = result.results, result.metric, result.best
    penalised = ["lambda"] if any("lambda" in (row.params or {}) for row in rows) else []
    columns = ["degree", "terms", *penalised, f"train_{metric}", f"test_{metric}", "std_error", "verdict"]
    table = Table.of([(row.params or {}) | to_json(row) for row in rows], columns)
    errors = [metric_heading(metric, f"{side} {metric.replace('_', ' ')}") for side in ("train", "test")]
    sections: list[Section] = [
        Text(f"{result.method} of {result.target} ({counted(result.n, 'row')}), tested {how}", "title"),
        replace(
            table,
            columns=["degree", "terms", *penalised, *errors, "std error", "verdict"],
            optional=[["terms"], ["std error"]],
            highlight=[row.degree for row in rows].index(best.degree),
        ),
        *(Text(words) for verdict, words in _VERDICTS.items() if any(row.verdict == verdict for row in rows)),
        Text(f"Best: degree {best.degree}. To fit it:", "result"),
        Text(best.command or "", "code"),
    ]
    return Report(to_json(result), table, sections, result.notices, drawn)


def degree_plot(rows: list[Degree], metric: str) -> Plot:
    series = [
        plots.line([row.degree for row in rows], [row.errors[f"{side}_{metric}"] for row in rows], label)
        for side, label in (("train", "training"), ("test", "held out"))
    ]
    return plots.error_plot("Error by degree", "degree", metric, series)
