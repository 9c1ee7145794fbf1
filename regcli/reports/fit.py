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
from regcli.reports.coefficients import coefficient_sections, is_exact, reference_levels
from regcli.reports.diagnostics import diagnostic_sections
from regcli.reports.fit_groups import groups_table
from regcli.reports.smooths import smooth_plots, smooth_sections
from regcli.reports.words import (
    confusion_table,
    describe_errors,
    describe_params,
    is_uncentred,
    labelled,
    short_equation,
    symbol_of,
)


def fit_title(result: FitResult, target: str) -> str:
    features = result.features
    on = listed(features) if 0 < len(", ".join(features)) <= 30 else counted(len(features), "feature")
    by = f", by {result.by}" if result.by else ""
    return f"{result.method} of {target} on {on}{by} ({counted(result.n, 'row')})"


def fit_report(model: FittedModel, plots: Callable[[], list[Plot]]) -> Report:
    result, predictor = model.result, model.predictor
    sections: list[Section] = [Text(fit_title(result, predictor.design.fitted_target), "title")]
    fields = to_json(result)
    if result.groups:
        table = Table.of([{"group": g["group"], **row} for g in fields["groups"] for row in _main_rows(g)])
        sections += _group_sections(model, result.groups)
    else:
        table = Table.of(_main_rows(fields))
        if result.solvers:
            columns = ["solver", "converged", "iterations", "seconds", Estimate("final_loss"), "gap"]
            table = Table.of(fields["solvers"], columns)
            sections += [table, Text(f"The fit by {result.solver}", "title")]
        sections += _sections(result, predictor.first, "solver" in model.options)

    def all_plots() -> list[Plot]:
        design, solution = predictor.design, predictor.first.solution
        of_fit = plots()
        shows_it_all = of_fit and len(design.needed_columns) == 1
        if shows_it_all or not result.smooths or not isinstance(solution, Coefficients):
            return of_fit
        return [*of_fit, *smooth_plots(result.smooths, design, solution)]

    return Report(fields, table, sections, result.notices, all_plots)


def _main_rows(fields: Json) -> list[Json]:
    """As JSON has them: the coefficients or, for a model with none, its figures."""
    tested = {f"test_{name}": value for name, value in (fields["test_metrics"] or {}).items()}
    figures = fields["params"] | fields["metrics"] | tested
    return fields["coefficients"] or [{"name": k, "value": v} for k, v in figures.items() if v is not None]


def _sections(result: FitResult, predictor: Predictor, solver_was_named: bool) -> Iterator[Section]:
    design, run = predictor.design, result.convergence
    if run and not run.converged and run.best_iteration is None:
        yield Text("Not converged: these are the last iteration's coefficients, not the optimum.", "result")
    if equation := short_equation(predictor):
        yield Text(equation, "result")
    if result.coefficients:
        yield from coefficient_sections(result, predictor)
    if result.smooths:
        yield from smooth_sections(
            result.smooths, "chi-squared" if is_blank(predictor.solution.test_df) else "F"
        )
    yield from _panel_sections(result)
    if groups := _training_figures(result, predictor):
        yield Facts(f"On the training rows{', on the log scale' if design.log_target else ''}", groups)
    yield from _test_facts(result, result.held_out_by)
    if result.confusion and result.classes:
        yield confusion_table(result.classes, result.confusion, bool(result.weights))
    about = [*_about(result, predictor), *_about_errors(result, predictor)]
    yield Text(" ".join([*about, _describe_run(result.solver, run)] if run and solver_was_named else about))
    if result.diagnostics:
        yield from diagnostic_sections(result.diagnostics)


def _training_figures(result: FitResult, predictor: Predictor) -> list[dict[str, object]]:
    metrics: dict[str, Any] = dict(result.metrics)
    design, freedom = predictor.design, metrics.get("df_residual")
    if is_exact(result, design):
        errors = (name for name in ("rmse", "mae", "pinball", "sigma") if not is_blank(metrics.get(name)))
        metrics = {name: metrics.get(name) for name in ("r2", "df_residual")} | dict.fromkeys(errors, 0.0)
    elif freedom and not is_blank(metrics["f_statistic"]):
        fitted = sum(not is_blank(row.estimate) for row in result.coefficients)
        slopes = fitted if design.effects else result.n - freedom - design.intercept
        denominator = metrics.get("f_df_residual") or predictor.solution.test_df or freedom
        metrics["f_df"] = f"{slopes:,.0f} and {round(denominator, 1):,.10g}"
    groups = labelled(metrics)
    if is_uncentred(design, result.method):
        groups = [{f"{k} (uncentred)" if "R²" in k else k: x for k, x in group.items()} for group in groups]
    return groups


def _panel_sections(result: FitResult) -> Iterator[Section]:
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


def _test_facts(result: FitResult, how: str | None) -> Iterator[Facts]:
    if test := result.test_metrics:
        rows = counted(int(test["n"]), "test row")
        yield Facts(f"On {rows}, {how}" if how else f"On {rows}", labelled(test))


def _about(result: FitResult, predictor: Predictor) -> Iterator[str]:
    """How the model was fitted, in a few sentences."""
    method, params = METHODS[result.method], describe_params(result.params)
    is_scaled = method.has(Trait.LOCAL) or "lambda" in result.params
    terms = f", on {'standardised' if result.standardized else 'raw'} terms" if is_scaled else ""
    verb = "Predicts by" if method.has(Trait.BASELINE) or method.has(Trait.LOCAL) else "Minimises"
    yield f"{verb} {result.objective}{terms}{f'; {params}' if params else ''}."
    if result.tuning:
        yield f"Chose {' and '.join(map(symbol_of, result.tuning.tuned))} by {result.tuning.by}."
    if result.weights:
        yield f"The fit and its figures are weighted by {result.weights}."
    dates = [name for name in result.features if _is_date(predictor.design, name)]
    if dates and result.coefficients:
        yield f"Dates count in days from 1970: {listed(dates)}."
    if offsets := predictor.design.offsets:
        yield f"Offset by {' + '.join(offset.name for offset in offsets)}."
    if result.coefficients and not is_scaled and (meaning := predictor.solution.meaning(predictor.design)):
        yield meaning
    if predictor.design.log_target:
        what = "quantiles" if "quantile" in result.params else "medians, not means"
        yield f"Predictions are exp(fit), and so {what}."


def _is_date(design: Design, name: str) -> bool:
    return name in design.variables and name in design.columns and design.columns[name].kind == "date"


def _about_errors(result: FitResult, predictor: Predictor) -> Iterator[str]:
    if result.coefficients and is_exact(result, predictor.design):
        yield "The fit is exact, so there is no error to test against."
    elif result.errors.standard_errors:
        freedom = predictor.solution.test_df
        is_shown = is_blank(freedom) or freedom == result.metrics.get("df_residual")
        tests = "" if is_shown else f"; t has {freedom:,.0f} df"
        if any(not is_blank(row.df) for row in result.coefficients):
            tests = "; each t has Satterthwaite's df"
        yield f"Standard errors: {describe_errors(result.errors)}{tests}."
    elif result.coefficients:
        yield f"There are no standard errors or tests, since {why_untested(result).cause}."


def _describe_run(solver: str, run: Convergence) -> str:
    ending = "converged in" if run.converged else "stopped after"
    outcome = f"Solver {solver} {ending} {counted(run.iterations or 0, 'iteration')}"
    if run.best_iteration is not None:
        why = "the best on the fifth of these rows that it held out"
        outcome += f" and kept iteration {run.best_iteration:,}, {why}"
    if (gap := run.final_loss - run.optimum) > 0:
        outcome += f", at loss {run.final_loss:.6g}, {gap:.2g} above the exact optimum"
    return f"{outcome}."


def _group_sections(model: FittedModel, groups: list[FitResult]) -> Iterator[Section]:
    result, first = model.result, model.predictor.first
    yield groups_table(result, groups, model.predictor)
    yield from _test_facts(result, None)
    about = list(_about(result, first))
    if kinds := {group.errors.standard_errors: None for group in groups if group.errors.standard_errors}:
        about.append(f"Standard errors ({', '.join(kinds)}) are in parentheses.")
    elif groups[0].coefficients:
        about.append(f"There are no standard errors or tests, since {why_untested(groups[0]).cause}.")
    if groups[0].coefficients:
        about += [*reference_levels(first.design), "--format csv has every coefficient's figures."]
    yield Text(" ".join(about))
    for group in groups:
        for finding in group.diagnostics.findings if group.diagnostics else ():
            yield Text(f"{group.group}: {finding}")
