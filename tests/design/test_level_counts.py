"""Very many labels, counted and numbered across blocks."""

import numpy as np
import pandas as pd
import pytest
from conftest import column

import regcli


@pytest.mark.parametrize("spelling", ["W-{}", "é {} ", "0{}"])
def test_labels_absorb_as_their_numbers_do(tmp_path, small_blocks, spelling):
    small_blocks(block=9000)
    random = np.random.default_rng(0)
    worker = random.integers(1500, size=12_000)
    x = random.normal(size=len(worker)) + np.sin(worker)
    numbered = pd.DataFrame({"worker": worker, "x": x, "y": x + np.cos(worker) + random.normal(size=len(x))})
    labelled = numbered.assign(worker=[spelling.format(number) for number in worker])
    labelled.to_csv(tmp_path / "t.csv", index=False)
    expected = regcli.fit(numbered, formula="y ~ x | worker")
    model = regcli.fit(tmp_path / "t.csv", formula="y ~ x | worker")
    for figure in ("estimate", "std_error"):
        assert column(model, figure) == pytest.approx(column(expected, figure), rel=1e-10)
    predictions = model.predict(tmp_path / "t.csv").prediction.to_numpy()
    assert predictions == pytest.approx(expected.predict(numbered).prediction.to_numpy(), nan_ok=True)
    described = regcli.describe(tmp_path / "t.csv", categorical="worker").to_dict()
    assert described["columns"][0]["distinct"] == len(set(worker.tolist()))
