"""The registry as a report. It needs no numerical library."""

from regcli.core.report import Report, Section, Table, Text
from regcli.options.registry import METHODS, SOLVERS, solvers_of
from regcli.options.spec import flag_of


def methods() -> Report:
    entries = [
        {
            "name": method.name,
            "target": method.target,
            "objective": method.objective,
            "solvers": [
                name
                for name in SOLVERS
                if any(name in solvers_of(method, p) for p in _penalties(method.name))
            ],
            "options": [flag_of(name) for name in method.options.split()],
        }
        for method in METHODS.values()
    ]
    solvers = [
        {
            "name": solver.name,
            "about": solver.about,
            "options": [flag_of(name) for name in solver.options.split()],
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


def _penalties(name: str) -> list[str | None]:
    method = METHODS[name]
    return [None, "lasso"] if "penalty" in method.options.split() else [method.penalty]
