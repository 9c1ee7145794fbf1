"""The leaderboard."""

from collections import defaultdict
from collections.abc import Iterator

from regcli.analysis.comparison.leaderboard import Leaderboard
from regcli.analysis.results.comparison import Candidate, CvResult, SkippedCandidate
from regcli.core.options.registry import METHODS, Trait
from regcli.core.options.request import LISTS
from regcli.core.options.spec import public_name
from regcli.core.plot import Plot
from regcli.core.report import Report, Section, Table, Text, is_blank, metric_heading
from regcli.core.text import counted, listed
from regcli.fitted.serialise import to_json
from regcli.reports.plots.losses import path_plot, tuning_plot
from regcli.reports.plots.parts import error_plot, line
from regcli.reports.words import describe_params

_VARIED = [public_name(name) for name in LISTS["cv"] if name != "method"]
_SHOWN_OPTIONS = (*_VARIED, "penalty", "landmarks")


def cv_report(board: Leaderboard) -> Report:
    result = board.result
    within = " within one standard error" if result.rule == "1se" else ""
    title = f"Held-out error for {result.target} ({counted(result.n, 'row')}), by {board.tested_how}"
    sections: list[Section] = [
        Text(title, "title"),
        _shown_table(result, board.winner),
        *map(Text, _remarks(result)),
        Text(f"Best{within}: {result.best.name}. To fit it:", "result"),
        Text(result.best.command or "", "code"),
    ]
    return Report(to_json(result), _full_table(result), sections, result.notices, lambda: _plots(board))


def _shown_table(result: CvResult, winner: int) -> Table:
    metric = result.metric
    usual = ("log_loss", "accuracy", "auc") if "log_loss" in result.best.metrics else ("rmse", "mae", "r2")
    others = [
        name
        for name in usual
        if name != metric and not all(is_blank(row.metrics[name]) for row in result.results)
    ]
    headings = ["method", "options", metric_heading(metric), "std error", *map(metric_heading, others)]
    cells = [
        [row.name, _options(row), row.metrics[metric], row.std_error, *map(row.metrics.get, others)]
        for row in result.results
    ]
    return Table(headings, cells, optional=[[name] for name in others], highlight=winner)


def _full_table(result: CvResult) -> Table:
    params = dict.fromkeys(name for candidate in result.results for name in candidate.params)
    columns = ["method", *params, "solver", *result.results[0].metrics, "std_error", "log_target", "close"]
    return Table.of([candidate.params | to_json(candidate) for candidate in result.results], columns)


def _options(candidate: Candidate) -> str:
    if METHODS[candidate.method].has(Trait.BASELINE):
        return "baseline"
    shown = describe_params(
        {name: value for name, value in candidate.params.items() if name in _SHOWN_OPTIONS}
    )
    return f"{shown}*" if candidate.tuned else shown


def _remarks(result: CvResult) -> Iterator[str]:
    if any(candidate.tuned for candidate in result.results):
        yield "* Tuned afresh within each fold; the value shown is the choice on all rows."
    close = list(dict.fromkeys(candidate.name for candidate in result.results if candidate.close))
    if close:
        yield f"Within noise of the winner: {listed(close, 6)}."
    if result.split == "loo" and is_blank(result.best.metrics.get("auc", 0.0)):
        yield "One held-out row has no AUC. --split kfold gives one."
    yield from _skipped_remarks(result.skipped)


def _skipped_remarks(skipped: list[SkippedCandidate]) -> Iterator[str]:
    too_costly = []
    by_reason = defaultdict(list)
    for candidate in skipped:
        if candidate.seconds is not None:
            too_costly.append(candidate.method)
        else:
            params = describe_params(candidate.params or {})
            name = f"{candidate.method} ({params})" if params else candidate.method
            by_reason[candidate.reason].append(name)
    if too_costly:
        methods = ", ".join(dict.fromkeys(too_costly))
        yield f"Skipped as too costly: {methods}. Name one in --method to run it."
    for reason, names in by_reason.items():
        yield f"Skipped {', '.join(dict.fromkeys(names))}: {reason}"


def _plots(board: Leaderboard) -> list[Plot]:
    """Plot the error along an option of the winner or, if it has nothing to vary, of the best that has."""
    for entry in [board.ranked[board.winner], *board.ranked]:
        plot: Plot | None
        if entry.curve:
            plot = tuning_plot(entry.curve, entry.row.method, entry.row.params)
        else:
            plot = _listed_values_plot(entry.row, board.result)
        if plot is None:
            continue
        estimator = entry.estimator
        if not estimator.method.penalty:
            return [plot]
        grid = estimator.grid()
        strengths = [point["lambda_"] for point in grid]
        return [plot, path_plot(estimator, strengths, estimator.slopes_along(grid))]
    return []


def _listed_values_plot(candidate: Candidate, result: CvResult) -> Plot | None:
    """Plot the error along the first option that was given a list."""
    for name in _VARIED:
        points = sorted(
            (other.params[name], other.metrics[result.metric])
            for other in result.results
            if _differs_only_in(name, other, candidate)
        )
        if len(points) > 1:
            values = [value for value, _ in points]
            errors = [error for _, error in points]
            title = f"{candidate.method}: held-out error by {name}"
            log_x = name != "degree" and values[0] > 0
            return error_plot(title, name, result.metric, [line(values, errors)], log_x)
    return None


def _differs_only_in(option: str, other: Candidate, candidate: Candidate) -> bool:
    if other.name != candidate.name or option not in other.params:
        return False
    return other.params == candidate.params | {option: other.params[option]}
