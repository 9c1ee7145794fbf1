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
    """It has a linear predictor that an offset can be added to."""
    PROPORTIONS = auto()
    """Its target may be a share of successes in a number of trials."""
    ON_REQUEST = auto()
    """It stays out of the plain `cv`, where a twin predicts nearly the same, or it needs more to be said."""


@dataclass(frozen=True)
class Condition:
    """What else must be asked for before an option applies."""

    words: str
    holds: Callable[[Parameters], bool]


def _either(*words: str) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def _with(option: str, *values: str) -> Condition:
    return Condition(f"with --{option} {_either(*values)}", lambda given: getattr(given, option) in values)


def _load(package: str, implementation: str) -> Any:
    module, name = implementation.rsplit(".", 1)
    return getattr(import_module(f"regcli.{package}.{module}"), name)


@dataclass(frozen=True)
class Method:
    name: str
    implementation: str
    """The estimator's module and class, under regcli/models."""
    objective: str
    """What it minimises, in the words of a report."""
    options: set[str]
    """The options that it takes, beyond the ones that every method takes."""
    traits: Trait = Trait(0)
    target: Target = "number"
    family: tuple[str, str] | None = None
    """The distribution and the link of a generalised model."""
    penalty: str | None = None
    """The penalty that is part of the method itself, as opposed to one that --penalty adds."""
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    """What else must be asked for, by the name of each option that does not always apply."""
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
    about: str
    implementation: str = ""
    """Its module and name, under regcli/numerics/solvers. A direct solver is a route of least squares."""
    options: set[str] = field(default_factory=set)
    penalties: tuple[str | None, ...] = (None, *SHRINKING)
    """The penalties that it can handle. None stands for no penalty."""
    needs: Trait = Trait.DESCENDS
    """The trait that a method must have to be fitted by it."""
    stochastic: bool = False

    @property
    def iterative(self) -> bool:
        return "max_iter" in self.options

    def load(self) -> Any:
        return _load("numerics.solvers", self.implementation)


# The sets of options, and then of traits, that several methods share.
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

# The conditions on options: of a generalised model, by its link, and of kernel ridge.
_WITH_SHRINKING = _with("penalty", *SHRINKING)
_WITHOUT_SHRINKING = Condition("without a penalty", lambda given: given.penalty not in SHRINKING)
_CANONICAL = {
    **dict.fromkeys(_PENALTY, _WITH_SHRINKING),
    **dict.fromkeys(_ERRORS, _WITHOUT_SHRINKING),
    "l1_ratio": _with("penalty", "elastic-net"),
}
_NOT_CANONICAL = {
    **_CANONICAL,
    # Firth's penalty reduces bias only under a canonical link.
    "penalty": Condition(f"as {_either(*SHRINKING)}", lambda given: given.penalty != "firth"),
}
_BY_KERNEL = {
    "degree": _with("kernel", "poly"),
    "coef0": _with("kernel", "poly", "tanh"),
    "gamma": _with("kernel", "rbf", "poly", "tanh"),
}

# Simplest first: `--rule 1se` prefers earlier entries.
_METHODS = (
    Method(
        name="mean",
        implementation="baseline.Mean",
        objective="the mean, or the classes' shares",
        options={"weights", "log_target", "classes", "exposure"},
        traits=Trait.BASELINE | Trait.SEARCHED_BY_SQUARES | Trait.OFFSETS | Trait.PROPORTIONS,
        target="any",
    ),
    Method(
        name="lasso",
        implementation="least_squares.penalised.Penalised",
        objective="SSE/2n + λ‖β‖₁",
        options=_LINEAR | _PENALTY,
        traits=_SQUARES,
        penalty="lasso",
    ),
    Method(
        name="elastic-net",
        implementation="least_squares.penalised.Penalised",
        objective="SSE/2n + λ(ρ‖β‖₁ + (1−ρ)‖β‖²/2)",
        options=_LINEAR | _PENALTY | {"l1_ratio"},
        traits=_SQUARES,
        penalty="elastic-net",
    ),
    Method(
        name="ridge",
        implementation="least_squares.penalised.Penalised",
        objective="SSE + λ‖β‖²",
        options=_LINEAR | _PENALTY,
        traits=_SQUARES | Trait.CLOSED_FORM | Trait.TRIES_LOGS,
        penalty="ridge",
    ),
    Method(
        name="ols",
        implementation="least_squares.ordinary.Ordinary",
        objective="SSE",
        options=_LINEAR | _ERRORS,
        traits=_SQUARES
        | Trait.CLOSED_FORM
        | Trait.PROJECTION
        | Trait.LIKELIHOOD
        | Trait.SMOOTHS
        | Trait.ABSORBS,
    ),
    Method(
        name="logistic",
        implementation="generalised.glm.Generalised",
        objective="binomial deviance",
        options=_CLASSIFIER,
        traits=_GENERALISED | Trait.PROPORTIONS,
        target="two classes",
        family=("binomial", "logit"),
        conditions=_CANONICAL,
    ),
    Method(
        name="probit",
        implementation="generalised.glm.Generalised",
        objective="binomial deviance, probit link",
        options=_CLASSIFIER,
        traits=_GENERALISED | Trait.PROPORTIONS | Trait.ON_REQUEST,
        target="two classes",
        family=("binomial", "probit"),
        conditions=_NOT_CANONICAL,
    ),
    Method(
        name="cloglog",
        implementation="generalised.glm.Generalised",
        objective="binomial deviance, complementary log-log link",
        options=_CLASSIFIER,
        traits=_GENERALISED | Trait.PROPORTIONS | Trait.ON_REQUEST,
        target="two classes",
        family=("binomial", "cloglog"),
        conditions=_NOT_CANONICAL,
    ),
    Method(
        name="ordinal",
        implementation="generalised.ordinal.Ordinal",
        objective="deviance of proportional odds",
        options=_CLASSIFIER - {"no_intercept", "penalize_intercept"},
        traits=Trait.LIKELIHOOD | Trait.OFFSETS | Trait.SMOOTHS,
        target="ordered classes",
        conditions=_NOT_CANONICAL,
    ),
    Method(
        name="softmax",
        implementation="generalised.softmax.Softmax",
        objective="multinomial deviance",
        options=_CLASSIFIER,
        traits=Trait.DESCENDS | Trait.LIKELIHOOD | Trait.SMOOTHS,
        target="classes",
        conditions=_CANONICAL,
    ),
    Method(
        name="poisson",
        implementation="generalised.glm.Generalised",
        objective="Poisson deviance, log link",
        options=_LOG_LINEAR,
        traits=_GENERALISED | Trait.ABSORBS,
        target="count",
        family=("poisson", "log"),
        conditions=_CANONICAL,
    ),
    Method(
        name="negbin",
        implementation="generalised.negbin.Negbin",
        objective="negative binomial deviance, log link",
        options=_LOG_LINEAR,
        traits=_GENERALISED | Trait.ON_REQUEST,
        target="count",
        conditions=_NOT_CANONICAL,
    ),
    Method(
        name="gamma",
        implementation="generalised.glm.Generalised",
        objective="gamma deviance, log link",
        options=_LOG_LINEAR,
        traits=_GENERALISED,
        target="positive",
        family=("gamma", "log"),
        conditions=_NOT_CANONICAL,
    ),
    Method(
        name="huber",
        implementation="robust.huber.Huber",
        objective="Huber's loss, k = 1.345, MAD scale",
        options=_ROBUST,
        traits=Trait.SEARCHED_BY_SQUARES | Trait.OFFSETS,
    ),
    Method(
        name="quantile",
        implementation="robust.quantile.Quantile",
        objective="pinball loss",
        options=_ROBUST | {"quantile"},
        traits=Trait.OFFSETS,
        metric="pinball",
    ),
    Method(
        name="gam",
        implementation="smooth.gam.Additive",
        objective="the deviance, plus penalties that REML chose on smooths and interactions",
        options={"weights", "log_target", "classes"},
        traits=Trait.ADDITIVE | Trait.TRIES_LOGS,
        target="any",
    ),
    Method(
        name="curve",
        implementation="curve.estimator.NonlinearSquares",
        objective="SSE",
        options=_ERRORS | {"curve", "start", "bounds", "weights", "log_target"},
        traits=Trait.NONLINEAR | Trait.ON_REQUEST,
    ),
    Method(
        name="lwlr",
        implementation="local.lwlr.LocalLines",
        objective="a line per query, weights exp(−d²/2τ²)",
        options=_LOCAL | {"tau"},
        traits=Trait.LOCAL,
    ),
    Method(
        name="knn",
        implementation="local.knn.Neighbours",
        objective="the nearest rows' mean, line or vote",
        options=_LOCAL | {"classes", "neighbors", "distance", "aggregate", "tau"},
        traits=Trait.LOCAL,
        target="any",
        conditions={"tau": _with("aggregate", "lwlr")},
    ),
    Method(
        name="kernel-ridge",
        implementation="local.kernel.KernelRidge",
        objective="(K + λI)α = y − ȳ",
        options=_LOCAL | {"lambda_", "kernel", "gamma", "coef0", "degree"},
        traits=Trait.LOCAL | Trait.TRIES_LOGS,
        conditions=_BY_KERNEL,
    ),
)
METHODS = {method.name: method for method in _METHODS}

_STOPPING = {"max_iter", "tol", "early_stop"}
_STEPPING = _STOPPING | {"learning_rate", "schedule"}
_DIFFERENTIABLE = (None, "ridge")

_SOLVERS = (
    Solver(
        name="qr",
        about="QR factorisation",
        penalties=_DIFFERENTIABLE,
        needs=Trait.LEAST_SQUARES,
    ),
    Solver(
        name="normal",
        about="the normal equations",
        penalties=_DIFFERENTIABLE,
        needs=Trait.LEAST_SQUARES,
    ),
    Solver(
        name="svd",
        about="the pseudo-inverse",
        penalties=_DIFFERENTIABLE,
        needs=Trait.LEAST_SQUARES,
    ),
    Solver(
        name="cd",
        implementation="active_set.ActiveSet",
        about="exact L1 by active sets",
        penalties=("lasso", "elastic-net"),
    ),
    Solver(
        name="gd",
        implementation="gradient.descend",
        about="gradient descent",
        options=_STEPPING,
    ),
    Solver(
        name="sgd",
        implementation="stochastic.per_row",
        about="one row at a time",
        options=_STEPPING,
        stochastic=True,
    ),
    Solver(
        name="minibatch",
        implementation="stochastic.per_batch",
        about="one batch at a time",
        options=_STEPPING | {"batch_size"},
        stochastic=True,
    ),
    Solver(
        name="ssag",
        implementation="stochastic.per_stratum",
        about="stratified average gradient",
        options=_STEPPING | {"batch_size", "strata"},
        stochastic=True,
    ),
    Solver(
        name="newton",
        implementation="newton.newton",
        about="Newton's method",
        options=_STOPPING,
    ),
    Solver(
        name="lbfgs",
        implementation="quasi_newton.lbfgs",
        about="limited-memory quasi-Newton",
        options=_STOPPING,
        penalties=_DIFFERENTIABLE,
    ),
    Solver(
        name="cg",
        implementation="quasi_newton.conjugate_gradient",
        about="conjugate gradient",
        options=_STOPPING,
        penalties=_DIFFERENTIABLE,
    ),
)
SOLVERS = {solver.name: solver for solver in _SOLVERS}

# The methods that regcli falls back on, for each kind of target.
BASELINE = METHODS["mean"]
FOR_NUMBERS = METHODS["ols"]
FOR_CURVES = METHODS["curve"]
FOR_RATES = METHODS["poisson"]
FOR_TWO_CLASSES = METHODS["logistic"]
FOR_CLASSES = METHODS["softmax"]


def method_of(spec: Spec) -> Method:
    return METHODS[spec.method] if spec.method else FOR_NUMBERS


def penalty_of(spec: Spec) -> str | None:
    """Return the model's penalty if it is one that has a strength, and otherwise None."""
    penalty = method_of(spec).penalty or spec.parameters.penalty
    return penalty if penalty in SHRINKING else None


def degree_of_terms(spec: Spec) -> int:
    """Return the highest power among the terms."""
    if method_of(spec).has(Trait.LOCAL):  # there, --degree is the kernel's
        return 1
    return spec.parameters.degree or 1


def takes_wide_tables(spec: Spec) -> bool:
    """Whether the cost grows only in step with the columns, when they outnumber the rows."""
    method = method_of(spec)
    is_shrunk = penalty_of(spec) is not None and method.has(Trait.DESCENDS)
    is_searched = spec.command == "select" and method.has(Trait.DESCENDS)
    is_plain = spec.solving.solver == "auto" and degree_of_terms(spec) == 1 and not spec.inference.diagnose
    return is_plain and (is_shrunk or is_searched or method.has(Trait.BASELINE))


def with_lasso(spec: Spec, classifies: bool) -> Spec:
    """Return the nearest model that has an L1 penalty."""
    spec = spec.changed(solver="auto")
    if "penalty" in method_of(spec).options:
        return spec.changed(penalty="lasso")
    if classifies:
        return spec.changed(method=FOR_CLASSES.name, penalty="lasso")
    return spec.changed(method="lasso")


def is_iterative(spec: Spec) -> bool:
    solver = SOLVERS.get(spec.solving.solver)
    return solver is not None and solver.iterative


def is_stochastic(spec: Spec) -> bool:
    return is_iterative(spec) and SOLVERS[spec.solving.solver].stochastic


def solvers_of(method: Method, penalty: str | None) -> list[str]:
    return [
        name for name, solver in SOLVERS.items() if method.has(solver.needs) and penalty in solver.penalties
    ]
