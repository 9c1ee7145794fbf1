"""The part of a fit's report that --diagnose adds."""

from collections.abc import Iterator

from regcli.core.report import Facts, PValue, Section, Table, Text, is_blank
from regcli.fitted.result import Diagnostics

_SHOWN_VIFS = 8


def diagnostic_sections(diagnostics: Diagnostics) -> Iterator[Section]:
    statistics = _statistics(diagnostics)
    if any(statistics):
        yield Facts("Diagnostics", statistics)
    if len(diagnostics.vif) > 1:
        yield _inflation_table(diagnostics.vif)
    if diagnostics.influential:
        rows = [[row.line, row.cooks_distance, row.leverage] for row in diagnostics.influential]
        yield Table(["line", "Cook's distance", "leverage"], rows, "Most influential rows")
    yield Text("Findings", "title")
    for finding in diagnostics.findings or [_all_clear(diagnostics)]:
        yield Text(finding)


def _statistics(diagnostics: Diagnostics) -> list[dict[str, float]]:
    """Return a line of the known figures that have no test, and then a line for each test."""
    untested = {"condition number": diagnostics.condition_number, "Durbin-Watson": diagnostics.durbin_watson}
    tests = {
        "Breusch-Pagan": diagnostics.breusch_pagan,
        "Jarque-Bera": diagnostics.jarque_bera,
        "excess zeros z": diagnostics.excess_zeros,
        "proportional odds chi-squared": diagnostics.proportional_odds,
    }
    lines = [{label: value for label, value in untested.items() if not is_blank(value)}]
    for label, test in tests.items():
        if test and not is_blank(test.statistic):
            lines.append({label: test.statistic, PValue("p"): test.p_value})
    return lines


def _inflation_table(vif: dict[str, float]) -> Table:
    terms = sorted(vif, key=lambda term: 0 if is_blank(vif[term]) else vif[term], reverse=True)
    title = "Variance inflation"
    if len(terms) > _SHOWN_VIFS:
        title += f" (the {_SHOWN_VIFS} largest)"
    return Table(["term", "VIF"], [[term, vif[term]] for term in terms[:_SHOWN_VIFS]], title)


def _all_clear(diagnostics: Diagnostics) -> str:
    """Say that nothing was found. The sentence names what was checked, so that it clears nothing else."""
    was_checked = {
        "related neighbours": not is_blank(diagnostics.durbin_watson),
        "uneven spread": diagnostics.breusch_pagan is not None,
        "heavy tails": diagnostics.jarque_bera is not None,
        "excess zeros": diagnostics.excess_zeros is not None,
        "proportional odds": diagnostics.proportional_odds is not None,
        "influential rows": bool(diagnostics.influential),
    }
    checks = ["collinearity", *(name for name, is_done in was_checked.items() if is_done)]
    if len(checks) == 1:
        return "Only collinearity was checked, and it calls for no change."
    return f"Nothing stands out in the checks of {', '.join(checks[:-1])} and {checks[-1]}."
