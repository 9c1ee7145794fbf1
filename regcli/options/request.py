"""From a caller's options to validated Specs: parsing, lists of candidates, and what applies where."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.text import quoted, suggestion
from regcli.options.registry import METHODS, SOLVERS, method_of, penalty_of, solvers_of
from regcli.options.spec import DEFAULTS, OPTIONS, Spec, flag_of, options_of
from regcli.options.values import items

Lists = dict[str, list[Any]]

TUNABLE = ("lambda_", "tau", "neighbors", "gamma")
LISTS = {"cv": ("method", "degree", *TUNABLE), "fit": ("solver",)}
_SOLVER_OPTIONS = {name for solver in SOLVERS.values() for name in solver.options.split()}
_SPECIFIC = {name for method in METHODS.values() for name in method.options.split()} | _SOLVER_OPTIONS
_CONFLICTS = {
    "formula": "target features",
    "test": "test_size",
    "fold_column": "split group order_by k",
    "group": "order_by",
    "bare": "keep",
    "degrees": "max_degree",
    "top": "threshold",
    "by": "scheduler",
    "penalize_intercept": "no_intercept",
}


def parse_request(command: str, options: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """The Spec, and apart from it the options that this command takes as lists."""
    known, values, lists = options_of(command), {}, {}
    for name, value in options.items():
        if name not in known:
            raise UsageError(f"{command} has no option {quoted(name)}.{suggestion(name, known)}")
        if value is None or value is False:
            continue
        parse = OPTIONS[known[name]].parse
        try:
            if name in LISTS.get(command, ()):
                lists[name] = list(dict.fromkeys(map(parse, items(value) or [""])))
            else:
                values[known[name]] = parse(value)
        except ValueError as wanted:
            raise UsageError(f"{flag_of(name)} must be {wanted}, not {quoted(str(value))}.") from None
    spec = Spec(command, frozenset({*values, *lists}), **values)
    _check_conflicts(spec)
    return spec, lists


def _check_conflicts(spec: Spec) -> None:
    for name, others in _CONFLICTS.items():
        for other in others.split():
            if {name, other} <= spec.given:
                raise UsageError(f"{flag_of(name)} and {flag_of(other)} cannot be used together. Drop one.")
    for name, splits in (("group", ("kfold", "holdout", "loo")), ("order_by", ("time", "holdout"))):
        if name in spec.given and spec.split not in (None, *splits):
            raise UsageError(f"{flag_of(name)} applies to --split {' or '.join(splits)}.")
    if spec.cluster and spec.se in ("classical", "hac"):
        raise UsageError("With --cluster, --se is hc1 for the usual errors or hc3 for the jackknife.")
    if spec.lags is not None and spec.se != "hac":
        raise UsageError("--lags applies only with --se hac.")
    if spec.frequency and spec.se == "hac":
        raise UsageError("--se hac needs a series, and the rows that --frequency counts have no order.")
    if spec.metric == "auc" and spec.split == "loo" and not spec.group:
        raise UsageError("One held-out row has no AUC. Use --split kfold, or another --metric.")
    if "k" in spec.given and spec.split in ("loo", "holdout"):
        raise UsageError("--k applies to --split kfold or time.")
    if spec.command != "fit" and spec.test_size and (spec.fold_column or spec.split not in (None, "holdout")):
        raise UsageError("--test-size applies to --split holdout.")


def with_method(spec: Spec, name: str) -> Spec:
    """A solver's name, given as the method, means ols by that solver."""
    if name in SOLVERS:
        if spec.solver not in ("auto", name):
            raise UsageError(f"--method {name} already names a solver. Drop --solver.")
        return replace(spec, method="ols", solver=name)
    if name not in METHODS:
        hint = suggestion(name, [*METHODS, *SOLVERS])
        raise UsageError(f"There is no method {quoted(name)}.{hint} The methods are: {', '.join(METHODS)}.")
    return replace(spec, method=name)


def objection(spec: Spec, name: str) -> str | None:
    """Why an option does not apply to this Spec's method and solver, or None if it does."""
    method, penalty, flag = method_of(spec), penalty_of(spec), flag_of(name)
    if name == "solver":
        return _solver_objection(spec)
    if name in _SOLVER_OPTIONS:
        takers = [solver.name for solver in SOLVERS.values() if name in solver.options.split()]
        return None if spec.solver in takers else f"{flag} applies to --solver {', '.join(takers)}."
    if name in _SPECIFIC and name not in method.options.split():
        takers = [other.name for other in METHODS.values() if name in other.options.split()]
        return f"{flag} does not apply to {method.name}. It applies to --method {', '.join(takers)}."
    needs = {}
    if method.family:
        shrinking = "with --penalty ridge, lasso or elastic-net"
        needs["lambda_"] = needs["penalize_intercept"] = penalty is not None, shrinking
        needs["penalty"] = (
            spec.penalty != "firth" or method.target != "positive",
            "as ridge, lasso or elastic-net",
        )
        needs["l1_ratio"] = penalty == "elastic-net", "with --penalty elastic-net"
        needs["se"] = needs["cluster"] = needs["lags"] = needs["level"] = not penalty, "without a penalty"
    if "aggregate" in method.options:
        needs["tau"] = spec.aggregate == "lwlr", "with --aggregate lwlr"
    if "kernel" in method.options:
        needs["degree"] = spec.kernel == "poly", "with --kernel poly"
        needs["coef0"] = spec.kernel in ("poly", "tanh"), "with --kernel poly or tanh"
        needs["gamma"] = spec.kernel != "linear", "with --kernel rbf, poly or tanh"
    holds, condition = needs.get(name, (True, ""))
    return None if holds else f"{flag} applies to {method.name} only {condition}."


def _solver_objection(spec: Spec) -> str | None:
    if spec.solver not in ("auto", *SOLVERS):
        hint = suggestion(spec.solver, SOLVERS)
        raise UsageError(f"There is no solver {quoted(spec.solver)}.{hint} Use {', '.join(SOLVERS)} or auto.")
    working = ["auto", *solvers_of(method_of(spec), method_of(spec).penalty or spec.penalty)]
    if spec.solver in working:
        return None
    model = f"{spec.method} with --penalty {spec.penalty}" if spec.penalty else spec.method
    return f"--solver {spec.solver} cannot fit {model}. These can: {', '.join(working)}."


def candidates(spec: Spec, lists: Lists, methods: Sequence[str]) -> list[Spec]:
    """One Spec for each method and combination of listed values, without the options it does not take.

    An option that no candidate takes is an error.
    """
    varied = {name: values for name, values in lists.items() if name != "method"}
    # An option's fate can hang on the solver and the penalty, so those are settled first.
    checked = sorted(spec.given, key=lambda name: (name != "penalty", name != "solver", name))
    found: dict[tuple[Any, ...], Spec] = {}
    taken, reasons = set(), {}
    for method, *values in product(methods, *varied.values()):
        chosen: dict[str, Any] = dict(zip(varied, values, strict=True))
        candidate = with_method(replace(spec, **chosen), method)
        for name in checked:
            reason = objection(candidate, name)
            if reason is None:
                taken.add(name)
                continue
            if name == "solver" and name in lists:
                raise UsageError(reason)
            reasons[name] = reason
            reset = {name: getattr(DEFAULTS, name)}
            candidate = replace(candidate, given=candidate.given - {name}, **reset)
        found[candidate.method, candidate.solver, *(getattr(candidate, name) for name in varied)] = candidate
    for name in checked:
        if name not in taken:
            raise UsageError(reasons[name])
    return list(found.values())


def settings(spec: Spec, command: str) -> dict[str, Any]:
    """The options of `command` that differ from their defaults."""
    values = {name: getattr(spec, name) for name in options_of(command).values() if name != "test"}
    return {name: value for name, value in values.items() if value != getattr(DEFAULTS, name)}


def command_line(spec: Spec, sources: Sequence[str]) -> str:
    """The `regcli fit` command for a Spec."""
    words = ["regcli", "fit", *sources]
    for name, value in settings(spec, "fit").items():
        words.append(OPTIONS[name].short if name in ("target", "features") else flag_of(name))
        if value is not True:
            words.append(",".join(value) if isinstance(value, tuple) else str(value))
    return shlex.join(words)
