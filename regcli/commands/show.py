"""Saved models side by side."""

from collections.abc import Sequence
from dataclasses import replace

from regcli.analysis.results.questions import ShownModel
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice, Report
from regcli.fitted.model import FittedModel
from regcli.reports.saved_plots import coefficient_plots
from regcli.reports.side_by_side import side_by_side
from regcli.tables.table import InputTable

_MOST_COLUMNS = 20


def show(models: Sequence[tuple[str, FittedModel]], spec: Spec) -> Report:
    asked, notices = spec.questions, list[Notice]()
    if asked.effects is not None and any(model.result.groups for _, model in models):
        raise UsageError("--effects does not apply to a fit for each group. Use regcli explain.")
    columns = [
        (f"{name}: {group}" if group else name, own)
        for name, model in models
        for group, own in model.of_each_group().items()
    ]
    if len(columns) > _MOST_COLUMNS:
        raise UsageError(
            f"One table holds at most {_MOST_COLUMNS} models or groups. Show one with --format csv."
        )
    ratios = {name: model.predictor.first.solution.ratio for name, model in columns}
    if asked.ratios and (lacking := [name for name, ratio in ratios.items() if not ratio]):
        raise UsageError(f"--ratios needs a logit or a log link, and {lacking[0]} has neither. Drop it.")
    shown = [ShownModel(name=name, fit=model.result) for name, model in columns]
    if asked.effects is not None:
        from regcli.commands.explain import explain

        readers = InputTable(asked.effects, spec.reading).readers  # so that a pipe serves every model
        for own, (name, model) in zip(shown, columns, strict=True):
            found = explain(model, readers, spec, effects_only=True)
            own.effects = found.effects
            notices += [Notice(notice.code, f"For {name}: {notice.message}") for notice in found.notices]
    designs = [model.predictor.design for _, model in columns]
    targets = [design.fitted_target for design in designs]
    if len({(target, own.fit.n, own.fit.weights) for target, own in zip(targets, shown, strict=True)}) > 1:
        message = "These models differ in their target, rows or weights, so their fits do not compare."
        notices.append(Notice("not-comparable", message))
    kinds = set(ratios.values())
    ratio = (kinds.pop() if len(kinds) == 1 else "ratio") if asked.ratios else None
    return replace(
        side_by_side(shown, designs, ratio, notices), plots=lambda: coefficient_plots(dict(columns))
    )
