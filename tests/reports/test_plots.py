"""What plots show."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import SAMPLES
from numpy.testing import assert_allclose

import regcli


def of_kind(plot, kind):
    return [series for series in plot.series if series.kind == kind]


def intervals_in(plot):
    """Return the ends of a coefficient plot's bars, as (coefficients, 2). A gap follows each bar."""
    (bars,) = of_kind(plot, "bars")
    return np.reshape(bars.x, (-1, 3))[:, :2]


def saved_plots(model, folder):
    model.save(folder / "m.json")
    return regcli.load(folder / "m.json").report.plots()


@pytest.mark.parametrize("weights", ["1/sd^2", "w"])
def test_the_band_is_statsmodels_and_the_bars_are_the_errors(weights):
    rows = pd.read_csv(SAMPLES / "decay.csv")
    rows["w"] = 3 / rows.sd**2
    reference = smf.wls("signal ~ minutes", rows, weights=rows.w).fit()
    (plot,) = regcli.fit(rows, "signal", features="minutes", weights=weights, level=0.9).report.plots()

    (line,) = of_kind(plot, "line")
    band = reference.get_prediction(pd.DataFrame({"minutes": line.x})).conf_int(alpha=0.1)
    assert_allclose(line.band, band.T)

    (bars,) = of_kind(plot, "bars")
    errors = np.sqrt(reference.scale / rows.w) if weights == "w" else rows.sd
    assert_allclose(np.array(bars.y[1::3]) - rows.signal, errors)
    assert "signal = " in plot.caption
    assert "90% confidence" in plot.caption


def test_a_log_log_fit_is_straight_on_log_axes(table):
    (plot,) = regcli.fit(table, formula="log(size) ~ log(b)").report.plots()
    (line,) = of_kind(plot, "line")
    assert plot.x.log
    assert plot.y.log
    assert_allclose(np.diff(np.log([line.x, line.y]), 2), 0, atol=1e-12)


def test_a_plain_fit_has_plain_axes(table):
    (plot,) = regcli.fit(table, formula="size ~ b").report.plots()
    assert not plot.x.log
    assert not plot.y.log


@pytest.mark.parametrize("options", [{"target": "y", "features": "a", "by": "g"}, {"formula": "y ~ a * g"}])
def test_each_group_has_its_points_and_its_line_in_one_colour(table, options):
    (plot,) = regcli.fit(table, **options).report.plots()
    for points, line in zip(of_kind(plot, "points"), of_kind(plot, "line"), strict=True):
        group = table[table.g == line.label]
        assert points.colour == line.colour == "pqr".index(line.label)
        assert points.y == list(group.y)
        assert_allclose(line.y, np.polyval(np.polyfit(group.a, group.y, 1), line.x))


def test_show_draws_the_intervals(table, tmp_path):
    model = regcli.fit(table, "event", features="a,g")
    slopes = model.coefficients[1:]
    (plot,) = saved_plots(model, tmp_path)
    assert list(plot.y.names) == list(slopes.term)
    assert plot.x.log
    assert_allclose(of_kind(plot, "points")[0].x, slopes.ratio)
    assert_allclose(intervals_in(plot), slopes[["ratio_low", "ratio_high"]])


@pytest.mark.parametrize(("target", "label"), [("y", "a × "), ("event", "a per ")])
def test_a_coefficient_in_small_units_is_drawn_as_in_larger_ones(table, target, label):
    usual = regcli.fit(table, target, features="a,g").show().report.plots()[-1]
    small = regcli.fit(table.assign(a=table.a * 1000), target, features="a,g").show().report.plots()[-1]
    place = next(place for place, name in enumerate(small.y.names) if name.startswith(label))
    factor = float(small.y.names[place].split()[-1])
    drawn = intervals_in(small)[place]
    expected = intervals_in(usual)[place]
    if small.x.log:
        drawn = np.log(drawn)
        expected = np.log(expected)
    assert_allclose(drawn, expected * factor / 1000, rtol=1e-6)


def test_a_slope_along_dates_names_its_unit(tmp_path):
    months = pd.date_range("2020-01-01", periods=24, freq="MS").astype(str)
    sales = 30 * np.arange(24) + np.random.default_rng(0).normal(size=24)
    model = regcli.fit(pd.DataFrame({"month": months, "sales": sales}))
    curve, coefficients = saved_plots(model, tmp_path)
    for plot in (model.report.plots()[0], curve):
        assert "* month\nwith month in days since 1970-01-01\n" in plot.caption
    assert coefficients.y.names == ["month per day"]
    assert "Dates count in days from 1970: month." in " ".join(str(model.show(model)).split())


def test_paths_cross_true_contours():
    rows = pd.read_csv(SAMPLES / "flowers.csv")
    x = np.column_stack([np.ones(len(rows)), rows.temperature])
    y = rows.flowers.to_numpy()
    model = regcli.fit(rows, solver="gd", no_standardize=True, learning_rate=0.001, max_iter=3)
    plot = model.report.plots()[-1]

    visited = [np.zeros(2)]
    for _ in range(3):
        gradient = (x @ visited[-1] - y) @ x / len(rows)
        visited.append(visited[-1] - 0.001 * gradient)
    (path,) = of_kind(plot, "line")
    assert_allclose(np.column_stack([path.x, path.y]), visited)

    contours = of_kind(plot, "guide")
    losses = [np.square(y[:, None] - x @ [contour.x, contour.y]).sum(axis=0) for contour in contours]
    assert_allclose(np.ptp(losses, axis=1), 0, atol=1e-6)
    assert losses[-1][0] == pytest.approx(y @ y)  # the outermost passes through the start


def test_a_sweep_shows_the_test_rows():
    sweep = regcli.poly_sweep(SAMPLES / "cubic.csv", degrees="1,2,3", test=SAMPLES / "cubic_test.csv")
    test_points = of_kind(sweep.report.plots()[1], "points")[1]
    assert test_points.y == list(pd.read_csv(SAMPLES / "cubic_test.csv").y)


def test_corr_draws_the_target_against_each_column():
    rows = pd.read_csv(SAMPLES / "shapes.csv")
    panels = regcli.corr(rows, "y", method="mi").report.plots()
    assert [plot.x.label.split()[0] for plot in panels] == ["bend", "line", "noise"]
    assert panels[0].series[0].x == list(rows.bend)


def test_corr_with_no_target_draws_its_matrix():
    rows = pd.read_csv(SAMPLES / "shapes.csv")
    assert_allclose(regcli.corr(rows).report.plots()[0].heat, rows.corr())


def test_plots_leave_out_what_tells_nothing(table):
    def titles(**options):
        return [plot.title for plot in regcli.fit(table, features="a,b", **options).report.plots()]

    assert titles(target="event", diagnose=True) == ["ROC curve", "Residuals against fitted"]
    assert titles(target="event", solver="newton") == ["ROC curve", "Loss"]
    assert titles(target="y", diagnose=True)[-1] == "Normal Q-Q"
