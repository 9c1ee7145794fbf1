"""One fit for each group, as one model."""

from collections.abc import Iterator
from dataclasses import replace

from regcli.analysis.final_fit import FinalFit, fit_as_asked, fit_groups_together
from regcli.commands.job import for_classes
from regcli.commands.model import Model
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
from regcli.reports.fit_plots import group_plots

_SHOWN_NOTICES = 3


def by_group(training: Training, spec: Spec, notices: list[Notice], sources: list[str]) -> Model:
    variable = training.roles.steering["by"]
    finals, skipped = _fit_each(training, spec, variable.name)
    if skipped:
        names, first = listed(quoted(item.group) for item in skipped), skipped[0]
        message = f"Could not fit {variable.name} {names}. For {quoted(first.group)}: {first.reason}"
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
    seen = {label for group in groups for label in group.classes or ()}
    predictor = GroupedPredictor(
        {level: final.predictor for level, final in finals.items()},
        [label for label in training.design().classes if label in seen] if seen else [],
        Grouping(training.roles.columns[variable.columns[0]], variable),
        result.params.get("quantile"),
    )
    fitted = FittedModel(predictor, result, fit_settings(spec), training.roles.header)
    return Model(fitted, lambda: group_plots(on_all_rows(training, spec).data, predictor, result), sources)


def _fit_each(training: Training, spec: Spec, name: str) -> tuple[dict[str, FinalFit], list[SkippedGroup]]:
    levels, skipped = training.key(name)[1] or (), []
    finals = fit_groups_together(on_all_rows(training, spec), name, levels)
    others = [level for level in levels if level not in finals]
    grouped = grouped_rows(training.rows, name, others) if others else []
    for level, rows in zip(progress.track(others, "Fitting groups"), grouped, strict=True):
        group = training.of_rows(rows)
        try:
            if group.profile.observations < 2:
                raise DataError("One row cannot be fitted.")
            for_classes(group, spec)
            finals[level] = final = fit_as_asked(group, spec)
            final.result.notices += _reference_notices(training, final)
        except DataError as error:
            skipped.append(SkippedGroup(level, group.profile.observations, str(error)))
    return {level: finals[level] for level in levels if level in finals}, skipped


def _reference_notices(whole: Training, final: FinalFit) -> Iterator[Notice]:
    """A group that lacks a reference level has coefficients that mean something else than the others'."""
    if not final.result.coefficients or not whole.profile.levels.keys() & set(whole.roles.modelled):
        return
    usual, own = whole.design(), final.predictor.design
    for ours in (*own.features, own.target):
        theirs = usual.variables.get(ours.name, usual.target)
        if theirs.levels and ours.levels and theirs.levels[0] != ours.levels[0]:
            lacked, used = quoted(theirs.levels[0]), quoted(ours.levels[0])
            yield Notice("reference", f"{quoted(ours.name)} is never {lacked}, so its reference is {used}.")


def _in_common(groups: list[FitResult]) -> FitResult:
    first = groups[0]
    kinds = {group.errors.standard_errors for group in groups}
    return replace(
        first,
        group=None,
        n=sum(group.n for group in groups),
        params={k: v for k, v in first.params.items() if all(group.params.get(k) == v for group in groups)},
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
    every = [
        Notice(n.code, f"For {quoted(group.group or '')}: {n.message}")
        for group in groups
        for n in group.notices
    ]
    if len(every) <= _SHOWN_NOTICES:
        return every
    more = f"--json has {len(every) - _SHOWN_NOTICES:,} more notices about single groups."
    return [*every[:_SHOWN_NOTICES], Notice("groups", more)]
