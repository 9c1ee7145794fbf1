"""The leaderboard."""

from collections.abc import Callable, Iterator

import numpy as np

from regcli.core.report import Notice, Plot, Report, Section, Table, Text, is_blank, metric_heading
from regcli.core.text import agreeing, counted, listed
from regcli.options.registry import METHODS, Trait
from regcli.options.request import LISTS
from regcli.options.spec import public_name
from regcli.reports import plots
from regcli.reports.words import describe_params
from regcli.results.comparison import Candidate, CvResult
from regcli.results.serialise import to_json
from regcli.stats.metrics import Errors

_VARIED = [public_name(name) for name in LISTS["cv"] if name != "method"]
_EXACT_FIT = 1e-12


def cv_report(result: CvResult, how: str, winner: int, drawn: Callable[[], list[Plot]]) -> Report:
    metric, best = result.metric, result.best
    usual = ("log_loss", "accuracy", "auc") if "log_loss" in best.metrics else ("rmse", "mae", "r2")
    others = [n for n in usual if n != metric and not all(is_blank(c.metrics[n]) for c in result.results)]
    rows = [
        [_name(c), _options(c), c.metrics[metric], c.std_error, *map(c.metrics.get, others)]
        for c in result.results
    ]
    headings = ["method", "options", metric_heading(metric), "std error", *map(metric_heading, others)]
    within = " within one standard error" if result.rule == "1se" else ""
    sections: list[Section] = [
        Text(f"Held-out error for {result.target} ({counted(result.n, 'row')}), by {how}", "title"),
        Table(headings, rows, optional=[[name] for name in others], highlight=winner),
        *map(Text, _remarks(result)),
        Text(f"Best{within}: {_name(best)}. To fit it:", "result"),
        Text(best.command or "", "code"),
    ]
    params = dict.fromkeys(name for candidate in result.results for name in candidate.params)
    columns = ["method", *params, "solver", *result.results[0].metrics, "std_error"]
    table = Table.of([candidate.params | to_json(candidate) for candidate in result.results], columns)
    return Report(to_json(result), table, sections, result.notices, drawn)


def _name(candidate: Candidate) -> str:
    return f"{candidate.method} by {candidate.solver}".removesuffix(" by auto")


def _options(candidate: Candidate) -> str:
    if METHODS[candidate.method].has(Trait.BASELINE):
        return "baseline"
    shown = describe_params(
        {k: v for k, v in candidate.params.items() if k in (*_VARIED, "penalty", "landmarks")}
    )
    return f"{shown}*" if candidate.tuned else shown


def _remarks(result: CvResult) -> Iterator[str]:
    if any(candidate.tuned for candidate in result.results):
        yield "* Tuned afresh within each fold; the value shown is the choice on all rows."
    if result.split == "loo" and is_blank(result.best.metrics.get("auc", 0.0)):
        yield "One held-out row has no AUC. --split kfold gives one."
    if costly := list(dict.fromkeys(item.method for item in result.skipped if item.seconds is not None)):
        yield f"Skipped as too costly: {', '.join(costly)}. Name one in --method to run it."
    for item in result.skipped:
        if item.seconds is None:
            params = describe_params(item.params or {})
            yield f"Skipped {item.method}{f' ({params})' if params else ''}: {item.reason}"


def dominance_notices(errors: Errors, metric: str) -> list[Notice]:
    """If a few rows make most of the winner's error."""
    worst = errors.worst[: errors.count // 30]
    if (
        not worst
        or metric in ("mae", "pinball")
        or errors.mean_loss("squared") <= _EXACT_FIT * errors.variance
    ):
        return []
    shares = np.cumsum([loss for loss, _ in worst]) / errors.sums["squared"][0]
    if not shares[-1] > 0.5:
        return []
    count = int(np.argmax(shares > 0.5)) + 1
    lines = listed(str(line) for _, line in worst[:count])
    subject = agreeing(count, f"Line {lines} makes", f"Lines {lines} make")
    cause = f"{subject} {shares[count - 1]:.0%} of the winner's squared error."
    return [Notice("dominated", f"{cause} Check for mistakes, or use --metric mae.")]


def listed_values_plot(candidate: Candidate, others: list[Candidate], metric: str) -> Plot | None:
    """The error along the first option that was given a list."""
    for name in _VARIED:
        line = sorted(
            (other.params[name], other.metrics[metric])
            for other in others
            if other.method == candidate.method and name in other.params
            if other.params | {name: 0} == candidate.params | {name: 0}
        )
        if len(line) > 1:
            series = [plots.line([x for x, _ in line], [y for _, y in line])]
            title, log_x = (
                f"{candidate.method}: held-out error by {name}",
                name != "degree" and line[0][0] > 0,
            )
            return plots.error_plot(title, name, metric, series, log_x)
    return None
