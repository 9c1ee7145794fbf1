"""Several solvers on one problem, compared."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.analysis.comparison.attempts import Failure, attempt_each
from regcli.analysis.final_fit import FinalFit, fit_as_asked
from regcli.analysis.fit.plan import FitPlan
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.fitted.model import FittedModel
from regcli.fitted.result import Convergence, SolverRun
from regcli.numerics.solvers.iteration import DivergenceError, Run


@dataclass(frozen=True)
class SolverComparison:
    spec: Spec
    winner: FinalFit
    """The fit of an exact solver, or else of the one with the least loss."""
    model: FittedModel
    descents: dict[str, Run]
    """The course of each iterative solver, by its name."""
    optimum: float
    """The least possible loss, or NaN if it is not known."""


def compare_solvers(plan: FitPlan) -> SolverComparison:
    """Fit by each solver in turn. One that diverges gets a row and a notice, and the others go on."""
    finals: list[FinalFit] = []

    def fit(spec: Spec) -> FinalFit:
        if finals:  # tuned once, so that all solve the same problem
            tuned = finals[0].estimator.parameters
            spec = spec.changed(lambda_=tuned.lambda_, penalty=tuned.penalty)
        finals.append(fit_as_asked(plan.training, spec))
        return finals[-1]

    rows = []
    notices = []
    descents = {}
    for attempt in attempt_each(plan.specs, fit, tolerated=(DivergenceError,)):
        solver = attempt.candidate.solving.solver
        if isinstance(attempt, Failure):
            assert isinstance(attempt.error, DivergenceError)
            rows.append(SolverRun(solver=solver, convergence=Convergence(converged=False)))
            notices.append(Notice("diverged", f"{solver}: {attempt.error}"))
            descents[solver] = attempt.error.run
        else:
            rows.append(_row_of(solver, attempt.result))
            if attempt.result.run:
                descents[solver] = attempt.result.run
    if not finals:
        raise DataError(notices[-1].message)

    optimum = next((row.convergence.optimum for row in rows if row.convergence.loss), math.nan)
    rows = [_with_gap(row, optimum) for row in rows]
    winner = min(finals, key=_final_loss)
    winner = replace(winner, result=replace(winner.result, solvers=rows, tuning=finals[0].result.tuning))
    return SolverComparison(plan.specs[0], winner, plan.tested_model(winner, notices), descents, optimum)


def _row_of(solver: str, final: FinalFit) -> SolverRun:
    convergence = final.result.convergence or Convergence(converged=True)
    seconds = final.run.seconds if final.run else None
    return SolverRun(solver=solver, convergence=convergence, seconds=seconds or math.nan)


def _with_gap(row: SolverRun, optimum: float) -> SolverRun:
    """Add how far the solver's final loss lies above the optimum."""
    convergence = row.convergence
    is_exact = convergence.converged and not convergence.loss
    if is_exact:
        convergence = replace(convergence, final_loss=optimum)
    gap = float(np.maximum(convergence.final_loss - optimum, 0.0))
    return replace(row, convergence=convergence, gap=gap)


def _final_loss(final: FinalFit) -> float:
    """An exact solver records no loss, and beats every other."""
    convergence = final.result.convergence
    return convergence.final_loss if convergence else -math.inf
