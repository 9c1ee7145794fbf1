"""Plots along dates."""

import numpy as np
import pandas as pd
import pytest

import regcli
from regcli.reports.render.image import as_image, draw_on, library


@pytest.fixture
def monthly():
    months = pd.date_range("2020-01-01", periods=24, freq="MS")
    noise = np.random.default_rng(0).normal(size=24)
    return pd.DataFrame({"month": months.astype(str), "sales": 30 * np.arange(24) + noise})


def test_a_slope_along_dates_names_its_unit(monthly, tmp_path):
    model = regcli.fit(monthly)
    model.save(tmp_path / "m.json")
    curve, coefficients = regcli.load(tmp_path / "m.json").report.plots()
    for plot in (model.report.plots()[0], curve):
        assert "* month\nwith month in days since 1970-01-01\n" in plot.caption
    assert coefficients.y.names == ["month per day"]
    assert "Dates count in days from 1970: month." in " ".join(str(model.show(model)).split())


@pytest.mark.parametrize(("date", "tick"), [("9999-12-31", "8000-01-01"), ("0001-01-01", "1000-01-01")])
def test_the_ends_of_the_calendar_are_drawn(monthly, cli, date, tick):
    monthly.loc[23, "month"] = date
    plots = regcli.fit(monthly).report.plots()
    assert as_image(plots, "svg")[0]
    (axes,) = draw_on(library().Figure(), plots).axes
    assert tick in [label.get_text() for label in axes.get_xticklabels()]
    assert tick in cli("fit", stdin=monthly.to_csv(index=False)).out
