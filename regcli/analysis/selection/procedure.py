"""The whole of `select`: search, settle the winner, and say how to fit it again."""

import math
from dataclasses import dataclass, replace

from regcli.analysis.final_fit import FinalFit, TermSearch, fit_finally, fitted_model
from regcli.analysis.job import Job, need_of, reproducing
from regcli.analysis.results.comparison import SearchStep, SelectResult
from regcli.analysis.selection.choices import Choices, Chosen
from regcli.analysis.selection.filters import filter_scores
from regcli.analysis.selection.sizes import Step, criterion_of, of_size, search
from regcli.analysis.validation.fallback import despite_separation
from regcli.analysis.validation.tuning import tune
from regcli.core.errors import UsageError
from regcli.core.options.request import command_line, fit_settings
from regcli.core.options.rules import SELECT_RULES, enforce
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import counted, listed, quoted
from regcli.design.levels import reference_of
from regcli.design.training.checks import data_notices
from regcli.design.training.dataset import Dataset
from regcli.fitted.model import FittedModel
from regcli.models.estimator import Estimator, estimator_for, on_all_rows
from regcli.numerics.dependence import REDUNDANT
from regcli.tables.syntax import left_side


@dataclass(frozen=True)
class Selection:
    result: SelectResult
    best_step: int
    judged_how: str
    largest: Estimator
    """The model that has every term."""
    winner: Estimator
    chosen_spec: Spec
    """The winner's Spec, naming only what was chosen."""


def select_terms(job: Job) -> Selection:
    (spec,) = job.specs()
    enforce(SELECT_RULES, job.case(spec))
    asked = spec.search
    is_validated = asked.criterion == "cv"
    training, (spec,) = job.read([spec], need_of([spec], folds=is_validated), splits=True)
    largest = on_all_rows(training, spec)
    choices = Choices(largest)
    if asked.top and asked.top > len(choices.names):
        available = counted(len(choices.names), "term" if choices.are_terms else "feature")
        raise UsageError(f"--top {asked.top} is more than the {available}. Lower it.")

    steps, best = search(largest)
    scores = filter_scores(largest) if asked.strategy == "filter" else {}
    winner, separation_notices = despite_separation(choices.estimator(best.chosen), _settled)
    columns = choices.input_columns(best.chosen)
    chosen_spec = _naming_only(columns, winner)

    data = largest.data
    criterion = criterion_of(largest)
    notices = [
        *training.notices,
        *data_notices(training, shuffles=is_validated),
        *_redundancy_notices(scores, steps[-1].chosen),
        *separation_notices,
        *_few_rows_notices(data, asked.criterion),
    ]
    result = SelectResult(
        strategy=asked.strategy,
        criterion=asked.criterion,
        metric=criterion,
        method=largest.method.name,
        target=training.roles.target.name,
        n=data.observations,
        selected=columns,
        terms=[term.label for term in winner.data.design.terms],
        steps=_reported_steps(steps, scores),
        command=_fit_command(winner, chosen_spec, job.sources),
        notices=notices,
    )
    judged_how = training.split.described(data.folds()[0]) if is_validated else criterion.upper()
    return Selection(result, steps.index(best), judged_how, largest, winner, chosen_spec)


def refit_selected(job: Job, selection: Selection) -> tuple[FinalFit, FittedModel]:
    """Fit the chosen terms to all the rows that have them."""
    winner = selection.winner
    spec = selection.chosen_spec
    notices = selection.result.notices
    if selection.largest.data.training.dropped and winner.data.width:
        # Gaps in the other columns no longer matter, so the rows are read again.
        training, _ = Job(spec, {}, job.table, job.sources).read([spec], "rows", splits=False)
        winner = on_all_rows(training, spec)
        notices = training.notices
    size = selection.result.steps[selection.best_step].size

    def choose_again(among: Estimator) -> Estimator:
        tuned = estimator_for(among.data, selection.winner.spec)
        return Choices(tuned).estimator(of_size(among, size))

    final = fit_finally(winner, forgiving=True, search=TermSearch(selection.largest, choose_again))
    model = fitted_model(final, notices)
    return final, replace(model, options=model.options | fit_settings(spec))


def _settled(estimator: Estimator) -> Estimator:
    """Tune the options, so that the printed command and the saved model agree."""
    tuned = tune(estimator).estimator
    tuned.solve()  # separation shows only in a fit
    return tuned


def _naming_only(columns: list[str], winner: Estimator) -> Spec:
    """Return the winner's Spec, with its features or its formula cut down to what was chosen."""
    asked = winner.spec.columns
    roles = winner.data.training.roles
    design = winner.data.design
    references = [pair for pair in asked.reference if reference_of(roles, pair)[0].name in design.variables]
    spec = winner.spec.changed(reference=tuple(references), exclude=())
    if not asked.formula:
        return spec.changed(target=roles.target.name, features=tuple(columns))
    parts = [] if design.intercept else ["0"]
    parts += [roles.term_texts[term.label] for term in design.terms if term.label in roles.term_texts]
    parts += roles.offset_texts
    return spec.changed(formula=f"{left_side(asked.formula)} ~ {' + '.join(parts)}")


def _fit_command(winner: Estimator, chosen_spec: Spec, sources: list[str]) -> str | None:
    if not winner.data.width:
        return None
    spec = reproducing(estimator_for(winner.data, chosen_spec))
    return command_line(spec.changed(exclude=()), sources)


def _redundancy_notices(scores: dict[str, float], reached: Chosen) -> list[Notice]:
    """Name the features that a filter passed over on its way to the last one that it `reached`."""
    if not scores or not reached:
        return []
    ranked = list(scores)
    stronger = ranked[: ranked.index(reached[-1])]
    passed = listed(quoted(name) for name in stronger if name not in reached)
    if not passed:
        return []
    message = f"Passed over {passed}, for a correlation of {REDUNDANT} or more with a stronger feature."
    return [Notice("redundant", message)]


def _few_rows_notices(data: Dataset, criterion: str) -> list[Notice]:
    if criterion == "cv" or data.width <= data.observations / 3:
        return []
    cause = f"With so many columns for {data.observations:,} rows, {criterion.upper()} keeps noise."
    return [Notice("few-rows", f"{cause} Use --criterion cv.")]


def _reported_steps(steps: list[Step], scores_by_filter: dict[str, float]) -> list[SearchStep]:
    reported = []
    before = steps[0].chosen
    for step in steps:
        added = [name for name in step.chosen if name not in before]
        filter_score = None
        if scores_by_filter:
            filter_score = scores_by_filter[added[0]] if added else math.nan
        reported.append(
            SearchStep(
                size=len(step.chosen),
                added=added,
                removed=[name for name in before if name not in step.chosen],
                features=list(step.chosen),
                score=step.score,
                std_error=step.std_error,
                filter_score=filter_score,
            )
        )
        before = step.chosen
    return reported
