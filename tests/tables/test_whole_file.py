"""No row is lost or misread on a guess: what the first rows suggest is checked, and doubt is a question."""

import bz2
import lzma
import re
import shlex
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import make_table

import regcli

ROWS = [f"{'abc'[i % 3]},{i * 7 % 11 + 0.5},{i * i % 13 + 2.25}" for i in range(24)]


def text_of(*lines):
    return "\n".join(lines) + "\n"


def summary(label, rows, rule=np.sum):
    x, y = rule([[float(cell) for cell in row.split(",")[1:]] for row in rows], axis=0)
    return f"{label},{x:.2f},{y:.2f}"


def fitted(cli, text, *options):
    found = cli("fit", "-y", "y", "-x", "x", "--json", *options, stdin=text).json
    return found["n"], pytest.approx(found["coefficients"][1]["estimate"])


@pytest.fixture(params=["whole", "in pieces"])
def clean(request, cli, small_blocks):
    if request.param == "in pieces":
        small_blocks(block=60, sample=100)
    return fitted(cli, text_of("g,x,y", *ROWS))


HALVES = ROWS[:12], ROWS[12:]


PROVEN = {
    "closing": [*ROWS, summary("Total", ROWS), summary("League Average", ROWS, np.mean)],
    "opening": [summary("TOTAL", ROWS), *ROWS],
    "nested": [
        *HALVES[0],
        summary("East Total", HALVES[0]),
        *HALVES[1],
        summary("West Total", HALVES[1]),
        summary("Grand Total", ROWS),
    ],
    "heading": [summary("Subtotal", HALVES[0]), *HALVES[0], summary("Subtotal", HALVES[1]), *HALVES[1]],
    "footnotes": [*ROWS, summary("Summe", ROWS), "", "_____", "Source: own figures,,"],
}


@pytest.mark.parametrize("rows", PROVEN.values(), ids=PROVEN)
def test_proven_totals_leave(cli, clean, rows):
    assert fitted(cli, text_of("g,x,y", *rows)) == clean


DOUBTFUL = {
    "rates": ["g,x,y", *HALVES[0], "Total,5.5,7", *HALVES[1], "Total,6.5,8"],
    "totals beside unlabelled rows": ["g,x,y", *(row[1:] for row in ROWS), "Total,6.5,8"],
    "total among numbers": [
        "x,g,y",
        *(",".join(np.array(row.split(","))[[1, 0, 2]]) for row in ROWS),
        "Total,,8",
    ],
    "statistics": ["g,x,y", *ROWS, summary("Mean", ROWS, np.mean), "SD,3,4", "N,24,24"],
    "second table": ["g,x,y", *ROWS, "", "Yearly figures", "g,x,y", "a,61.5,9.5"],
    "units": ["g,x,y", ",kg,m/s", *ROWS],
    "survey": ["# export", "g,x,y", "Group?,How many?,Your score", "Q1,Q2,Q3", *ROWS],
    "note with a figure": ["g,x,y", *ROWS, "Source: census,2020,2021"],
}


@pytest.mark.parametrize("lines", DOUBTFUL.values(), ids=DOUBTFUL)
def test_doubt_is_an_error_whose_advice_works(cli, clean, lines):
    refused = cli("fit", "-y", "y", "-x", "x", stdin=text_of(*lines))
    assert refused.code == 1 and ", line " in refused.err
    advice = re.search(r"--where '[^']*'|--ignore-lines [-\d,]+", refused.err)[0]
    assert fitted(cli, text_of(*lines), *shlex.split(advice)) == clean


def test_advice_can_also_keep_a_row_or_find_the_header(cli, clean):
    assert fitted(cli, text_of("g,x,y", *ROWS, "Total,6.5,8"), "--ignore-lines", "none")[0] == 25
    for above in (["Station,Oslo,Norway"], ["# readings", "# of 2020"]):
        text = text_of(*above, "# g,x,y" if len(above) > 1 else "g,x,y", *ROWS)
        advice = re.search(r"--skip-rows \d+", cli("fit", stdin=text).err)[0]
        assert cli("fit", "-x", "x", "--json", *advice.split(), stdin=text).json["n"] == 24


def test_advice_on_gaps_keeps_the_marks_in_use(cli):
    text = text_of("g,x,y", *ROWS, "NA,1,2", "a,oops,3", "b,?,3")
    advice = re.search(r"--na=\S+[^,\s]", cli("fit", stdin=text).err)[0]
    assert cli("fit", "--json", *shlex.split(advice), stdin=text).json["n"] == 24
    notice = cli("fit", stdin=text_of("g,x,y", *ROWS, "NA,1,2", "b,?,3")).err
    assert "'NA' in 'g'" in notice and "--na='?'" in notice


ODD = [
    "Dim Sum House",
    "Total Energies",
    "Bilirubin total",
    "Average",
    "Mean Girls",
    "Max",
    "SD",
    "Na",
    "All",
    "#1",
    "Note",
]


@pytest.mark.parametrize("seed", range(40))
def test_plain_data_with_odd_labels_loses_no_row(cli, small_blocks, seed):
    random = np.random.default_rng(seed)
    small_blocks(sample=int(random.choice([300, 10**5])))
    rows = int(random.integers(60, 200))
    frame = pd.DataFrame(
        random.gamma(2, random.choice([1, 30]), (rows, 2)).round(seed % 3), columns=["x", "y"]
    )
    frame.insert(int(random.integers(2)), "g", random.choice(ODD, rows))
    assert cli("fit", "--json", stdin=frame.to_csv(index=False)).json["n"] == rows


COLUMNS = {
    "words before numbers": ["unknown"] * 150 + [str(i) for i in range(50)],
    "numbers before words": [str(i % 5) for i in range(60)] + [f"A{i % 30}" for i in range(140)],
    "late percent": ["50"] * 190 + ["45%"] * 10,
    "late fractions": ["50%"] * 190 + ["0.45"] * 10,
    "late currency": ["5"] * 180 + ["$4"] * 10 + ["€3"] * 10,
    "late decimal comma": ["1,200"] * 190 + ["1,5"] * 10,
    "late day": [f"0{i % 9 + 1}/0{i % 7 + 1}/2024" for i in range(190)] + ["01/13/2024"] * 10,
    "late dotted day": [f"0{i % 9 + 1}.0{i % 7 + 1}.2024" for i in range(190)] + ["01.13.2024"] * 10,
    "late century": [f"1/{i % 9 + 13}/55" for i in range(190)] + ["1/13/45"] * 10,
    "late number among months": ["10.2020", "11.2020"] * 95 + ["10.5"] * 10,
    "late third value": ["TRUE", "true", "FALSE"] * 63 + ["maybe"] * 11,
    "late start": [""] * 150 + ["1.5", "2"] * 25,
}


@pytest.mark.parametrize("cells", COLUMNS.values(), ids=COLUMNS)
def test_order_and_length_never_change_how_a_column_is_read(cli, small_blocks, cells):
    frame = pd.DataFrame({"x": cells, "y": np.arange(200) % 7 + 0.5})

    def reading(rows):
        text = rows.to_csv(index=False)
        found, fit = (
            cli("describe", "--json", stdin=text).json["columns"][0],
            cli("fit", "--missing", "drop", stdin=text),
        )
        return [found[name] for name in ("kind", "format", "distinct", "min", "max")], fit.code

    expected = reading(frame)
    small_blocks(block=300, sample=200)
    for rows in (
        frame,
        frame[::-1],
        frame.sample(frac=1, random_state=0),
        pd.concat([frame] * 3).sort_index(),
    ):
        assert reading(rows) == expected


@pytest.mark.parametrize("pair", [("3.1", "3.10"), ("42", "042"), ("90071992547409921", "90071992547409922")])
def test_distinct_labels_stay_distinct(cli, small_blocks, pair):
    small_blocks()
    frame = make_table(300)[["a", "y"]].assign(code=np.repeat(["7", "7.0", *pair], 75))
    options = ["fit", "-y", "y", "--json"]

    def fit(*more):
        return cli(*options, *more, stdin=frame.to_csv(index=False)).json

    levels = len(fit("--categorical", "code")["coefficients"]) - 1
    assert {group["group"] for group in fit("--by", "code")["groups"]} >= set(pair)
    assert levels == fit("--cluster", "code")["clusters"] == len(fit("--by", "code")["groups"]) >= 3
    absorbed = cli("fit", "--formula", "y ~ a | code", "--json", stdin=frame.to_csv(index=False)).json
    assert absorbed["absorbed"][0]["levels"] == levels


@pytest.mark.parametrize(("form", "usual"), [("%y/%m/%d", "%d/%m/%y"), ("%b-%d", "%b-%y")])
def test_dates_that_only_another_reading_sorts_are_asked_about(cli, form, usual):
    days = pd.date_range("2021-01-20", periods=8, freq="4D")
    text = pd.DataFrame({"day": days.strftime(form), "y": range(8)}).to_csv(index=False)
    assert f"--date-format '{form}'" in cli("fit", stdin=text).err
    assert cli("fit", "--date-format", form, "--json", stdin=text).json["coefficients"][1][
        "estimate"
    ] == pytest.approx(0.25)
    months = pd.date_range("2020-10-21", periods=8, freq="31D")
    outcome = cli(
        "fit", stdin=pd.DataFrame({"day": months.strftime(usual), "y": range(8)}).to_csv(index=False)
    )
    assert outcome.code == 0 and f"'day' as {usual}" in outcome.err


def test_percentages_and_fractions_never_pass_for_each_other(cli):
    percent, shares = (
        "x,y\n" + "".join(f"{x},{y}\n" for y, x in enumerate(cells))
        for cells in (["20%", "30%", "55%"], [0.2, 0.3, 0.55])
    )
    for trained, new in ((percent, shares), (shares, percent)):
        cli("fit", "-o", "m.json", stdin=trained)
        assert "mixes units" in cli("predict", "m.json", stdin=new).err
    cli("fit", "-o", "m.json", stdin=percent)
    assert cli("predict", "m.json", "--at", "x=30").code == 0
    with pytest.raises(regcli.DataError, match="fraction"):
        regcli.load("m.json").predict(pd.DataFrame({"x": [0.3]}))


@pytest.mark.parametrize("command", ["fit", "cv", "corr", "describe"])
def test_every_command_points_out_the_same_suspects(cli, command):
    rows = [
        f"{i % 5:05},{-200 if i < 2 else i % 9 + 0.5},{9999 if i > 27 else i * 7 % 11}" for i in range(30)
    ]
    options = ["-m", "ols"] * (command == "cv")
    notices = cli(command, *options, stdin=text_of("zip,x,y", *rows)).err
    assert "--na=-200,9999" in notices and "--categorical zip" in notices
    assert "--no-header" in cli(command, *options, stdin=text_of("0,1", *(row[2:] for row in ROWS))).err


def test_a_column_named_index_is_one_only_if_it_counts_the_rows(table):
    for index, features in ((range(150), ["a"]), (np.arange(150) * 7 % 150, ["index", "a"])):
        assert regcli.fit(pd.DataFrame({"index": index, "a": table.a, "y": table.y}))["features"] == features


def test_parquet_keeps_its_types(tmp_path):
    days = [datetime(1600, 1, 1), datetime(2024, 1, 1), datetime(2500, 1, 1)]
    columns = {
        "price": [Decimal("1.10"), Decimal("2.25"), None],
        "tags": [[1], [2], []],
        "old": pa.array(days, pa.timestamp("us")),
    }
    narrow = pa.array([1.5, -99.9, 2.5], pa.float32())
    pq.write_table(
        pa.table(columns | {"narrow": narrow}),
        tmp_path / "a.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    found = regcli.describe(tmp_path / "a.parquet", na="-99.9")
    expected = [["price", 1, 1.1, 2.25], ["old", 0, "1600-01-01", "2500-01-01"], ["narrow", 1, 1.5, 2.5]]
    assert found.table[["name", "missing", "min", "max"]].to_numpy().tolist() == expected
    assert "'tags'" in found.notices[0].message
    frame = (
        make_table(40)[["g", "a", "y"]]
        .assign(a=pd.period_range("2020-01", periods=40, freq="M"))[::-1]
        .sample(30, random_state=0)
    )
    expected = regcli.fit(frame.assign(a=frame.a.dt.start_time)).coefficients
    frame.to_parquet(tmp_path / "b.parquet")
    frame.to_parquet(tmp_path / "parts", partition_cols=["g"])
    frame.rename_axis("number").to_parquet(tmp_path / "c.parquet")
    for source in (frame, tmp_path / "b.parquet", tmp_path / "c.parquet", tmp_path / "parts"):
        pd.testing.assert_frame_equal(regcli.fit(source).coefficients, expected)


def test_a_workbook_gives_its_stored_values(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["hidden"]), book.active.append([1])
    book.active.sheet_state = "hidden"
    book.create_sheet("empty")
    sheet = book.create_sheet("data")
    for row in (["A title"], ["g", "share", "took", "day", "y"]):
        sheet.append(row)
    for i, group in enumerate(["a", None, "b", None]):
        sheet.append([group, i / 4, timedelta(hours=12 * i + 24), date(2024, 1, i + 1), i])
    for cells in ("A1:E1", "A3:A4", "A5:A6"):
        sheet.merge_cells(cells)
    sheet["B4"].number_format = "0%"
    book.save(tmp_path / "d.xlsx")
    found = regcli.describe(tmp_path / "d.xlsx").table.set_index("name")
    assert found.missing.sum() == 0 and list(found["max"][1:]) == [0.75, 2.5, "2024-01-04", 3]
    assert found["mean"]["share"] == 0.375
    sheet["F2"], sheet["F3"] = "total", "=B3+E3"
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(regcli.DataError, match="'total', has no values"):
        regcli.fit(tmp_path / "d.xlsx")


@pytest.mark.parametrize(("suffix", "module"), [("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file_gives_all_its_rows_or_an_error(tmp_path, suffix, module):
    path = tmp_path / f"d.csv.{suffix}"
    first, second = (
        module.compress(text_of(*lines).encode()) for lines in (["g,x,y", *HALVES[0]], HALVES[1])
    )
    path.write_bytes(first + bytes(8) + second + bytes(4))
    assert regcli.fit(path)["n"] == 24
    for damaged in (b"x" + second[1:], second[:-5]):
        path.write_bytes(first + damaged)
        with pytest.raises(regcli.DataError, match="damaged"):
            regcli.fit(path)


def test_ignored_lines_may_hold_anything_and_the_others_keep_their_numbers(cli, small_blocks):
    small_blocks(block=50, sample=100)
    text = "\r\n".join(["g,x,y", '"open \xff', *ROWS, "a,oops,1", "junk"]).encode("latin-1")
    assert "line 27" in cli("fit", "--ignore-lines", "2,28", stdin=text).err
    assert cli("fit", "--ignore-lines", "2,27-", "--json", stdin=text).json["n"] == 24
    assert cli("fit", "--ignore-lines", "5-2", stdin=text).code == 2


@pytest.mark.parametrize("title", [["", "g,2021,2022"], [",,", "Table 2,,", "g,x,y"], ["Women", "g,x,y"]])
def test_a_second_table_is_never_pooled_with_the_first(cli, title):
    text = text_of("g,x,y", *ROWS, *title, "a,0.5,0.02", "b,0.7,0.03")
    refused = cli("fit", "-y", "y", "-x", "x", stdin=text)
    advice = re.search(r"--ignore-lines \d+-", refused.err)[0]
    assert fitted(cli, text, *advice.split()) == fitted(cli, text_of("g,x,y", *ROWS))


def test_a_name_that_adds_up_in_one_column_of_two_is_a_question(cli):
    text = text_of("film,x,y", "A,12,30", "B,15,41", "Total Recall,27,500", *ROWS)
    assert "--ignore-lines none" in cli("fit", "-x", "x", stdin=text).err
    assert fitted(cli, text, "--ignore-lines", "none")[0] == 27


def test_statistics_under_a_short_table_are_a_question(cli):
    text = text_of("g,x,y", *ROWS[:6], summary("Mean", ROWS[:6], np.mean), "SD,1,2", "Min,0,2", "Max,9,9")
    assert "--ignore-lines 8-" in cli("fit", "-x", "x", stdin=text).err


def test_where_can_ask_for_the_totals(cli):
    parts = [ROWS[start : start + 4] for start in range(0, 24, 4)]
    text = text_of("g,x,y", *(row for part in parts for row in (*part, summary("Total", part))))
    assert fitted(cli, text, "--where", 'g == "Total"')[0] == 6


def test_where_tells_quoted_codes_apart_and_names_labels_taken_for_gaps(cli):
    codes = ["3.1,NA", "3.10,EU", "3.2,AS"] * 8
    text = text_of("v,c,g,x,y", *(f"{code},{row}" for code, row in zip(codes, ROWS, strict=True)))
    assert fitted(cli, text, "--where", 'v == "3.10"')[0] == 8
    assert fitted(cli, text, "--where", "v == 3.10")[0] == 16
    assert cli("fit", "-x", "v,x", "--where", 'v != "3.1"', "--json", stdin=text).json["n"] == 16
    assert "Took 'NA' in 'c' for gaps" in cli("fit", "-x", "x", "--where", 'c != "EU"', stdin=text).err


def test_advice_about_one_of_several_files_leaves_the_others_whole(cli, tmp_path):
    (tmp_path / "a.csv").write_text(text_of("g,x,y", ",km,kg", *ROWS))
    (tmp_path / "b.csv").write_text(text_of("g,x,y", *ROWS))
    assert "--ignore-lines a.csv:2" in cli("fit", "a.csv", "b.csv").err
    assert cli("fit", "a.csv", "b.csv", "--ignore-lines", "a.csv:2", "--json").json["n"] == 48


def test_a_mark_may_hold_a_comma(cli):
    text = text_of("x;y", "1;2,5", "2;4,5", "3;<0,5", "4;8,1", "5;11,0", "6;12,2")
    advice = re.search(r"--na='.*?'", cli("fit", stdin=text).err)[0]
    assert fitted(cli, text, *shlex.split(advice))[0] == 5


@pytest.mark.parametrize("partitions", [None, ["c"]])
def test_parquet_text_keeps_its_spelling(tmp_path, partitions):
    frame = pd.DataFrame({"c": ["042", "42", "7"] * 4, "y": np.arange(12.0)})
    frame.to_parquet(tmp_path / "d.parquet", partition_cols=partitions)
    assert list(regcli.fit(tmp_path / "d.parquet", "y").coefficients.term[1:]) == ["c[042]", "c[42]"]


def test_parquet_is_read_only_in_the_columns_that_are_used(tmp_path):
    parquet, table, path = pytest.importorskip("pyarrow.parquet"), make_table(24_000), tmp_path / "t.parquet"
    table[["g", "b", "a", "site", "y"]].to_parquet(path, row_group_size=6000, use_dictionary=False)
    unused, content = parquet.read_metadata(path).row_group(3).column(1), bytearray(path.read_bytes())
    content[unused.data_page_offset : unused.data_page_offset + 50] = b"\xff" * 50
    path.write_bytes(content)
    options = {"features": "a,g", "where": "site > 2"}
    expected = regcli.fit(table, "y", **options).coefficients.estimate
    assert regcli.fit(path, "y", **options).coefficients.estimate.tolist() == pytest.approx(expected.tolist())
    with pytest.raises(regcli.DataError, match="damaged"):
        regcli.fit(path, "y")


def test_a_wide_file_keeps_its_labels_and_gaps(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 700)).round(3)).add_prefix("x")
    table = table.assign(code=["007", "7", "1e3", "NA"] * 10, unused="NA", y=table.x0 * 2)
    table.loc[3, "x5"] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False, na_rep="?")
    options = {"method": "ridge", "lambda_": 1, "categorical": "code", "exclude": "unused", "na": "?"}
    model, expected = (regcli.fit(data, "y", **options) for data in (tmp_path / "t.csv", table))
    assert (model["n"], model.coefficients.term.tolist()[-3:]) == (39, ["code[1e3]", "code[7]", "code[NA]"])
    assert model.coefficients.estimate.tolist() == pytest.approx(expected.coefficients.estimate.tolist())
