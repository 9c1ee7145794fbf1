"""Typed files and tables give the fit of the rows that they hold."""

from compression import zstd
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import column
from pyarrow import parquet

import regcli


@pytest.fixture
def rows(table):
    return table[["g", "a", "count", "y"]].assign(a=table.a.round(6), y=table.y.round(6))


def assert_same_fit(data, expected, **options):
    model = regcli.fit(data, **options)
    reference = regcli.fit(expected, **options)
    assert list(model.coefficients.term) == list(reference.coefficients.term)
    assert column(model, "estimate") == pytest.approx(column(reference, "estimate"), rel=1e-9)


WRITERS = {
    "t.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "t.ndjson.gz": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "t.feather": lambda rows, path: rows.to_feather(path),
    "t.arrow": lambda rows, path: pl.from_pandas(rows).write_ipc(path),
    "t.dta": lambda rows, path: rows.to_stata(path, write_index=False),
    "t.csv.zst": lambda rows, path: path.write_bytes(zstd.compress(rows.to_csv(index=False).encode())),
    "t.parquet": lambda rows, path: pl.from_pandas(rows).write_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_form(rows, tmp_path, name):
    WRITERS[name](rows, tmp_path / name)
    assert_same_fit(tmp_path / name, rows)


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_cut_short_is_refused(rows, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](rows, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    with pytest.raises(regcli.DataError, match=name):
        regcli.fit(path)


def test_json_lines_from_a_pipe_are_fitted_and_predicted(cli, rows):
    text = rows.to_json(orient="records", lines=True)
    assert cli("fit", "-o", "m.json", stdin=text).code == 0
    predicted = cli("predict", "m.json", stdin=text).frame
    pd.testing.assert_frame_equal(predicted[rows.columns], rows)
    assert predicted.prediction.to_numpy() == pytest.approx(
        regcli.fit(rows).predict(rows).prediction.to_numpy()
    )


def folder_of(tmp_path, *frames):
    (tmp_path / "rows").mkdir()
    for number, frame in enumerate(frames):
        frame.to_parquet(tmp_path / "rows" / f"{number}.parquet", index=False)
    return tmp_path / "rows"


MOMENTS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(150) * 24 + np.arange(150) // 50 * 7, "h")


@pytest.mark.parametrize(
    ("values", "retype_first"),
    [
        (np.arange(150) + (np.arange(150) >= 50) * 0.25, lambda values: values.astype("int8")),
        (np.where(np.arange(150) < 50, np.nan, np.arange(150)), lambda values: [None] * 50),
        (MOMENTS, lambda values: values.dt.date),
    ],
)
def test_a_folders_later_files_keep_their_own_types(rows, tmp_path, values, retype_first):
    rows = rows.assign(a=values)
    first = rows[:50].assign(a=retype_first(rows.a[:50]))
    assert_same_fit(folder_of(tmp_path, first, rows[50:]), rows)


def test_a_column_of_two_kinds_is_refused_only_if_it_is_used(rows, tmp_path):
    folder = folder_of(tmp_path, rows[:50].assign(count=lambda first: first["count"] > 2), rows[50:])
    with pytest.raises(
        regcli.DataError, match=r"'count' holds true and false in .*0\.parquet and numbers in"
    ):
        regcli.fit(folder)
    assert_same_fit(folder, rows, exclude="count")


def test_a_folder_that_polars_partitioned(rows, tmp_path):
    pl.from_pandas(rows).write_parquet(tmp_path / "rows", partition_by="g")
    assert_same_fit(tmp_path / "rows", rows)


def test_a_delta_table_is_refused_by_name(rows, tmp_path):
    folder = folder_of(tmp_path, rows)
    (folder / "_delta_log").mkdir()
    with pytest.raises(regcli.UsageError, match="a Delta table"):
        regcli.fit(folder)


def test_long_decimal_codes_stay_distinct(table, tmp_path):
    plots = pa.array([Decimal(10**20 + site) for site in table.site.tolist()], pa.decimal128(38, 0))
    parquet.write_table(pa.table({"site": plots, "a": table.a, "y": table.y}), tmp_path / "t.parquet")
    assert_same_fit(tmp_path / "t.parquet", table, formula="y ~ a | site")


@pytest.mark.parametrize("index_name", [None, "id"])
def test_an_arrow_tables_pandas_index_is_neither_target_nor_feature(rows, index_name):
    chosen = rows[rows.a > -1].rename_axis(index_name)
    assert_same_fit(pa.Table.from_pandas(chosen), chosen)


@pytest.mark.parametrize("labels", [["low", "mid", "high"], [3, 2, 1]])
@pytest.mark.parametrize("convert", [lambda frame: frame, pa.Table.from_pandas])
def test_an_ordered_target_keeps_its_order(rows, labels, convert):
    graded = rows.assign(y=pd.qcut(rows.y, 3, labels=labels))
    model = regcli.fit(convert(graded), "y", method="ordinal")
    by_rank = regcli.fit(graded.assign(y=graded.y.cat.codes), "y", method="ordinal")
    assert column(model, "estimate") == pytest.approx(column(by_rank, "estimate"))


def test_an_ordered_features_lowest_level_is_its_reference(rows):
    rows = rows.assign(g=pd.Categorical(rows.g, ["unused", "r", "p", "q"], ordered=True))
    assert list(regcli.fit(rows, features="g").coefficients.term[1:]) == ["g[p]", "g[q]"]
    assert list(regcli.fit(rows, features="g", reference="g=q").coefficients.term[1:]) == ["g[r]", "g[p]"]


def test_predict_spells_typed_cells_as_pandas_does(cli, rows, tmp_path):
    rows = rows[:20].assign(
        flag=rows.a[:20] > 0,
        single=rows.a[:20].astype("float32"),
        moment=MOMENTS[-20:],
        zoned=MOMENTS[:20].tz_localize("Europe/Oslo"),
        note=['a, "b"', None] * 10,
    )
    rows.to_parquet(tmp_path / "t.parquet")
    cli("fit", "t.parquet", "-y", "y", "-x", "a", "-o", "m.json")
    echoed = [line.rpartition(",")[0] for line in cli("predict", "m.json", "t.parquet").out.splitlines()]
    assert echoed == rows.to_csv(index=False).splitlines()
