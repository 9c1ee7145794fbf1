"""A model refitted to other rows keeps its options."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, make_table

import regcli


def test_like_retrains_with_the_same_columns(table):
    old = table[["a", "b", "g", "y"]]
    new = make_table(seed=1)
    model = regcli.fit(old, method="ridge", log_target=True, k=3)
    expected = regcli.fit(new, "y", features="a,b,g", method="ridge", log_target=True, k=3)
    assert model.refit(new).to_dict() == expected.to_dict() != model.to_dict()
    line = model.refit(new, method="ols", exclude="b")
    assert line.to_dict() == regcli.fit(new, formula="log(y) ~ a + g").to_dict()
    assert list(model.refit(new, formula="y ~ c")["features"]) == ["c"]
    clustered = regcli.fit(table, formula="y ~ a + g", cluster="site", reference="g=r", weights="w")
    plain = clustered.refit(new, se="classical", weights="", formula="y ~ a")
    assert plain.to_dict() == regcli.fit(new, formula="y ~ a").to_dict()
    with pytest.raises(regcli.UsageError, match="formula uses 'g'"):
        clustered.refit(new, exclude="g")
    chosen = regcli.select(table, formula="y ~ a * w + site", criterion="bic")
    assert chosen.model.refit(new).anova().table.term.tolist() == chosen["terms"] == ["a"]


@pytest.mark.parametrize("name", ["ols_cluster", "knn_classes", "ols_formula", "ols_by"])
def test_like_reads_an_early_models_options(name):
    model = regcli.load(ROOT / "tests/saved_models/v1" / f"{name}.json")
    rows = pd.concat([pd.read_csv(ROOT / "tests/saved_models/rows.csv")] * 5, ignore_index=True)
    again = model.refit(rows.assign(y=rows.y + np.arange(30) / 100, a=rows.a + np.arange(30) / 100))
    assert [again[field] for field in ("method", "target", "features")] == [
        model[field] for field in ("method", "target", "features")
    ]
