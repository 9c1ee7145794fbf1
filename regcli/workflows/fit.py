"""Fit one model: to all the rows or to each group, with one solver or a race of several."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from regcli.compute.parallel import total
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.registry import method_of
from regcli.core.report import Json, Notice, Plot
from regcli.core.request import parse_request, settings
from regcli.core.spec import FOLD_OPTIONS, Spec, flag_of
from regcli.core.text import listed, quoted
from regcli.data.dataset import Dataset
from regcli.data.rows import Rows, grouped_rows
from regcli.data.subset import Partition
from regcli.data.training import Training
from regcli.files.table import Data, paths_of
from regcli.solvers.iteration import DivergenceError
from regcli.workflows import plots
from regcli.workflows.applying import Predictors, failure_notices
from regcli.workflows.checks import data_notices
from regcli.workflows.final import METRICS, Final, fit_finally
from regcli.workflows.model import Model
from regcli.workflows.result import plain, quiet
from regcli.workflows.score import errors_in, held_out_metrics
from regcli.workflows.start import Start, for_classes, need_of
from regcli.workflows.tuning import describe_split


def fit(data: Data, target: str | None = None, **options: object) -> Model:
    """Fit a model to a DataFrame, a file or a list of files. The options are those of `regcli fit`."""
    return run_fit(data, {"target": target, **options}, saving=True)


@quiet
def run_fit(data: Data, options: Mapping[str, Any], saving: bool) -> Model:
    """If `saving`, the first pass also prepares the folds that prediction intervals come from."""
    spec, lists = parse_request("fit", options)
    start = Start(spec, lists, data)
    specs = start.specs()
    if len(specs) > 1 and spec.by:
        raise UsageError("Solvers are compared on one fit. Name one --solver, or drop --by.")
    _check_validation_options(specs[0])
    training, specs = start.read(specs, need_of(specs, folds=saving and specs[0].method != "ols"))
    splits = bool(spec.test_size or method_of(specs[0]).estimator().tunable(specs[0]))
    notices = [*training.notices, *data_notices(training, splits)]
    sources = paths_of(data) + (paths_of(spec.test) if spec.test is not None else [])
    training, held_out, how = _hold_out(training, spec)
    if spec.by:
        model = _by_group(training, specs[0], notices, sources)
    elif len(specs) > 1:
        model = _race(training, specs, notices, sources)
    else:
        model = _fit(training, specs[0]).model(notices, sources)
    if held_out or spec.test is not None:
        _add_test_metrics(model, held_out, how, spec)
    return model


def _check_validation_options(spec: Spec) -> None:
    method = method_of(spec)
    # A classifier that regcli chose may yet need a tuned penalty.
    tunes = method.estimator().tunable(spec) or ("class" in method.target and "method" not in spec.given)
    calibrates = method.name != "ols" and "class" not in method.target
    unused = set() if tunes else {"metric", "rule"}
    unused |= set() if tunes or calibrates or spec.test_size or spec.early_stop else set(FOLD_OPTIONS)
    if name := min(spec.given & unused, default=None):
        raise UsageError(
            f"{flag_of(name)} applies to tuning and holding out, and this fit does neither. "
            "Add --test-size, or use regcli cv."
        )


def _fit(training: Training, spec: Spec) -> Final:
    return fit_finally(Dataset.of(training, spec), forgiving="method" not in spec.given and not spec.penalty)


def _hold_out(training: Training, spec: Spec) -> tuple[Training, Rows | None, str]:
    if not spec.test_size:
        return training, None, ""
    split = replace(training.whole.split, kind="holdout")
    partition = Partition(training.whole, split)
    kept = training.of_rows(partition.subset((0,)).rows)
    kept.dropped = training.dropped
    return kept, partition.subset((1,)).rows, describe_split(split, 1)


def _add_test_metrics(model: Model, held_out: Rows | None, how: str, spec: Spec) -> None:
    if held_out:
        groups, tally = held_out.reduce(model.predictors.errors)
        notices = failure_notices(tally, "Of those held out, could not score")
        if not groups:
            raise DataError(notices[0].message)
    else:
        groups, _, notices = errors_in(model.predictors, spec.test, spec)
    for fields in [model.fields, *model.fields.get("groups", [])]:
        errors = groups.get(fields["group"]) if "group" in fields else total(groups.values())
        fields["test_metrics"] = errors and plain({"n": errors.count, **held_out_metrics(errors)})
    model.fields["held_out_by"] = how or None
    model.fields["notices"] += plain(notices)


def _race(training: Training, specs: list[Spec], notices: list[Notice], sources: list[str]) -> Model:
    """The model is that of an exact solver, or else of the one with the least loss."""
    finals: list[Final] = []
    runs = []
    for spec in specs:
        if finals:  # tuned once, so that all solve the same problem
            spec = replace(spec, lambda_=finals[0].data.spec.lambda_, penalty=finals[0].data.spec.penalty)
        run: Json = {
            "solver": spec.solver,
            "converged": True,
            "iterations": None,
            "final_loss": None,
            "loss": None,
        }
        try:
            finals.append(final := _fit(training, spec))
            run |= plain(final.fields["convergence"] or {}) | {"seconds": final.seconds}
        except DivergenceError as error:
            run["converged"] = False
            notices.append(Notice("diverged", f"{spec.solver}: {error}"))
        runs.append({"seconds": None} | run)
    if not finals:
        raise DataError(notices[-1].message)
    optimum = next((run["optimum"] for run in runs if run["loss"]), None)
    for run in runs:
        run["final_loss"] = optimum if run["converged"] and not run["loss"] else run["final_loss"]
        run["gap"] = (
            None if run["final_loss"] is None or optimum is None else max(run["final_loss"] - optimum, 0.0)
        )

    def shortfall(final: Final) -> float:
        convergence = final.fields["convergence"]
        return convergence["final_loss"] if convergence else -np.inf

    winner = min(finals, key=shortfall)
    winner.fields |= {"solvers": runs, "tuning": finals[0].fields["tuning"]}
    return winner.model(notices, sources, None if optimum is None else lambda: [plots.race_plot(runs)])


def _by_group(training: Training, spec: Spec, notices: list[Notice], sources: list[str]) -> Model:
    variable = training.roles.steering["by"]
    levels = (training.column(variable.name) or ("", ()))[1] or ()
    finals: dict[str, Final] = {}
    failed: list[Json] = []
    for level, rows in zip(
        progress.track(levels, "Fitting groups"),
        grouped_rows(training.rows, variable.name, levels),
        strict=True,
    ):
        group = training.of_rows(rows)
        try:
            if group.profile.count < 2:
                raise DataError("One row cannot be fitted.")
            for_classes(group, spec)
            finals[level] = _fit(group, spec)
        except DataError as error:
            failed.append({"group": level, "n": group.profile.count, "reason": str(error)})
    if failed:
        names = listed(quoted(item["group"]) for item in failed)
        message = (
            f"Could not fit {variable.name} {names}. For {quoted(failed[0]['group'])}: {failed[0]['reason']}"
        )
        if not finals:
            raise DataError(message)
        notices.append(Notice("group-skipped", message))
    inner = [
        Notice(n.code, f"For {quoted(level)}: {n.message}")
        for level, final in finals.items()
        for n in final.notices
    ]
    notices += inner[:3] + [
        Notice("groups", f"--json has {len(inner) - 3:,} more notices about single groups.")
    ] * (len(inner) > 3)
    groups = [
        {"group": level, **final.fields, "n_dropped": None, "notices": final.notices}
        for level, final in finals.items()
    ]
    fields = (
        groups[0]
        | dict.fromkeys(("convergence", "diagnostics", "confusion", "tuning"))
        | {
            "n": sum(group["n"] for group in groups),
            "n_dropped": training.dropped,
            "params": {
                k: v for k, v in groups[0]["params"].items() if all(g["params"].get(k) == v for g in groups)
            },
            "coefficients": [],
            "metrics": dict.fromkeys(METRICS.split()),
            "by": variable.name,
            "groups": groups,
            "skipped_groups": failed,
            "notices": notices,
        }
    )
    del fields["group"]
    by = training.roles.columns[variable.columns[0]], variable
    predictors = Predictors({level: final.predictor for level, final in finals.items()}, by)

    def drawn() -> list[Plot]:
        data = Dataset.of(training, spec)
        if plots.has_one_feature(data) and len(finals) <= 6:
            return [plots.curves_over_data(data, predictors.groups, f"{fields['target']} by {variable.name}")]
        block = training.profile.sample
        name = data.design.target.name
        return (
            []
            if data.classes
            else [plots.agreement_plot(block[name], predictors.predict(block).values[0], name)]
        )

    return Model(predictors, plain(fields), settings(spec, "fit"), drawn, sources)
