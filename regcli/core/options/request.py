"""From a caller's options to the Specs of the candidates, and from a Spec back to a command line."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.options.hints import unknown_method, unknown_option
from regcli.core.options.registry import FOR_NUMBERS, METHODS, SOLVERS, Trait, method_of, solvers_of
from regcli.core.options.rules import OPTION_RULES, RIVALS, UNCLUSTERED_ERRORS, Case, enforce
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
"""The values to compare, by the name of their option."""

LISTS = {"cv": ("method", *TUNABLE, "degree"), "fit": ("solver", *TUNABLE, "degree", "learning_rate")}
"""The options that each command takes as lists of candidates."""
_SOLVER_OPTIONS = {name for solver in SOLVERS.values() for name in solver.options}
_METHOD_OPTIONS = {name for method in METHODS.values() for name in method.options}


def comma_lists(command: str) -> tuple[str, ...]:
    """Return the options whose text is a list, so that typing one twice is as good as a comma."""
    return *LISTS.get(command, ()), "degrees", "start", "bounds", "ignore_lines", "cluster"


def is_given(value: Any) -> bool:
    """None and False are what a caller passes for an option that was not typed."""
    return value is not None and value is not False


def parse_request(command: str, options: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """Parse and check the options. Those that the command takes as lists are returned beside the Spec."""
    field_of = options_of(command)
    values: dict[str, Any] = {}
    lists: Lists = {}
    for name, value in options.items():
        if name not in field_of:
            raise UsageError(unknown_option(command, name, list(field_of)))
        if not is_given(value):
            continue
        parse = OPTIONS[field_of[name]].parse
        try:
            if name in LISTS.get(command, ()):
                lists[name] = list(dict.fromkeys(map(parse, items(value) or [""])))
            else:
                values[field_of[name]] = parse(value)
        except ValueError as wanted:
            raise UsageError(f"{flag_of(name)} must be {wanted}, not {quoted(str(value))}.") from None
    if command == "fit":
        for name in list(lists):
            if len(lists[name]) == 1 and name != "solver":  # one value is no comparison
                values[name] = lists.pop(name)[0]
    spec = Spec(command, given=frozenset({*values, *lists})).changed(**values)
    enforce(OPTION_RULES, Case(spec=spec))
    return spec, lists


def with_method(spec: Spec, name: str) -> Spec:
    """Set the method. A solver's name, given as the method, means least squares by that solver."""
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
    """Say why an option does not apply to this Spec's method and solver, or return None if it does."""
    if name == "solver":
        return _solver_objection(spec)
    method = method_of(spec)
    flag = flag_of(name)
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
    solver = spec.solving.solver
    if solver not in ("auto", *SOLVERS):
        hint = suggestion(solver, SOLVERS)
        raise UsageError(f"There is no solver {quoted(solver)}.{hint} Use {', '.join(SOLVERS)} or auto.")
    method = method_of(spec)
    penalty = spec.parameters.penalty
    capable = ["auto", *solvers_of(method, method.penalty or penalty)]
    if solver in capable:
        return None
    model = f"{method.name} with --penalty {penalty}" if penalty else method.name
    return f"--solver {solver} cannot fit {model}. These can: {', '.join(capable)}."


def _in_settling_order(names: set[str] | frozenset[str]) -> list[str]:
    """Put the penalty and the solver first, since whether another option applies can hang on them."""
    first = [name for name in ("penalty", "solver") if name in names]
    return first + sorted(names.difference(first))


def candidates(spec: Spec, lists: Lists, methods: Sequence[str]) -> list[Spec]:
    """Make one Spec for each method and combination of listed values, without the options it does not take.

    An option that no candidate takes is an error.
    """
    varied = {name: values for name, values in lists.items() if name != "method"}
    given = _in_settling_order(spec.given)
    distinct: dict[tuple[Any, ...], Spec] = {}
    taken: set[str] = set()
    objections: dict[str, str] = {}
    for method, *values in product(methods, *varied.values()):
        combination = dict(zip(varied, values, strict=True))
        candidate = with_method(spec.changed(**combination), method)
        for name in given:
            reason = objection(candidate, name)
            if reason is None:
                taken.add(name)
            elif name == "solver" and name in lists:
                raise UsageError(reason)
            else:
                objections[name] = reason
                candidate = candidate.without(name)
        identity = tuple(candidate.value(name) for name in ("method", "solver", *varied))
        distinct[identity] = candidate
    for name in given:
        if name not in taken:
            raise UsageError(objections[name])
    return list(distinct.values())


def like_saved(saved: Mapping[str, Any], typed: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """Make the request of a `fit` from the typed options and those of a model that still apply.

    An option that is typed empty drops the model's value, and puts nothing in its place.
    """
    typed = {name: value for name, value in typed.items() if is_given(value)}
    dropped = typed.keys() | _overruled(saved, typed)
    inherited = {name: value for name, value in saved.items() if name not in dropped}
    typed = {name: value for name, value in typed.items() if not _is_empty(value)}
    for name in _inapplicable(inherited, typed):
        del inherited[name]
    spec, lists = parse_request("fit", inherited | typed)
    # These only say how to hold rows out, should this fit need to.
    only_inherited = inherited.keys() & VALIDATION_OPTIONS
    return spec.changed(given=spec.given - only_inherited), lists


def _is_empty(value: Any) -> bool:
    return isinstance(value, str | list) and value in ("", [""])


def _overruled(saved: Mapping[str, Any], typed: Mapping[str, Any]) -> set[str]:
    """Return the saved options that do not go with one that is typed."""
    overruled = set()
    for first, second in RIVALS:
        if first in typed:
            overruled.add(second)
        if second in typed:
            overruled.add(first)
    typed_errors = lower_case(typed.get("se", ""))
    if typed_errors and typed_errors != "hac":
        overruled.add("lags")
    if typed_errors in UNCLUSTERED_ERRORS:
        overruled.add("cluster")
    if typed.get("cluster") and saved.get("se") in UNCLUSTERED_ERRORS:
        overruled |= {"se", "lags"}
    if lower_case(typed.get("method", "")) in SOLVERS:
        overruled.add("solver")
    return overruled


def _inapplicable(inherited: dict[str, Any], typed: dict[str, Any]) -> list[str]:
    """Return the inherited options that the method and solver of the new fit do not take."""
    spec, lists = parse_request("fit", inherited | typed)
    solver = lists.get("solver", ["auto"])[0]
    spec = with_method(spec.changed(solver=solver), spec.method or FOR_NUMBERS.name)
    inapplicable = []
    for name in _in_settling_order(set(inherited)):
        if objection(spec, name):
            spec = spec.without(name)
            inapplicable.append(name)
    return inapplicable


def fit_settings(spec: Spec) -> dict[str, Any]:
    """Return the options of `fit` that differ from their defaults."""
    values = {name: spec.value(name) for name in options_of("fit").values() if name not in ("test", "like")}
    if isinstance(spec.reading, ReadingLike):  # they serve the next --like as they served this one
        values |= spec.reading.saved
    return {name: value for name, value in values.items() if value != DEFAULTS.value(name)}


def command_line(spec: Spec, sources: Sequence[str]) -> str:
    """Write the `regcli fit` command for a Spec."""
    words = ["regcli", "fit", *(sources or ["-"])]
    for name, value in fit_settings(spec).items():
        words += _as_typed(name, value)
    return shlex.join(words)


def _as_typed(name: str, value: Any) -> list[str]:
    option = OPTIONS[name]
    flag = option.short if name in ("target", "features") else flag_of(name)
    if value is True:
        return [flag]
    if option.parse is starts:
        return [flag, ",".join(f"{parameter}={start}" for parameter, start in value)]
    if option.parse is bounds:
        return [flag, ",".join(f"{parameter}={low}:{high}" for parameter, (low, high) in value)]
    if option.parse in (pairs, conditions):  # an item may hold commas, so the flag is repeated
        return [word for item in value for word in (flag, item)]
    if isinstance(value, tuple):
        return [flag, ",".join(value)]
    return [flag, str(value)]
