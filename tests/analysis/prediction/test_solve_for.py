"""Inverse prediction, against algebra and Fieller's interval."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import regcli


@pytest.mark.parametrize("interval", ["prediction", "confidence"])
def test_a_calibration_has_fiellers_interval(table, interval):
    peer = smf.ols("y ~ a", table).fit()
    (intercept, slope) = peer.params
    covariance = peer.cov_params().to_numpy()
    t_squared = stats.t.isf(0.025, peer.df_resid) ** 2
    gap = intercept - 11
    noise = peer.scale * (interval == "prediction")
    variance = np.array([covariance[1, 1], 2 * covariance[0, 1], covariance[0, 0] + noise])
    ends = np.sort(np.roots([slope**2, 2 * slope * gap, gap**2] - t_squared * variance))
    solved = regcli.fit(table, formula="y ~ a").predict(at={"y": 11}, solve_for="a", interval=interval)
    assert_allclose(solved.iloc[0], [11, -gap / slope, *ends])


def test_solving_for_a_dose_a_logarithm_and_a_file(cli, table):
    model = regcli.fit(table, formula="event ~ a + g")
    values = model.coefficients.estimate
    solved = model.predict(at="event=0.5,g=q", solve_for="a")
    assert solved.prediction[0] == pytest.approx(-(values[0] + values[2]) / values[1])
    model = regcli.fit(table, formula="log(y) ~ log(size)")
    wanted = pd.DataFrame({"y": [*model.predict(table[:2]).prediction, 99, np.nan]})
    solved = model.predict(wanted, solve_for="size")
    assert_allclose(solved.prediction, [*table["size"][:2], np.nan, np.nan])
    assert "2 of 4 rows" in solved.attrs["notices"][0]["message"]
    unbounded = regcli.fit(table, formula="y ~ w")
    y = unbounded.predict(table).prediction[0]
    assert unbounded.predict(at={"y": y}, solve_for="w", interval="prediction").lower.isna().all()


def test_a_calibration_reads_back_its_end_standards():
    standards = pd.DataFrame({"conc": [2, 4, 6, 8, 10, 12], "area": [0.9, 2.1, 3.1, 4.0, 4.9, 6.1]})
    slope, intercept = np.polyfit(standards.conc, standards.area, 1)
    read = regcli.fit(standards).predict(standards, solve_for="conc")
    assert_allclose(read.prediction, (standards.area - intercept) / slope)
    assert read.prediction[0] < 2 and read.prediction[5] > 12
    assert "training range" in read.attrs["notices"][0]["message"]


def test_a_saturating_calibration_is_followed_only_as_far_as_its_standards():
    standards = pd.DataFrame({"x": [0.02, 0.06, 0.11, 0.22, 0.56, 1.1], "y": [61, 102, 131, 155, 190, 204]})
    model = regcli.fit(standards, curve="michaelis-menten")
    vmax, km = model.coefficients.estimate
    read = model.predict(pd.DataFrame({"y": [204, 206, 500]}), solve_for="x")
    assert_allclose(read.prediction, [km * 204 / (vmax - 204), np.nan, np.nan])


@pytest.mark.parametrize(
    ("y", "words"), [(1, "Several values of a"), (-5, "No a in or near the training range")]
)
def test_no_single_solution(table, y, words):
    with pytest.raises(regcli.DataError, match=words):
        regcli.fit(table.assign(y=table.a**2), formula="y ~ a^2").predict(at={"y": y}, solve_for="a")
