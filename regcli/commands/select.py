"""Choose features, or the terms of a formula."""

import math
from collections.abc import Iterator
from typing import Unpack

from regcli.analysis.final_fit import TermSearch, fit_finally
from regcli.analysis.results.comparison import SearchStep, SelectResult
from regcli.analysis.selection.choices import Choices, Chosen
from regcli.analysis.selection.filters import filter_scores
from regcli.analysis.selection.sizes import Step, criterion_of, of_size, search
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.tuning import tune
from regcli.commands.job import Job, need_of, reproducing, run_command
from regcli.commands.model import Model, Result, model_of
from regcli.core.errors import UsageError
from regcli.core.options.registry import Trait, method_of, penalty_of
from regcli.core.options.request import command_line, fit_settings
from regcli.core.options.spec import VALIDATION_OPTIONS, Spec, flag_of
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted
from regcli.design.formula import left_side
from regcli.design.levels import reference_of
from regcli.design.roles import Roles
from regcli.design.training.checks import data_notices
from regcli.keywords import SelectKeywords
from regcli.models.estimator import Estimator, estimator_for, on_all_rows
from regcli.numerics.arrays import quiet
from regcli.numerics.dependence import REDUNDANT
from regcli.reports.select import select_report
from regcli.tables.table import Data, Target


@quiet
def select(data: Data, target: Target = None, **options: Unpack[SelectKeywords]) -> Result:
    """Choose among the columns, or a formula's terms. The options are those of `regcli select`."""
    return run_command("select", data, target, options, _select)


def _select(job: Job) -> Result:
    (spec,) = job.specs()
    asked, is_validated = spec.search, spec.search.criterion == "cv"
    _check(spec, job.roles)
    training, (spec,) = job.read([spec], need_of([spec], folds=is_validated), splits=True)
    largest = on_all_rows(training, spec)
    data, choices, criterion = largest.data, Choices(largest), criterion_of(largest)
    if (asked.top or 0) > len(choices.names):
        available = counted(len(choices.names), "term" if choices.are_terms else "feature")
        raise UsageError(f"--top {asked.top} is more than the {available}. Lower it.")
    steps, best = search(largest)
    scores = filter_scores(largest) if asked.strategy == "filter" else {}
    winner, noticed = despite_separation(choices.estimator(best.chosen), _settled)
    notices = [*training.notices, *data_notices(training, shuffles=is_validated)]
    notices += [*_redundancy_notices(scores, steps[-1].chosen), *noticed]
    if not is_validated and data.width > data.observations / 3:
        cause = f"With so many columns for {data.observations:,} rows, {criterion.upper()} keeps noise."
        notices.append(Notice("few-rows", f"{cause} Use --criterion cv."))
    columns = choices.input_columns(best.chosen)
    chosen_spec = _with_chosen(winner, columns)
    result = SelectResult(
        strategy=asked.strategy,
        criterion=asked.criterion,
        metric=criterion,
        method=largest.method.name,
        target=training.roles.target.name,
        n=data.observations,
        selected=columns,
        terms=[term.label for term in winner.data.design.terms],
        steps=list(_as_results(steps, scores)),
        command=command_line(_for_fit(winner, chosen_spec), job.sources) if winner.data.width else None,
        notices=notices,
    )

    def choose_again(among: Estimator) -> Estimator:
        tuned = estimator_for(among.data, winner.spec)
        return Choices(tuned).estimator(of_size(among, len(best.chosen)))

    def refit() -> Model:
        final, noticed = winner, notices
        if training.dropped and winner.data.width:  # gaps in the other columns no longer matter
            rows, _ = Job(chosen_spec, {}, job.table, job.sources).read([chosen_spec], "rows", splits=False)
            final, noticed = on_all_rows(rows, chosen_spec), rows.notices
        model = model_of(fit_finally(final, True, TermSearch(largest, choose_again)), noticed, job.sources)
        model.fitted.options.update(fit_settings(chosen_spec))
        return model

    how = training.split.described(data.folds()[0]) if is_validated else criterion.upper()
    return Result(select_report(result, how, steps.index(best)), refit)


def _check(spec: Spec, roles: Roles) -> None:
    asked = spec.search
    if asked.strategy != "filter" and (name := min(spec.given & {"filter_by", "threshold"}, default=None)):
        raise UsageError(f"{flag_of(name)} applies to --strategy filter.")
    if asked.criterion != "cv" and (not method_of(spec).has(Trait.LIKELIHOOD) or penalty_of(spec)):
        raise UsageError(
            f"--criterion {asked.criterion} needs a likelihood and no penalty. Use --criterion cv."
        )
    if asked.criterion != "cv" and (name := min(spec.given & set(VALIDATION_OPTIONS), default=None)):
        raise UsageError(f"{flag_of(name)} applies to --criterion cv.")
    if method_of(spec).has(Trait.ADDITIVE):
        raise UsageError(
            f"{method_of(spec).name} chooses its own terms. Use regcli fit, or another --method."
        )
    if not roles.features:
        raise UsageError("There are no features to choose among. Name some with -x or in the formula.")
    if spec.reading.scheduler and asked.filter_by == "mi":
        raise UsageError("--scheduler applies to --filter-by pearson.")


def _settled(estimator: Estimator) -> Estimator:
    """With its options tuned, so that the printed command and the saved model agree."""
    tuned = tune(estimator).estimator
    tuned.solve()  # separation shows only in a fit
    return tuned


def _with_chosen(winner: Estimator, columns: list[str]) -> Spec:
    """The winner's Spec, naming only what was chosen."""
    asked, roles, design = winner.spec.columns, winner.data.training.roles, winner.data.design
    references = tuple(
        pair for pair in asked.reference if reference_of(roles, pair)[0].name in design.variables
    )
    spec = winner.spec.changed(reference=references)
    if not asked.formula:
        return spec.changed(target=roles.target.name, features=tuple(columns), exclude=())
    texts = [roles.term_texts[term.label] for term in design.terms if term.label in roles.term_texts]
    parts = [*([] if design.intercept else ["0"]), *texts, *roles.offset_texts]
    return spec.changed(formula=f"{left_side(asked.formula)} ~ {' + '.join(parts)}", exclude=())


def _for_fit(winner: Estimator, chosen_spec: Spec) -> Spec:
    return reproducing(estimator_for(winner.data, chosen_spec)).changed(exclude=())


def _redundancy_notices(scores: dict[str, float], reached: Chosen) -> list[Notice]:
    ranked = list(scores)
    stronger = ranked[: ranked.index(reached[-1])] if scores and reached else []
    passed = listed(quoted(name) for name in stronger if name not in reached)
    message = f"Passed over {passed}, for a correlation of {REDUNDANT} or more with a stronger feature."
    return [Notice("redundant", message)] if passed else []


def _as_results(steps: list[Step], filter_values: dict[str, float]) -> Iterator[SearchStep]:
    for before, step in zip([steps[0], *steps], steps, strict=False):
        added = [name for name in step.chosen if name not in before.chosen]
        yield SearchStep(
            size=len(step.chosen),
            added=added,
            removed=[name for name in before.chosen if name not in step.chosen],
            features=list(step.chosen),
            score=step.score,
            std_error=step.std_error,
            filter_score=(filter_values[added[0]] if added else math.nan) if filter_values else None,
        )
