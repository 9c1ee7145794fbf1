"""The part of a fit's report that --diagnose adds."""

from collections.abc import Iterator

from regcli.core.report import Facts, PValue, Section, Table, Text, is_blank
from regcli.fitted.result import Diagnostics

_SHOWN_VIFS = 8


def diagnostic_sections(diagnostics: Diagnostics) -> Iterator[Section]:
    facts = {"condition number": diagnostics.condition_number, "Durbin-Watson": diagnostics.durbin_watson}
    groups = [{label: value for label, value in facts.items() if not is_blank(value)}]
    tests = {
        "Breusch-Pagan": diagnostics.breusch_pagan,
        "Jarque-Bera": diagnostics.jarque_bera,
        "excess zeros z": diagnostics.excess_zeros,
        "proportional odds chi-squared": diagnostics.proportional_odds,
    }
    for label, test in tests.items():
        if test and not is_blank(test.statistic):
            groups.append({label: test.statistic, PValue("p"): test.p_value})
    if any(groups):
        yield Facts("Diagnostics", groups)
    largest = sorted(diagnostics.vif.items(), key=lambda item: 0 if is_blank(item[1]) else -item[1])
    if len(largest) > 1:
        which = f" (the {_SHOWN_VIFS} largest)" if len(largest) > _SHOWN_VIFS else ""
        yield Table(["term", "VIF"], largest[:_SHOWN_VIFS], f"Variance inflation{which}")
    if diagnostics.influential:
        rows = [[row.line, row.cooks_distance, row.leverage] for row in diagnostics.influential]
        yield Table(["line", "Cook's distance", "leverage"], rows, "Most influential rows")
    yield Text("Findings", "title")
    yield from map(Text, diagnostics.findings or [_all_clear(diagnostics)])


def _all_clear(diagnostics: Diagnostics) -> str:
    """It names what was checked, so that it clears nothing else."""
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
