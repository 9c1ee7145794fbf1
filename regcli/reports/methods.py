"""The registry as a report. It needs no numerical library."""

from regcli.core.report import Report, Section, Table, Text
from regcli.options.registry import METHODS, SOLVERS, Method, solvers_of
from regcli.options.spec import OPTIONS, flag_of


def methods_report() -> Report:
    entries = [
        {
            "name": method.name,
            "target": method.target,
            "objective": method.objective,
            "solvers": _solvers(method),
            "options": _flags(method.options),
        }
        for method in METHODS.values()
    ]
    solvers = [
        {
            "name": solver.name,
            "about": solver.about,
            "options": _flags(solver.options),
        }
        for solver in SOLVERS.values()
    ]
    sections: list[Section] = []
    for entry in entries:
        sections.append(Text(f"{entry['name']}: {entry['objective']}", "title"))
        lines = {"target": [str(entry["target"])], "solvers": entry["solvers"], "options": entry["options"]}
        sections.append(
            Table(["", ""], [[label, " ".join(words)] for label, words in lines.items() if words])
        )
    rows = [[solver["name"], solver["about"], " ".join(solver["options"])] for solver in solvers]
    sections.append(Table(["solver", "what it is", "options"], rows, "Solvers; auto is exact and fastest"))
    table = Table.of(
        [
            {key: value if isinstance(value, str) else " ".join(value) for key, value in e.items()}
            for e in entries
        ]
    )
    return Report({"methods": entries, "solvers": solvers, "notices": []}, table, sections)


def _flags(names: set[str]) -> list[str]:
    return [flag_of(name) for name in OPTIONS if name in names]


def _solvers(method: Method) -> list[str]:
    penalties = [None, "lasso"] if "penalty" in method.options else [method.penalty]
    return [name for name in SOLVERS if any(name in solvers_of(method, penalty) for penalty in penalties)]
