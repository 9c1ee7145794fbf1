"""The fits of a model's groups, in one table."""

from collections.abc import Iterator

from regcli.core.report import Either, Json, Marked, Table, is_blank
from regcli.design.design import Design
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import FitResult
from regcli.reports.coefficients import is_exact, label_of
from regcli.reports.words import headline_figures, symbol_of


def groups_table(result: FitResult, groups: list[FitResult], predictor: GroupedPredictor) -> Either:
    """Groups across while they fit, and else down. Errors stand beneath their estimates."""
    exact = [
        is_exact(group, own.design) for group, own in zip(groups, predictor.groups.values(), strict=True)
    ]
    figures = [
        _figures(group, result.params, predictor.design, own)
        for group, own in zip(groups, exact, strict=True)
    ]
    estimates = [{label_of(row): row.estimate for row in group.coefficients} for group in groups]
    errors = [{} if own else _errors(group) for group, own in zip(groups, exact, strict=True)]
    summary = list(dict.fromkeys(label for own in figures for label in own))
    terms = list(dict.fromkeys(term for own in estimates for term in own))

    def across() -> Iterator[list[object]]:
        for term in terms:
            yield [term, *(own.get(term) for own in estimates)]
            if any(term in own for own in errors):
                yield ["", *(own.get(term) for own in errors)]

    def down() -> Iterator[list[object]]:
        for group, own, upper, lower in zip(groups, figures, estimates, errors, strict=True):
            yield [group.group, *map(own.get, summary), *map(upper.get, terms)]
            if lower:
                yield ["", *[None] * len(summary), *map(lower.get, terms)]

    rows = list(across())
    totals = [[label, *(own.get(label) for own in figures)] for label in summary]
    wide = Table(
        ["", *(group.group or "" for group in groups)], [*rows, *totals], rules=[len(rows)] if rows else []
    )
    optional = [[term] for term in reversed(terms[2:])]
    return Either([[wide], [Table([result.by or "", *summary, *terms], list(down()), optional=optional)]])


def _figures(group: FitResult, shared_params: Json, design: Design, exact: bool) -> dict[str, object]:
    tuned = {symbol_of(name): value for name, value in group.params.items() if name not in shared_params}
    metrics = group.metrics | ({"rmse": 0.0} if exact else {})
    return {"rows": group.n, **tuned, **headline_figures(metrics, group.test_metrics, design, group.method)}


def _errors(group: FitResult) -> dict[str, Marked]:
    known = (row for row in group.coefficients if not is_blank(row.std_error))
    return {label_of(row): Marked([row.std_error], "(", ")") for row in known}
