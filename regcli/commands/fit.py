"""Fit one model, and measure it on any held-out rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from regcli.commands.checks import data_notices
from regcli.commands.final import fit_as_asked
from regcli.commands.groups import by_group
from regcli.commands.model import Model
from regcli.commands.race import race
from regcli.commands.result import plain, quiet
from regcli.commands.score import errors_in, held_out_metrics
from regcli.commands.start import Start, begin, need_of
from regcli.compute.parallel import total
from regcli.core.errors import DataError, UsageError
from regcli.data.rows import Rows
from regcli.data.subset import Partition
from regcli.data.training import Training
from regcli.model.predictors import failure_notices, fill_notices
from regcli.options.registry import method_of
from regcli.options.request import parse_request
from regcli.options.spec import FOLD_OPTIONS, Spec, flag_of
from regcli.reading.table import Data, paths_of
from regcli.validation.tuning import describe_split


def fit(data: Data, target: str | None = None, **options: object) -> Model:
    """Fit a model to a DataFrame, a file or a list of files. The options are those of `regcli fit`."""
    return run_fit(data, {"target": target, **options}, saving=True)


@quiet
def run_fit(data: Data, options: Mapping[str, Any], saving: bool) -> Model:
    """If `saving`, the first pass also prepares the folds that prediction intervals come from."""
    return begin(*parse_request("fit", options), data, lambda start: _fit(start, saving))


def _fit(start: Start, saving: bool) -> Model:
    spec, specs = start.spec, start.specs()
    if len(specs) > 1 and spec.by:
        raise UsageError("Solvers are compared on one fit. Name one --solver, or drop --by.")
    spec, method = specs[0], method_of(specs[0])
    tunes = bool(method.estimator().tunable(spec))
    # A classifier that regcli chose may yet need a tuned penalty.
    may_tune = tunes or (start.roles.classifies and "method" not in spec.given)
    exact_intervals = method.name == "ols" and spec.missing != "impute"
    calibrates = not exact_intervals and not start.roles.classifies
    holds_out = bool(may_tune or spec.test_size or spec.early_stop)
    _check_validation_options(spec, may_tune, holds_out or calibrates)
    need = need_of(specs, folds=saving and calibrates)
    training, specs = start.read(specs, need, splits=holds_out or (saving and calibrates))
    notices = [*training.notices, *data_notices(training, shuffles=tunes or bool(spec.test_size))]
    sources = start.sources + (paths_of(spec.test) if spec.test is not None else [])
    training, held_out, how = _hold_out(training, spec)
    if spec.by:
        model = by_group(training, specs[0], notices, sources)
    elif len(specs) > 1:
        model = race(training, specs, notices, sources)
    else:
        model = fit_as_asked(training, specs[0]).model(notices, sources)
    if held_out or spec.test is not None:
        _add_test_metrics(model, held_out, how, spec)
    return model


def _check_validation_options(spec: Spec, tunes: bool, splits: bool) -> None:
    unused = set() if tunes else {"metric", "rule"}
    unused |= set() if splits else set(FOLD_OPTIONS)
    unused -= {"order_by"} if spec.se == "hac" else set()
    if name := min(spec.given & unused, default=None):
        raise UsageError(
            f"{flag_of(name)} applies to tuning and holding out, and this fit does neither. "
            "Add --test-size, or use regcli cv."
        )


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
        groups, tally = held_out.reduce(model.predictors.as_in_validation().errors)
        notices = [*failure_notices(tally, "Of those held out, could not score"), *fill_notices(tally)]
        if not groups:
            raise DataError(notices[0].message)
    else:
        groups, _, notices = errors_in(model.predictors, spec.test, spec)
    for fields in [model.fields, *model.fields.get("groups", [])]:
        errors = groups.get(fields["group"]) if "group" in fields else total(groups.values())
        fields["test_metrics"] = errors and plain({"n": errors.count, **held_out_metrics(errors)})
    model.fields["held_out_by"] = how or None
    model.fields["notices"] += plain(notices)
