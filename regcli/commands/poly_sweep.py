"""Training and held-out error by polynomial degree."""

import math
from dataclasses import dataclass, replace

from regcli.commands.checks import data_notices
from regcli.commands.cv import reproducing
from regcli.commands.final import fit_finally
from regcli.commands.result import Result, plain, quiet
from regcli.commands.score import errors_in
from regcli.commands.start import Start, begin
from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Json, Notice, Plot, Report, Section, Table, Text, metric_heading
from regcli.core.text import counted
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import estimator_for
from regcli.linear.least_squares import TooFewRowsError, least_squares
from regcli.model.predictor import Predictor
from regcli.model.predictors import Predictors
from regcli.options.registry import penalty_of
from regcli.options.request import command_line, objection, parse_request
from regcli.options.spec import Spec
from regcli.reading.table import Data
from regcli.reading.table import Table as InputTable
from regcli.reports import plots
from regcli.stats.metrics import choose
from regcli.validation.held_out import (
    as_loss,
    cross_validate,
    despite_separation,
    errors_on,
    fold_count,
    negligible,
    scores_of,
)
from regcli.validation.tuning import describe_split, params_of, tune

_DEFAULT_DEGREES = 10
_DEFAULT_TERMS = 300


@dataclass(frozen=True)
class _Degree:
    data: Dataset
    predictor: Predictor
    fields: Json
    notices: list[Notice]


@quiet
def poly_sweep(data: Data, target: str | None = None, **options: object) -> Result:
    """Fit and validate each degree. The options are those of `regcli poly-sweep`."""
    return begin(*parse_request("poly-sweep", {"target": target, **options}), data, _sweep)


def _sweep(start: Start) -> Result:
    (spec,) = start.specs()
    if reason := objection(spec, "no_intercept"):
        raise UsageError(reason.replace("--no-intercept", "poly-sweep"))
    numeric = sum(variable.levels is None for variable in start.roles.features.values())
    if not numeric:
        raise DataError("There is no numeric feature to raise to a power. Name one with -x.")
    specs = [replace(spec, degree=degree) for degree in _degrees(spec, numeric)]
    training, specs = start.read(specs, "rows", splits=True)
    notices = [*training.notices, *data_notices(training, shuffles=spec.test is None)]
    test = None if spec.test is None else InputTable(spec.test, spec).readers
    datasets = [Dataset.of(training, item) for item in specs]
    if not spec.degrees and not spec.max_degree and numeric > 1:
        datasets = datasets[:2] + list(filter(_is_worth_trying, datasets[2:]))
    count = 1 if test else fold_count(datasets[-1])
    _ = datasets[-1].summary  # the highest degree's summaries serve all the lower ones
    results, fits = [], []
    for dataset in progress.track(datasets, "Trying degrees"):
        row: Json = {
            "degree": dataset.spec.degree,
            "terms": dataset.width,
            "train_mse": None,
            "test_mse": None,
        }
        try:
            _check_determined(dataset)
            fit, noticed = despite_separation(dataset, lambda data: _evaluate(data, test), folds=not test)
            fits.append(replace(fit, fields=row, notices=[*fit.notices, *noticed]))
            row |= fit.fields
        except TooFewRowsError:
            row["verdict"] = "undetermined"
        results.append(row)
    if not fits:
        raise DataError(
            f"The rows cannot determine degree {specs[0].degree}. Try lower --degrees, or --method ridge."
        )
    metric = spec.metric or ("log_loss" if training.roles.classifies else "mse")
    losses = [as_loss(fit.fields[f"test_{metric}"], metric) for fit in fits]
    errors, slack = [fit.fields["std_error"] for fit in fits], negligible(datasets[0], metric)
    winner = choose(losses, errors, spec.rule, slack)
    best, allowed = fits[winner], losses[winner] + max(slack, errors[winner])
    for position, (fit, loss) in enumerate(zip(fits, losses, strict=True)):
        side = "underfit" if position < winner else "overfit"
        fit.fields["verdict"] = "best" if position == winner else "close" if loss <= allowed else side
    notices += best.notices
    sources = start.sources
    fields = {
        "method": best.data.spec.method,
        "target": best.data.design.target.name,
        "n": best.data.observations,
        "split": None if test else training.whole.split.kind,
        "metric": metric,
        "results": results,
        "best": best.fields | {"command": command_line(reproducing(best.data), sources or ["-"])},
        "notices": notices,
    }
    how = f"on {test[0].name}" if test else f"by {describe_split(training.whole.split, count)}"
    report = replace(_report(plain(fields), how, notices), plots=quiet(lambda: _plots(fits, best, metric)))
    return Result(report, lambda: fit_finally(best.data, forgiving=True).model(notices, sources))


def _degrees(spec: Spec, numeric: int) -> list[int]:
    fitting = [
        degree
        for degree in range(1, _DEFAULT_DEGREES + 1)
        if math.comb(numeric + degree, degree) <= _DEFAULT_TERMS
    ]
    return sorted(set(spec.degrees)) or list(range(1, (spec.max_degree or max(2, len(fitting))) + 1))


def _is_worth_trying(data: Dataset) -> bool:
    """With several features the terms multiply fast, and fits that cannot win are the slowest."""
    coefficients = data.width * max(data.classes - 1, 1)
    return coefficients <= min(
        data.count / 4, _DEFAULT_TERMS if data.spec.method in ("ols", "ridge") else 100
    )


def _check_determined(data: Dataset) -> None:
    """A degree that adds no direction to the one below is just that one again."""
    degree = data.spec.degree or 1
    if degree > 1 and not penalty_of(data.spec) and data.spec.solver != "svd":
        kept = least_squares(data).factorised.kept
        if not any(
            keep and sum(f.power for f in term) == degree
            for term, keep in zip(data.design.terms, kept, strict=True)
        ):
            raise TooFewRowsError


def _evaluate(data: Dataset, test: Data | None) -> _Degree:
    metric = data.spec.metric or ("log_loss" if data.classes else "mse")
    tuned, notices = tune(data).data, list[Notice]()
    predictor = Predictor(data.design, estimator_for(tuned).solve())
    if test is None:
        held_out = cross_validate(data)
    else:
        groups, _, notices = errors_in(
            Predictors({None: predictor}, quantile=data.spec.judged_quantile), test, data.spec
        )
        held_out = [total(groups.values())]
    scores, trained = scores_of(held_out, metric), errors_on(data, predictor.solution).metrics()
    fields = {"params": params_of(tuned.spec), "std_error": scores["std_error"]}
    for name in dict.fromkeys([metric, "accuracy" if data.classes else "mse"]):
        fields |= {f"train_{name}": trained[name], f"test_{name}": scores[name]}
    return _Degree(tuned, predictor, fields, notices)


def _report(fields: Json, how: str, notices: list[Notice]) -> Report:
    results, metric, best = fields["results"], fields["metric"], fields["best"]
    penalised = ["lambda"] if any("lambda" in row.get("params", {}) for row in results) else []
    columns = ["degree", "terms", *penalised, f"train_{metric}", f"test_{metric}", "std_error", "verdict"]
    errors = [metric_heading(metric, f"{side} {metric.replace('_', ' ')}") for side in ("train", "test")]
    table = Table.of([row.get("params", {}) | row for row in results], columns)
    winner = [row["degree"] for row in results].index(best["degree"])
    sections: list[Section] = [
        Text(
            f"{fields['method']} of {fields['target']} ({counted(fields['n'], 'row')}), tested {how}", "title"
        ),
        replace(
            table,
            columns=["degree", "terms", *penalised, *errors, "std error", "verdict"],
            optional=[["terms"], ["std error"]],
            highlight=winner,
        ),
    ]
    if any(row["verdict"] == "close" for row in results):
        sections.append(Text("Close: within one standard error of the best."))
    if any(row["verdict"] == "undetermined" for row in results):
        sections.append(
            Text("Undetermined: too few distinct rows for that degree. --method ridge can fit it.")
        )
    sections += [Text(f"Best: degree {best['degree']}. To fit it:", "result"), Text(best["command"], "code")]
    return Report(fields, table, sections, notices)


def _plots(fits: list[_Degree], best: _Degree, metric: str) -> list[Plot]:
    degrees = [fit.fields["degree"] for fit in fits]
    series = [
        plots.line(degrees, [fit.fields[f"{side}_{metric}"] for fit in fits], label)
        for side, label in (("train", "training"), ("test", "held out"))
    ]
    found = [plots.error_plot("Error by degree", "degree", metric, series)]
    if plots.has_one_feature(best.data):
        shown = {f"degree {fit.fields['degree']}": fit.predictor for fit in (fits[0], best, fits[-1])}
        found.append(plots.curves_over_data(best.data, shown, "The lowest, best and highest degrees"))
    return found
