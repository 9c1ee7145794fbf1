"""Tables that are too wide for the terminal."""

from regcli.core.report import Table
from regcli.reports.render.terminal_tables import table_lines


def shades_by_cell(table, width):
    return {
        line.plain[span.start : span.end].strip(): span.style
        for line in table_lines(table, width)
        for span in line.spans
    }


def test_a_split_table_keeps_each_cells_shade():
    strengths = [0.95, 0.45, -0.05, -0.85]
    table = Table(["", "a", "b", "c", "d"], [["x", *strengths]], decimals=2, heat=[strengths])
    whole = shades_by_cell(table, width=80)
    assert len(set(whole.values())) == 4
    assert shades_by_cell(table, width=14) == whole
