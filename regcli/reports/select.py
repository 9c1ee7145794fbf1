"""The steps of a search."""

from dataclasses import replace

from regcli.analysis.results.comparison import SearchStep, SelectResult
from regcli.analysis.selection.procedure import Selection
from regcli.core.plot import Plot
from regcli.core.report import Report, Section, Table, Text, is_blank, metric_heading
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.reports.plots.parts import error_plot, line


def select_report(selection: Selection) -> Report:
    result = selection.result
    table = _steps_table(result)
    headings = [_heading(column, result.metric) for column in table.columns]
    chosen = result.steps[selection.best_step].features
    rows = counted(result.n, "row")
    sections: list[Section] = [
        Text(f"{result.strategy} selection for {result.target} ({rows}), by {selection.judged_how}", "title"),
        Text(f"Selected {len(chosen)}: {', '.join(chosen)}" if chosen else "Selected none.", "result"),
        replace(table, columns=headings, highlight=selection.best_step),
    ]
    if result.command:
        sections += [Text("To fit it, with tests that ignore the search:"), Text(result.command, "code")]
    return Report(to_json(result), table, sections, result.notices, lambda: [_score_plot(result)])


def _steps_table(result: SelectResult) -> Table:
    """Tabulate the steps, leaving out any figure that none of them has."""
    figures = [
        name
        for name in ("filter_score", "score", "std_error")
        if not all(is_blank(getattr(step, name)) for step in result.steps)
    ]
    columns = ["size", "step", *(result.metric if name == "score" else name for name in figures)]
    rows = [[step.size, _change(step), *(getattr(step, name) for name in figures)] for step in result.steps]
    return Table(columns, rows)


def _heading(column: str, metric: str) -> str:
    words = column.replace("_", " ")
    return metric_heading(metric, words) if column == metric else words


def _change(step: SearchStep) -> str:
    additions = [f"add {name}" for name in step.added]
    removals = [f"drop {name}" for name in step.removed]
    return ", ".join(additions + removals) or "start"


def _score_plot(result: SelectResult) -> Plot:
    scores = line([step.size for step in result.steps], [step.score for step in result.steps])
    return error_plot(f"{result.metric} by number of features", "features", result.metric, [scores])
