"""Compare models on the same folds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regcli.commands.checks import data_notices
from regcli.commands.final import fit_finally
from regcli.commands.result import Result, plain, quiet
from regcli.commands.start import Start, begin, need_of
from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Json, Notice, Plot, Report, Section, Table, Text, metric_heading
from regcli.core.text import counted, listed
from regcli.data.dataset import Dataset
from regcli.data.training import Training
from regcli.estimation.estimator import estimator_for
from regcli.options.registry import METHODS, is_iterative, method_of, penalty_of
from regcli.options.request import command_line, parse_request
from regcli.options.spec import VALIDATION_OPTIONS, Spec
from regcli.reading.table import Data
from regcli.reports import plots
from regcli.reports.fit import describe_params
from regcli.stats.metrics import Errors, choose
from regcli.validation.held_out import (
    as_loss,
    cross_validate,
    despite_separation,
    fold_count,
    has_closed_form,
    metric_of,
    negligible,
    scores_of,
)
from regcli.validation.tuning import Tuning, describe_split, flexibility, params_of, tune

_BUDGET_SECONDS = 8
"""What one method may cost in a leaderboard, by its own estimate. No clock is read, so results repeat."""


@dataclass(frozen=True)
class _Entry:
    tuning: Tuning
    folds: list[Errors]
    fields: Json


@quiet
def cv(data: Data, target: str | None = None, **options: object) -> Result:
    """Cross-validate the given methods or, with none given, all that suit. The options are `regcli cv`'s."""
    return begin(*parse_request("cv", {"target": target, **options}), data, _cv)


def _cv(start: Start) -> Result:
    spec = start.spec
    specs = start.specs(
        [name for name, method in METHODS.items() if start.suits(method) and method.target != "two classes"]
    )
    summarised = [
        item for item in specs if start.named or method_of(item).estimator().works_from_summary(item)
    ]
    training, specs = start.read(specs, need_of(summarised or specs, folds=True), splits=True)
    notices = [*training.notices, *data_notices(training, shuffles=True)]
    entries, skipped = _compare(training, sorted(specs, key=_complexity), bool(start.named), notices)
    metric = metric_of(entries[0].tuning.data)
    losses = [as_loss(entry.fields[metric], metric) for entry in entries]
    errors = [entry.fields["std_error"] for entry in entries]
    slack = negligible(entries[0].tuning.data, metric)
    best = entries[choose(losses, errors, spec.rule, slack)]
    winner, split = best.tuning.data, training.whole.split
    ranked = [
        entries[position].fields for position in np.argsort(np.fmax(losses, slack or -np.inf), kind="stable")
    ]
    notices += _dominance_notices(total(best.folds), metric)
    sources, count = start.sources, fold_count(winner)
    fields = {
        "split": "kfold" if split.kind == "column" else split.kind,
        "k": count,
        "metric": metric,
        "rule": spec.rule,
        "target": winner.design.target.name,
        "n": winner.observations,
        "n_dropped": training.dropped,
        "results": ranked,
        "best": best.fields | {"command": command_line(reproducing(winner), sources or ["-"])},
        "skipped": skipped,
        "notices": notices,
    }
    report = _report(plain(fields), describe_split(split, count), ranked.index(best.fields), notices)
    report = replace(report, plots=quiet(lambda: _plots(entries, best, metric)))
    return Result(report, lambda: fit_finally(winner, forgiving=True).model(notices, sources))


def reproducing(data: Dataset) -> Spec:
    """The Spec with which `fit` makes this model from the same rows."""
    spec, roles = data.spec, data.training.roles
    steering = [
        name
        for o in ("fold_column", "group", "order_by")
        if o in roles.steering
        for name in roles.steering[o].columns
    ]
    unused = tuple(name for name in steering if name not in (*roles.features, roles.target.name))
    # A method that takes any target would read numbered classes as numbers.
    numbered = (
        roles.classifies
        and method_of(spec).target == "any"
        and roles.columns[roles.target.columns[0]].kind == "code"
    )
    return replace(
        spec,
        categorical=(*spec.categorical, *roles.target.columns) if numbered else spec.categorical,
        target=None if spec.formula else roles.target.name,
        exclude=spec.exclude if spec.features else (*spec.exclude, *unused),
        **{name: getattr(Spec, name) for name in VALIDATION_OPTIONS},
    )


def _complexity(spec: Spec) -> tuple[float, ...]:
    return spec.degree or 1, list(METHODS).index(spec.method or ""), *flexibility(vars(spec))


def _compare(
    training: Training, specs: list[Spec], named: bool, notices: list[Notice]
) -> tuple[list[_Entry], list[Json]]:
    entries, failure = [], None
    skipped: list[Json] = []
    for spec in progress.track(specs, "Comparing models"):
        if not named and not _suits_values(training, spec):
            continue
        data = Dataset.of(training, spec)
        try:
            if not named and (seconds := _cost(data)) > _BUDGET_SECONDS:
                skipped.append({"method": spec.method, "reason": "too costly", "seconds": round(seconds)})
                continue
            entry, noticed = despite_separation(data, _evaluate, folds=True)
        except (DataError, UsageError) as error:
            if len(specs) == 1 or (named and isinstance(error, UsageError)):
                raise
            failure = failure or error
            skipped.append({"method": spec.method, "params": params_of(spec), "reason": str(error)})
            continue
        entries.append(entry)
        notices += noticed
        if is_iterative(spec):  # the fit to all the rows shows whether the solver gets there
            stopped = estimator_for(entry.tuning.data).explain().notices
            notices += [
                Notice(n.code, f"{spec.solver}: {n.message}") for n in stopped if n.code == "not-converged"
            ]
    if not entries:
        raise failure or DataError("No method suits this target.")
    return entries, skipped


def _suits_values(training: Training, spec: Spec) -> bool:
    kind, name = method_of(spec).target, training.roles.target.name
    if kind not in ("count", "positive"):
        return True
    low, values = training.profile.low[training.profile.names.index(name)], training.profile.sample[name]
    return bool(low > 0 if kind == "positive" else low >= 0 and (values == np.round(values)).all())


def _cost(data: Dataset) -> float:
    if data.subset.split.single_rows and has_closed_form(data):
        return 0.0
    estimator, count = estimator_for(data), fold_count(data)
    overhead = 0.03 if estimator.tunable(data.spec) else 0.001
    return (count + 1) * estimator.seconds() + (count > 20 and data.spec.method != "mean") * count * (
        overhead + 1e-8 * data.cells
    )


def _evaluate(data: Dataset) -> _Entry:
    folds = cross_validate(data)
    tuning = tune(data.refolded() if fold_count(data) > 50 else data)
    tuned = [name.rstrip("_") for name in tuning.names]
    fields: Json = {
        "method": data.spec.method,
        "solver": data.spec.solver,
        "params": params_of(tuning.data.spec),
        "tuned": tuned,
    }
    fields |= scores_of(folds, metric_of(data))
    return _Entry(replace(tuning, data=data.using(tuning.data.spec)), folds, fields)


def _dominance_notices(errors: Errors, metric: str) -> list[Notice]:
    worst = errors.worst[: min(len(errors.worst), errors.count // 30)]
    if not worst or metric in ("mae", "pinball") or errors.mean_loss("squared") <= 1e-12 * errors.variance:
        return []
    shares = np.cumsum([loss for loss, _ in worst]) / errors.sums["squared"][0]
    if not shares[-1] > 0.5:
        return []
    count = int(np.argmax(shares > 0.5)) + 1
    lines = (
        f"Line{'s' * (count > 1)} {listed(str(line) for _, line in worst[:count])} make{'s' * (count == 1)}"
    )
    return [
        Notice(
            "dominated",
            f"{lines} {shares[count - 1]:.0%} of the winner's squared error. Check for mistakes, "
            "or use --metric mae.",
        )
    ]


def _report(fields: Json, how: str, winner: int, notices: list[Notice]) -> Report:
    results, metric, best = fields["results"], fields["metric"], fields["best"]
    usual = ("log_loss", "accuracy", "auc") if "log_loss" in best else ("rmse", "mae", "r2")
    others = [
        name for name in usual if name != metric and any(result[name] is not None for result in results)
    ]

    def label(result: Json) -> str:
        chosen = {
            k: v
            for k, v in result["params"].items()
            if k in result["tuned"] or k in ("lambda", "tau", "neighbors", "gamma", "degree", "penalty")
        }
        return (
            "baseline"
            if result["method"] == "mean"
            else describe_params(chosen) + "*" * bool(result["tuned"])
        )

    rows = [
        [_name(result), label(result), result[metric], result["std_error"], *map(result.get, others)]
        for result in results
    ]
    sections: list[Section] = [
        Text(f"Held-out error for {fields['target']} ({counted(fields['n'], 'row')}), by {how}", "title"),
        Table(
            ["method", "options", metric_heading(metric), "std error", *map(metric_heading, others)],
            rows,
            optional=[[name] for name in others],
            highlight=winner,
        ),
        *map(Text, _remarks(fields)),
        Text(
            f"Best{' within one standard error' * (fields['rule'] == '1se')}: {_name(best)}. To fit it:",
            "result",
        ),
        Text(best["command"], "code"),
    ]
    params = list(dict.fromkeys(name for result in results for name in result["params"]))
    figures = [name for name in results[0] if name not in ("method", "params", "tuned")]
    table = Table.of([result["params"] | result for result in results], ["method", *params, *figures])
    return Report(fields, table, sections, notices)


def _name(result: Json) -> str:
    return f"{result['method']} by {result['solver']}".removesuffix(" by auto")


def _remarks(fields: Json) -> Iterator[str]:
    if any(result["tuned"] for result in fields["results"]):
        yield "* Tuned afresh within each fold; the value shown is the choice on all rows."
    if "auc" in fields["best"] and fields["split"] == "loo" and fields["best"]["auc"] is None:
        yield "One held-out row has no AUC. --split kfold gives one."
    if costly := list(dict.fromkeys(item["method"] for item in fields["skipped"] if "seconds" in item)):
        yield f"Skipped as too costly: {', '.join(costly)}. Name one in --method to run it."
    for item in fields["skipped"]:
        if "seconds" not in item:
            params = describe_params(item["params"])
            yield f"Skipped {item['method']}{f' ({params})' if params else ''}: {item['reason']}"


def _plots(entries: list[_Entry], best: _Entry, metric: str) -> list[Plot]:
    """For the winner or, if it has nothing to vary, the best that has."""
    ranked = sorted(entries, key=lambda entry: (entry is not best, as_loss(entry.fields[metric], metric)))
    for entry in ranked:
        data, params = entry.tuning.data, entry.fields["params"]
        found = [plots.tuning_plot(entry.tuning)] if entry.tuning.names else []
        for name in () if found else ("lambda", "tau", "neighbors", "gamma", "degree"):
            line = sorted(
                (other.fields["params"][name], other.fields[metric])
                for other in entries
                if other.fields["method"] == data.spec.method and name in other.fields["params"]
                if other.fields["params"] | {name: 0} == params | {name: 0}
            )
            if len(line) > 1 and not found:
                series = [plots.line([x for x, _ in line], [y for _, y in line])]
                found = [
                    plots.error_plot(
                        f"{data.spec.method}: held-out error by {name}",
                        name,
                        metric,
                        series,
                        name != "degree" and line[0][0] > 0,
                    )
                ]
        if found:
            return found + (plots.coefficient_path_plot(data) if penalty_of(data.spec) else [])
    return []
