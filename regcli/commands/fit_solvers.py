"""Several solvers on one problem, compared."""

import math
from dataclasses import replace

import numpy as np

from regcli.commands.model import Model, model_of
from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.data.training import Training
from regcli.model.final import FinalFit, fit_as_asked
from regcli.options.spec import Spec
from regcli.reports.plots import solvers_plot
from regcli.results.fit import Convergence, SolverRun
from regcli.solvers.iteration import DivergenceError


def by_each_solver(training: Training, specs: list[Spec], notices: list[Notice], sources: list[str]) -> Model:
    """The model is that of an exact solver, or else of the one with the least loss."""
    finals: list[FinalFit] = []
    runs = []
    for spec in specs:
        if finals:  # tuned once, so that all solve the same problem
            tuned = finals[0].estimator.parameters
            spec = spec.changed(lambda_=tuned.lambda_, penalty=tuned.penalty)
        try:
            finals.append(final := fit_as_asked(training, spec))
            convergence, seconds = (
                replace(final.result.convergence or Convergence(converged=True)),
                final.seconds,
            )
        except DivergenceError as error:
            convergence, seconds = Convergence(converged=False), math.nan
            notices.append(Notice("diverged", f"{spec.solving.solver}: {error}"))
        runs.append(SolverRun(solver=spec.solving.solver, convergence=convergence, seconds=seconds))
    if not finals:
        raise DataError(notices[-1].message)
    optimum = next((run.convergence.optimum for run in runs if run.convergence.loss), math.nan)
    for run in runs:
        if run.convergence.converged and not run.convergence.loss:  # an exact solver
            run.convergence.final_loss = optimum
        run.gap = float(np.maximum(run.convergence.final_loss - optimum, 0.0))
    winner = min(finals, key=lambda f: f.result.convergence.final_loss if f.result.convergence else -math.inf)
    winner.result = replace(winner.result, solvers=runs, tuning=finals[0].result.tuning)
    return model_of(winner, notices, sources, None if math.isnan(optimum) else lambda: [solvers_plot(runs)])
