"""The conversions that avoid pandas, against pyarrow's own."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from conftest import SAMPLES

from regcli.tables import arrow

SLICES = [slice(0, None), slice(3, None), slice(11, 30), slice(5, 5)]


def with_nulls(values, seed=0):
    is_null = np.random.default_rng(seed).random(len(values)) < 0.3
    return [None if null else value for value, null in zip(values, is_null, strict=True)]


@pytest.mark.parametrize("rows", SLICES)
@pytest.mark.parametrize("kind", ["float64", "float32", "int8", "int64", "uint16", "uint64"])
def test_numbers_of_any_slice(kind, rows):
    array = pa.array(with_nulls(range(40)), kind)[rows]
    np.testing.assert_array_equal(
        arrow.to_floats(array), array.cast("float64").to_numpy(zero_copy_only=False)
    )


@pytest.mark.parametrize("rows", SLICES)
def test_truths_of_any_slice(rows):
    array = pa.array(with_nulls([number % 3 == 0 for number in range(40)]))[rows]
    assert arrow.to_mask(array).tolist() == [bool(value) for value in array.to_pylist()]


@pytest.mark.parametrize("rows", SLICES)
@pytest.mark.parametrize("is_encoded", [False, True])
def test_only_the_values_that_occur_are_distinct(is_encoded, rows):
    array = pa.array(with_nulls([f"é{number // 3}" for number in range(40)]), arrow.TEXT)
    array = (array.dictionary_encode() if is_encoded else array)[rows]
    codes, values = arrow.distinct(array)
    assert [None if code < 0 else values[code].as_py() for code in codes] == array.to_pylist()
    assert len(values) == len(set(array.to_pylist()) - {None})


def test_floats_are_spelt_exactly():
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    texts = arrow.floats_as_text(np.append(values, np.nan)).to_pylist()
    assert list(map(float, texts[:-1])) == values.tolist()
    assert texts[-1] == ""


COMMANDS = """
import sys
from regcli.cli.main import run
houses, firms, rentals, parquet = sys.argv[1:]
for command in [
    ["fit", houses, "-o", "m.json"], ["predict", "m.json", houses], ["predict", "m.json", houses, "--json"],
    ["predict", "m.json", "--at", "area=1,rooms=2,age=3,distance=4,region=east"], ["score", "m.json", houses],
    ["explain", "m.json", houses], ["show", "m.json"], ["anova", "m.json"], ["cv", houses, "-m", "ridge"],
    ["corr", houses], ["describe", rentals], ["fit", rentals, "--where", "weather == 'clear'", "-x", "day"],
    ["fit", firms, "-f", "sales ~ ads | firm + year"], ["select", houses], ["fit", houses, "--by", "region"],
    ["fit", parquet, "-o", "p.json"], ["predict", "p.json", parquet],
]:
    assert run(command) == 0, command
    assert "pandas" not in sys.modules, command
"""


def test_no_plain_command_loads_pandas(table, tmp_path):
    dated = table[["a", "g", "y"]].assign(
        day=np.datetime64("2024-01-01", "s") + (np.arange(len(table)) ** 3).astype("m8[s]")
    )
    dated[["a", "g", "day", "y"]].to_parquet(tmp_path / "t.parquet")
    files = [SAMPLES / f"{name}.csv" for name in ("houses", "firms", "rentals")]
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, *files, "t.parquet"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
