"""The steps of a search."""

from dataclasses import replace

from regcli.analysis.results.comparison import SearchStep, SelectResult
from regcli.core.plot import Plot
from regcli.core.report import Report, Section, Table, Text, is_blank, metric_heading
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.reports import plots


def select_report(result: SelectResult, how: str, winner: int) -> Report:
    steps, metric, chosen = result.steps, result.metric, result.steps[winner].features
    figures = [
        name
        for name in ("filter_score", "score", "std_error")
        if not all(is_blank(getattr(step, name)) for step in steps)
    ]
    rows = [[step.size, _change(step), *(getattr(step, name) for name in figures)] for step in steps]
    table = Table(["size", "step", *(metric if name == "score" else name for name in figures)], rows)
    headings = [name.replace("_", " ") for name in table.columns]
    headings = [
        metric_heading(metric, text) if name == metric else text
        for name, text in zip(table.columns, headings, strict=True)
    ]
    sections: list[Section] = [
        Text(
            f"{result.strategy} selection for {result.target} ({counted(result.n, 'row')}), by {how}", "title"
        ),
        Text(f"Selected {len(chosen)}: {', '.join(chosen)}" if chosen else "Selected none.", "result"),
        replace(table, columns=headings, highlight=winner),
    ]
    if result.command:
        sections += [Text("To fit it, with tests that ignore the search:"), Text(result.command, "code")]

    def drawn() -> list[Plot]:
        series = [plots.line([step.size for step in steps], [step.score for step in steps])]
        return [plots.error_plot(f"{metric} by number of features", "features", metric, series)]

    return Report(to_json(result), table, sections, result.notices, drawn)


def _change(step: SearchStep) -> str:
    return (
        ", ".join([*(f"add {name}" for name in step.added), *(f"drop {name}" for name in step.removed)])
        or "start"
    )
