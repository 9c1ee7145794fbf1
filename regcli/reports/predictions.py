"""The notices about rows that were predicted or scored, and the report of `score`."""

import math

from regcli.core.report import Facts, Notice, Report, Section, Table, Text
from regcli.core.text import agreeing, counted, listed, quoted
from regcli.design.variables import MISSING_LEVEL
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import ScoreResult
from regcli.fitted.serialise import to_json
from regcli.fitted.tally import Tally
from regcli.reports.words import confusion_table, labelled


def failure_notices(tally: Tally, outcome: str) -> list[Notice]:
    if not tally.failed:
        return []
    causes = [f"gaps in {listed(map(quoted, tally.gaps), 4)}"] if tally.gaps else []
    for unknown, why in (
        (tally.unseen, "not seen in training"),
        (tally.without_effect, "not seen in training, or left out of the fit"),
    ):
        for name, levels in list(unknown.items())[:4]:
            causes.append(f"{listed(map(quoted, sorted(levels)), 4)} in {quoted(name)}, {why}")
    causes += [f"{name} is undefined" for name in list(tally.undefined)[:4]]
    if terms := listed(map(quoted, tally.undetermined), 4):
        causes.append(
            f"no training row had such values, which need the dropped {terms}. To predict them all the "
            "same, fit without that or with a ridge penalty"
        )
    causes += tally.unsolved
    if tally.overflow:
        causes.append("a prediction too large for a number")
    rows = f"{tally.failed:,} of {counted(tally.rows, 'row')}"
    return [Notice("not-predicted", f"{outcome} {rows}: {'; '.join(causes)}.")]


def fill_notices(tally: Tally) -> list[Notice]:
    if not tally.filled:
        return []
    fills = [
        f"{'a gap' if level == MISSING_LEVEL else quoted(level)} in {quoted(name)}"
        for name, levels in tally.fills.items()
        for level in sorted(levels)
    ]
    message = (
        f"Filled in for {listed(fills, 5)} ({counted(tally.filled, 'row')}): a number takes the training "
        "mean, and a level that training lacked has no effect of its own."
    )
    return [Notice("imputed", message)]


def interval_notices(tally: Tally) -> list[Notice]:
    return [
        Notice("no-interval", f"No interval for {counted(count, 'row')}: {cause.rstrip('.')}.")
        for cause, count in tally.no_interval.items()
    ]


def range_notices(tally: Tally, predictor: GroupedPredictor) -> list[Notice]:
    if not tally.outside:
        return []

    def described(name: str) -> str:
        variable, column = predictor.design.variables[name], predictor.design.columns.get(name)
        if predictor.by or (column and column.kind == "date"):
            return quoted(name)
        return f"{quoted(name)} ({variable.low:.10g} to {variable.high:.10g})"

    worst = sorted(tally.beyond, key=tally.beyond.__getitem__, reverse=True)
    rows = f"{counted(tally.outside, 'row')} {agreeing(tally.outside, 'lies', 'lie')}"
    return [
        Notice("extrapolation", f"{rows} outside the training range of {listed(map(described, worst), 3)}.")
    ]


def score_report(result: ScoreResult, predictor: GroupedPredictor) -> Report:
    title = f"Error in predicting {predictor.design.target.name} on {counted(result.n, 'row')}"
    if result.threshold is not None:
        title += f", calling {predictor.classes[1]} from a probability of {result.threshold:g}"
    sections: list[Section] = [Text(title, "title"), Facts("", labelled(result.metrics))]
    records = [{"group": group.group, "n": group.n, **group.metrics} for group in result.groups or ()]
    table = Table.of(records or [{"n": result.n, **result.metrics}], optional=[["sse"], ["mse"]])
    if result.groups:
        sections.append(table)
    if result.confusion:
        is_weighted = not math.isclose(sum(map(sum, result.confusion)), result.n)
        sections.append(confusion_table(predictor.classes, result.confusion, is_weighted))
    return Report(to_json(result), table, sections, result.notices)
