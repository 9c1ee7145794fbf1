"""The rows give one result, however they are cut, held or replayed."""

import gc
import os
import tracemalloc

import pandas as pd
import pytest
from conftest import FEATURES, make_table
from numpy.testing import assert_allclose

import regcli
from regcli.design.training.rows import ParsedRows


@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"method": "lasso"}, {"weights": "w", "se": "hac"}])
def test_results_do_not_depend_on_blocks_threads_or_pipes(cli, small_blocks, monkeypatch, options):
    text = make_table(400).sort_values("g", ascending=False).to_csv(index=False)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]

    def figures():
        result = cli("fit", "-y", "y", "-x", FEATURES, *flags, "--json", stdin=text).json
        return pd.DataFrame(result["coefficients"])[["estimate", "std_error"]].astype(float)

    whole = figures()
    small_blocks()
    assert_allclose(figures(), whole, rtol=1e-9)
    monkeypatch.setattr("regcli.numerics.parallel.WORKERS", 1)
    assert_allclose(figures(), whole, rtol=1e-9)


def test_blocks_are_freed_without_the_garbage_collector():
    frame = make_table(20_000)
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        model = regcli.fit(frame, "y", features=FEATURES, degree=3, solver="qr", se="hc1")
        held = tracemalloc.get_traced_memory()[0]
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] < 500_000
        assert model["n"] == len(frame)
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
def test_a_file_that_changes_between_passes_is_an_error(table, tmp_path, monkeypatch, suffix):
    path = tmp_path / f"d{suffix}"
    reduce = ParsedRows.reduce

    def save(frame):
        if suffix == ".parquet":
            frame.to_parquet(path)
        else:
            frame.to_csv(path, index=False)

    def reduce_and_rewrite(*arguments):
        result = reduce(*arguments)
        save(table[::-1])
        os.utime(path, (0, 0))
        return result

    save(table)
    monkeypatch.setattr("regcli.design.training.rows.SPECULATIVE_BYTES", 0)
    monkeypatch.setattr(ParsedRows, "reduce", reduce_and_rewrite)
    with pytest.raises(regcli.DataError, match="changed while"):
        regcli.fit(path, "y", features=FEATURES)


@pytest.mark.parametrize("shelf_bytes", [1, 6000, 1 << 20])
def test_groups_get_their_rows_however_they_are_shelved(monkeypatch, small_blocks, tmp_path, shelf_bytes):
    frame = make_table(400)[["a", "b"]].assign(shop=[*"ssssstuvw", None] * 40)
    frame.to_csv(tmp_path / "shops.csv", index=False)
    small_blocks()
    monkeypatch.setattr("regcli.design.training.rows._SHELF_BYTES", shelf_bytes)
    monkeypatch.setattr("regcli.design.training.rows._SHELVED_RUN_BYTES", 2000)
    monkeypatch.setattr("regcli.design.training.rows.MEMORY_BYTES", 5000)
    described = regcli.describe(tmp_path / "shops.csv", by="shop", features="a").table
    expected = frame.groupby("shop").a.agg(["mean", "std", "min", "max", "nunique"])
    assert_allclose(described[["mean", "sd", "min", "max", "distinct"]], expected)
