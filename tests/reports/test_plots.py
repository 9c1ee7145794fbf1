"""What plots show, and that the terminal and image files can draw anything."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import SAMPLES, make_table
from matplotlib import pyplot
from numpy.testing import assert_allclose

import regcli
from regcli.core.plot import Axis, Plot, Series
from regcli.reports.render.charts import Charts
from regcli.reports.render.placing import visible_runs

PIPED = Charts(80, coloured=False, ascii_only=False)
BRAILLE = re.compile("[\u2801-\u28ff]")


def of_kind(plot, kind):
    return [series for series in plot.series if series.kind == kind]


def dots(text):
    """Each raised dot, by its line, its column and its place in the cell."""
    cells = (
        (n, cell.start(), ord(cell[0]))
        for n, line in enumerate(text.split("\n"))
        for cell in BRAILLE.finditer(line)
    )
    return {(line, column, bit) for line, column, code in cells for bit in range(8) if code >> bit & 1}


@pytest.mark.parametrize(
    "points", [[], [1.0], [float("nan"), 0.0, float("inf")], [1e-320, 1e299], [1e15, 1e15 + 1]]
)
@pytest.mark.parametrize("log", [False, True])
def test_any_points_can_be_drawn(points, log):
    series = [Series(points, points), Series(points, points, "a", "line")]
    drawn = PIPED.draw(Plot("t", Axis("x", log, not log), Axis("y", log), series))
    assert ("┤" in drawn) == any(0 < point < 1e300 or (point == 0 and not log) for point in points)


def test_lines_hide_no_point_and_have_letters():
    x, y = np.random.default_rng(0).uniform(size=(2, 400)).tolist()
    axes, cloud = (Axis("x", limits=(0, 1)), Axis("y", limits=(0, 1))), Series(x, y)
    line = Series([0, 1], [-1e9, 1e9], "steep", "line")
    alone, crossed = (dots(PIPED.draw(Plot("", *axes, own))) for own in ([cloud], [cloud, line]))
    assert alone < crossed
    two = PIPED.draw(Plot("", *axes, [line, Series([0, 1], [0, 1], "gentle", "line")]))
    assert "A steep   B gentle" in two and two.count("A") == two.count("B") == 2 and "*" not in two


def test_a_line_is_cut_at_the_edges_and_at_gaps():
    points = np.array([[0, 0.5], [0.5, 1.5], [1, 0.5], [np.nan, np.nan], [0, 0], [1, 0]])
    expected = [[[0, 0.5], [0.25, 1]], [[0.75, 1], [1, 0.5]], [[0, 0], [1, 0]]]
    assert_allclose(list(visible_runs(points)), expected)


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.svg", b"<?xml"), ("p.PDF", b"%PDF")])
def test_plot_files(cli, tmp_path, name, start):
    outcome = cli(
        "fit", "--plot-file", name, "--title", "$\\bad{$", stdin="$a^{$,y\n1,2\n2,4.1\n3,5.9\n5,10\n"
    )
    assert (tmp_path / name).read_bytes().startswith(start) and "$\\bad{$" in outcome.out


def test_the_band_is_statsmodels_and_the_bars_are_the_errors():
    rows = pd.read_csv(SAMPLES / "decay.csv").assign(w=lambda own: 3 / own.sd**2)
    theirs = smf.wls("signal ~ minutes", rows, weights=rows.w).fit()
    for weights, errors in (("1/sd^2", rows.sd), ("w", np.sqrt(theirs.scale / rows.w))):
        (plot,) = regcli.fit(rows, "signal", features="minutes", weights=weights, level=0.9).report.plots()
        (line,), (bars,) = of_kind(plot, "line"), of_kind(plot, "bars")
        assert_allclose(
            line.band, theirs.get_prediction(pd.DataFrame({"minutes": line.x})).conf_int(alpha=0.1).T
        )
        assert_allclose(np.array(bars.y[1::3]) - rows.signal, errors)
        assert "signal = " in plot.caption and "90% confidence" in plot.caption


def test_a_log_log_fit_is_straight_on_log_axes(table):
    (plot,) = regcli.fit(table, formula="log(size) ~ log(b)").report.plots()
    (line,) = of_kind(plot, "line")
    assert plot.x.log and plot.y.log
    assert_allclose(np.diff(np.log([line.x, line.y]), 2), 0, atol=1e-12)
    (plain,) = regcli.fit(table, formula="size ~ b").report.plots()
    assert not plain.x.log and not plain.y.log


@pytest.mark.parametrize("options", [{"features": "a", "by": "g"}, {"formula": "y ~ a * g"}])
def test_each_group_has_its_points_and_its_line_in_one_colour(table, options):
    (plot,) = regcli.fit(table, None if "formula" in options else "y", **options).report.plots()
    for points, line in zip(of_kind(plot, "points"), of_kind(plot, "line"), strict=True):
        own = table[table.g == line.label]
        assert points.colour == line.colour == "pqr".index(line.label) and points.y == list(own.y)
        assert_allclose(line.y, np.polyval(np.polyfit(own.a, own.y, 1), line.x))


def test_show_draws_the_intervals(table, tmp_path):
    model = regcli.fit(table, "event", features="a,g")
    model.save(tmp_path / "m.json")
    (plot,), rows = regcli.load(tmp_path / "m.json").report.plots(), model.coefficients[1:]
    assert list(plot.y.names) == list(rows.term) and plot.x.log
    assert_allclose(of_kind(plot, "points")[0].x, rows.ratio)
    assert_allclose(np.reshape(of_kind(plot, "bars")[0].x, (-1, 3))[:, :2], rows[["ratio_low", "ratio_high"]])


def test_paths_cross_true_contours():
    rows = pd.read_csv(SAMPLES / "flowers.csv")
    model = regcli.fit(rows, solver="gd", no_standardize=True, learning_rate=0.001, max_iter=3)
    plot, x = model.report.plots()[-1], np.column_stack([np.ones(6), rows.temperature])
    steps = [np.zeros(2)]
    for _ in range(3):
        steps.append(steps[-1] + 0.001 * (rows.flowers - x @ steps[-1]) @ x / 6)
    (path,) = of_kind(plot, "line")
    assert_allclose(np.column_stack([path.x, path.y]), steps)
    losses = [
        np.square(rows.flowers.to_numpy()[:, None] - x @ [own.x, own.y]).sum(0)
        for own in of_kind(plot, "guide")
    ]
    assert_allclose(np.ptp(losses, axis=1), 0, atol=1e-6)
    assert losses[-1][0] == pytest.approx(rows.flowers @ rows.flowers)


def test_a_sweep_shows_the_test_rows_and_whole_degrees():
    result = regcli.poly_sweep(SAMPLES / "cubic.csv", degrees="1,2,3", test=SAMPLES / "cubic_test.csv")
    assert of_kind(result.report.plots()[1], "points")[1].y == list(pd.read_csv(SAMPLES / "cubic_test.csv").y)
    figure = result.plot(title="Mine", xlabel="order")
    axes = figure.axes[0]
    assert (axes.get_title("left"), axes.get_xlabel()) == ("Mine", "order") and not (
        axes.get_xticks() % 1
    ).any()
    pyplot.close(figure)


def test_corr_draws_the_target_against_each_column():
    rows = pd.read_csv(SAMPLES / "shapes.csv")
    panels = regcli.corr(rows, "y", method="mi").report.plots()
    assert [plot.x.label.split()[0] for plot in panels] == ["bend", "line", "noise"]
    assert panels[0].series[0].x == list(rows.bend)
    assert_allclose(regcli.corr(rows).report.plots()[0].heat, rows.corr())


def test_plots_leave_out_what_tells_nothing():
    def titles(**options):
        return [plot.title for plot in regcli.fit(make_table(), features="a,b", **options).report.plots()]

    assert titles(target="event", diagnose=True) == ["ROC curve", "Residuals against fitted"]
    assert titles(target="event", solver="newton") == ["ROC curve", "Loss"]
    assert titles(target="y", diagnose=True)[-1] == "Normal Q-Q"


def test_an_image_whose_font_lacks_a_character_says_so(cli, tmp_path):
    for label, is_lacking in (("größe", False), ("面積", True)):
        run = cli("fit", SAMPLES / "flowers.csv", "--plot-file", tmp_path / "p.png", "--xlabel", label)
        assert ("lacks some of its characters" in run.err) == is_lacking


@pytest.mark.parametrize(("target", "label"), [("y", "a × "), ("event", "a per ")])
def test_a_coefficient_in_small_units_is_drawn_as_in_larger_ones(table, target, label):
    usual, small = (
        regcli.fit(table.assign(a=table.a * unit), target, features="a,g").show().report.plots()[-1]
        for unit in (1, 1000)
    )
    place = next(n for n, name in enumerate(small.y.names) if name.startswith(label))
    factor = float(small.y.names[place].split()[-1])
    drawn, expected = (np.reshape(of_kind(plot, "bars")[0].x, (-1, 3))[place, :2] for plot in (small, usual))
    if small.x.log:
        drawn, expected = np.log(drawn), np.log(expected)
    assert_allclose(drawn, expected * factor / 1000, rtol=1e-6)
