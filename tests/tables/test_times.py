"""Timestamps, elapsed times and quarters, against the standard library and pandas."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from conftest import assert_exports_agree, codes, column

import regcli
from regcli.tables.dates import ISO, parse_dates

DAYS = {ISO: "%Y-%m-%d", "%m/%d/%Y": "%-m/%-d/%Y", "%d.%m.%Y": "%d.%m.%Y", "%b %d, %Y": "%B %-d, %Y"}
TIMES = [" %H:%M:%S", "T%H:%M:%S.%f", " %-I:%M:%S %p", ", %I:%M:%S%p", " %H:%M:%S%z", "T%H:%M:%S%:z"]


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("date_format", DAYS)
def test_a_timestamp_reads_back(date_format, time):
    random = np.random.default_rng(0)
    moments = []
    for seconds in random.integers(-(10**9), 2 * 10**9, 300).tolist():
        zone = timezone(timedelta(minutes=30 * int(random.integers(-20, 20)))) if "z" in time else UTC
        moments.append(datetime.fromtimestamp(seconds + (0.125 if "%f" in time else 0), zone))
    cells = [moment.strftime(DAYS[date_format] + time) for moment in moments]
    assert parse_dates(cells, date_format).tolist() == [moment.timestamp() / 86400 for moment in moments]


@pytest.mark.parametrize(
    "cell",
    ["2023-02-29", "2024-04-31 10:00", "2024-01-05 24:00", "2024-01-05 10:60", "2024-01-05 13:00 PM", "2024",
     "2024-01-05 0:30 AM", "2024-01-05 10:00 noon", "today", "", "10:00"],
)  # fmt: skip
def test_an_impossible_moment_is_no_date(cell):
    assert np.isnan(parse_dates([cell, "2024-01-05 10:00"], ISO)).tolist() == [True, False]


@pytest.mark.parametrize(
    "cell",
    ["2020-1-5", "2020/01/05", "2020.01.05", "20200105", "2020-01", "2020-01-05T08", "2020-01-05 8:5",
     "20200105T083000", "2020-01-05 08:30:00 +0100", "2020-01-05 08:30+01", "2020-01-05 08:30:00.123456789Z"],
)  # fmt: skip
def test_iso_is_read_as_pandas_reads_it(cell):
    expected = pd.to_datetime(cell, format="ISO8601", utc=True).timestamp() / 86400
    assert parse_dates([cell], ISO)[0] == pytest.approx(expected, rel=1e-15)


def laps(spell, tmp_path):
    random = np.random.default_rng(0)
    counts = random.integers(61, 3500, 40)
    frame = pd.DataFrame({"lap": list(map(spell, counts.tolist())), "y": counts + random.normal(size=40)})
    frame.to_csv(tmp_path / "laps.csv", index=False)
    return frame, counts


@pytest.mark.parametrize(
    ("spell", "seconds_in_a_count"),
    [
        (lambda count: f"{count // 60}:{count % 60:02}:00", 60),
        (lambda count: f"{count // 60}:{count % 60:02}", 60),
        (lambda count: f"0:{count // 60:02}:{count % 60:02}.0", 1),
        (lambda count: f"{count // 60}:{count % 60:02}.0", 1),
    ],
)
def test_an_elapsed_time_counts_in_days(spell, seconds_in_a_count, tmp_path):
    frame, counts = laps(spell, tmp_path)
    model = regcli.fit(tmp_path / "laps.csv")
    slope, intercept = np.polyfit(counts * seconds_in_a_count / 86400, frame.y, 1)
    assert column(model, "estimate") == pytest.approx([intercept, slope])
    assert "elapsed" in codes(model)
    assert model.predict(at=f"lap={frame.lap[0]}").prediction[0] == model.predict(frame).prediction[0]
    assert_exports_agree(model, frame)


def test_times_with_and_without_hours_are_refused(tmp_path):
    laps(lambda count: f"1:0{count % 9}:00" if count > 1000 else f"5{count % 9}:12", tmp_path)
    with pytest.raises(regcli.DataError, match="not a time written h:mm:ss, as the others are"):
        regcli.fit(tmp_path / "laps.csv")


@pytest.mark.parametrize("separator", ["-", "", " "])
def test_a_quarter_is_its_first_day(separator):
    periods = pd.period_range("2015Q1", periods=30, freq="Q")
    days = (periods.start_time - pd.Timestamp(0)).days.to_numpy()
    frame = pd.DataFrame({"quarter": periods.strftime(f"%Y{separator}Q%q"), "y": np.sqrt(days)})
    model = regcli.fit(frame)
    assert column(model, "estimate") == pytest.approx(np.polyfit(days, frame.y, 1)[::-1])
    assert_exports_agree(model, frame)


@pytest.mark.parametrize(
    ("spelling", "step", "meant"),
    [("%b %-d", "D", "%b %d"), ("%b %d", "3D", "%b %d"), ("%b %y", "MS", "%b %y")],
)
def test_a_month_with_one_number_is_asked_about(spelling, step, meant):
    moments = pd.date_range("2015-03-01", periods=40, freq=step)
    days = (moments - moments[0]).days.to_numpy()
    frame = pd.DataFrame({"when": moments.strftime(spelling), "y": 2.0 * days + np.cos(days)})
    with pytest.raises(regcli.DataError, match=f"--date-format '{meant}'"):
        regcli.fit(frame)
    assert column(regcli.fit(frame, date_format=meant), "estimate")[1] == pytest.approx(
        np.polyfit(days, frame.y, 1)[0]
    )


def test_compact_dates_are_pointed_out_and_the_advice_reads_them():
    moments = pd.date_range("2021-10-05", periods=90)
    frame = pd.DataFrame({"date": moments.strftime("%Y%m%d").astype(int), "y": 0.5 * np.arange(90)})
    assert "compact-dates" in codes(regcli.fit(frame))
    assert column(regcli.fit(frame, date_format="%Y%m%d"), "estimate")[1] == pytest.approx(0.5)
    assert "compact-dates" not in codes(regcli.fit(frame.assign(date=20211005 + 7 * np.arange(90))))
