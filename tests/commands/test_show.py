"""Models side by side."""

from numpy.testing import assert_allclose

import regcli


def test_an_interaction_has_one_row_however_it_is_ordered(table):
    first = regcli.fit(table, formula="y ~ a * g * w")
    shown = first.show(regcli.fit(table, formula="y ~ w * g * a"))
    estimates = shown.table.query("statistic == 'estimate'")
    assert list(estimates.term) == list(first.coefficients.term)
    assert_allclose(estimates["model 2"].astype(float), first.coefficients.estimate, rtol=1e-8)
    labels = {name.split()[0] for name in shown.report.plots()[0].y.names}
    assert labels == set(first.coefficients.term[1:])
