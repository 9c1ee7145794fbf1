"""The report of `score`."""

import math

from regcli.core.report import Facts, Json, Report, Section, Table, Text
from regcli.core.text import counted
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import ScoreResult
from regcli.fitted.serialise import to_json
from regcli.reports.words import confusion_table, labelled


def score_report(result: ScoreResult, predictor: GroupedPredictor) -> Report:
    """Report the error on some rows, over all of them and in any groups."""
    title = f"Error in predicting {predictor.design.target.name} on {counted(result.n, 'row')}"
    if result.threshold is not None:
        title += f", calling {predictor.classes[1]} from a probability of {result.threshold:g}"
    table = _scores_table(result)
    sections: list[Section] = [Text(title, "title"), Facts("", labelled(result.metrics))]
    if result.groups:
        sections.append(table)
    if result.confusion:
        total_weight = sum(sum(row) for row in result.confusion)
        is_weighted = not math.isclose(total_weight, result.n)
        sections.append(confusion_table(predictor.classes, result.confusion, is_weighted))
    return Report(to_json(result), table, sections, result.notices)


def _scores_table(result: ScoreResult) -> Table:
    records: list[Json]
    if result.groups:
        records = [{"group": group.group, "n": group.n, **group.metrics} for group in result.groups]
    else:
        records = [{"n": result.n, **result.metrics}]
    return Table.of(records, optional=[["sse"], ["mse"]])
