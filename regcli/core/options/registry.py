"""The methods and solvers, with what each can do. Implementations are named, and load on first use.

Code outside `models/` asks an entry for its traits and options, and never tests its name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from importlib import import_module
from typing import Any, Literal

from regcli.core.options.groups import Parameters
from regcli.core.options.spec import Spec

Target = Literal["number", "count", "positive", "two classes", "classes", "ordered classes", "any"]
SHRINKING = ("ridge", "lasso", "elastic-net")
"""The penalties that have a strength. Firth's has none, and leaves the usual inference standing."""


class Trait(Flag):
    """A method gets no shortcut and no kind of data that it does not claim here."""

    BASELINE = auto()
    """It ignores the features."""
    LOCAL = auto()
    """It works by distances, and so stores training rows."""
    LEAST_SQUARES = auto()
    """It needs only the rows' summary, so the direct solvers and a cluster can fit it."""
    CLOSED_FORM = auto()
    """One linear solve fits it."""
    PROJECTION = auto()
    """Its fit is the plain projection of y, which has exact intervals and leave-one-out errors."""
    DESCENDS = auto()
    """The iterative solvers can minimise its objective."""
    LIKELIHOOD = auto()
    """Without a penalty, it has an AIC and a BIC."""
    SEARCHED_BY_SQUARES = auto()
    """Least squares may stand in for it while `select` orders the features."""
    NONLINEAR = auto()
    """It fits the expression in --curve, in place of terms."""
    ADDITIVE = auto()
    """It makes its own terms from the features."""
    TRIES_LOGS = auto()
    """In the plain `cv`, it also competes on the logarithm of a skewed target."""
    SMOOTHS = auto()
    """It can choose the stiffness of s() terms."""
    ABSORBS = auto()
    """It takes effects after a bar; and instruments too, if it is least squares."""
    OFFSETS = auto()
    PROPORTIONS = auto()
    ON_REQUEST = auto()
    """It stays out of the plain `cv`, where a twin predicts nearly the same, or it needs more to be said."""


@dataclass(frozen=True)
class Condition:
    """What else must be asked for before an option applies."""

    words: str
    holds: Callable[[Parameters], bool]


def _either(*words: str) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _with(option: str, *values: str) -> Condition:
    return Condition(f"with --{option} {_either(*values)}", lambda given: getattr(given, option) in values)


def _load(package: str, implementation: str) -> Any:
    module, name = implementation.rsplit(".", 1)
    return getattr(import_module(f"regcli.{package}.{module}"), name)


@dataclass(frozen=True)
class Method:
    name: str
    implementation: str
    objective: str
    options: set[str]
    """Those that it takes, beyond the ones that every method takes."""
    traits: Trait = Trait(0)
    target: Target = "number"
    family: tuple[str, str] | None = None
    """The distribution and the link of a generalised model."""
    penalty: str | None = None
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    metric: str | None = None
    """What it is judged by, where the usual metric would reward another aim than its own."""

    def has(self, trait: Trait) -> bool:
        return trait in self.traits

    @property
    def classifies(self) -> bool:
        return self.target in ("two classes", "classes", "ordered classes")

    def estimator(self) -> Any:
        return _load("models", self.implementation)


@dataclass(frozen=True)
class Solver:
    name: str
    implementation: str
    about: str
    options: set[str] = field(default_factory=set)
    penalties: tuple[str | None, ...] = (None, *SHRINKING)
    needs: Trait = Trait.DESCENDS
    stochastic: bool = False

    @property
    def iterative(self) -> bool:
        return "max_iter" in self.options

    def load(self) -> Any:
        return _load("numerics.solvers", self.implementation)


_TERMS = {"degree", "reference", "no_intercept", "weights", "diagnose"}
_ERRORS = {"se", "cluster", "lags", "level"}
_PENALTY = {"lambda_", "penalize_intercept"}
_LINEAR = _TERMS | {"log_target", "no_standardize"}
_GLM = _TERMS | _ERRORS | _PENALTY | {"no_standardize", "penalty", "l1_ratio"}
_CLASSIFIER = _GLM | {"classes"}
_LOG_LINEAR = _GLM | {"exposure"}
_ROBUST = _TERMS | _ERRORS | {"log_target"}
_LOCAL = {"no_standardize", "log_target", "weights", "landmarks"}

_SQUARES = Trait.LEAST_SQUARES | Trait.DESCENDS | Trait.SEARCHED_BY_SQUARES | Trait.OFFSETS
_GENERALISED = Trait.DESCENDS | Trait.LIKELIHOOD | Trait.OFFSETS | Trait.SMOOTHS

_PENALISED = {
    **dict.fromkeys(_PENALTY, _with("penalty", *SHRINKING)),
    "l1_ratio": _with("penalty", "elastic-net"),
    **dict.fromkeys(_ERRORS, Condition("without a penalty", lambda given: given.penalty not in SHRINKING)),
}
# Firth's penalty reduces bias only under a canonical link.
_NOT_CANONICAL = _PENALISED | {
    "penalty": Condition(f"as {_either(*SHRINKING)}", lambda given: given.penalty != "firth")
}
_BY_KERNEL = {
    "degree": _with("kernel", "poly"),
    "coef0": _with("kernel", "poly", "tanh"),
    "gamma": _with("kernel", "rbf", "poly", "tanh"),
}

# Simplest first: `--rule 1se` prefers earlier entries.
# fmt: off
METHODS = {method.name: method for method in (
    Method("mean", "baseline.Mean", "the mean, or the classes' shares",
           {"weights", "log_target", "classes", "exposure"},
           Trait.BASELINE | Trait.SEARCHED_BY_SQUARES | Trait.OFFSETS | Trait.PROPORTIONS, "any"),
    Method("lasso", "least_squares.penalised.Penalised",
           "SSE/2n + λ‖β‖₁", _LINEAR | _PENALTY, _SQUARES, penalty="lasso"),
    Method("elastic-net", "least_squares.penalised.Penalised", "SSE/2n + λ(ρ‖β‖₁ + (1−ρ)‖β‖²/2)",
           _LINEAR | _PENALTY | {"l1_ratio"}, _SQUARES, penalty="elastic-net"),
    Method("ridge", "least_squares.penalised.Penalised", "SSE + λ‖β‖²", _LINEAR | _PENALTY,
           _SQUARES | Trait.CLOSED_FORM | Trait.TRIES_LOGS, penalty="ridge"),
    Method("ols", "least_squares.ordinary.Ordinary", "SSE", _LINEAR | _ERRORS,
           _SQUARES | Trait.CLOSED_FORM | Trait.PROJECTION | Trait.LIKELIHOOD | Trait.SMOOTHS
           | Trait.ABSORBS),
    Method("logistic", "generalised.glm.Generalised",
           "binomial deviance", _CLASSIFIER, _GENERALISED | Trait.PROPORTIONS,
           "two classes", ("binomial", "logit"), conditions=_PENALISED),
    Method("probit", "generalised.glm.Generalised", "binomial deviance, probit link", _CLASSIFIER,
           _GENERALISED | Trait.PROPORTIONS | Trait.ON_REQUEST, "two classes", ("binomial", "probit"),
           conditions=_NOT_CANONICAL),
    Method("cloglog", "generalised.glm.Generalised", "binomial deviance, complementary log-log link",
           _CLASSIFIER, _GENERALISED | Trait.PROPORTIONS | Trait.ON_REQUEST, "two classes",
           ("binomial", "cloglog"), conditions=_NOT_CANONICAL),
    Method("ordinal", "generalised.ordinal.Ordinal", "deviance of proportional odds",
           _CLASSIFIER - {"no_intercept", "penalize_intercept"}, _GENERALISED & ~Trait.DESCENDS,
           "ordered classes", conditions=_NOT_CANONICAL),
    Method("softmax", "generalised.softmax.Softmax", "multinomial deviance", _CLASSIFIER,
           _GENERALISED & ~Trait.OFFSETS, "classes", conditions=_PENALISED),
    Method("poisson", "generalised.glm.Generalised", "Poisson deviance, log link", _LOG_LINEAR,
           _GENERALISED | Trait.ABSORBS,
           "count", ("poisson", "log"), conditions=_PENALISED),
    Method("negbin", "generalised.negbin.Negbin", "negative binomial deviance, log link", _LOG_LINEAR,
           _GENERALISED | Trait.ON_REQUEST, "count", conditions=_NOT_CANONICAL),
    Method("gamma", "generalised.glm.Generalised", "gamma deviance, log link", _LOG_LINEAR, _GENERALISED,
           "positive", ("gamma", "log"), conditions=_NOT_CANONICAL),
    Method("huber", "robust.huber.Huber", "Huber's loss, k = 1.345, MAD scale", _ROBUST,
           Trait.SEARCHED_BY_SQUARES | Trait.OFFSETS),
    Method("quantile", "robust.quantile.Quantile", "pinball loss", _ROBUST | {"quantile"}, Trait.OFFSETS,
           metric="pinball"),
    Method("gam", "smooth.gam.Additive",
           "the deviance, plus penalties that REML chose on smooths and interactions",
           {"weights", "log_target", "classes"}, Trait.ADDITIVE | Trait.TRIES_LOGS, "any"),
    Method("curve", "curve.estimator.NonlinearSquares",
           "SSE", _ERRORS | {"curve", "start", "bounds", "weights", "log_target"},
           Trait.NONLINEAR | Trait.ON_REQUEST),
    Method("lwlr", "local.lwlr.LocalLines", "a line per query, weights exp(−d²/2τ²)", _LOCAL | {"tau"},
           Trait.LOCAL),
    Method("knn", "local.knn.Neighbours", "the nearest rows' mean, line or vote",
           _LOCAL | {"classes", "neighbors", "distance", "aggregate", "tau"}, Trait.LOCAL, "any",
           conditions={"tau": _with("aggregate", "lwlr")}),
    Method("kernel-ridge", "local.kernel.KernelRidge", "(K + λI)α = y − ȳ",
           _LOCAL | {"lambda_", "kernel", "gamma", "coef0", "degree"}, Trait.LOCAL | Trait.TRIES_LOGS,
           conditions=_BY_KERNEL),
)}

_STOPPING = {"max_iter", "tol", "early_stop"}
_STEPPING = _STOPPING | {"learning_rate", "schedule"}
_SMOOTH = (None, "ridge")

SOLVERS = {solver.name: solver for solver in (
    Solver("qr", "direct.by_qr", "QR factorisation", penalties=_SMOOTH, needs=Trait.LEAST_SQUARES),
    Solver("normal", "direct.by_cholesky", "the normal equations", penalties=_SMOOTH,
           needs=Trait.LEAST_SQUARES),
    Solver("svd", "direct.by_svd", "the pseudo-inverse", penalties=_SMOOTH, needs=Trait.LEAST_SQUARES),
    Solver("cd", "active_set.ActiveSet", "exact L1 by active sets", penalties=("lasso", "elastic-net")),
    Solver("gd", "gradient.descend", "gradient descent", _STEPPING),
    Solver("sgd", "stochastic.per_row", "one row at a time", _STEPPING, stochastic=True),
    Solver("minibatch", "stochastic.per_batch", "one batch at a time", _STEPPING | {"batch_size"},
           stochastic=True),
    Solver("ssag", "stochastic.per_stratum", "stratified average gradient",
           _STEPPING | {"batch_size", "strata"}, stochastic=True),
    Solver("newton", "newton.newton", "Newton's method", _STOPPING),
    Solver("lbfgs", "quasi_newton.lbfgs", "limited-memory quasi-Newton", _STOPPING, _SMOOTH),
    Solver("cg", "quasi_newton.conjugate_gradient", "conjugate gradient", _STOPPING, _SMOOTH),
)}
# fmt: on

BASELINE = METHODS["mean"]
FOR_NUMBERS = METHODS["ols"]
FOR_CURVES = METHODS["curve"]
FOR_RATES = METHODS["poisson"]
FOR_TWO_CLASSES = METHODS["logistic"]
FOR_CLASSES = METHODS["softmax"]


def method_of(spec: Spec) -> Method:
    return METHODS[spec.method] if spec.method else FOR_NUMBERS


def penalty_of(spec: Spec) -> str | None:
    """The penalty that has a strength, if there is one."""
    penalty = method_of(spec).penalty or spec.parameters.penalty
    return penalty if penalty in SHRINKING else None


def degree_of_terms(spec: Spec) -> int:
    """In a local method, --degree is the kernel's."""
    return 1 if method_of(spec).has(Trait.LOCAL) else spec.parameters.degree or 1


def takes_wide_tables(spec: Spec) -> bool:
    """Whether the cost grows only in step with the columns, when they outnumber the rows."""
    method = method_of(spec)
    is_shrunk = penalty_of(spec) is not None and method.has(Trait.DESCENDS)
    is_searched = spec.command == "select" and method.has(Trait.DESCENDS)
    is_plain = spec.solving.solver == "auto" and degree_of_terms(spec) == 1 and not spec.inference.diagnose
    return is_plain and (is_shrunk or is_searched or method.has(Trait.BASELINE))


def with_lasso(spec: Spec, classifies: bool) -> Spec:
    """The nearest model that has an L1 penalty."""
    spec = spec.changed(solver="auto")
    if "penalty" in method_of(spec).options:
        return spec.changed(penalty="lasso")
    return (
        spec.changed(method=FOR_CLASSES.name, penalty="lasso") if classifies else spec.changed(method="lasso")
    )


def is_iterative(spec: Spec) -> bool:
    solver = SOLVERS.get(spec.solving.solver)
    return solver is not None and solver.iterative


def is_stochastic(spec: Spec) -> bool:
    return is_iterative(spec) and SOLVERS[spec.solving.solver].stochastic


def solvers_of(method: Method, penalty: str | None) -> list[str]:
    return [
        name for name, solver in SOLVERS.items() if method.has(solver.needs) and penalty in solver.penalties
    ]
