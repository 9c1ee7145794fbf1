"""The forms that a model is exported in."""

from collections.abc import Collection, Mapping
from typing import Any

from regcli.core.errors import UsageError
from regcli.fitted.export.equation import as_text, scale_definitions
from regcli.fitted.export.program import ClosedForm, program_of
from regcli.fitted.export.python import Python
from regcli.fitted.export.sql import Sql
from regcli.fitted.groups import GroupedPredictor


def export(predictor: GroupedPredictor, form: str, header: Collection[str]) -> str:
    """Write the model in one of the forms. `header` names the training table's columns, if they are known."""
    form = form.lower()
    if form not in ("equation", "sql", "python"):
        raise UsageError(f"--as must be equation, sql or python, not {form!r}.")
    models = _closed_forms(predictor)
    if form == "equation":
        if predictor.design.has_splines:
            raise UsageError("A spline is many cubics, and has no one equation. Use --as python.")
        return _equations(models)
    program = program_of(models, predictor.by.column if predictor.by else None, predictor.classes)
    if form == "python":
        return Python().source(program)
    taken_names = {*header, *predictor.design.columns, *(column.name for column in predictor.columns())}
    return Sql(taken_names).source(program)


def _closed_forms(predictor: GroupedPredictor) -> dict[Any, ClosedForm]:
    """Return each group's model, or refuse a model that has no closed form."""
    if predictor.design.effects:
        raise UsageError("A model with absorbed effects has no export. Use regcli predict.")
    models = {}
    for group, member in predictor.groups.items():
        equations = member.solution.equations(member.design)
        if equations is None:
            raise UsageError(
                "This model stores rows rather than coefficients, so it has no export. Use regcli predict."
            )
        models[group] = ClosedForm(member.design, equations)
    return models


def _equations(models: Mapping[Any, ClosedForm]) -> str:
    lines = []
    for group, model in models.items():
        prefix = "" if group is None else f"{group}: "
        of_model = [*as_text(model.design, model.equations), *scale_definitions(model.design)]
        lines += [f"{prefix}{line}\n" for line in of_model]
    return "".join(lines)
