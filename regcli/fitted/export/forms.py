"""The forms that a model is exported in."""

from collections.abc import Collection

from regcli.core.errors import UsageError
from regcli.fitted.export.equation import as_text
from regcli.fitted.export.program import program_of
from regcli.fitted.export.python import Python
from regcli.fitted.export.sql import Sql
from regcli.fitted.groups import GroupedPredictor


def export(predictor: GroupedPredictor, form: str, header: Collection[str]) -> str:
    """`header` names the training table's columns, where they are known."""
    form = form.lower()
    if form not in ("equation", "sql", "python"):
        raise UsageError(f"--as must be equation, sql or python, not {form!r}.")
    if predictor.design.effects:
        raise UsageError("A model with absorbed effects has no export. Use regcli predict.")
    models = {}
    for group, own in predictor.groups.items():
        equations = own.solution.equations(own.design)
        if equations is None:
            raise UsageError(
                "This model stores rows rather than coefficients, so it has no export. Use regcli predict."
            )
        models[group] = own.design, equations
    if form == "equation" and predictor.design.has_splines:
        raise UsageError("A spline is many cubics, and has no one equation. Use --as python.")
    if form == "equation":
        prefixes = {group: "" if group is None else f"{group}: " for group in models}
        return "".join(
            f"{prefixes[group]}{line}\n" for group, model in models.items() for line in as_text(*model)
        )
    program = program_of(models, predictor.by.column if predictor.by else None, predictor.classes)
    if form == "python":
        return Python().source(program)
    return Sql({*header, *predictor.design.columns, *(c.name for c in predictor.columns())}).source(program)
