"""Several solvers on one problem, compared."""

from dataclasses import replace

import numpy as np

from regcli.commands.final import Final, fit_as_asked
from regcli.commands.model import Model
from regcli.commands.result import plain
from regcli.core.errors import DataError
from regcli.core.report import Json, Notice
from regcli.data.training import Training
from regcli.options.spec import Spec
from regcli.reports import plots
from regcli.solvers.iteration import DivergenceError


def race(training: Training, specs: list[Spec], notices: list[Notice], sources: list[str]) -> Model:
    """The model is that of an exact solver, or else of the one with the least loss."""
    finals: list[Final] = []
    runs = []
    for spec in specs:
        if finals:  # tuned once, so that all solve the same problem
            spec = replace(spec, lambda_=finals[0].data.spec.lambda_, penalty=finals[0].data.spec.penalty)
        run: Json = {
            "solver": spec.solver,
            "converged": True,
            "iterations": None,
            "final_loss": None,
            "loss": None,
        }
        try:
            finals.append(final := fit_as_asked(training, spec))
            run |= plain(final.fields["convergence"] or {}) | {"seconds": final.seconds}
        except DivergenceError as error:
            run["converged"] = False
            notices.append(Notice("diverged", f"{spec.solver}: {error}"))
        runs.append({"seconds": None} | run)
    if not finals:
        raise DataError(notices[-1].message)
    optimum = next((run["optimum"] for run in runs if run["loss"]), None)
    for run in runs:
        run["final_loss"] = optimum if run["converged"] and not run["loss"] else run["final_loss"]
        run["gap"] = (
            None if run["final_loss"] is None or optimum is None else max(run["final_loss"] - optimum, 0.0)
        )

    def shortfall(final: Final) -> float:
        convergence = final.fields["convergence"]
        return convergence["final_loss"] if convergence else -np.inf

    winner = min(finals, key=shortfall)
    winner.fields |= {"solvers": runs, "tuning": finals[0].fields["tuning"]}
    return winner.model(notices, sources, None if optimum is None else lambda: [plots.race_plot(runs)])
