"""Fit one model, and measure it on any held-out rows.

What only some fits need is imported where it is used, since a small fit is mostly start-up.
"""

from collections.abc import Mapping
from typing import Any, Unpack

from regcli.analysis.final_fit import fit_as_asked
from regcli.analysis.fit.plan import FitPlan, plan_fit
from regcli.analysis.job import run_job
from regcli.commands.model import Model, Runs, as_model
from regcli.core.options.request import parse_request
from regcli.core.plot import Plot
from regcli.keywords import FitKeywords
from regcli.models.estimator import on_all_rows
from regcli.numerics.arrays import quiet
from regcli.tables.foreign import as_arguments
from regcli.tables.table import Data, Target


def fit(data: Data, target: Target = None, **options: Unpack[FitKeywords]) -> Model:
    """Fit a model to a table, an array or files. The options are those of `regcli fit`."""
    return run_fit(*as_arguments(data, target, options), saving=True)


@quiet
def run_fit(data: Data, options: Mapping[str, Any], saving: bool) -> Model:
    """If `saving`, the first pass also prepares the folds that prediction intervals come from."""
    like = options.get("like")
    if like is None:
        spec, lists = parse_request("fit", options)
    else:
        from regcli.analysis.fit.like import request_like

        spec, lists = request_like(as_model(like).fitted, options)
    return run_job(spec, lists, data, lambda job: _carry_out(plan_fit(job, saving)))


def _carry_out(plan: FitPlan) -> Model:
    if plan.varied == ["solver"]:
        return _by_solver(plan)
    if plan.varied:
        return _by_value(plan)
    if plan.specs[0].columns.by:
        return _by_group(plan)
    return _one_fit(plan)


def _one_fit(plan: FitPlan) -> Model:
    final = fit_as_asked(plan.training, plan.specs[0])

    def plots() -> list[Plot]:
        from regcli.reports.plots.fit import final_plots
        from regcli.reports.runs import rows_to_draw

        return final_plots(final, rows_to_draw(plan.test, final.predictor.design))

    return Model(plan.tested_model(final), plots, plan.sources)


def _by_solver(plan: FitPlan) -> Model:
    from regcli.analysis.comparison.solvers import compare_solvers
    from regcli.reports.runs import solver_plots

    solvers = compare_solvers(plan)
    return Model(solvers.model, lambda: solver_plots(solvers), plan.sources)


def _by_value(plan: FitPlan) -> Model:
    from regcli.analysis.comparison.runs import compare_values
    from regcli.reports.runs import run_label, runs_report

    return Runs(runs_report(compare_values(plan, run_label)))


def _by_group(plan: FitPlan) -> Model:
    from regcli.analysis.fit.groups import fit_each_group
    from regcli.reports.plots.fit import group_plots

    fitted = fit_each_group(plan)

    def plots() -> list[Plot]:
        return group_plots(on_all_rows(plan.training, plan.specs[0]).data, fitted.predictor, fitted.result)

    return Model(fitted, plots, plan.sources)
