"""A fit's report. It is built from what a model file holds, so that `show` gives the same."""

from collections.abc import Callable, Iterator
from typing import Any

from regcli.core.report import (
    Either,
    Estimate,
    Facts,
    Json,
    Plot,
    PValue,
    Report,
    Section,
    Table,
    Text,
    is_blank,
)
from regcli.core.text import agreeing, counted, listed
from regcli.export.equation import as_text, spelt_curve
from regcli.linear.coefficients import Coefficients
from regcli.model.groups import GroupedPredictor
from regcli.model.predictor import Predictor
from regcli.options.registry import METHODS, Trait
from regcli.reports.smooths import smooth_plots, smooth_sections
from regcli.reports.words import (
    confusion_table,
    describe_errors,
    describe_params,
    interval_headings,
    labelled,
    symbol_of,
)
from regcli.results.fit import Convergence, Diagnostics, FitResult
from regcli.results.serialise import to_json

_SHORT_EQUATION, _SHOWN_DIGITS = 4, 6
_LONG_TABLE, _SHOWN_OF_WIDE = 1000, 30
_SHORT_TABLE = 20
_SHOWN_VIFS = 8


def fit_report(result: FitResult, predictor: GroupedPredictor, plots: Callable[[], list[Plot]]) -> Report:
    target = predictor.design.fitted_target
    features = result.features
    on = listed(features) if 0 < len(", ".join(features)) <= 30 else counted(len(features), "feature")
    by = f", by {result.by}" if result.by else ""
    sections: list[Section] = [
        Text(f"{result.method} of {target} on {on}{by} ({counted(result.n, 'row')})", "title")
    ]
    fields = to_json(result)
    if result.groups:
        table = Table.of([{"group": g["group"], **row} for g in fields["groups"] for row in _main_rows(g)])
        sections += _group_sections(result, result.groups, predictor.first)
    else:
        table = Table.of(_main_rows(fields))
        if result.solvers:
            columns = ["solver", "converged", "iterations", "seconds", Estimate("final_loss"), "gap"]
            table = Table.of(fields["solvers"], columns)
            sections += [table, Text(f"The fit by {result.solver}", "title")]
        sections += _sections(result, predictor.first)

    def all_plots() -> list[Plot]:
        design, solution = predictor.design, predictor.first.solution
        if not result.smooths or not isinstance(solution, Coefficients):
            return plots()
        of_fit = plots()
        return (
            of_fit
            if of_fit and len(design.needed_columns) == 1
            else [*of_fit, *smooth_plots(result.smooths, design, solution)]
        )

    return Report(fields, table, sections, result.notices, all_plots)


def _main_rows(fields: Json) -> list[Json]:
    """As JSON has them: the coefficients or, for a model with none, its figures."""
    tested = {f"test_{name}": value for name, value in (fields["test_metrics"] or {}).items()}
    figures = fields["params"] | fields["metrics"] | tested
    return fields["coefficients"] or [{"name": k, "value": v} for k, v in figures.items() if v is not None]


def _sections(result: FitResult, predictor: Predictor) -> Iterator[Section]:
    design, run = predictor.design, result.convergence
    if run and not run.converged and run.best_iteration is None:
        yield Text("Not converged: these are the last iteration's coefficients, not the optimum.", "result")
    has_equation = not design.has_splines and not design.effects
    if has_equation and (len(design.products) <= _SHORT_EQUATION or not result.coefficients):
        equations = predictor.solution.equations(design)
        if equations and equations.curve:
            yield Text(f"{design.fitted_target} = {spelt_curve(equations.curve, _SHOWN_DIGITS)}", "result")
        elif equations and len(equations.left_sides) == 1:
            yield Text(as_text(design, equations)[0], "result")
    if result.coefficients:
        yield from _coefficient_sections(result, predictor.solution.ratio)
    if result.smooths and isinstance(solution := predictor.solution, Coefficients):
        has_t = solution.covariance and solution.covariance.degrees_of_freedom
        yield from smooth_sections(result.smooths, "F" if has_t else "chi-squared")
    yield from _panel_sections(result)
    metrics = labelled(result.metrics)
    if not design.intercept and METHODS[result.method].has(Trait.LEAST_SQUARES):
        metrics = {f"{label} (uncentred)" if "R²" in label else label: x for label, x in metrics.items()}
    if metrics:
        yield Facts(
            "On the training rows, on the log scale" if design.log_target else "On the training rows", metrics
        )
    yield from _test_facts(result, result.held_out_by)
    if result.confusion and result.classes:
        yield confusion_table(result.classes, result.confusion, bool(result.weights))
    yield Text(" ".join(_about(result, predictor)))
    if result.diagnostics:
        yield from _diagnostic_sections(result.diagnostics)


def _panel_sections(result: FitResult) -> Iterator[Section]:
    if result.absorbed:
        effects = (f"{effect.term} ({counted(effect.levels, 'level')})" for effect in result.absorbed)
        yield Text(f"Absorbed: {', '.join(effects)}.")
    if result.first_stage:
        rows = [[stage.term, stage.f_statistic, stage.p_value] for stage in result.first_stage]
        yield Table(["instrumented", "first-stage F", PValue("p")], rows)
    if test := result.overidentification:
        facts = {"Sargan's chi-squared": test.statistic, PValue("p"): test.p_value}
        yield Facts("Whether the instruments disagree, assuming equal variances", facts)


def _test_facts(result: FitResult, how: str | None) -> Iterator[Facts]:
    if test := result.test_metrics:
        rows = counted(int(test["n"]), "test row")
        yield Facts(f"On {rows}, {how}" if how else f"On {rows}", labelled(test))


def _coefficient_sections(result: FitResult, ratio: str | None) -> Iterator[Section]:
    rows = result.coefficients
    if "lambda" in result.params and len(rows) > _SHORT_TABLE:
        rows = [row for row in rows if row.estimate != 0]
    zeros, unshown = len(result.coefficients) - len(rows), len(rows) - _SHOWN_OF_WIDE
    if is_cut := len(rows) > max(result.n, _LONG_TABLE):
        rows = rows[:_SHOWN_OF_WIDE]
    headings = {"class_": "class"} if rows and rows[0].class_ is not None else {}
    headings |= {"term": "term", "estimate": Estimate("estimate")}
    ends, is_tested = interval_headings(result.level), not all(is_blank(row.std_error) for row in rows)
    if is_tested:
        headings |= {"std_error": "std error", "statistic": "stat", "p_value": PValue("p")}
    if ratio:
        headings["ratio"] = ratio
    if is_tested:
        headings |= zip(
            ("ratio_low", "ratio_high") if ratio else ("conf_low", "conf_high"), ends, strict=True
        )
    cells = [
        [
            "dropped" if name == "estimate" and is_blank(row.estimate) else getattr(row, name)
            for name in headings
        ]
        for row in rows
    ]
    yield Table(list(headings.values()), cells, optional=[["stat"], ends, ["std error"]])
    if is_cut:
        yield Text(f"--format csv gives the {unshown:,} coefficients that follow.")
    if zeros:
        yield Text(f"The other {counted(zeros, 'coefficient')} {agreeing(zeros, 'is', 'are')} 0.")


def _about(result: FitResult, predictor: Predictor) -> Iterator[str]:
    """How the model was fitted, in a few sentences."""
    method, params = METHODS[result.method], describe_params(result.params)
    is_scaled = method.has(Trait.LOCAL) or "lambda" in result.params
    terms = f", on {'standardised' if result.standardized else 'raw'} terms" if is_scaled else ""
    verb = "Predicts by" if method.has(Trait.BASELINE) or method.has(Trait.LOCAL) else "Minimises"
    yield f"{verb} {result.objective}{terms}{f'; {params}' if params else ''}."
    if result.tuning:
        yield f"Chose {' and '.join(map(symbol_of, result.tuning.tuned))} by {result.tuning.by}."
    if offsets := predictor.design.offsets:
        yield f"Offset by {' + '.join(offset.name for offset in offsets)}."
    if result.coefficients and not is_scaled and (meaning := predictor.solution.meaning(predictor.design)):
        yield meaning
    if result.errors.standard_errors:
        if predictor.solution.ratio and result.coefficients:
            yield f"The intervals are those of the {predictor.solution.ratio}s."
        yield f"Standard errors: {describe_errors(result.errors)}."
    if predictor.design.log_target:
        what = "quantiles" if "quantile" in result.params else "medians, not means"
        yield f"Predictions are exp(fit), and so {what}."
    if result.convergence:
        yield _describe_run(result.solver, result.convergence)


def _describe_run(solver: str, run: Convergence) -> str:
    ending = "converged in" if run.converged else "stopped after"
    outcome = f"Solver {solver} {ending} {counted(run.iterations or 0, 'iteration')}"
    if run.best_iteration is not None:
        why = "the best on the fifth of these rows that it held out"
        outcome += f" and kept iteration {run.best_iteration:,}, {why}"
    if (gap := run.final_loss - run.optimum) > 0:
        outcome += f", at loss {run.final_loss:.6g}, {gap:.2g} above the exact optimum"
    return f"{outcome}."


def _diagnostic_sections(found: Diagnostics) -> Iterator[Section]:
    facts = {"condition number": found.condition_number, "Durbin-Watson": found.durbin_watson}
    for label, test in (("Breusch-Pagan", found.breusch_pagan), ("Jarque-Bera", found.jarque_bera)):
        if test:
            facts |= {label: test.statistic, PValue(f"p of {label}"): test.p_value}
    yield Facts("Diagnostics", {label: value for label, value in facts.items() if not is_blank(value)})
    largest = sorted(found.vif.items(), key=lambda item: 0 if is_blank(item[1]) else -item[1])
    if len(largest) > 1:
        which = f" (the {_SHOWN_VIFS} largest)" if len(largest) > _SHOWN_VIFS else ""
        yield Table(["term", "VIF"], largest[:_SHOWN_VIFS], f"Variance inflation{which}")
    if found.influential:
        rows = [[row.line, row.cooks_distance, row.leverage] for row in found.influential]
        yield Table(["line", "Cook's distance", "leverage"], rows, "Most influential rows")
    yield Text("Findings", "title")
    yield from map(Text, found.findings or ["Nothing stands out."])


def _group_figures(group: FitResult, shared_params: Json) -> dict[str, object]:
    tuned = {symbol_of(name): value for name, value in group.params.items() if name not in shared_params}
    trained, tested = labelled(group.metrics), labelled(group.test_metrics or {})
    return {
        "rows": group.n,
        **tuned,
        **{label: x for label, x in trained.items() if label in ("R²", "RMSE", "accuracy", "log loss")},
        **{f"test {label}": x for label, x in tested.items() if label in ("RMSE", "accuracy")},
    }


def _group_sections(result: FitResult, groups: list[FitResult], first: Predictor) -> Iterator[Section]:
    """Groups across while they fit, and else down."""
    figures = [_group_figures(group, result.params) for group in groups]
    estimates = [
        {":".join(filter(None, [row.class_, row.term])): row.estimate for row in group.coefficients}
        for group in groups
    ]
    summary = list(dict.fromkeys(label for own in figures for label in own))
    terms = list(dict.fromkeys(term for own in estimates for term in own))
    rows: list[list[Any]] = [
        [group.group, *map(own.get, summary), *map(estimated.get, terms)]
        for group, own, estimated in zip(groups, figures, estimates, strict=True)
    ]
    down = Table([result.by or "", *summary, *terms], rows, optional=[[term] for term in reversed(terms)])
    across = Table(["", *(row[0] for row in rows)], list(zip(down.columns, *rows, strict=True))[1:])
    yield Either([across], down)
    yield from _test_facts(result, None)
    more = ["--format csv has every coefficient, with its errors."] if terms else []
    yield Text(" ".join([*_about(result, first), *more]))
    for group in groups:
        for finding in group.diagnostics.findings if group.diagnostics else ():
            yield Text(f"{group.group}: {finding}")
