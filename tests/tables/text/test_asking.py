"""Where regcli must ask about a text, its advice, followed once, gives the clean file's result."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

X = np.arange(400) / 8
Y = 3 + 2 * X + np.cos(X).round(3)
ROWS = [f"{x},{y}" for x, y in zip(X.tolist(), Y.tolist(), strict=True)]


def followed(cli, tmp_path, lines, option, *arguments):
    """Fit, and fit again with the first advice that matches a pattern."""
    (tmp_path / "t.txt").write_text("\n".join(lines) + "\n")
    refused = cli("fit", "t.txt", *arguments)
    assert refused.code == 1
    advice = re.search(option, refused.err)
    assert advice, refused.err
    return cli("fit", "t.txt", "--json", *arguments, *shlex.split(advice[0])).json


def assert_is_the_line(result):
    assert result["n"] == len(X)
    assert result["coefficients"][1]["estimate"] == pytest.approx(np.polyfit(X, Y, 1)[0])


@pytest.mark.parametrize("odd_line", ["1,2,unchecked", "page,break"])
def test_one_option_covers_such_lines_throughout(cli, tmp_path, small_blocks, odd_line):
    small_blocks()
    lines = ["x,y", *ROWS[:150], odd_line, *ROWS[150:390], odd_line, odd_line, *ROWS[390:]]
    assert_is_the_line(followed(cli, tmp_path, lines, r"--ignore-lines [\d,-]+\d"))


SETTINGS = [
    ["Operator,lab", "Exposure,250", "Scans,12"],
    ["TITLE,sample", "TYPE,infrared", "POINTS,400", "XYDATA"],
    ["Spectrum export", "Operator: a, b", "Exposure: 250", ">>>Begin<<<"],
    ["[Setup]", "Exposure = 250 ms", "Scans = 12", "[Data]"],
]


@pytest.mark.parametrize("sep", [",", "\t", " "])
@pytest.mark.parametrize("settings", SETTINGS)
def test_settings_above_a_table_are_never_its_header(cli, tmp_path, settings, sep):
    lines = [line.replace(",", sep) for line in (*settings, *ROWS)]
    (tmp_path / "t.txt").write_text("\n".join(lines) + "\n")
    outcome = cli("fit", "t.txt", "--json")
    result = followed(cli, tmp_path, lines, r"--skip-rows \d+ --no-header") if outcome.code else outcome.json
    assert_is_the_line(result)
    assert result["target"] == "V2"


def test_a_second_header_is_no_class_though_no_number_is_used(cli, tmp_path):
    answers = [f"{20 + n % 40},{'east' if n % 3 else 'west'},{'yes' if n % 4 else 'no'}" for n in range(60)]
    lines = ["age,district,cycles", "How old are you?,Where do you live?,Do you cycle?", *answers]
    result = followed(cli, tmp_path, lines, r"--ignore-lines 2", "-y", "cycles", "-x", "district")
    assert (result["n"], result["method"]) == (60, "logistic")


def test_a_first_row_with_a_word_in_an_unused_column_is_data(cli, tmp_path):
    answers = [f"{20 + n % 40},{'east' if n % 3 else 'west'},{'yes' if n % 4 else 'no'}" for n in range(60)]
    (tmp_path / "t.csv").write_text("\n".join(["age,district,cycles", "unknown,east,no", *answers]))
    assert cli("fit", "t.csv", "-y", "cycles", "-x", "district", "--json").json["n"] == 61


def test_a_cover_sheet_points_to_the_others(cli, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Trial of 2024", "Figures overleaf"]}).to_excel(
            book, sheet_name="Notes", index=False
        )
        pd.DataFrame({"x": X, "y": Y}).to_excel(book, sheet_name="Raw data", index=False)
    for arguments in ([], ["-y", "y"]):
        assert "--sheet 'Raw data'" in cli("fit", "t.xlsx", *arguments).err
    assert_is_the_line(cli("fit", "t.xlsx", "--sheet", "Raw data", "--json").json)


@pytest.mark.parametrize(("cell", "is_refused"), [("BZ1048576", True), ("XFD900", True), ("C5000", False)])
def test_a_stray_cell_far_from_a_sheets_table(cli, tmp_path, cell, is_refused):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"x": X, "y": Y}).to_excel(book, sheet_name="S", index=False)
        book.sheets["S"][cell] = " "
        if is_refused:
            book.sheets["S"][cell] = "x"
    outcome = cli("fit", "t.xlsx", "--json")
    if is_refused:
        assert outcome.code == 1 and "stray cells" in outcome.err
    else:
        assert_is_the_line(outcome.json)


def test_padded_codes_are_pointed_out_beyond_the_first_rows(cli, tmp_path, small_blocks):
    small_blocks()
    lines = [f"{94000 - 230 * n:05},{n % 13},{n * n % 101}" for n in range(400)]
    (tmp_path / "t.csv").write_text("\n".join(["plant,dose,y", *lines]))
    assert "--categorical plant\n" in cli("fit", "t.csv").err


def test_predict_leaves_out_a_long_files_total_and_points_out_a_long_pipes(cli, tmp_path, small_blocks):
    small_blocks()
    text = "\n".join(
        ["unit,x,y", *(f"u{n},{row}" for n, row in enumerate(ROWS)), f"Total,{X.sum()},{Y.sum()}"]
    )
    (tmp_path / "t.csv").write_text(text)
    cli("fit", "t.csv", "-x", "x", "-o", "m.json")
    assert len(cli("predict", "m.json", "t.csv").frame) == 400
    piped = cli("predict", "m.json", stdin=text)
    assert len(piped.frame) == 401
    assert "Line 402 may total" in piped.err


def test_a_huge_label_is_cut_in_the_report_and_whole_in_json(cli, tmp_path):
    label = "w" * 300_000
    lines = [f"{label if n == 7 else 'ab'[n % 2]},{row}" for n, row in enumerate(ROWS[:30])]
    (tmp_path / "t.csv").write_text("\n".join(["g,x,y", *lines]))
    assert len(cli("fit", "t.csv").out) < 10_000
    assert f"g[{label}]" in [row["term"] for row in cli("fit", "t.csv", "--json").json["coefficients"]]
