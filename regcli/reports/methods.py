"""The registry as a report. It needs no numerical library."""

from regcli.core.options.registry import METHODS, SOLVERS, Method, solvers_of
from regcli.core.options.spec import OPTIONS, flag_of
from regcli.core.report import Json, Report, Section, Table, Text

_USES = {
    "ols": "a number, with tests; the default",
    "logistic": "two classes, or successes out of trials",
    "ridge": "many features, or correlated ones",
    "lasso": "many features, of which few matter",
    "elastic-net": "the same, where those come in correlated groups",
    "poisson": "counts and rates",
    "gam": "curved effects and interactions, found for you",
    "curve": "a formula with parameters, such as a decay; see --curve",
    "softmax": "three classes or more",
    "ordinal": "classes that have an order, such as ratings",
    "negbin": "counts that vary more than Poisson's",
    "huber": "a line that outliers should not drag",
    "quantile": "a median, or another quantile",
    "gamma": "positive amounts whose spread grows with their size",
    "probit": "two classes, where your field expects it",
    "cloglog": "whether an event came within a period, with hazards in proportion",
    "knn": "predictions from the nearest rows",
    "kernel-ridge": "a smooth surface through many numbers",
    "lwlr": "a smooth curve through one or two numbers",
    "mean": "a baseline that ignores the features",
}
"""The commonest come first. Any other method follows, described by its objective."""


def methods_report() -> Report:
    """List the methods and the solvers, with what each is for."""
    methods = [_method_fields(METHODS[name]) for name in dict.fromkeys([*_USES, *METHODS])]
    solvers = [
        {"name": solver.name, "about": solver.about, "options": _flags(solver.options)}
        for solver in SOLVERS.values()
    ]
    sections: list[Section] = [
        Table(["--method", "use it for"], [[method["name"], method["use"]] for method in methods]),
        Text("To let held-out error choose, run regcli cv."),
        Text(f"The default --solver is exact and fastest. The others are {', '.join(SOLVERS)}."),
        Text("--format csv adds each method's objective, solvers and options."),
    ]
    records = [
        method | {"solvers": " ".join(method["solvers"]), "options": " ".join(method["options"])}
        for method in methods
    ]
    return Report({"methods": methods, "solvers": solvers, "notices": []}, Table.of(records), sections)


def _method_fields(method: Method) -> Json:
    return {
        "name": method.name,
        "target": method.target,
        "objective": method.objective,
        "solvers": _solvers(method),
        "options": _flags(method.options),
        "use": _USES.get(method.name, method.objective),
    }


def _flags(names: set[str]) -> list[str]:
    return [flag_of(name) for name in OPTIONS if name in names]


def _solvers(method: Method) -> list[str]:
    """Name the solvers that can fit a method, under any penalty that it takes."""
    penalties = [None, "lasso"] if "penalty" in method.options else [method.penalty]
    usable = {name for penalty in penalties for name in solvers_of(method, penalty)}
    return [name for name in SOLVERS if name in usable]
