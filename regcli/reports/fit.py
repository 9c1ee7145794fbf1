"""A fit's report. It is built from what a model file holds, so that `show` gives the same."""

from collections.abc import Callable, Iterator
from typing import Any

from regcli.core.options.registry import METHODS, Trait
from regcli.core.plot import Plot
from regcli.core.report import Estimate, Facts, Json, PValue, Report, Section, Table, Text, is_blank
from regcli.core.text import counted, listed
from regcli.design.design import Design
from regcli.fitted.model import FittedModel
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import Convergence, FitResult
from regcli.fitted.serialise import to_json
from regcli.fitted.untested import why_untested
from regcli.models.linear.coefficients import Coefficients
from regcli.reports.coefficients import coefficient_sections, is_exact, reference_levels, smooth_sections
from regcli.reports.deferred import Deferred, deferred_table
from regcli.reports.diagnostics import diagnostic_sections
from regcli.reports.words import (
    confusion_table,
    describe_errors,
    describe_params,
    df_text,
    is_uncentred,
    labelled,
    short_equation,
    symbol_of,
)

_LONGEST_LIST_IN_A_TITLE = 30
"""Features whose names take more characters than this are counted instead."""
_SOLVER_COLUMNS = ["solver", "converged", "iterations", "seconds", Estimate("final_loss"), "gap"]


def fit_report(model: FittedModel, plots: Callable[[], list[Plot]]) -> Report:
    """Report a fit, or the fits of its groups. The plots of any smooths are added to `plots`."""
    result = model.result
    fields = to_json(result)
    if result.groups:
        table = deferred_table(lambda: _rows_of_groups(fields))
    elif result.solvers:
        table = Table.of(fields["solvers"], _SOLVER_COLUMNS)
    else:
        table = Table.of(_main_rows(fields))
    sections = Deferred(lambda: _sections(model, table))
    return Report(fields, table, sections, result.notices, lambda: _with_smooth_plots(plots(), model))


def _sections(model: FittedModel, table: Table) -> Iterator[Section]:
    result = model.result
    yield Text(_title(result, model.predictor.design.fitted_target), "title")
    if result.groups:
        yield from _group_sections(model, result.groups)
        return
    if result.solvers:
        yield table
        yield Text(f"The fit by {result.solver}", "title")
    yield from _fit_sections(model)


def _title(result: FitResult, target: str) -> str:
    if 0 < len(", ".join(result.features)) <= _LONGEST_LIST_IN_A_TITLE:
        features = listed(result.features)
    else:
        features = counted(len(result.features), "feature")
    by = f", by {result.by}" if result.by else ""
    return f"{result.method} of {target} on {features}{by} ({counted(result.n, 'row')})"


def _with_smooth_plots(plots: list[Plot], model: FittedModel) -> list[Plot]:
    design = model.predictor.design
    solution = model.predictor.first.solution
    if plots and len(design.needed_columns) == 1:  # the fitted curve already shows the smooth
        return plots
    if model.result.smooths and isinstance(solution, Coefficients):
        from regcli.reports.plots.saved import smooth_plots

        return [*plots, *smooth_plots(model.result.smooths, design, solution)]
    return plots


def _main_rows(fields: Json) -> list[Json]:
    """Return the rows for CSV: the coefficients or, for a model with none, its settings and metrics."""
    coefficients: list[Json] = fields["coefficients"]
    if coefficients:
        return coefficients
    tested = {f"test_{name}": value for name, value in (fields["test_metrics"] or {}).items()}
    figures = fields["params"] | fields["metrics"] | tested
    return [{"name": name, "value": value} for name, value in figures.items() if value is not None]


def _rows_of_groups(fields: Json) -> Iterator[Json]:
    return ({"group": fit["group"], **row} for fit in fields["groups"] for row in _main_rows(fit))


def _fit_sections(model: FittedModel) -> Iterator[Section]:
    """Yield the report of a fit that has no groups."""
    result = model.result
    predictor = model.predictor.first
    run = result.convergence
    if run and not run.converged and run.best_iteration is None:
        yield Text("Not converged: these are the last iteration's coefficients, not the optimum.", "result")
    if equation := short_equation(predictor):
        yield Text(equation, "result")
    if result.coefficients:
        yield from coefficient_sections(result, predictor)
    if result.smooths:
        statistic = "chi-squared" if is_blank(predictor.solution.test_df) else "F"
        yield from smooth_sections(result.smooths, statistic)
    yield from _panel_sections(result)

    if figures := _training_figures(result, predictor):
        scale = ", on the log scale" if predictor.design.log_target else ""
        yield Facts(f"On the training rows{scale}", figures)
    yield from _test_facts(result, result.held_out_by)
    if result.confusion and result.classes:
        yield confusion_table(result.classes, result.confusion, bool(result.weights))

    sentences = [*_about_fitting(result, predictor), *_about_errors(result, predictor)]
    if run and "solver" in model.options:
        sentences.append(_about_run(result.solver, run))
    yield Text(" ".join(sentences))
    if result.diagnostics:
        yield from diagnostic_sections(result.diagnostics)


def _training_figures(result: FitResult, predictor: Predictor) -> list[dict[str, object]]:
    """Label the metrics on the training rows. An exact fit shows errors of 0, and no tests."""
    design = predictor.design
    metrics: dict[str, Any] = dict(result.metrics)
    if is_exact(result, design):
        errors = [name for name in ("rmse", "mae", "pinball", "sigma") if not is_blank(metrics.get(name))]
        metrics = {name: metrics.get(name) for name in ("r2", "df_residual")} | dict.fromkeys(errors, 0.0)
    elif metrics.get("df_residual") and not is_blank(metrics["f_statistic"]):
        metrics["f_df"] = _df_of_f_test(result, predictor)
    groups = labelled(metrics)
    if not is_uncentred(design, result.method):
        return groups
    return [
        {f"{label} (uncentred)" if "R²" in label else label: value for label, value in group.items()}
        for group in groups
    ]


def _df_of_f_test(result: FitResult, predictor: Predictor) -> str:
    """Write both degrees of freedom of the test that every slope is 0."""
    df_residual = result.metrics["df_residual"]
    if predictor.design.effects:
        slopes: float = len([row for row in result.coefficients if not is_blank(row.estimate)])
    else:
        parameters = result.n - df_residual
        slopes = parameters - 1 if predictor.design.intercept else parameters
    denominator = result.metrics.get("f_df_residual") or predictor.solution.test_df or df_residual
    return f"{slopes:,.0f} and {df_text(denominator)}"


def _panel_sections(result: FitResult) -> Iterator[Section]:
    """Yield what there is to say of absorbed effects and of instruments."""
    if result.absorbed:
        effects = (f"{effect.term} ({counted(effect.levels, 'level')})" for effect in result.absorbed)
        yield Text(f"Absorbed: {', '.join(effects)}.")
    if result.first_stage:
        rows = [[stage.term, stage.f_statistic, stage.p_value] for stage in result.first_stage]
        heading = "first-stage F" if len(rows) == 1 else "first-stage F, given the others"
        yield Table(["instrumented", heading, PValue("p")], rows)
    if test := result.overidentification:
        name = "Sargan's chi-squared" if result.errors.standard_errors == "classical" else "Hansen's J"
        yield Facts("Whether the instruments disagree", [{name: test.statistic, PValue("p"): test.p_value}])


def _test_facts(result: FitResult, held_out_by: str | None) -> Iterator[Facts]:
    if metrics := result.test_metrics:
        rows = counted(int(metrics["n"]), "test row")
        yield Facts(f"On {rows}, {held_out_by}" if held_out_by else f"On {rows}", labelled(metrics))


def _about_fitting(result: FitResult, predictor: Predictor) -> Iterator[str]:
    """Yield a few sentences on how the model was fitted, and on how to read it."""
    design = predictor.design
    method = METHODS[result.method]
    depends_on_scale = method.has(Trait.LOCAL) or "lambda" in result.params

    verb = "Predicts by" if method.has(Trait.BASELINE) or method.has(Trait.LOCAL) else "Minimises"
    objective = f"{verb} {result.objective}"
    if depends_on_scale:
        objective += ", on standardised terms" if result.standardized else ", on raw terms"
    if params := describe_params(result.params):
        objective += f"; {params}"
    yield f"{objective}."

    if result.tuning:
        yield f"Chose {' and '.join(map(symbol_of, result.tuning.tuned))} by {result.tuning.by}."
    if result.weights:
        yield f"The fit and its figures are weighted by {result.weights}."
    dates = [name for name in result.features if _is_date(design, name)]
    if dates and result.coefficients:
        yield f"Dates count in days from 1970: {listed(dates)}."
    if design.offsets:
        yield f"Offset by {' + '.join(offset.name for offset in design.offsets)}."
    if result.coefficients and not depends_on_scale and (meaning := predictor.solution.meaning(design)):
        yield meaning
    if design.log_target:
        what = "quantiles" if "quantile" in result.params else "medians, not means"
        yield f"Predictions are exp(fit), and so {what}."


def _is_date(design: Design, name: str) -> bool:
    return name in design.variables and name in design.columns and design.columns[name].kind == "date"


def _about_errors(result: FitResult, predictor: Predictor) -> Iterator[str]:
    if result.coefficients and is_exact(result, predictor.design):
        yield "The fit is exact, so there is no error to test against."
    elif result.errors.standard_errors:
        yield f"Standard errors: {describe_errors(result.errors)}{_about_df_of_t(result, predictor)}."
    elif result.coefficients:
        yield _about_no_errors(result)


def _about_df_of_t(result: FitResult, predictor: Predictor) -> str:
    """Give the t tests' degrees of freedom, unless they are the residuals', which the report has."""
    if any(not is_blank(row.df) for row in result.coefficients):
        return "; each t has Satterthwaite's df"
    df = predictor.solution.test_df
    if is_blank(df) or df == result.metrics.get("df_residual"):
        return ""
    return f"; t has {df:,.0f} df"


def _about_no_errors(result: FitResult) -> str:
    return f"There are no standard errors or tests, since {why_untested(result).cause}."


def _about_run(solver: str, run: Convergence) -> str:
    ending = "converged in" if run.converged else "stopped after"
    outcome = f"Solver {solver} {ending} {counted(run.iterations or 0, 'iteration')}"
    if run.best_iteration is not None:
        why = "the best on the fifth of these rows that it held out"
        outcome += f" and kept iteration {run.best_iteration:,}, {why}"
    gap = run.final_loss - run.optimum
    if gap > 0:
        outcome += f", at loss {run.final_loss:.6g}, {gap:.2g} above the exact optimum"
    return f"{outcome}."


def _group_sections(model: FittedModel, groups: list[FitResult]) -> Iterator[Section]:
    """Yield the report of a model that has a fit for each group."""
    from regcli.reports.fit_groups import groups_table

    result = model.result
    first = model.predictor.first
    yield groups_table(result, groups, model.predictor)
    yield from _test_facts(result, held_out_by=None)

    sentences = list(_about_fitting(result, first))
    kinds = dict.fromkeys(group.errors.standard_errors for group in groups if group.errors.standard_errors)
    if kinds:
        sentences.append(f"Standard errors ({', '.join(kinds)}) are in parentheses.")
    elif groups[0].coefficients:
        sentences.append(_about_no_errors(groups[0]))
    if groups[0].coefficients:
        sentences += [*reference_levels(first.design), "--format csv has every coefficient's figures."]
    yield Text(" ".join(sentences))

    for group in groups:
        if group.diagnostics:
            for finding in group.diagnostics.findings:
                yield Text(f"{group.group}: {finding}")
