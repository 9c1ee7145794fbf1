"""The leaderboard."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from regcli.analysis.results.comparison import Candidate, CvResult
from regcli.core.options.registry import METHODS, Trait
from regcli.core.options.request import LISTS
from regcli.core.options.spec import public_name
from regcli.core.plot import Plot
from regcli.core.report import Report, Section, Table, Text, is_blank, metric_heading
from regcli.core.text import counted, listed
from regcli.fitted.serialise import to_json
from regcli.reports import plots
from regcli.reports.words import describe_params

_VARIED = [public_name(name) for name in LISTS["cv"] if name != "method"]


def cv_report(result: CvResult, how: str, winner: int, drawn: Callable[[], list[Plot]]) -> Report:
    metric, best = result.metric, result.best
    usual = ("log_loss", "accuracy", "auc") if "log_loss" in best.metrics else ("rmse", "mae", "r2")
    others = [n for n in usual if n != metric and not all(is_blank(c.metrics[n]) for c in result.results)]
    rows = [
        [candidate_name(c), _options(c), c.metrics[metric], c.std_error, *map(c.metrics.get, others)]
        for c in result.results
    ]
    headings = ["method", "options", metric_heading(metric), "std error", *map(metric_heading, others)]
    within = " within one standard error" if result.rule == "1se" else ""
    sections: list[Section] = [
        Text(f"Held-out error for {result.target} ({counted(result.n, 'row')}), by {how}", "title"),
        Table(headings, rows, optional=[[name] for name in others], highlight=winner),
        *map(Text, _remarks(result)),
        Text(f"Best{within}: {candidate_name(best)}. To fit it:", "result"),
        Text(best.command or "", "code"),
    ]
    params = dict.fromkeys(name for candidate in result.results for name in candidate.params)
    columns = ["method", *params, "solver", *result.results[0].metrics, "std_error", "log_target", "close"]
    table = Table.of([candidate.params | to_json(candidate) for candidate in result.results], columns)
    return Report(to_json(result), table, sections, result.notices, drawn)


def candidate_name(candidate: Candidate) -> str:
    name = f"{candidate.method} by {candidate.solver}".removesuffix(" by auto")
    return f"{name} of log" if candidate.log_target else name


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
    if close := list(dict.fromkeys(candidate_name(c) for c in result.results if c.close)):
        yield f"Within noise of the winner: {listed(close, 6)}."
    if result.split == "loo" and is_blank(result.best.metrics.get("auc", 0.0)):
        yield "One held-out row has no AUC. --split kfold gives one."
    if costly := list(dict.fromkeys(item.method for item in result.skipped if item.seconds is not None)):
        yield f"Skipped as too costly: {', '.join(costly)}. Name one in --method to run it."
    by_reason: dict[str, dict[str, None]] = defaultdict(dict)
    for item in (item for item in result.skipped if item.seconds is None):
        params = describe_params(item.params or {})
        by_reason[item.reason][f"{item.method} ({params})" if params else item.method] = None
    for reason, names in by_reason.items():
        yield f"Skipped {', '.join(names)}: {reason}"


def listed_values_plot(candidate: Candidate, others: list[Candidate], metric: str) -> Plot | None:
    """The error along the first option that was given a list."""
    for name in _VARIED:
        line = sorted(
            (other.params[name], other.metrics[metric])
            for other in others
            if candidate_name(other) == candidate_name(candidate) and name in other.params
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
