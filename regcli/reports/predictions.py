"""The notices about rows that were predicted or scored, and the report of `score`."""

import math
from collections.abc import Iterator, Mapping

from regcli.core.report import Facts, Json, Notice, Report, Section, Table, Text
from regcli.core.text import agreeing, counted, listed, quoted
from regcli.design.variables import MISSING_LEVEL
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import ScoreResult
from regcli.fitted.serialise import to_json
from regcli.fitted.tally import Counts, Tally
from regcli.reports.words import confusion_table, labelled

_MOST_NAMED = 4
"""A cause of failure names no more columns, levels or terms than this."""
_MOST_NAMED_FILLS = 5
_MOST_NAMED_RANGES = 3


def failure_notices(tally: Tally, outcome: str) -> list[Notice]:
    """Say how many rows have no prediction, and why. `outcome` opens the sentence."""
    if not tally.failed:
        return []
    rows = f"{tally.failed:,} of {counted(tally.rows, 'row')}"
    return [Notice("not-predicted", f"{outcome} {rows}: {'; '.join(_causes_of_failure(tally))}.")]


def _causes_of_failure(tally: Tally) -> Iterator[str]:
    if tally.gaps:
        yield f"gaps in {listed(map(quoted, tally.gaps), _MOST_NAMED)}"
    yield from _unknown_levels(tally.unseen, "not seen in training")
    yield from _unknown_levels(tally.without_effect, "not seen in training, or left out of the fit")
    for name in list(tally.undefined)[:_MOST_NAMED]:
        yield f"{name} is undefined"
    if tally.undetermined:
        terms = listed(map(quoted, tally.undetermined), _MOST_NAMED)
        yield (
            f"no training row had such values, which need the dropped {terms}. To predict them all the "
            "same, fit without that or with a ridge penalty"
        )
    yield from tally.unsolved
    if tally.overflow:
        yield "a prediction too large for a number"


def _unknown_levels(levels_by_column: Mapping[str, Counts], why: str) -> Iterator[str]:
    for name, levels in list(levels_by_column.items())[:_MOST_NAMED]:
        yield f"{listed(map(quoted, sorted(levels)), _MOST_NAMED)} in {quoted(name)}, {why}"


def fill_notices(tally: Tally) -> list[Notice]:
    """Say which gaps and unknown levels were filled in for."""
    if not tally.filled:
        return []
    fills = []
    for name, levels in tally.fills.items():
        for level in sorted(levels):
            lacking = "a gap" if level == MISSING_LEVEL else quoted(level)
            fills.append(f"{lacking} in {quoted(name)}")
    message = (
        f"Filled in for {listed(fills, _MOST_NAMED_FILLS)} ({counted(tally.filled, 'row')}): a number takes "
        "the training mean, and a level that training lacked has no effect of its own."
    )
    return [Notice("imputed", message)]


def interval_notices(tally: Tally) -> list[Notice]:
    """Say why some rows have a prediction and no interval."""
    return [
        Notice("no-interval", f"No interval for {counted(count, 'row')}: {cause.rstrip('.')}.")
        for cause, count in tally.no_interval.items()
    ]


def range_notices(tally: Tally, predictor: GroupedPredictor) -> list[Notice]:
    """Warn of extrapolation, naming first the variables that most rows lie outside of."""
    if not tally.outside:
        return []
    names = sorted(tally.beyond, key=lambda name: tally.beyond[name], reverse=True)
    ranges = listed((_with_range(name, predictor) for name in names), _MOST_NAMED_RANGES)
    rows = f"{counted(tally.outside, 'row')} {agreeing(tally.outside, 'lies', 'lie')}"
    return [Notice("extrapolation", f"{rows} outside the training range of {ranges}.")]


def _with_range(name: str, predictor: GroupedPredictor) -> str:
    """Name a variable with its range, unless each group has its own or the range is in days."""
    column = predictor.design.columns.get(name)
    if predictor.by or (column and column.kind == "date"):
        return quoted(name)
    variable = predictor.design.variables[name]
    return f"{quoted(name)} ({variable.low:.10g} to {variable.high:.10g})"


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
