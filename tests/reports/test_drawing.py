"""The terminal and image files can draw any plot."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES
from matplotlib import pyplot
from numpy.testing import assert_allclose

import regcli
from regcli.core.plot import Axis, Plot, Series
from regcli.reports.render.charts import Charts
from regcli.reports.render.image import as_image, draw_on, library
from regcli.reports.render.placing import visible_runs

PIPED = Charts(80, coloured=False, ascii_only=False)
BRAILLE = re.compile("[\u2801-\u28ff]")
STEEP_LINE = Series([0, 1], [-1e9, 1e9], "steep", "line")


def drawn_in_the_unit_square(*series):
    return PIPED.draw(Plot("", Axis("x", limits=(0, 1)), Axis("y", limits=(0, 1)), series))


def raised_dots(text):
    """Return each raised Braille dot, by its line, its column and its place in the cell."""
    dots = set()
    for number, line in enumerate(text.split("\n")):
        for cell in BRAILLE.finditer(line):
            dots |= {(number, cell.start(), bit) for bit in range(8) if ord(cell[0]) & (1 << bit)}
    return dots


@pytest.mark.parametrize("points", [[], [1.0], [math.nan, 0.0, math.inf], [1e-320, 1e299], [1e15, 1e15 + 1]])
@pytest.mark.parametrize("log", [False, True])
def test_any_points_can_be_drawn(points, log):
    series = [Series(points, points), Series(points, points, "a", "line")]
    text = PIPED.draw(Plot("t", Axis("x", log=log, dates=not log), Axis("y", log=log), series))
    has_a_visible_point = any(math.isfinite(point) and (point > 0 or not log) for point in points)
    assert ("┤" in text) == has_a_visible_point


def test_a_line_hides_no_point():
    x, y = np.random.default_rng(0).uniform(size=(2, 400)).tolist()
    cloud = Series(x, y)
    alone = raised_dots(drawn_in_the_unit_square(cloud))
    crossed = raised_dots(drawn_in_the_unit_square(cloud, STEEP_LINE))
    assert alone < crossed


def test_lines_without_colour_have_letters():
    text = drawn_in_the_unit_square(STEEP_LINE, Series([0, 1], [0, 1], "gentle", "line"))
    assert "A steep   B gentle" in text
    assert text.count("A") == text.count("B") == 2
    assert "*" not in text


def test_a_line_is_cut_at_the_edges_and_at_gaps():
    points = np.array([[0, 0.5], [0.5, 1.5], [1, 0.5], [np.nan, np.nan], [0, 0], [1, 0]])
    expected = [[[0, 0.5], [0.25, 1]], [[0.75, 1], [1, 0.5]], [[0, 0], [1, 0]]]
    assert_allclose(list(visible_runs(points)), expected)


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.svg", b"<?xml"), ("p.PDF", b"%PDF")])
def test_plot_files_take_text_that_looks_like_broken_mathematics(cli, tmp_path, name, start):
    rows = "$a^{$,y\n1,2\n2,4.1\n3,5.9\n5,10\n"
    outcome = cli("fit", "--plot-file", name, "--title", "$\\bad{$", stdin=rows)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert "$\\bad{$" in outcome.out


@pytest.mark.parametrize(("label", "is_lacking"), [("größe", False), ("面積", True)])
def test_an_image_whose_font_lacks_a_character_says_so(cli, label, is_lacking):
    outcome = cli("fit", SAMPLES / "flowers.csv", "--plot-file", "p.png", "--xlabel", label)
    assert ("lacks some of its characters" in outcome.err) == is_lacking


def test_a_sweeps_figure_has_the_users_labels_and_whole_degrees():
    sweep = regcli.poly_sweep(SAMPLES / "cubic.csv", degrees="1,2,3", test=SAMPLES / "cubic_test.csv")
    figure = sweep.plot(title="Mine", xlabel="order")
    axes = figure.axes[0]
    assert axes.get_title("left") == "Mine"
    assert axes.get_xlabel() == "order"
    assert all(tick % 1 == 0 for tick in axes.get_xticks())
    pyplot.close(figure)


@pytest.mark.parametrize(("date", "tick"), [("9999-12-31", "8000-01-01"), ("0001-01-01", "1000-01-01")])
def test_the_ends_of_the_calendar_are_drawn(cli, date, tick):
    months = [f"{year}-{month:02}-01" for year in (2020, 2021) for month in range(1, 13)]
    sales = 30 * np.arange(24) + np.random.default_rng(0).normal(size=24)
    rows = pd.DataFrame({"month": [*months[:-1], date], "sales": sales})
    plots = regcli.fit(rows).report.plots()
    assert as_image(plots, "svg")[0]
    (axes,) = draw_on(library().Figure(), plots).axes
    assert tick in [label.get_text() for label in axes.get_xticklabels()]
    assert tick in cli("fit", stdin=rows.to_csv(index=False)).out
