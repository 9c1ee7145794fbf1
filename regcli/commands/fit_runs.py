"""Fits for each of several values of an option, compared."""

from dataclasses import replace

from regcli.analysis.final_fit import FinalFit, convergence_of, fit_as_asked
from regcli.analysis.results.comparison import FitRun, RunsResult
from regcli.commands.model import Model, Runs, model_of
from regcli.commands.test_rows import TestRows
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.options.registry import is_iterative
from regcli.core.options.spec import Spec, public_name
from regcli.core.plot import Plot
from regcli.core.report import Notice
from regcli.design.training.training import Training
from regcli.fitted.result import every_metric
from regcli.numerics.solvers.iteration import DivergenceError, Run
from regcli.reports import loss_plots
from regcli.reports.coefficients import is_exact
from regcli.reports.curve_plots import Along, overlaid_fits
from regcli.reports.runs import runs_report, values_plots
from regcli.reports.words import describe_params

_OF_THE_SOLVER = {"solver", "learning_rate"}


def by_each_value(
    training: Training, specs: list[Spec], varied: list[str], notices: list[Notice], test: TestRows
) -> Model:
    """`varied` names the options that were given lists."""
    finals, descents, runs = dict[str, FinalFit](), dict[str, Run](), list[FitRun]()
    is_one_problem, failures = set(varied) <= _OF_THE_SOLVER, list[str]()
    for spec in progress.track(specs, "Fitting"):
        values = {public_name(name): spec.value(name) for name in varied}
        label = (
            describe_params({name: value for name, value in values.items() if value is not None}, True)
            or "auto"
        )
        run = FitRun(solver=spec.solving.solver, params=values, metrics=every_metric({}))
        try:
            finals[label] = final = fit_as_asked(training, spec)
        except DataError as error:
            failures.append(f"{label}: {error}")
            code = "diverged" if isinstance(error, DivergenceError) else "not-fitted"
            notices.append(Notice(code, failures[-1]))
            if isinstance(error, DivergenceError):
                descents[label], run.convergence = error.run, convergence_of(error.run)
        else:
            test.add_metrics(fitted := model_of(final, [], ()).fitted)
            result = fitted.result
            run = replace(run, solver=result.solver, params=values | result.params, metrics=result.metrics)
            run.coefficients, run.test_metrics = result.coefficients, result.test_metrics
            if is_exact(result, final.predictor.design):
                run.metrics |= dict.fromkeys(("sse", "mse", "rmse", "mae"), 0.0)
            if final.run and is_iterative(spec):
                descents[label], run.convergence = final.run, result.convergence
            notices += [
                Notice(n.code, f"{label}: {n.message}") for n in result.notices if n.code != "not-converged"
            ]
        runs.append(run)
    if not finals:
        raise DataError(f"Every fit failed. With {failures[0]}")
    design, names = training.design(), list(map(public_name, varied))
    found = RunsResult(
        method=next(iter(finals.values())).result.method,
        target=design.target.name,
        n=training.profile.observations,
        runs=runs,
        notices=notices,
    )

    def plots() -> list[Plot]:
        if is_one_problem:
            return loss_plots.descent_plots(descents, specs[-1], design) if descents else []
        losses = [loss_plots.loss_plot(descents, specs[-1])] if descents else []
        if (along := Along.of(design)) is None:
            return [*values_plots(found, names, design), *losses]
        block = next(iter(finals.values())).estimator.data.sample()
        predictors = {label: final.predictor for label, final in finals.items()}
        return [
            overlaid_fits(along, block, predictors, f"{found.target} and the fits", test.to_draw(design)),
            *losses,
        ]

    return Runs(runs_report(found, names, design, plots))
