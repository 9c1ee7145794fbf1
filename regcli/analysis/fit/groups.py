"""One fit for each group, as one model."""

from collections.abc import Iterator
from dataclasses import replace

from regcli.analysis.final_fit import FinalFit, fit_as_asked, fit_groups_together
from regcli.analysis.fit.plan import FitPlan
from regcli.analysis.job import for_classes
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.options.request import fit_settings
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.training.rows import grouped_rows
from regcli.design.training.training import Training
from regcli.fitted.groups import GroupedPredictor, Grouping
from regcli.fitted.model import FittedModel
from regcli.fitted.result import FitResult, SkippedGroup, every_metric
from regcli.models.estimator import on_all_rows
from regcli.models.figures import ErrorKind

_SHOWN_NOTICES = 3


def fit_each_group(plan: FitPlan) -> FittedModel:
    training = plan.training
    spec = plan.specs[0]
    variable = training.roles.steering["by"]
    finals, skipped = _fit_each(training, spec, variable.name)
    notices = list(plan.notices)
    if skipped:
        message = _skipped_message(variable.name, skipped)
        if not finals:
            raise DataError(message)
        notices.append(Notice("group-skipped", message))

    groups = [replace(final.result, group=level, n_dropped=None) for level, final in finals.items()]
    result = replace(
        _in_common(groups),
        n_dropped=training.dropped,
        by=variable.name,
        groups=groups,
        skipped_groups=skipped,
        notices=[*notices, *_notices_of(groups)],
    )
    predictor = GroupedPredictor(
        {level: final.predictor for level, final in finals.items()},
        _classes_in_any(groups, training),
        Grouping(training.roles.columns[variable.columns[0]], variable),
        result.params.get("quantile"),
    )
    return plan.test.measured(FittedModel(predictor, result, fit_settings(spec), training.roles.header))


def _fit_each(training: Training, spec: Spec, name: str) -> tuple[dict[str, FinalFit], list[SkippedGroup]]:
    """Fit the groups all at once where the method can, and the rest one by one."""
    levels = training.key(name)[1] or ()
    can_share_rows = not training.roles.scaled  # each group has its own centres and spreads
    finals = fit_groups_together(on_all_rows(training, spec), name, levels) if can_share_rows else {}
    remaining = [level for level in levels if level not in finals]
    rows_of_each = grouped_rows(training.rows, name, remaining) if remaining else []
    skipped = []
    for level, rows in zip(progress.track(remaining, "Fitting groups"), rows_of_each, strict=True):
        group = training.of_rows(rows)
        try:
            finals[level] = _fit_one(group, training, spec)
        except DataError as error:
            skipped.append(SkippedGroup(level, group.profile.observations, str(error)))
    return {level: finals[level] for level in levels if level in finals}, skipped


def _fit_one(group: Training, whole: Training, spec: Spec) -> FinalFit:
    if group.profile.observations < 2:
        raise DataError("One row cannot be fitted.")
    for_classes(group, spec)  # only for its checks: every group keeps the same method
    final = fit_as_asked(group, spec)
    notices = [*final.result.notices, *_reference_notices(whole, final)]
    return replace(final, result=replace(final.result, notices=notices))


def _reference_notices(whole: Training, final: FinalFit) -> Iterator[Notice]:
    """A group that lacks a reference level has coefficients that mean something else than the others'."""
    has_categories = any(name in whole.profile.levels for name in whole.roles.modelled)
    if not final.result.coefficients or not has_categories:
        return
    whole_design = whole.design()
    group_design = final.predictor.design
    for in_group in (*group_design.features, group_design.target):
        in_whole = whole_design.variables.get(in_group.name, whole_design.target)
        if in_whole.levels and in_group.levels and in_whole.levels[0] != in_group.levels[0]:
            lacked = quoted(in_whole.levels[0])
            used = quoted(in_group.levels[0])
            yield Notice(
                "reference", f"{quoted(in_group.name)} is never {lacked}, so its reference is {used}."
            )


def _skipped_message(name: str, skipped: list[SkippedGroup]) -> str:
    levels = listed(quoted(group.group) for group in skipped)
    return f"Could not fit {name} {levels}. For {quoted(skipped[0].group)}: {skipped[0].reason}"


def _classes_in_any(groups: list[FitResult], training: Training) -> list[str]:
    """Return the classes that some group has, in the order of the whole table's."""
    seen = {label for group in groups for label in group.classes or ()}
    if not seen:
        return []
    return [label for label in training.design().classes if label in seen]


def _in_common(groups: list[FitResult]) -> FitResult:
    """Return a result that holds only what is true of all the groups."""
    first = groups[0]
    shared_params = {
        name: value
        for name, value in first.params.items()
        if all(group.params.get(name) == value for group in groups)
    }
    kinds = {group.errors.standard_errors for group in groups}
    return replace(
        first,
        group=None,
        n=sum(group.n for group in groups),
        params=shared_params,
        coefficients=[],
        smooths=None,
        absorbed=None,
        first_stage=None,
        overidentification=None,
        metrics=every_metric({}),
        errors=ErrorKind(kinds.pop() if len(kinds) == 1 else None),
        convergence=None,
        diagnostics=None,
        confusion=None,
        tuning=None,
    )


def _notices_of(groups: list[FitResult]) -> list[Notice]:
    """Return the first few of the groups' notices, each with its group's name."""
    notices = [
        Notice(notice.code, f"For {quoted(group.group or '')}: {notice.message}")
        for group in groups
        for notice in group.notices
    ]
    if len(notices) <= _SHOWN_NOTICES:
        return notices
    more = f"--json has {len(notices) - _SHOWN_NOTICES:,} more notices about single groups."
    return [*notices[:_SHOWN_NOTICES], Notice("groups", more)]
