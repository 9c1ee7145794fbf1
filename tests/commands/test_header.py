"""A model remembers the columns of its training table, even those that it does not use."""

import pickle

import numpy as np
import pytest
from conftest import in_sqlite

import regcli


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x1 + x2"},
        {"features": "x1"},
        {"curve": "y ~ k*x1 + m"},
        {"features": "x1", "by": "x3"},
    ],
)
def test_a_wider_array_is_refused_however_the_features_were_chosen(table, options):
    x = np.c_[table.a, table.b, table.site % 2]
    model = pickle.loads(pickle.dumps(regcli.fit(x, table.y.to_numpy(), **options)))
    assert model.predict(x).prediction.notna().all()
    with pytest.raises(regcli.UsageError, match="has 4 columns, and the model was fitted to 3"):
        model.predict(np.c_[np.ones(len(x)), x])


def test_sql_avoids_the_name_of_an_unused_column(table):
    table["prediction"] = 0
    query = regcli.fit(table, "y", features="a").export("sql")
    assert in_sqlite(query, table).columns[-1] == "prediction_1"
