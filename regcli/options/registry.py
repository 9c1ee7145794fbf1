"""The methods and solvers. Entries name their implementations, which load on first use."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from regcli.options.spec import Spec


def _load(package: str, implementation: str) -> Any:
    module, name = implementation.split(".")
    return getattr(import_module(f"regcli.{package}.{module}"), name)


@dataclass(frozen=True)
class Method:
    name: str
    implementation: str
    objective: str
    options: str
    """The fields of Spec that it takes, beyond those that every method takes."""
    target: Literal["number", "count", "positive", "two classes", "classes", "any"] = "number"
    family: str | None = None
    """The loss that the solvers minimise; None if the method has an algorithm of its own."""
    penalty: str | None = None
    local: bool = False
    """Whether it works by distances, and so stores training rows."""
    metric: str | None = None
    """What it is judged by, where the usual metric would reward another aim than its own."""

    def estimator(self) -> Any:
        return _load("methods", self.implementation)


@dataclass(frozen=True)
class Solver:
    name: str
    implementation: str
    about: str
    options: str = ""
    penalties: tuple[str | None, ...] = (None, "ridge", "lasso", "elastic-net")
    squared_only: bool = False
    stochastic: bool = False

    @property
    def iterative(self) -> bool:
        return "max_iter" in self.options

    def load(self) -> Any:
        return _load("solvers", self.implementation)


_TERMS = "degree no_intercept weights"
_LINEAR = f"{_TERMS} log_target no_standardize diagnose"
_PENALTY = "lambda_ penalize_intercept"
_ERRORS = "se cluster lags level"
_SHRUNK = f"{_LINEAR} {_PENALTY}"
_GLM = f"{_TERMS} no_standardize diagnose penalty l1_ratio {_PENALTY} {_ERRORS}"
_ROBUST = f"{_TERMS} log_target diagnose {_ERRORS}"
_LOCAL = "no_standardize log_target weights"

# Simplest first: `--rule 1se` prefers earlier entries.
# fmt: off
METHODS = {method.name: method for method in (
    Method("mean", "baseline.Mean", "the mean, or the classes' shares", "weights log_target", "any"),
    Method("lasso", "penalised.Penalised", "SSE/2n + λ‖β‖₁", _SHRUNK, family="gaussian", penalty="lasso"),
    Method("elastic-net", "penalised.Penalised", "SSE/2n + λ(ρ‖β‖₁ + (1−ρ)‖β‖²/2)", f"{_SHRUNK} l1_ratio",
           family="gaussian", penalty="elastic-net"),
    Method("ridge", "penalised.Penalised", "SSE + λ‖β‖²", _SHRUNK, family="gaussian", penalty="ridge"),
    Method("ols", "ols.Ordinary", "SSE", f"{_LINEAR} {_ERRORS}", family="gaussian"),
    Method("logistic", "glm.Generalised", "binomial deviance", _GLM, "two classes", "binomial"),
    Method("softmax", "glm.Generalised", "multinomial deviance", _GLM, "classes", "multinomial"),
    Method("poisson", "glm.Generalised", "Poisson deviance, log link", _GLM, "count", "poisson"),
    Method("gamma", "glm.Generalised", "gamma deviance, log link", _GLM, "positive", "gamma"),
    Method("huber", "robust.Huber", "Huber's loss, k = 1.345, MAD scale", _ROBUST),
    Method("quantile", "robust.Quantile", "pinball loss", f"{_ROBUST} quantile", metric="pinball"),
    Method("lwlr", "lwlr.LocalLines", "a line per query, weights exp(−d²/2τ²)", f"{_LOCAL} tau", local=True),
    Method("knn", "knn.Neighbours", "the nearest rows' mean, line or vote",
           f"{_LOCAL} neighbors distance aggregate tau", "any", local=True),
    Method("kernel-ridge", "kernel.KernelRidge", "(K + λI)α = y − ȳ",
           f"{_LOCAL} lambda_ kernel gamma coef0 degree", local=True),
)}

_STOPPING = "max_iter tol early_stop"
_STEPPING = f"{_STOPPING} learning_rate schedule"
_SMOOTH = (None, "ridge")

SOLVERS = {solver.name: solver for solver in (
    Solver("qr", "direct.by_qr", "QR factorisation", "", _SMOOTH, squared_only=True),
    Solver("normal", "direct.by_cholesky", "the normal equations", "", _SMOOTH, squared_only=True),
    Solver("svd", "direct.by_svd", "the pseudo-inverse", "", _SMOOTH, squared_only=True),
    Solver("cd", "active_set.ActiveSet", "exact L1 by active sets", "", ("lasso", "elastic-net")),
    Solver("gd", "gradient.descend", "gradient descent", _STEPPING),
    Solver("sgd", "stochastic.per_row", "one row at a time", _STEPPING, stochastic=True),
    Solver("minibatch", "stochastic.per_batch", "one batch at a time", f"{_STEPPING} batch_size",
           stochastic=True),
    Solver("ssag", "stochastic.per_stratum", "stratified average gradient", f"{_STEPPING} batch_size strata",
           stochastic=True),
    Solver("newton", "newton.newton", "Newton's method", _STOPPING),
    Solver("lbfgs", "quasi_newton.lbfgs", "limited-memory quasi-Newton", _STOPPING, _SMOOTH),
    Solver("cg", "quasi_newton.conjugate_gradient", "conjugate gradient", _STOPPING, _SMOOTH),
)}
# fmt: on


def method_of(spec: Spec) -> Method:
    return METHODS[spec.method or "ols"]


def penalty_of(spec: Spec) -> str | None:
    """The penalty that has a strength. Firth's has none, and leaves the usual inference standing."""
    return None if spec.penalty == "firth" else method_of(spec).penalty or spec.penalty


def is_iterative(spec: Spec) -> bool:
    return spec.solver != "auto" and SOLVERS[spec.solver].iterative


def solvers_of(method: Method, penalty: str | None) -> list[str]:
    return [
        solver.name
        for solver in SOLVERS.values()
        if method.family and penalty in solver.penalties
        if method.family == "gaussian" or not solver.squared_only
    ]
