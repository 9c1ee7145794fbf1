"""From a caller's options to validated Specs: parsing, lists of candidates, and what applies where."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.options.hints import unknown_method, unknown_option
from regcli.core.options.registry import FOR_NUMBERS, METHODS, SOLVERS, Trait, method_of, solvers_of
from regcli.core.options.spec import (
    DEFAULTS,
    OPTIONS,
    TUNABLE,
    VALIDATION_OPTIONS,
    ReadingLike,
    Spec,
    flag_of,
    options_of,
)
from regcli.core.options.values import bounds, conditions, items, lower_case, pairs, starts
from regcli.core.text import quoted, suggestion

Lists = dict[str, list[Any]]

LISTS = {"cv": ("method", *TUNABLE, "degree"), "fit": ("solver", *TUNABLE, "degree", "learning_rate")}
"""The options that each command takes as lists of candidates."""
_SOLVER_OPTIONS = {name for solver in SOLVERS.values() for name in solver.options}
_METHOD_OPTIONS = {name for method in METHODS.values() for name in method.options}
_UNCLUSTERED = ("classical", "quasi", "hac")
"""The kinds of errors that do not go with --cluster."""
_CONFLICTS = {
    "formula": ("target", "features"),
    "curve": ("formula",),
    "test": ("test_size",),
    "fold_column": ("split", "group", "order_by", "k"),
    "group": ("order_by",),
    "bare": ("keep",),
    "solve_for": ("residuals",),
    "degrees": ("max_degree",),
    "top": ("threshold",),
    "by": ("scheduler",),
    "penalize_intercept": ("no_intercept",),
    "classes": ("log_target", "exposure"),
    "exposure": ("log_target",),
}


def comma_lists(command: str) -> tuple[str, ...]:
    """The options whose text is a list, so that typing one twice is as good as a comma."""
    return *LISTS.get(command, ()), "degrees", "start", "bounds", "ignore_lines", "cluster"


def parse_request(command: str, options: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """The Spec, and apart from it the options that this command takes as lists."""
    known, values, lists = options_of(command), {}, {}
    for name, value in options.items():
        if name not in known:
            raise UsageError(unknown_option(command, name, list(known)))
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
    if command == "fit":  # one value is no comparison
        values |= {
            name: lists.pop(name)[0] for name in list(lists) if len(lists[name]) == 1 and name != "solver"
        }
    spec = Spec(command, frozenset({*values, *lists})).changed(**values)
    _check_conflicts(spec)
    return spec, lists


def _check_conflicts(spec: Spec) -> None:
    validation, inference = spec.validation, spec.inference
    for name, others in _CONFLICTS.items():
        for other in others:
            if {name, other} <= spec.given:
                raise UsageError(f"{flag_of(name)} and {flag_of(other)} cannot be used together. Drop one.")
    for name, splits in (("group", ("kfold", "holdout", "loo")), ("order_by", ("time", "holdout"))):
        if name in spec.given and validation.split not in (None, *splits):
            raise UsageError(f"{flag_of(name)} applies to --split {' or '.join(splits)}.")
    if names_its_columns(spec) and (named := min(spec.given & {"target", "features"}, default=None)):
        raise UsageError(f"--curve names its own columns, so it takes no {flag_of(named)}. Drop one.")
    if inference.cluster and inference.se in _UNCLUSTERED:
        raise UsageError("With --cluster, --se is hc1 for the usual errors or hc3 for the jackknife.")
    if inference.lags is not None and inference.se != "hac":
        raise UsageError("--lags applies only with --se hac.")
    if spec.columns.frequency and inference.se == "hac":
        raise UsageError("--se hac needs a series, and the rows that --frequency counts have no order.")
    if validation.metric == "auc" and validation.split == "loo" and not validation.group:
        raise UsageError("One held-out row has no AUC. Use --split kfold, or another --metric.")
    if "k" in spec.given and validation.split in ("loo", "holdout"):
        raise UsageError("--k applies to --split kfold or time.")
    makes_folds = validation.fold_column or validation.split not in (None, "holdout")
    if spec.command != "fit" and validation.test_size and makes_folds:
        raise UsageError("--test-size applies to --split holdout.")


def with_method(spec: Spec, name: str) -> Spec:
    """A solver's name, given as the method, means least squares by that solver."""
    if name in SOLVERS:
        if spec.solving.solver not in ("auto", name):
            raise UsageError(f"--method {name} already names a solver. Drop --solver.")
        return spec.changed(method=FOR_NUMBERS.name, solver=name)
    if name not in METHODS:
        raise UsageError(unknown_method(name))
    if METHODS[name].has(Trait.NONLINEAR) and not spec.parameters.curve:
        raise UsageError(f"--method {name} needs a curve. Add one, such as --curve 'y ~ a*exp(-k*t) + c'")
    return spec.changed(method=name)


def objection(spec: Spec, name: str) -> str | None:
    """Why an option does not apply to this Spec's method and solver, or None if it does."""
    method, flag = method_of(spec), flag_of(name)
    if name == "solver":
        return _solver_objection(spec)
    if name in _SOLVER_OPTIONS:
        takers = [solver.name for solver in SOLVERS.values() if name in solver.options]
        return None if spec.solving.solver in takers else f"{flag} applies to --solver {', '.join(takers)}."
    if name in _METHOD_OPTIONS and name not in method.options:
        takers = [other.name for other in METHODS.values() if name in other.options]
        return f"{flag} does not apply to {method.name}. It applies to --method {', '.join(takers)}."
    condition = method.conditions.get(name)
    if condition and not condition.holds(spec.parameters):
        return f"{flag} applies to {method.name} only {condition.words}."
    return None


def _solver_objection(spec: Spec) -> str | None:
    solver, method, penalty = spec.solving.solver, method_of(spec), spec.parameters.penalty
    if solver not in ("auto", *SOLVERS):
        hint = suggestion(solver, SOLVERS)
        raise UsageError(f"There is no solver {quoted(solver)}.{hint} Use {', '.join(SOLVERS)} or auto.")
    working = ["auto", *solvers_of(method, method.penalty or penalty)]
    if solver in working:
        return None
    model = f"{method.name} with --penalty {penalty}" if penalty else method.name
    return f"--solver {solver} cannot fit {model}. These can: {', '.join(working)}."


def _settling_order(name: str) -> tuple[bool, bool, str]:
    """An option's fate can hang on the solver and the penalty, so those come first."""
    return name != "penalty", name != "solver", name


def names_its_columns(spec: Spec) -> bool:
    """Whether a formula or a curve does, in place of -y and -x."""
    return bool(spec.columns.formula) or "~" in (spec.parameters.curve or "")


def candidates(spec: Spec, lists: Lists, methods: Sequence[str]) -> list[Spec]:
    """One Spec for each method and combination of listed values, without the options it does not take.

    An option that no candidate takes is an error.
    """
    varied = {name: values for name, values in lists.items() if name != "method"}
    checked = sorted(spec.given, key=_settling_order)
    found: dict[tuple[Any, ...], Spec] = {}
    taken, reasons = set(), {}
    for method, *values in product(methods, *varied.values()):
        candidate = with_method(spec.changed(**dict(zip(varied, values, strict=True))), method)
        for name in checked:
            reason = objection(candidate, name)
            if reason is None:
                taken.add(name)
                continue
            if name == "solver" and name in lists:
                raise UsageError(reason)
            reasons[name] = reason
            candidate = candidate.without(name)
        found[tuple(map(candidate.value, ("method", "solver", *varied)))] = candidate
    for name in checked:
        if name not in taken:
            raise UsageError(reasons[name])
    return list(found.values())


def like_saved(saved: Mapping[str, Any], typed: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """The request of a `fit` with a model's options, less any that are typed empty or ruled out."""
    typed = {name: value for name, value in typed.items() if value is not None and value is not False}
    rivals = [(name, other) for name, others in _CONFLICTS.items() for other in others]
    overruled = {own for pair in rivals for own, other in (pair, pair[::-1]) if other in typed}
    if se := lower_case(typed.get("se", "")):
        overruled |= {"lags" if se != "hac" else "", "cluster" if se in _UNCLUSTERED else ""}
    if typed.get("cluster") and saved.get("se") in _UNCLUSTERED:
        overruled |= {"se", "lags"}
    inherited = {name: value for name, value in saved.items() if name not in {*typed, *overruled}}
    typed = {
        name: value
        for name, value in typed.items()
        if not (isinstance(value, str | list) and value in ("", [""]))
    }
    if lower_case(typed.get("method", "")) in SOLVERS:
        inherited.pop("solver", None)
    spec, lists = parse_request("fit", inherited | typed)
    probe = with_method(
        spec.changed(solver=lists.get("solver", ["auto"])[0]), spec.method or FOR_NUMBERS.name
    )
    for name in sorted(inherited, key=_settling_order):
        if objection(probe, name):
            probe = probe.without(name)
            del inherited[name]
    spec, lists = parse_request("fit", inherited | typed)
    # These only say how to hold rows out, should this fit need to.
    return spec.changed(given=spec.given - (inherited.keys() & VALIDATION_OPTIONS)), lists


def fit_settings(spec: Spec) -> dict[str, Any]:
    """The options of `fit` that differ from their defaults."""
    values = {name: spec.value(name) for name in options_of("fit").values() if name not in ("test", "like")}
    if isinstance(spec.reading, ReadingLike):  # they serve the next --like as they served this one
        values |= spec.reading.saved
    return {name: value for name, value in values.items() if value != DEFAULTS.value(name)}


def command_line(spec: Spec, sources: Sequence[str]) -> str:
    """The `regcli fit` command for a Spec."""
    words = ["regcli", "fit", *(sources or ["-"])]
    for name, value in fit_settings(spec).items():
        flag = OPTIONS[name].short if name in ("target", "features") else flag_of(name)
        if value is True:
            words.append(flag)
        elif OPTIONS[name].parse in (starts, bounds):
            words += [flag, ",".join(f"{key}={':'.join(map(str, items(own)))}" for key, own in value)]
        elif OPTIONS[name].parse in (pairs, conditions):
            words += [word for item in value for word in (flag, item)]
        else:
            words += [flag, ",".join(value) if isinstance(value, tuple) else str(value)]
    return shlex.join(words)
