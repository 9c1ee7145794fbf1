"""Folds neither flatter a model nor split what belongs together."""

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES

import regcli
from regcli.numerics import splits


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


@pytest.mark.parametrize("rows", [100, 6000])
@pytest.mark.parametrize("options", [{}, {"split": "holdout"}, {"k": 2}])
def test_copies_of_noise_show_no_skill(rows, options):
    frame = noise(rows, 3).assign(g=np.resize(["u", "v"], rows))
    copied = pd.concat([frame, frame[: rows // 2], frame]).assign(number=lambda joined: range(len(joined)))
    assert regcli.cv(copied, "x2", features="x0,x1,g", method="knn", neighbors=1, **options)["best"]["r2"] < 0


def test_copies_stay_together_wherever_rows_are_held_out(cli, small_blocks):
    small_blocks()
    frame = pd.concat([noise(60, 3)] * 2)
    nearest = {"method": "knn", "neighbors": 1}
    assert regcli.fit(frame, test_size=0.3, **nearest)["test_metrics"]["r2"] < 0
    assert regcli.cv(frame, split="loo", **nearest)["k"] == 60
    assert regcli.cv(frame.assign(x2=frame.x2 > 0), "x2", **nearest)["best"]["accuracy"] < 0.7
    tuned = cli("fit", "-m", "knn", "--json", stdin=frame.to_csv(index=False)).json
    assert tuned["params"]["neighbors"] > 10
    assert "copies" in tuned["tuning"]["by"]
    bounds = regcli.fit(frame, **nearest).predict(frame[:1], interval="prediction")
    assert (bounds.upper - bounds.lower).iloc[0] > 4


def test_copies_are_found_across_blocks_that_number_their_labels_differently(cli, small_blocks):
    small_blocks()
    frame = noise(150, 2).assign(g=np.random.default_rng(1).choice([f"s{i}" for i in range(40)], 150))
    text = pd.concat([frame, frame[::-1]]).to_csv(index=False)
    best = cli("cv", "-y", "x1", "-m", "knn", "--neighbors", 1, "--json", stdin=text).json["best"]
    assert best["r2"] < -0.5


@pytest.mark.parametrize("seed", range(6))
def test_a_table_of_a_few_discrete_values_splits_by_row(seed):
    random = np.random.default_rng(seed)
    rows = random.choice([30, 300, 3000])
    levels = random.integers(2, 6)
    frame = pd.DataFrame(random.integers(levels, size=(rows, 3))).add_prefix("x")
    frame["y"] = frame.x0 + random.integers(3, size=rows)
    assert regcli.fit(frame, method="ridge")["tuning"]["by"] == "5 shuffled folds"


def walks(rows=300):
    frame = noise(rows, 3).cumsum()
    return frame.assign(day=pd.date_range("2024-01-01", periods=rows).strftime("%d/%m/%Y"))


@pytest.fixture
def validate(cli, small_blocks):
    """Cross-validates a line on walks, from a pipe, without the date as a feature."""
    small_blocks()

    def run(frame, *options):
        text = frame.to_csv(index=False)
        return cli("cv", "-y", "x2", "-x", "x0,x1", "-m", "ols", "--json", *options, stdin=text).json

    return run


def test_a_date_that_sorts_the_file_orders_the_split_without_being_a_feature(validate):
    frame = walks()
    with_bad_dates = frame.assign(day=[*frame.day[:280], "", "unknown", *frame.day[282:]])
    expected = validate(frame, "--order-by", "day")
    assert expected["split"] == "time"
    for rows in (frame, frame[::-1], with_bad_dates):
        result = validate(rows)
        assert result["split"] == "time"
        assert result["n"] == expected["n"]
        assert result["best"]["rmse"] == pytest.approx(expected["best"]["rmse"])


def test_a_date_that_sorts_only_the_first_rows_orders_nothing(validate):
    frame = walks()
    assert validate(pd.concat([frame[100:], frame[:100]]))["split"] == "kfold"


def test_a_split_that_is_asked_for_overrules_the_dates(validate):
    assert validate(walks(), "--split", "kfold")["split"] == "kfold"


def test_ambiguous_dates_that_sort_the_file_order_the_split(validate):
    monthly = walks()[:12].assign(day=[f"01/{month:02}/2024" for month in range(1, 13)])
    assert validate(monthly)["split"] == "time"


def test_dates_that_cannot_order_the_split_are_pointed_out():
    frame = walks(120)
    seldom_dated = frame.assign(day=frame.day.where(frame.index.isin([3, 20])))
    two_runs = frame.assign(day=np.repeat(["2024-01-01", "2024-06-01"], [10, 110]))
    panel = pd.concat([frame[::2], frame[1::2]])
    for rows in (seldom_dated, two_runs, panel):
        result = regcli.cv(rows, "x2", features="x0", method="ols")
        assert result["split"] == "kfold"
        assert "--order-by day" in result.notices[-1].message


def test_a_few_rows_copied_many_times_show_no_skill():
    assert regcli.cv(pd.concat([noise(20, 4)] * 30), method="knn", neighbors=1)["best"]["r2"] < 0.3


def test_a_tuned_knn_on_dated_rows_has_intervals():
    frame = walks(120).assign(x2=noise(120, 1, seed=1).x0)
    model = regcli.fit(frame, "x2", method="knn", neighbors=30)
    assert model.predict(frame, interval="prediction").notna().all(axis=None)


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_shuffled(seed):
    for labels in (splits.shuffled(3001, 5, seed), splits.scattered(0, 3001, 5, seed)):
        assert np.mean(labels[1:] == labels[:-1]) == pytest.approx(0.2, abs=0.03)
        assert np.ptp(np.bincount(labels)) < 120
    assert np.ptp(np.bincount(splits.shuffled(3001, 5, seed))) == 1


@pytest.mark.parametrize("seed", range(5))
def test_scattered_folds_do_not_depend_on_the_blocks(seed):
    in_two_blocks = np.r_[splits.scattered(0, 7, 5, seed), splits.scattered(7, 3001, 5, seed)]
    assert (in_two_blocks == splits.scattered(0, 3001, 5, seed)).all()


@pytest.mark.parametrize("rows", [500, 2500])
def test_sorting_the_file_does_not_shrink_the_standard_error(rows):
    frame = noise(rows, 2).sort_values("x1")
    errors = [
        regcli.cv(frame, method="ols", metric="mse", seed=seed)["best"]["std_error"] for seed in range(12)
    ]
    assert np.mean(errors) == pytest.approx(np.sqrt(2 / rows), rel=0.25)


def test_dates_order_the_split_whatever_the_rows_order():
    rentals = pd.read_csv(SAMPLES / "rentals.csv")
    ordered = regcli.cv(rentals, method="ridge")
    shuffled = regcli.cv(rentals.sample(frac=1, random_state=0), method="ridge")
    assert ordered["split"] == "time"
    assert ordered["best"]["mse"] == pytest.approx(shuffled["best"]["mse"])


def test_groups_never_straddle_folds():
    random = np.random.default_rng(0)
    twins = pd.DataFrame({"x": random.normal(size=40), "person": range(40), "y": random.normal(size=40)})
    frame = pd.concat([twins.assign(x=twins.x + 1e-6 * visit) for visit in range(4)])
    assert regcli.cv(frame, features="x", method="knn", neighbors=1)["best"]["r2"] > 0.9
    for options in ({}, {"k": 2}, {"split": "holdout"}, {"split": "loo"}):
        assert regcli.cv(frame, method="knn", group="person", **options)["best"]["r2"] < 0.2


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_balanced(seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(20, 300))
    k = int(random.integers(2, 11))
    classes = random.integers(3, size=rows)
    shuffled = splits.shuffled(rows, k, seed)
    assert np.ptp(np.bincount(shuffled)) <= 1
    assert (shuffled != splits.shuffled(rows, k, seed + 1)).any()
    stratified = splits.stratified(classes, k, seed)
    assert all(np.ptp(np.bincount(stratified[classes == c], minlength=k)) <= 1 for c in range(3))


def test_rows_of_one_moment_stay_together():
    random = np.random.default_rng(0)
    period = np.repeat(np.arange(7), 23)
    frame = pd.DataFrame({"t": period, "y": 10 * (period % 2) + random.normal(size=len(period))})
    assert regcli.cv(frame, features="t", order_by="t", method="knn", neighbors=3)["best"]["rmse"] > 8
