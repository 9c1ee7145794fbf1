"""Fit one model, and measure it on any held-out rows."""

from collections.abc import Mapping
from typing import Any, Unpack

from regcli.analysis.final_fit import fit_as_asked
from regcli.commands.fit_groups import by_group
from regcli.commands.fit_like import request_like
from regcli.commands.fit_runs import by_each_value
from regcli.commands.fit_solvers import by_each_solver
from regcli.commands.job import Job, need_of, run_job
from regcli.commands.model import Model, as_model, model_of
from regcli.commands.test_rows import TestRows
from regcli.core.errors import UsageError
from regcli.core.options.registry import Trait, method_of
from regcli.core.options.request import parse_request
from regcli.core.options.spec import FOLD_OPTIONS, Spec, flag_of
from regcli.design.training.checks import data_notices
from regcli.keywords import FitKeywords
from regcli.numerics.arrays import quiet
from regcli.reports.fit_plots import final_plots
from regcli.tables.foreign import as_arguments
from regcli.tables.table import Data, Target, paths_of


def fit(data: Data, target: Target = None, **options: Unpack[FitKeywords]) -> Model:
    """Fit a model to a table, an array or files. The options are those of `regcli fit`."""
    return run_fit(*as_arguments(data, target, options), saving=True)


@quiet
def run_fit(data: Data, options: Mapping[str, Any], saving: bool) -> Model:
    """If `saving`, the first pass also prepares the folds that prediction intervals come from."""
    like = options.get("like")
    request = parse_request("fit", options) if like is None else request_like(as_model(like).fitted, options)
    return run_job(*request, data, lambda job: _fit(job, saving))


def _fit(job: Job, saving: bool) -> Model:
    specs, varied = job.specs(), [name for name, values in job.lists.items() if len(values) > 1]
    spec, method, asked = specs[0], method_of(specs[0]), specs[0].validation
    if varied and (spec.columns.by or (spec.inference.diagnose and varied != ["solver"])):
        other = "--by" if spec.columns.by else "--diagnose"
        raise UsageError(f"{other} does not go with a list. Give {flag_of(varied[0])} one value, or drop it.")
    tunes = any(map(method.estimator().tunable, specs))
    # A classifier that regcli chose may yet need a tuned penalty.
    may_tune = tunes or (job.roles.classifies and not spec.given & {"method", "penalty", "lambda_"})
    has_exact_intervals = method.has(Trait.PROJECTION) and spec.columns.missing != "impute"
    calibrates = not has_exact_intervals and not job.roles.classifies
    holds_out = bool(may_tune or asked.test_size or spec.solving.early_stop)
    _check_validation_options(spec, may_tune, holds_out or calibrates)
    # Rows in memory are cheap to go back to, should anyone want the intervals.
    need = need_of(specs, folds=saving and calibrates and not job.table.first.is_in_memory)
    training, specs = job.read(specs, need, splits=holds_out or (saving and calibrates))
    notices = [*training.notices, *data_notices(training, shuffles=tunes or bool(asked.test_size))]
    sources = job.sources + (paths_of(asked.test) if asked.test is not None else [])
    training, test = (
        TestRows.held_out_of(training, spec) if asked.test_size else (training, TestRows.of_file(spec))
    )
    if set(varied) - {"solver"}:
        return by_each_value(training, specs, varied, notices, test)
    if spec.columns.by:
        model = by_group(training, specs[0], notices, sources)
    elif varied:
        model = by_each_solver(training, specs, notices, sources)
    else:
        final = fit_as_asked(training, specs[0])
        model = model_of(
            final, notices, sources, lambda: final_plots(final, test.to_draw(final.predictor.design))
        )
    test.add_metrics(model.fitted)
    return model


def _check_validation_options(spec: Spec, tunes: bool, splits: bool) -> None:
    if not tunes and (name := min(spec.given & {"metric", "rule"}, default=None)):
        raise UsageError(
            f"{flag_of(name)} applies to tuning, and this fit tunes nothing. Drop it, or use regcli cv."
        )
    unused = set() if splits else set(FOLD_OPTIONS)
    if spec.inference.se == "hac":
        unused.discard("order_by")
    if name := min(spec.given & unused, default=None):
        raise UsageError(
            f"{flag_of(name)} applies to tuning and holding out, and this fit does neither. "
            "Add --test-size, or use regcli cv."
        )
