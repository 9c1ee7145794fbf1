"""The fits of a model's groups, in one table."""

from dataclasses import dataclass

from regcli.core.report import Either, Json, Marked, Table, is_blank
from regcli.design.design import Design
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import FitResult
from regcli.reports.coefficients import is_exact, label_of
from regcli.reports.words import headline_figures, symbol_of

_TERMS_ALWAYS_SHOWN = 2


@dataclass(frozen=True)
class _GroupCells:
    """One group's cells, by their labels."""

    name: str | None
    figures: dict[str, object]
    """These describe the whole fit: its rows, its tuned settings and its metrics."""
    estimates: dict[str, float]
    errors: dict[str, Marked]


def groups_table(result: FitResult, groups: list[FitResult], predictor: GroupedPredictor) -> Either:
    """Set the groups across while they fit, and else down. Errors stand beneath their estimates."""
    cells = [
        _cells_of(group, result.params, predictor.design, exact=is_exact(group, group_predictor.design))
        for group, group_predictor in zip(groups, predictor.groups.values(), strict=True)
    ]
    labels = list(dict.fromkeys(label for group in cells for label in group.figures))
    terms = list(dict.fromkeys(term for group in cells for term in group.estimates))
    return Either([[_across(cells, labels, terms)], [_down(cells, labels, terms, result.by or "")]])


def _cells_of(group: FitResult, shared_params: Json, design: Design, exact: bool) -> _GroupCells:
    """Gather a group's cells. An exact fit shows an RMSE of 0, and no errors."""
    tuned = {symbol_of(name): value for name, value in group.params.items() if name not in shared_params}
    metrics = group.metrics | {"rmse": 0.0} if exact else group.metrics
    headlines = headline_figures(metrics, group.test_metrics, design, group.method)
    with_errors = [] if exact else [row for row in group.coefficients if not is_blank(row.std_error)]
    return _GroupCells(
        name=group.group,
        figures={"rows": group.n, **tuned, **headlines},
        estimates={label_of(row): row.estimate for row in group.coefficients},
        errors={label_of(row): Marked([row.std_error], "(", ")") for row in with_errors},
    )


def _across(groups: list[_GroupCells], labels: list[str], terms: list[str]) -> Table:
    rows: list[list[object]] = []
    for term in terms:
        rows.append([term, *(group.estimates.get(term) for group in groups)])
        if any(term in group.errors for group in groups):
            rows.append(["", *(group.errors.get(term) for group in groups)])
    rules = [len(rows)] if rows else []
    for label in labels:
        rows.append([label, *(group.figures.get(label) for group in groups)])
    return Table(["", *(group.name or "" for group in groups)], rows, rules=rules)


def _down(groups: list[_GroupCells], labels: list[str], terms: list[str], by: str) -> Table:
    rows: list[list[object]] = []
    for group in groups:
        rows.append([group.name, *map(group.figures.get, labels), *map(group.estimates.get, terms)])
        if group.errors:
            rows.append(["", *[None] * len(labels), *map(group.errors.get, terms)])
    optional = [[term] for term in reversed(terms[_TERMS_ALWAYS_SHOWN:])]
    return Table([by, *labels, *terms], rows, optional=optional)
