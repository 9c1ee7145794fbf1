"""A file as people save it gives the clean file's values, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, codes, column
from numpy.testing import assert_allclose

import regcli
from regcli.core.options.groups import ReadingOptions
from regcli.tables.table import InputTable

LABELS = ["north", "New York", 'say "hi"', "a,b;c|d", "two\nlines", "None", "5'10\"", "größe"]


def read(path, **options):
    table = InputTable(path, ReadingOptions(**options))
    blocks = table.settled(lambda: list(table.scan(table.columns(table.names)).map(lambda row: row.block)))

    def values(block, name):
        labels = block.levels.get(name)
        return [None if np.isnan(v) else labels.names[int(v)] if labels else v for v in block[name]]

    return {name: [value for block in blocks for value in values(block, name)] for name in table.names}


def written(random, columns):
    """The table in a random dialect, with random clutter around it."""
    sep, end = random.choice([",", ";", "\t", "|"]), random.choice(["\n", "\r\n", "\r"])
    comma, style = random.random() < 0.4, random.choice(["{:.2f}", "{:,.2f}", "${:,.2f}", "{:.2f}%"])
    gap, trailing = random.choice(["", "NA", "n/a", "#N/A", "?"]), [""] * (random.random() < 0.2)

    def cell(value):
        if isinstance(value, float):
            return style.format(value).translate(str.maketrans(",.", ".,") if comma else {})
        return gap if value is None else value

    rows = [[*map(cell, row), *trailing] for row in zip(*columns.values(), strict=True)]
    header = [*columns, *trailing]
    for clutter in ([], [""] * len(header), header):
        if random.random() < 0.3:
            rows.insert(random.integers(1, len(rows)), clutter)
    above = [[], [["Survey results"], []], [["# made by hand"], ["# in 2020"]], [["Title", "", ""]]]
    total = ["Total", *(cell(sum(filter(None, columns[name]))) for name in ("x", "y"))]
    below = [[], [[], ["Source: the survey"]], [total]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, lineterminator="\r\n")
    for row in [*above[random.integers(4)], header, *rows, *below[random.integers(3)]]:
        writer.writerow(row)
    body = text.getvalue().replace("\r\n", end)
    return (
        "\ufeff" * (random.random() < 0.3) + (body if random.random() < 0.8 else body.rstrip("\r\n"))
    ).encode()


@pytest.mark.parametrize("seed", range(150))
def test_any_dialect_reads_back_at_any_block_size(seed, small_blocks, tmp_path):
    random = np.random.default_rng(seed)
    rows = int(random.integers(8, 120))
    numbers = np.round(random.normal(size=(2, rows)) * [[3], [40_000]], 2).tolist()
    columns = {"place": list(map(str, random.choice(LABELS, rows))), "x": numbers[0], "y": numbers[1]}
    columns["x"][rows // 2] = None
    (tmp_path / "d.csv").write_bytes(written(random, columns))
    assert read(tmp_path / "d.csv") == columns
    small_blocks(block=int(random.integers(1, 900)))
    assert read(tmp_path / "d.csv") == columns


@pytest.mark.parametrize("seed", range(200))
def test_a_mutated_file_gives_a_result_or_a_clean_error(cli, seed, tmp_path):
    random = np.random.default_rng(seed)
    original = b"".join(
        (SAMPLES / random.choice(["houses.csv", "rentals.csv"])).read_bytes().splitlines(True)[:25]
    )
    data = bytearray(original)
    for _ in range(random.integers(1, 8)):
        at = random.integers(len(data))
        pieces = [
            b"",
            b",",
            b'"',
            b"\n",
            b"\r",
            b"\0",
            b"\xff",
            b"\x1b[2J",
            b"#",
            b" ",
            b"e999",
            b";",
            b"\t",
            b"-",
        ]
        data[at : at + random.choice([0, 1, 40], p=[0.5, 0.45, 0.05])] = pieces[random.integers(len(pieces))]
    assert cli("fit", "-o", "m.json", stdin=original).code == 0
    for command in (
        ["fit"],
        ["corr"],
        ["predict", "m.json"],
        ["score", "m.json"],
        ["cv", "-m", "ridge", "--no-plot"],
    ):
        outcome = cli(*command, stdin=bytes(data))
        assert outcome.code == 0 or outcome.err.splitlines()[-1].startswith("error: ")
        assert "\x1b" not in outcome.err + outcome.out * (command[0] != "predict")


XY = {"x": [1, 2, 4, 5, 9], "y": [2.5, 3, 7, 9, 20]}


ROWS = "1,2.5\n2,3\n4,7\n5,9\n9,20\n"


@pytest.mark.parametrize(
    "text",
    [
        f"sep=;\nx;y\n{ROWS.replace(',', ';')}",
        f"# x,y\n{ROWS}",
        f"Sales, 2020\nx,y\n{ROWS}",
        f"Station,Oslo\nYear,2020\nx,y\n{ROWS}",
        f"Source,Census\nYear:,2020\n\nx,y\n{ROWS}",
        f"x,y\n{ROWS}Total,41.5\nMean,8.3\n\n* provisional\n",
        "x,y\n1,2.5\n2,3\nSubtotal,5.5\n4,7\n5,9\n9,20\nSubtotal,36\n",
        "x,y\n1,2.5\n# a remark, with a comma, or two\n2,3\n4,7,\n5,9\n   \n9,20\n",
        f"  x     y\n{ROWS.replace(',', '    ')}",
        f'x, "y"\n{ROWS.replace(",", ", ")}',
        f"x,,y\n{ROWS.replace(',', ',,')}",
        f"x,y\r\r\n{ROWS.replace(chr(10), chr(13) * 2 + chr(10))}",
    ],
)
def test_layouts(text, tmp_path):
    (tmp_path / "d.csv").write_bytes(text.encode())
    assert read(tmp_path / "d.csv") == XY


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("1,2\n3,4\n", {"V1": [1, 3], "V2": [2, 4]}),
        ("land,2019,2020\na,1,2\nb,3,4\n", {"land": ["a", "b"], "2019": [1, 3], "2020": [2, 4]}),
        ("a,a\n1,2\n3,4\n", {"a": [1, 3], "a_1": [2, 4]}),
        ("x y\nr1 1 2\nr2 3 4\n", {"V1": ["r1", "r2"], "x": [1, 3], "y": [2, 4]}),
        ("city      y\nNew York  1\nRome      2\n", {"city": ["New York", "Rome"], "y": [1, 2]}),
        ("film,y\nUp,1\nJaws,2\nTotal Recall,7\n", {"y": [1, 2, 7]}),
        ("x,y\n1,2\n2,4\n3,6\n", {"y": [2, 4, 6]}),
        ("c,y\n#1,1\n#2,2\n#3,3\n", {"c": ["#1", "#2", "#3"]}),
        ("x;y\n(1 200,5);−3\n12,00 €;–4\n", {"x": [-1200.5, 12], "y": [-3, -4]}),
        ("g,y\n\uff41,\uff11.5\na,2.5-\n", {"g": ["\uff41", "a"], "y": [1.5, -2.5]}),
        ("id,y\n#8,1\n#9,2\na,3\nb,4\nc,5\n", {"y": [1, 2, 3, 4, 5]}),
        ("g,y\na,1\nb,5\na,7\nMin,1\nMax,7\n", {"y": [1, 5, 7, 1, 7]}),
        ("x,y\n1,2.5\n2,3\n4,7\n5,9\n12,21.5\n", {"x": [1, 2, 4, 5, 12]}),
        ("g,y\nAl,1\nBo,2\nMax,3\nJuan de la Cruz,\n10:30,\nCy\n", {"y": [1, 2, 3, None, None, None]}),
        ("g,x,y\na,1,2\nb,3,4\nTotal loss,4,6\na,5,9\nTotal loss,9,30\nb,7,8\n", {"x": [1, 3, 4, 5, 9, 7]}),
        ("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n", {"x": [1, 2, 3, 4, 10]}),
        (",x,y\n,1,2\n,2,5\n,Source: me,\n", {"x": [1, 2]}),
        ("d,y\n1/13/62,1\n1/14/70,2\n", {"d": [-2910, 13]}),
        ("d,y\n01.1970,1\n12.1970,2\n", {"d": [0, 334]}),
        ("d,y\nJan-70,1\nFeb-70,2\n", {"d": [0, 31]}),
        ("d,y\n1 Jan 1970,1\n2 Jan 1970,1\n1 Sept 1970,2\n", {"d": [0, 1, 243]}),
        ("d,y\n1970-01-02 12:00:00 UTC,1\n1970-01-03 00:00:00 UTC,2\n", {"d": [1.5, 2]}),
        ("x,state\n1,ND\n2,IA\n3,NE\n1,SD\n", {"x": [1, 2, 3, 1]}),
        ("case,x\nmin,1\nmean,2\nmax,4\n", {"x": [1, 2, 4]}),
        ("x,remark\n1,ok\n2,Note: again\n", {"x": [1, 2]}),
        ("d,f,y\nNo,0,31\nPart,1,45\nNo,0,52\nTotal loss,1,28\nPart,0,39\n", {"f": [0, 1, 0, 1, 0]}),
        ("x,y\n1,2\n1,1\n2,1\n1,3\n5,7\n", {"x": [1, 1, 2, 1, 5]}),
        ("s,400,450,500\na,.1,.2,.3\nb,.2,.3,.1\n", {"450": [0.2, 0.3]}),
        ("c,2019,2020\nA,1850,1900\nB,1990,2010\n", {"2020": [1900, 2010]}),
        (",0,1\n0,5,2\n1,3,7\n", {"1": [2, 7]}),
        ("Name:,Age:\na,1\nb,2\n", {"Age:": [1, 2]}),
        ("g,y\nNa,1\nNan,2\nnan,3\nN/A,4\n", {"g": ["Na", "Nan", None, None]}),
        ("s,y\n2010-11,1\n2012-13,2\n2009-10,2\n", {"s": ["2010-11", "2012-13", "2009-10"]}),
        ("d,y\n1 Jan 1970,1\n1 Feb 1970,2\n1 March 1970,4\n1 April 1970,7\n", {"d": [0, 31, 59, 90]}),
        ('d,y\n"Fri, 02 Jan 1970",1\n"Sat, 03 Jan 1970",2\n', {"d": [1, 2]}),
        ("b,y\nTRUE,1\nfalse,2\nTrue,3\n", {"b": ["TRUE", "FALSE", "TRUE"]}),
        ("g,y\n é ,1\ne\u0301,2\n-,3\nNA,4\n", {"g": ["é", "é", "-", None]}),
        ("x,y\n.,1\n-,2\n***,3\nnULL,4\n#DIV/0!,5\n1,6\n", {"x": [None] * 5 + [1]}),
    ],
)
def test_values(text, expected, tmp_path):
    (tmp_path / "d.csv").write_bytes(text.encode())
    found = read(tmp_path / "d.csv")
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_dates_are_days_since_1970(spelling, small_blocks, tmp_path):
    small_blocks(sample=200)  # the order of day and month shows only past the sample
    days = pd.to_datetime(np.repeat(np.arange(19_723, 19_743), 6), unit="D")
    pd.DataFrame({"day": days.strftime(spelling), "y": 1}).to_csv(tmp_path / "d.csv", index=False)
    assert read(tmp_path / "d.csv")["day"] == np.repeat(np.arange(19_723, 19_743), 6).tolist()


LONG = "".join(f"{i % 7},{i % 5}\n" for i in range(900))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", ["no rows"]),
        (b"x,y\n", ["row"]),
        (f"x,y\n{LONG}five,ten\n", ["line 902"]),
        (f"x,y\n{LONG}five\n", ["line 902", "five"]),
        (f"Station,Oslo\nx,y\n{ROWS}", ["--skip-rows"]),
        ("d,y\n21-03-10,1\n21-03-14,2\n21-03-15,3\n", ["%y-%m-%d"]),
        ("d,y\n1/13/45,1\n1/13/55,2\n1/13/60,3\n", ["century"]),
        ("d,y\n2020-01-01,1\n2020-01-05,2\n2020,3\n2020-01-09,3\n", ["line 4", "date"]),
        ('g,x,y\n"a,1,2\nb,2,4\nd 5",4,8\ne,5,9\ne,6,13\nb,7,14\nb,1,1\n', ["line 2", "stray quote"]),
        ("g,x,y\na,<0.5,<0.1\nb,2,5\na,3,6\nb,4,9\n", ["line 2", "<0."]),
        ("x,y\n" + LONG.replace("\n", ",\n") + "1,234,5\n", ["line 902", "no name"]),
        (f"x,y\n{LONG}50%,3\n", ["mixes units", "%"]),
        (f"x;y\n{LONG.replace(',', ';')}1.200;3\n", ["1.200", "--decimal"]),
        (f"dose,y\n{LONG}oops,3\n", ["line 902", "dose", "oops"]),
        (f'n,dose,y\n"a\nb",1,2\n{LONG.replace(",", ",1,")}c,about 4,3\n', ["line 904", "about 4"]),
        (f"x,y\n{LONG}1,2,3\n{LONG}", ["line 902", "3 cells"]),
        (f"x,y\n{LONG}inf,3\n", ["line 902", "inf"]),
        (f'x,y\n{LONG}"1,3\n{LONG}', ["line 902", "quote"]),
        ('g,y\na,1\n"b,2\nc,3\n"d,4\ne,5\n', ["line 3", "quote"]),
        (f"x;y\n{LONG.replace(',', ';')}1,200;3\n", ["1,200", "--decimal"]),
        ("x;y\n1.200;1\n3.400;2\n5;4\n", ["1.200", "--decimal"]),
        ("d,y\n01/02/2024,1\n03/04/2024,2\n", ["--date-format"]),
        ("x,y\n$1,1\n€2,2\n$3,4\n", ["mixes units"]),
        ("x,y\n1,2,5\n2,3,5\n3,4,5\n", ["3 cells"]),
        ("x z y\n1 2 3\n4 5\n6 7 8\n", ["line 3", "NA"]),
        ("x,y\n" + "unknown,1\n" * 900 + "".join(f"{i},1\n" for i in range(30)), ["unknown", "--na"]),
        ("größe,y\n1,2\n".encode("latin-1"), ["--encoding"]),
        ("x,y\n1,2\n".encode("utf-16"), ["--encoding"]),
        (f"x,y\n{LONG}".encode() + b"\xe9,1\n", ["line 902", "--encoding"]),
        ("a,b,y\n1,,2\n,2,3\n3,,4\n", ["b (2)", "--missing impute"]),
    ],
    ids=lambda value: str(value[-1])[:20] if isinstance(value, list) else "",
)
def test_refusals_name_the_cause(cli, small_blocks, text, words):
    small_blocks()
    outcome = cli("fit", *["--exclude", "n"] * (text[:1] == "n"), stdin=text)
    assert outcome.code == 1 and all(word in outcome.err for word in words), outcome.err


@pytest.mark.parametrize(("last", "count"), [("a;1,5", 901), ("Total of all;2700", 900)])
def test_the_end_of_a_long_file(small_blocks, tmp_path, last, count):
    small_blocks()
    (tmp_path / "d.csv").write_text("g;x\n" + "a;1\nb;2\nc;6\n" * 300 + last)
    found = read(tmp_path / "d.csv")["x"]
    assert (len(found), found[-1]) == (count, 1.5 if count == 901 else 6)


@pytest.mark.parametrize("seed", range(60))
def test_clean_tables_with_suggestive_labels_lose_no_row(seed, small_blocks, tmp_path):
    random = np.random.default_rng(seed)
    small_blocks(sample=int(random.choice([400, 10**5])))
    labels = ["Average", "Mean", "All", "Total loss", "None", "Max", "SD", "Good"]
    table = pd.DataFrame({"flag": random.integers(2, size=90), "n": random.integers(9, size=90)})
    table.insert(int(random.integers(3)), "g", random.choice(labels, 90))
    table.to_csv(tmp_path / "d.csv", index=False)
    assert read(tmp_path / "d.csv") == table.to_dict("list")


def test_typed_cells_keep_their_values(tmp_path):
    frame = pd.DataFrame({"t": ["1,5", "2,5", "1,5"], "x": [1.125, 2.375, 3.625], "y": [9, 19, 29]})
    frame.to_excel(tmp_path / "d.xlsx", index=False)
    frame.assign(t=[[1], [2], [1]]).set_index("x").to_parquet(tmp_path / "d.parquet")
    for name, options in (("d.xlsx", {}), ("d.xlsx", {"decimal": ","}), ("d.parquet", {})):
        assert column(regcli.fit(tmp_path / name, "y", features="x", **options), "estimate")[1] == 8


def test_options_settle_what_is_unclear(tmp_path):
    (tmp_path / "d.csv").write_bytes(
        "junk;1;2\nd;x;g\n01/02/2024;1.200;NA\n03/04/2024;-99;é\n".encode("utf-16")
    )
    options = {
        "encoding": "utf-16",
        "skip_rows": 1,
        "decimal": ",",
        "date_format": "%d/%m/%Y",
        "na": ("-99",),
    }
    assert read(tmp_path / "d.csv", **options) == {"d": [19754, 19816], "x": [1200, None], "g": ["NA", "é"]}


def test_a_column_that_starts_late_is_not_lost(cli, small_blocks):
    small_blocks()
    text = "x,late,y\n" + "1,,2\n" * 900 + "".join(f"{i % 3},{i},{2 * i}\n" for i in range(9))
    assert cli("fit", "--json", "--missing", "drop", stdin=text).json["features"] == ["x", "late"]


def test_notices(cli):
    rows = "".join(
        f"{i},note {i},{'Aa'[i % 2]},{-99 if i < 3 else i % 7},{'' if i > 24 else i % 4},{i}\n"
        for i in range(30)
    )
    notices = {
        n["code"]: n["message"]
        for n in cli("fit", "--json", stdin=f"Title\nid,text,g,x,z,y\n{rows}").json["notices"]
    }
    assert set(notices) == {"skipped", "left-out", "rows-dropped", "sentinel", "label-case"}
    assert "12 in the rows kept, 27 in those lost" in notices["rows-dropped"]
    assert (
        "--na=-99" in notices["sentinel"]
        and "'id' (a row index) and 'text' (free text)" in notices["left-out"]
    )


def test_every_source_gives_the_same_fit(tmp_path):
    plain, frame = (
        (SAMPLES / "rentals.csv").read_bytes(),
        pd.read_csv(SAMPLES / "rentals.csv", parse_dates=["day"]),
    )
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        (tmp_path / f"d.csv.{suffix}").write_bytes(module.compress(plain))
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", plain)
    frame.to_parquet(tmp_path / "d.parquet")
    frame.to_excel(tmp_path / "d.xlsx", index=False, startrow=2)
    frame[:99].to_csv(tmp_path / "a.csv", index=False)
    frame[99:].iloc[:, ::-1].to_csv(
        tmp_path / "b.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
    )
    expected = column(regcli.fit(SAMPLES / "rentals.csv"), "estimate")
    for source in (frame, [tmp_path / "a.csv", tmp_path / "b.csv"], *tmp_path.glob("d.*")):
        assert_allclose(column(regcli.fit(source), "estimate"), expected, 1e-11)


@pytest.mark.parametrize("suffix", ["csv.gz", "bz2", "xz", "zip", "xlsx", "parquet"])
def test_a_damaged_container_is_named(tmp_path, suffix):
    (tmp_path / f"d.{suffix}").write_bytes(gzip.compress(LONG.encode())[:-9])
    with pytest.raises(regcli.DataError, match=f"d.{suffix}"):
        regcli.fit(tmp_path / f"d.{suffix}")


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    (tmp_path / "d.xlsx").touch()
    monkeypatch.setitem(__import__("sys").modules, "python_calamine", None)
    with pytest.raises(regcli.DataError, match=r"pip install '\.\[excel\]'"):
        regcli.fit(tmp_path / "d.xlsx")


def test_limits_are_refused(cli, table, monkeypatch):
    assert "--degree" in cli("fit", SAMPLES / "houses.csv", "--degree", 40).err
    with pytest.raises(regcli.DataError, match="'name' has"):
        regcli.fit(pd.DataFrame({"name": map(str, range(6000)), "y": range(6000)}), categorical="name")
    monkeypatch.setattr("regcli.core.limits.LINE_BYTES", 1000)
    assert "MB long" in cli("fit", stdin="x,y\n" + "1" * 10**6).err
    assert codes(regcli.fit(table, "y", features="a")) == []
