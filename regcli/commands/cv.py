"""Compare models on the same folds."""

from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from regcli.analysis.final_fit import fit_finally
from regcli.analysis.results.comparison import Candidate, CvResult, SkippedCandidate
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.held_out import (
    cross_validate,
    has_closed_form,
    metric_of,
    negligible,
    scores_of,
    without_rounding,
)
from regcli.analysis.validation.tuning import flexibility, fold_count, tune
from regcli.commands.job import Job, need_of, reproducing, run_command
from regcli.commands.model import Model, Result, model_of
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import METHODS, Trait, is_iterative, method_of
from regcli.core.options.request import command_line
from regcli.core.options.spec import Spec
from regcli.core.plot import Plot
from regcli.core.report import Notice
from regcli.core.text import quoted
from regcli.design.training.checks import data_notices
from regcli.design.training.training import Training
from regcli.fitted.result import TuningCurve
from regcli.keywords import CvKeywords
from regcli.models.estimator import Estimator, on_all_rows
from regcli.numerics.arrays import quiet
from regcli.numerics.metrics import Errors, as_loss, choose, within_noise
from regcli.numerics.parallel import total
from regcli.reports import plots
from regcli.reports.cv import candidate_name, cv_report, listed_values_plot
from regcli.reports.ranking import dominance_notices, fragile_notices
from regcli.tables.table import Data, Target

_BUDGET_SECONDS = 8
"""What one method may cost in a leaderboard, by its own estimate. No clock is read, so results repeat."""
_CHEAPER_SHARE = 0.6
"""An approximation gets only so much of that, since on large tables several methods need one."""
_SKEWED = 0.5
_MANY_FOLDS = 20
_MOST_TUNING_FOLDS = 50


class _Entry(NamedTuple):
    estimator: Estimator
    """Tuned on all the rows."""
    curve: TuningCurve | None
    folds: list[Errors]
    candidate: Candidate


@quiet
def cv(data: Data, target: Target = None, **options: Unpack[CvKeywords]) -> Result:
    """Cross-validate the given methods or, with none given, all that suit. The options are `regcli cv`'s."""
    return run_command("cv", data, target, options, _cv)


def _cv(job: Job) -> Result:
    specs, rule = job.specs(job.contenders()), job.spec.validation.rule
    summarised = [spec for spec in specs if job.named or method_of(spec).estimator().works_from_summary(spec)]
    training, specs = job.read(specs, need_of(summarised or specs, folds=True), splits=True)
    notices = [*training.notices, *data_notices(training, shuffles=True)]
    specs += [] if job.named else _on_logs(training, specs)
    entries, skipped = _compare(training, sorted(specs, key=_complexity), bool(job.named), notices)
    metric, candidates = metric_of(entries[0].estimator), [entry.candidate for entry in entries]
    losses = [as_loss(candidate.metrics[metric], metric) for candidate in candidates]
    slack = negligible(entries[0].estimator.data, metric)
    winner = choose(losses, [candidate.std_error for candidate in candidates], rule, slack)
    order, best = np.argsort(np.fmax(losses, slack or -np.inf), kind="stable").tolist(), entries[winner]
    pooled = [(candidate_name(entry.candidate), total(entry.folds)) for entry in (best, *entries)]
    notices += dominance_notices(pooled[0][1], metric) or fragile_notices(pooled, metric)
    for entry in entries:
        entry.candidate.close = entry is not best and within_noise(entry.folds, best.folds, metric)
    result = CvResult(
        split="kfold" if training.split.kind == "column" else training.split.kind,
        k=fold_count(best.estimator.data),
        metric=metric,
        rule=rule,
        target=training.roles.target.name,
        n=best.estimator.data.observations,
        n_dropped=training.dropped,
        results=[candidates[position] for position in order],
        best=replace(best.candidate, command=command_line(reproducing(best.estimator), job.sources)),
        skipped=skipped,
        notices=notices,
    )
    ranked = [best, *(entries[position] for position in order)]
    report = cv_report(
        result, training.split.described(result.k), order.index(winner), lambda: _plots(ranked, result)
    )

    def refit() -> Model:
        final = fit_finally(best.estimator, forgiving=True, beat_others=len(entries) > 1)
        return model_of(final, notices, job.sources)

    return Result(report, refit)


def _on_logs(training: Training, specs: list[Spec]) -> list[Spec]:
    """Where a positive target has a long upper tail, effects often multiply."""
    roles, profile = training.roles, training.profile
    if roles.classifies or roles.log_target or roles.offsets or roles.target_kind == "proportion":
        return []
    low, values = profile.low[profile.names.index(roles.target.name)], profile.sample[roles.target.name]
    if low <= 0 or not np.mean((values - values.mean()) ** 3) > _SKEWED * values.std() ** 3:
        return []
    return [spec.changed(log_target=True) for spec in specs if method_of(spec).has(Trait.TRIES_LOGS)]


def _complexity(spec: Spec) -> tuple[float, ...]:
    place = list(METHODS).index(method_of(spec).name)
    return spec.parameters.degree or 1, place, spec.columns.log_target, *flexibility(spec.value)


def _compare(
    training: Training, specs: list[Spec], named: bool, notices: list[Notice]
) -> tuple[list[_Entry], list[SkippedCandidate]]:
    entries, skipped, failure = [], [], None
    for spec in progress.track(specs, "Comparing models"):
        method = method_of(spec)
        if not named and not _suits_values(training, spec):
            continue
        try:
            asked = on_all_rows(training, spec)
            if not named and method.has(Trait.LOCAL) and asked.data.trends:
                reason = f"a local method cannot forecast along {quoted(asked.data.trends[0])}."
                skipped.append(SkippedCandidate(method=method.name, reason=reason))
                continue
            estimator = asked if named else _affordable(asked)
            if estimator is None:
                seconds = round(_cost(asked))
                skipped.append(SkippedCandidate(method=method.name, reason="too costly", seconds=seconds))
                continue
            entry, noticed = despite_separation(estimator, _evaluate, in_folds=True)
        except (DataError, UsageError) as error:
            if len(specs) == 1 or (named and isinstance(error, UsageError)):
                raise
            failure = failure or error
            params = method.estimator().params(spec)
            skipped.append(SkippedCandidate(method=method.name, params=params, reason=str(error)))
            continue
        entries.append(entry)
        notices += noticed
        if is_iterative(spec):  # the fit to all the rows shows whether the solver gets there
            stopped = (n for n in entry.estimator.fit().notices if n.code == "not-converged")
            notices += [Notice(n.code, f"{spec.solving.solver}: {n.message}") for n in stopped]
    if not entries:
        raise failure or DataError("No method suits this target.")
    return entries, skipped


def _suits_values(training: Training, spec: Spec) -> bool:
    kind, name, profile = method_of(spec).target, training.roles.target.name, training.profile
    if kind == "ordered classes":
        return len(training.roles.first_levels.get(name, ())) > 2
    if kind not in ("count", "positive"):
        return True
    low, values = profile.low[profile.names.index(name)], profile.sample[name]
    return bool(low > 0 if kind == "positive" else low >= 0 and (values == np.round(values)).all())


def _affordable(estimator: Estimator) -> Estimator | None:
    if _cost(estimator) <= estimator.budget_shares * _BUDGET_SECONDS:
        return estimator
    budget = _CHEAPER_SHARE * _BUDGET_SECONDS
    return next((form for form in estimator.cheaper_forms() if _cost(form) <= budget), None)


def _cost(estimator: Estimator) -> float:
    if has_closed_form(estimator):
        return 0.0
    count = fold_count(estimator.data)
    fits = (count + 1) * estimator.seconds()
    if count <= _MANY_FOLDS or estimator.method.has(Trait.BASELINE):
        return fits
    overhead = 0.03 if estimator.tunable(estimator.spec) else 0.001
    return fits + count * (overhead + 1e-8 * estimator.data.cells)


def _evaluate(estimator: Estimator) -> _Entry:
    data, folds = estimator.data, cross_validate(estimator)
    tuning = tune(estimator.on(data.refolded()) if fold_count(data) > _MOST_TUNING_FOLDS else estimator)
    metrics, std_error = scores_of(folds, metric_of(estimator))
    metrics = without_rounding(metrics | {"std_error": std_error}, data.design)
    std_error = metrics.pop("std_error")
    candidate = Candidate(
        method=estimator.method.name,
        solver=estimator.spec.solving.solver,
        params=estimator.params(tuning.estimator.spec),
        log_target=data.design.log_target,
        tuned=tuning.names,
        metrics=metrics,
        std_error=std_error,
    )
    return _Entry(tuning.estimator.on(data), tuning.curve, folds, candidate)


def _plots(ranked: list[_Entry], result: CvResult) -> list[Plot]:
    """For the winner or, if it has nothing to vary, the best that has."""
    for estimator, curve, _, candidate in ranked:
        plot = (
            plots.tuning_plot(curve, candidate.method, candidate.params)
            if curve
            else listed_values_plot(candidate, result.results, result.metric)
        )
        if plot is None:
            continue
        if not estimator.method.penalty:
            return [plot]
        grid = estimator.grid()
        return [
            plot,
            plots.path_plot(estimator, [point["lambda_"] for point in grid], estimator.slopes_along(grid)),
        ]
    return []
