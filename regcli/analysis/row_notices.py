"""The notices about rows that a model could not predict, or could predict only with a caveat."""

from regcli.core.report import Notice
from regcli.core.text import agreeing, counted, listed, quoted
from regcli.design.variables import MISSING_LEVEL
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.tally import Tally

_MOST_NAMED = 4


def failure_notices(tally: Tally, outcome: str) -> list[Notice]:
    """Tell how many rows failed and why. `outcome` starts the sentence, as in "No prediction for"."""
    if not tally.failed:
        return []
    rows = f"{tally.failed:,} of {counted(tally.rows, 'row')}"
    return [Notice("not-predicted", f"{outcome} {rows}: {'; '.join(_causes_of_failure(tally))}.")]


def _causes_of_failure(tally: Tally) -> list[str]:
    causes = []
    if tally.gaps:
        causes.append(f"gaps in {listed(map(quoted, tally.gaps), _MOST_NAMED)}")
    unknown_levels = {
        "not seen in training": tally.unseen,
        "not seen in training, or left out of the fit": tally.without_effect,
    }
    for reason, levels_by_column in unknown_levels.items():
        for name, levels in list(levels_by_column.items())[:_MOST_NAMED]:
            causes.append(f"{listed(map(quoted, sorted(levels)), _MOST_NAMED)} in {quoted(name)}, {reason}")
    causes += [f"{name} is undefined" for name in list(tally.undefined)[:_MOST_NAMED]]
    if terms := listed(map(quoted, tally.undetermined), _MOST_NAMED):
        causes.append(
            f"no training row had such values, which need the dropped {terms}. To predict them all the "
            "same, fit without that or with a ridge penalty"
        )
    causes += tally.unsolved
    if tally.overflow:
        causes.append("a prediction too large for a number")
    return causes


def fill_notices(tally: Tally) -> list[Notice]:
    """Tell which gaps and new levels were filled in."""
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
    """Warn of extrapolation, naming first the variables that most rows go beyond."""
    if not tally.outside:
        return []
    names = sorted(tally.beyond, key=tally.beyond.__getitem__, reverse=True)
    ranges = listed((_with_range(name, predictor) for name in names), 3)
    rows = f"{counted(tally.outside, 'row')} {agreeing(tally.outside, 'lies', 'lie')}"
    return [Notice("extrapolation", f"{rows} outside the training range of {ranges}.")]


def _with_range(name: str, predictor: GroupedPredictor) -> str:
    variable = predictor.design.variables[name]
    column = predictor.design.columns.get(name)
    if predictor.by or (column and column.kind == "date"):
        return quoted(name)
    return f"{quoted(name)} ({variable.low:.10g} to {variable.high:.10g})"
