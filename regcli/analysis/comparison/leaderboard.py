"""Models cross-validated on the same folds, and ranked."""

from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.comparison.attempts import Failure, attempt_each
from regcli.analysis.comparison.budget import affordable_form, validation_seconds
from regcli.analysis.comparison.ranking import dominance_notices, fragile_notices
from regcli.analysis.final_fit import FinalFit, fit_finally
from regcli.analysis.job import Job, need_of, works_from_summary
from regcli.analysis.results.comparison import Candidate, CvResult, SkippedCandidate
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.held_out import cross_validate, metric_of, negligible, reported_scores
from regcli.analysis.validation.tuning import flexibility, fold_count, tune
from regcli.core.errors import DataError, RegcliError, UsageError
from regcli.core.options.registry import METHODS, Trait, is_iterative, method_of
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import quoted
from regcli.design.training.checks import data_notices
from regcli.design.training.training import Training
from regcli.fitted.result import TuningCurve
from regcli.models.estimator import Estimator, on_all_rows
from regcli.numerics.arrays import Array
from regcli.numerics.metrics import Errors, as_loss, choose, within_noise
from regcli.numerics.parallel import total

_LEAST_SKEWNESS_FOR_LOGS = 0.5
_MOST_TUNING_FOLDS = 50


@dataclass(frozen=True)
class Entry:
    """A candidate that was cross-validated."""

    estimator: Estimator
    """Its options are tuned on all the rows."""
    curve: TuningCurve | None
    fold_errors: list[Errors]
    row: Candidate
    notices: list[Notice]


@dataclass(frozen=True)
class Leaderboard:
    result: CvResult
    ranked: list[Entry]
    """The entries, from the least held-out loss up."""
    winner: int
    """The winner's place among them. Under --rule 1se it need not be the first."""
    tested_how: str

    def refit(self) -> FinalFit:
        estimator = self.ranked[self.winner].estimator
        return fit_finally(estimator, forgiving=True, beat_others=len(self.ranked) > 1)


def compare_models(job: Job) -> Leaderboard:
    """Cross-validate the methods that were named or, if none was, all that suit and can be afforded."""
    training, specs = _read(job)
    notices = [*training.notices, *data_notices(training, shuffles=True)]
    if not job.named:
        specs = [*specs, *_on_logs(training, specs)]
    entries, skipped = _enter_each(training, sorted(specs, key=_complexity), were_named=bool(job.named))
    for entry in entries:
        notices += entry.notices

    rule = job.spec.validation.rule
    metric = metric_of(entries[0].estimator)
    losses = [as_loss(entry.row.metrics[metric], metric) for entry in entries]
    rounding = negligible(entries[0].estimator.data, metric)
    winner = choose(losses, [entry.row.std_error for entry in entries], rule, rounding)
    # Losses that are only rounding tie, and so stay in the order of simplicity.
    order = np.argsort(np.fmax(losses, rounding or -np.inf), kind="stable").tolist()
    best = entries[winner]
    notices += _firmness_notices(best, entries, metric)
    ranked = [_marked_if_close(entries[position], best, metric) for position in order]

    result = CvResult(
        split="kfold" if training.split.kind == "column" else training.split.kind,
        k=fold_count(best.estimator.data),
        metric=metric,
        rule=rule,
        target=training.roles.target.name,
        n=best.estimator.data.observations,
        n_dropped=training.dropped,
        results=[entry.row for entry in ranked],
        best=replace(best.row, command=job.command_for(best.estimator)),
        skipped=skipped,
        notices=notices,
    )
    return Leaderboard(result, ranked, order.index(winner), training.split.described(result.k))


def _read(job: Job) -> tuple[Training, list[Spec]]:
    """Read the rows. Unless methods were named, the first pass serves those that need only summaries."""
    specs = job.specs(job.contenders())
    served = specs if job.named else [spec for spec in specs if works_from_summary(spec)]
    return job.read(specs, need_of(served or specs, folds=True), splits=True)


def _target_values(training: Training) -> tuple[float, Array]:
    """Return the lowest value of a numeric target, and a sample of its values."""
    name = training.roles.target.name
    profile = training.profile
    return profile.low[profile.names.index(name)], profile.sample[name]


def _on_logs(training: Training, specs: list[Spec]) -> list[Spec]:
    """Add fits to the log of a positive target with a long upper tail, where effects often multiply."""
    roles = training.roles
    if roles.classifies or roles.log_target or roles.offsets or roles.target_kind == "proportion":
        return []
    lowest, sample = _target_values(training)
    if lowest <= 0:
        return []
    third_moment = np.mean((sample - sample.mean()) ** 3)
    is_skewed = third_moment > _LEAST_SKEWNESS_FOR_LOGS * sample.std() ** 3
    if not is_skewed:
        return []
    return [spec.changed(log_target=True) for spec in specs if method_of(spec).has(Trait.TRIES_LOGS)]


def _complexity(spec: Spec) -> tuple[float, ...]:
    """Return a key that sorts candidates from the simplest up."""
    place_in_registry = list(METHODS).index(method_of(spec).name)
    return spec.parameters.degree or 1, place_in_registry, spec.columns.log_target, *flexibility(spec.value)


def _suits_values(training: Training, spec: Spec) -> bool:
    """Whether the target's values are of the kind that the method is meant for."""
    kind = method_of(spec).target
    if kind == "ordered classes":
        return len(training.roles.first_levels.get(training.roles.target.name, ())) > 2
    if kind == "positive":
        lowest, _ = _target_values(training)
        return bool(lowest > 0)
    if kind == "count":
        lowest, sample = _target_values(training)
        return bool(lowest >= 0 and (sample == np.round(sample)).all())
    return True


def _enter_each(
    training: Training, specs: list[Spec], were_named: bool
) -> tuple[list[Entry], list[SkippedCandidate]]:
    tolerated: tuple[type[RegcliError], ...]
    if len(specs) == 1:
        tolerated = ()
    elif were_named:
        tolerated = (DataError,)
    else:
        tolerated = (DataError, UsageError)
    if not were_named:
        specs = [spec for spec in specs if _suits_values(training, spec)]

    def enter(spec: Spec) -> Entry | SkippedCandidate:
        estimator = on_all_rows(training, spec)
        return _entry_of(estimator) if were_named else _entry_if_sensible(estimator)

    entries = []
    skipped = []
    errors = []
    for attempt in attempt_each(specs, enter, tolerated, task="Comparing models"):
        if isinstance(attempt, Failure):
            method = method_of(attempt.candidate)
            params = method.estimator().params(attempt.candidate)
            skipped.append(SkippedCandidate(method=method.name, params=params, reason=str(attempt.error)))
            errors.append(attempt.error)
        elif isinstance(attempt.result, SkippedCandidate):
            skipped.append(attempt.result)
        else:
            entries.append(_with_convergence_notices(attempt.result))
    if not entries:
        raise errors[0] if errors else DataError("No method suits this target.")
    return entries, skipped


def _entry_if_sensible(estimator: Estimator) -> Entry | SkippedCandidate:
    """Enter a method that nobody asked for, unless it cannot do the job or costs too much."""
    method = estimator.method
    if method.has(Trait.LOCAL) and estimator.data.trends:
        reason = f"a local method cannot forecast along {quoted(estimator.data.trends[0])}."
        return SkippedCandidate(method=method.name, reason=reason)
    affordable = affordable_form(estimator)
    if affordable is None:
        seconds = round(validation_seconds(estimator))
        return SkippedCandidate(method=method.name, reason="too costly", seconds=seconds)
    return _entry_of(affordable)


def _entry_of(estimator: Estimator) -> Entry:
    entry, notices = despite_separation(estimator, _evaluate, in_folds=True)
    return replace(entry, notices=notices)


def _evaluate(estimator: Estimator) -> Entry:
    data = estimator.data
    fold_errors = cross_validate(estimator)
    has_too_many_folds = fold_count(data) > _MOST_TUNING_FOLDS
    tuning = tune(estimator.on(data.refolded()) if has_too_many_folds else estimator)
    metrics, std_error = reported_scores(fold_errors, metric_of(estimator), data.design)
    row = Candidate(
        method=estimator.method.name,
        solver=estimator.spec.solving.solver,
        params=estimator.params(tuning.estimator.spec),
        log_target=data.design.log_target,
        tuned=tuning.names,
        metrics=metrics,
        std_error=std_error,
    )
    return Entry(tuning.estimator.on(data), tuning.curve, fold_errors, row, notices=[])


def _with_convergence_notices(entry: Entry) -> Entry:
    """The fit to all the rows shows whether an iterative solver gets there."""
    if not is_iterative(entry.estimator.spec):
        return entry
    stopped = [
        Notice(notice.code, f"{entry.row.solver}: {notice.message}")
        for notice in entry.estimator.fit().notices
        if notice.code == "not-converged"
    ]
    return replace(entry, notices=[*entry.notices, *stopped])


def _firmness_notices(best: Entry, entries: list[Entry], metric: str) -> list[Notice]:
    best_errors = total(best.fold_errors)
    rivals = [(entry.row.name, total(entry.fold_errors)) for entry in entries]
    return dominance_notices(best_errors, metric) or fragile_notices(best_errors, rivals, metric)


def _marked_if_close(entry: Entry, best: Entry, metric: str) -> Entry:
    if entry is best:
        return entry
    is_close = within_noise(entry.fold_errors, best.fold_errors, metric)
    return replace(entry, row=replace(entry.row, close=is_close))
