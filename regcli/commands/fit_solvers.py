"""Several solvers on one problem, compared."""

import math
from dataclasses import replace

import numpy as np

from regcli.analysis.final_fit import FinalFit, fit_as_asked
from regcli.commands.model import Model, model_of
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.plot import Plot
from regcli.core.report import Notice
from regcli.design.training.training import Training
from regcli.fitted.result import Convergence, SolverRun
from regcli.numerics.solvers.iteration import DivergenceError, Run
from regcli.reports.loss_plots import gap_plot, path_plots


def by_each_solver(training: Training, specs: list[Spec], notices: list[Notice], sources: list[str]) -> Model:
    """The model is that of an exact solver, or else of the one with the least loss."""
    finals, runs, descents = list[FinalFit](), list[SolverRun](), dict[str, Run]()
    for spec in specs:
        solver, seconds = spec.solving.solver, math.nan
        if finals:  # tuned once, so that all solve the same problem
            tuned = finals[0].estimator.parameters
            spec = spec.changed(lambda_=tuned.lambda_, penalty=tuned.penalty)
        try:
            finals.append(final := fit_as_asked(training, spec))
            convergence = replace(final.result.convergence or Convergence(converged=True))
            if final.run:
                descents[solver], seconds = final.run, final.run.seconds or math.nan
        except DivergenceError as error:
            convergence, descents[solver] = Convergence(converged=False), error.run
            notices.append(Notice("diverged", f"{solver}: {error}"))
        runs.append(SolverRun(solver=solver, convergence=convergence, seconds=seconds))
    if not finals:
        raise DataError(notices[-1].message)
    optimum = next((run.convergence.optimum for run in runs if run.convergence.loss), math.nan)
    for run in runs:
        if run.convergence.converged and not run.convergence.loss:  # an exact solver
            run.convergence.final_loss = optimum
        run.gap = float(np.maximum(run.convergence.final_loss - optimum, 0.0))
    winner = min(finals, key=lambda f: f.result.convergence.final_loss if f.result.convergence else -math.inf)
    winner.result = replace(winner.result, solvers=runs, tuning=finals[0].result.tuning)

    def plots() -> list[Plot]:
        return [gap_plot(descents, optimum), *path_plots(descents, specs[0], winner.predictor.design)]

    return model_of(winner, notices, sources, None if math.isnan(optimum) else plots)
