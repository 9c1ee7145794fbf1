"""Choose features. A strategy proposes one set of each size; a criterion decides the size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from regcli.commands.checks import data_notices
from regcli.commands.cv import reproducing
from regcli.commands.final import Search, fit_finally
from regcli.commands.model import Model
from regcli.commands.result import Result, plain, quiet
from regcli.commands.start import Start, begin, need_of
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Json, Notice, Plot, Report, Section, Table, Text, metric_heading
from regcli.core.text import counted, listed, quoted
from regcli.data.dataset import Dataset
from regcli.linear.least_squares import TooFewRowsError
from regcli.linear.separation import SeparationError
from regcli.options.registry import method_of, penalty_of
from regcli.options.request import command_line, parse_request
from regcli.options.spec import VALIDATION_OPTIONS, Spec, flag_of
from regcli.reading.table import Data
from regcli.reports import plots
from regcli.stats.dependence import REDUNDANT
from regcli.stats.metrics import Errors, choose
from regcli.validation.held_out import (
    as_loss,
    despite_separation,
    errors_on,
    fitted,
    metric_of,
    negligible,
    scores_of,
)
from regcli.validation.search import STRATEGIES, Features, Scorer, filter_scores, on_features
from regcli.validation.tuning import describe_split, tune

_PATIENCE = 8
"""A growing search ends after this many sizes without a better score."""


@dataclass(frozen=True, eq=False)
class _Step:
    features: Features
    score: float
    std_error: float = math.nan


@quiet
def select(data: Data, target: str | None = None, **options: object) -> Result:
    """Choose among the columns. The options are those of `regcli select`."""
    return begin(*parse_request("select", {"target": target, **options}), data, _select)


def _select(start: Start) -> Result:
    (spec,) = start.specs()
    _check(spec, len(start.roles.features))
    training, (spec,) = start.read([spec], need_of([spec], folds=spec.criterion == "cv"), splits=True)
    dataset = Dataset.of(training, spec)
    notices = [*training.notices, *data_notices(training, shuffles=spec.criterion == "cv")]
    criterion = metric_of(dataset) if spec.criterion == "cv" else spec.criterion
    steps = _steps(
        dataset, _by_validation(dataset) if spec.criterion == "cv" else _by_criterion(dataset), criterion
    )
    best = _best(steps, dataset, criterion)
    scores = filter_scores(dataset) if spec.strategy == "filter" else {}
    notices += _redundancy_notices(scores, steps[-1].features)
    columns = list(
        dict.fromkeys(name for feature in best.features for name in dataset.design.variables[feature].columns)
    )
    winner, noticed = despite_separation(on_features(dataset, best.features), _settled)
    sources = start.sources
    notices += noticed
    if spec.criterion != "cv" and dataset.width > dataset.observations / 3:
        message = (
            f"With so many columns for {dataset.observations:,} rows, {criterion.upper()} keeps noise. "
            "Use --criterion cv."
        )
        notices.append(Notice("few-rows", message))
    final = replace(reproducing(winner), features=tuple(columns), exclude=())
    fields = {
        "strategy": spec.strategy,
        "criterion": spec.criterion,
        "metric": criterion,
        "method": spec.method,
        "target": dataset.design.target.name,
        "n": dataset.observations,
        "selected": columns,
        "steps": list(_step_fields(steps, scores)),
        "command": command_line(final, sources or ["-"]) if columns and not spec.formula else None,
        "notices": notices,
    }
    how = (
        describe_split(training.whole.split, dataset.folds()[0])
        if spec.criterion == "cv"
        else spec.criterion.upper()
    )

    def refit() -> Model:
        chosen, noticed = winner, notices
        if training.dropped and columns and not spec.formula:  # gaps in the other columns no longer matter
            again = Start(replace(spec, features=tuple(columns)), {}, start.table, sources)
            rows, _ = again.read([spec], "rows", splits=False)
            chosen, noticed = Dataset.of(rows, winner.spec), rows.notices
        search = Search(dataset, lambda train: _searched_again(train, len(best.features), winner.spec))
        return fit_finally(chosen, forgiving=True, search=search).model(noticed, sources)

    return Result(_report(plain(fields), how, steps.index(best), notices), refit)


def _searched_again(train: Dataset, size: int, spec: Spec) -> Dataset:
    """The set of the winner's size that the strategy finds in some of the rows, for the winner's Spec."""
    for features in STRATEGIES[train.spec.strategy](train):
        if len(features) == size or (len(features) > size and train.spec.strategy != "backward"):
            break
    return on_features(train.using(spec), features)


def _settled(data: Dataset) -> Dataset:
    """With its options tuned, so that the printed command and the saved model agree."""
    tuned = tune(data).data
    fitted(tuned)  # separation shows only in a fit
    return tuned


def _check(spec: Spec, available: int) -> None:
    if spec.strategy != "filter" and (name := min(spec.given & {"filter_by", "threshold"}, default=None)):
        raise UsageError(f"{flag_of(name)} applies to --strategy filter.")
    if spec.criterion != "cv" and (not method_of(spec).family or penalty_of(spec)):
        raise UsageError(
            f"--criterion {spec.criterion} needs a likelihood and no penalty. Use --criterion cv."
        )
    if spec.criterion != "cv" and (name := min(spec.given & set(VALIDATION_OPTIONS), default=None)):
        raise UsageError(f"{flag_of(name)} applies to --criterion cv.")
    if not available:
        raise UsageError("There are no features to choose among. Name some with -x or in the formula.")
    if (spec.top or 0) > available:
        raise UsageError(f"--top {spec.top} is more than the {counted(available, 'feature')}. Lower it.")
    if spec.scheduler and spec.filter_by == "mi":
        raise UsageError("--scheduler applies to --filter-by pearson.")


def _by_criterion(data: Dataset) -> Iterator[_Step]:
    scorer = Scorer(data)
    for features in STRATEGIES[data.spec.strategy](data):
        scorer.move_to(features)
        yield _Step(features, scorer.score(features))


def _by_validation(data: Dataset) -> Iterator[_Step]:
    """The search is run afresh in each fold, so that a size's score is that of choosing, and then fitting."""
    strategy, metric = STRATEGIES[data.spec.strategy], metric_of(data)
    folds = list(data.folds()[1])
    searches = [strategy(train) for train, _ in folds]
    latest: list[Features] = [()] * len(folds)
    for features in strategy(data):
        latest = [next(search, last) for search, last in zip(searches, latest, strict=True)]
        try:
            errors = [
                _held_out(train, test, chosen) for (train, test), chosen in zip(folds, latest, strict=True)
            ]
        except TooFewRowsError:
            yield _Step(features, math.nan)
            continue
        scores = scores_of(errors, metric)
        yield _Step(features, scores[metric], scores["std_error"])


def _held_out(train: Dataset, test: Dataset, features: Features) -> Errors:
    train = on_features(train, features)
    try:
        solution = fitted(train)
    except SeparationError:
        solution = fitted(train.using(replace(train.spec, penalty="ridge", lambda_=1.0)))
    return errors_on(replace(test, design=train.design), solution, detail=False)


def _steps(data: Dataset, search: Iterator[_Step], criterion: str) -> list[_Step]:
    spec, steps = data.spec, list[_Step]()
    stepwise = (
        spec.strategy in ("forward", "backward") and spec.criterion != "cv"
    )  # these stop as R's step() does
    patience = (
        1
        if stepwise
        else math.inf
        if spec.strategy in ("backward", "best-subset") or spec.threshold is not None
        else _PATIENCE
    )
    with progress.task("Searching", len(data.design.variables) + 1) as advance:
        for step in search:
            steps.append(step)
            advance(1)
            since_best = len(steps) - 1 - steps.index(_best_scoring(steps, data, criterion, "min"))
            if len(step.features) == spec.top or (not spec.top and since_best >= patience):
                break
    return steps


def _best(steps: list[_Step], data: Dataset, criterion: str) -> _Step:
    spec = data.spec
    if spec.top and len(steps[-1].features) != spec.top:
        raise DataError(
            f"The {spec.strategy} search found only "
            f"{counted(len(steps[-1].features), 'usable column')}. Lower --top."
        )
    if spec.top or spec.threshold is not None:
        return steps[-1]
    return _best_scoring(steps, data, criterion, spec.rule)


def _best_scoring(steps: list[_Step], data: Dataset, criterion: str, rule: str) -> _Step:
    ordered = sorted(steps, key=lambda step: len(step.features))
    losses, errors = (
        [as_loss(step.score, criterion) for step in ordered],
        [step.std_error for step in ordered],
    )
    return ordered[choose(losses, errors, rule, negligible(data, criterion))]


def _redundancy_notices(scores: dict[str, float], reached: Features) -> list[Notice]:
    ranked = list(scores)
    passed = (
        [name for name in ranked[: ranked.index(reached[-1])] if name not in reached]
        if scores and reached
        else []
    )
    message = (
        f"Passed over {listed(map(quoted, passed))}, "
        f"for a correlation of {REDUNDANT} or more with a stronger feature."
    )
    return [Notice("redundant", message)] if passed else []


def _step_fields(steps: list[_Step], filter_values: dict[str, float]) -> Iterator[Json]:
    for before, step in zip([steps[0], *steps], steps, strict=False):
        added = [name for name in step.features if name not in before.features]
        removed = [name for name in before.features if name not in step.features]
        fields = {"size": len(step.features), "added": added, "removed": removed, "features": step.features}
        extra = {"filter_score": filter_values[added[0]] if added else None} if filter_values else {}
        yield fields | {"score": step.score, "std_error": step.std_error} | extra


def _report(fields: Json, how: str, winner: int, notices: list[Notice]) -> Report:
    steps, metric, selected = fields["steps"], fields["metric"], fields["steps"][winner]["features"]
    changes = [
        ", ".join([*(f"add {name}" for name in s["added"]), *(f"drop {name}" for name in s["removed"])])
        for s in steps
    ]
    figures = [
        name
        for name in ("filter_score", "score", "std_error")
        if any(step.get(name) is not None for step in steps)
    ]
    rows = [
        [step["size"], change or "start", *map(step.get, figures)]
        for step, change in zip(steps, changes, strict=True)
    ]
    table = Table(["size", "step", *(metric if name == "score" else name for name in figures)], rows)
    headings = {metric: metric_heading(metric, metric.replace("_", " "))}
    columns = [headings.get(name) or name.replace("_", " ") for name in table.columns]
    sections: list[Section] = [
        Text(
            f"{fields['strategy']} selection for {fields['target']} ({counted(fields['n'], 'row')}), "
            f"by {how}",
            "title",
        ),
        Text(
            f"Selected {len(selected)}: {', '.join(selected)}" if selected else "Selected none.",
            "result",
        ),
        replace(table, columns=columns, highlight=winner),
    ]
    if fields["command"]:
        sections += [Text("To fit it, with tests that ignore the search:"), Text(fields["command"], "code")]

    def drawn() -> list[Plot]:
        series = [plots.line([step["size"] for step in steps], [step["score"] for step in steps])]
        return [plots.error_plot(f"{metric} by number of features", "features", metric, series)]

    return Report(fields, table, sections, notices, drawn)
