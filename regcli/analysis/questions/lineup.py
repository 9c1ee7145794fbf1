"""Several models made ready to stand side by side, as the columns of one table."""

from collections.abc import Sequence
from dataclasses import dataclass

from regcli.analysis.results.questions import ShownModel
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.fitted.model import FittedModel
from regcli.tables.table import Data, InputTable

_MOST_COLUMNS = 20

type NamedModels = Sequence[tuple[str, FittedModel]]


@dataclass(frozen=True)
class Lineup:
    models: NamedModels
    """A model that was fitted to each group stands here once for each."""
    shown: list[ShownModel]
    ratio: str | None
    """It says what the exponentiated coefficients are called, if they were asked for."""
    notices: list[Notice]


def lineup_of(models: NamedModels, spec: Spec) -> Lineup:
    effect_rows = spec.questions.effects
    if effect_rows is not None and any(model.result.groups for _, model in models):
        raise UsageError("--effects does not apply to a fit for each group. Use regcli explain.")
    columns = [
        (f"{name}: {group}" if group else name, group_model)
        for name, model in models
        for group, group_model in model.of_each_group().items()
    ]
    if len(columns) > _MOST_COLUMNS:
        raise UsageError(
            f"One table holds at most {_MOST_COLUMNS} models or groups. Show one with --format csv."
        )
    ratio = _name_of_ratios(columns) if spec.questions.ratios else None
    notices: list[Notice] = []
    if effect_rows is None:
        shown = [ShownModel(name=name, fit=model.result) for name, model in columns]
    else:
        shown, notices = _with_effects(columns, effect_rows, spec)
    return Lineup(columns, shown, ratio, [*notices, *_incomparable_notices(columns)])


def _name_of_ratios(models: NamedModels) -> str | None:
    """Name the models' kind of ratio, such as an odds ratio, or say just "ratio" if their kinds differ."""
    kinds = {name: model.predictor.first.solution.ratio for name, model in models}
    if lacking := [name for name, kind in kinds.items() if not kind]:
        raise UsageError(f"--ratios needs a logit or a log link, and {lacking[0]} has neither. Drop it.")
    distinct_kinds = set(kinds.values())
    return distinct_kinds.pop() if len(distinct_kinds) == 1 else "ratio"


def _with_effects(models: NamedModels, data: Data, spec: Spec) -> tuple[list[ShownModel], list[Notice]]:
    """Average each model's effects over the same rows."""
    from regcli.analysis.questions.explanation import explanation_of

    readers = InputTable(data, spec.reading).readers  # opened once, so that a pipe serves every model
    shown = []
    notices = []
    for name, model in models:
        explanation = explanation_of(model, readers, spec, effects_only=True)
        shown.append(ShownModel(name=name, fit=model.result, effects=explanation.effects))
        notices += [Notice(notice.code, f"For {name}: {notice.message}") for notice in explanation.notices]
    return shown, notices


def _incomparable_notices(models: NamedModels) -> list[Notice]:
    fitted_to = {
        (model.predictor.design.fitted_target, model.result.n, model.result.weights) for _, model in models
    }
    if len(fitted_to) <= 1:
        return []
    message = "These models differ in their target, rows or weights, so their fits do not compare."
    return [Notice("not-comparable", message)]
