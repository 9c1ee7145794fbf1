"""Validation neither flatters a model nor picks a poor one."""

import numpy as np
import pandas as pd
import pytest
from conftest import make_table
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.metrics import mean_pinball_loss, roc_auc_score

import regcli
from regcli.stats import splits


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


@pytest.mark.parametrize("rows", [100, 6000])
@pytest.mark.parametrize("options", [{}, {"split": "holdout"}, {"k": 2}])
def test_copies_of_noise_show_no_skill(rows, options):
    frame = noise(rows, 3).assign(g=np.resize(["u", "v"], rows))
    copied = pd.concat([frame, frame[: rows // 2], frame]).assign(number=lambda all: range(len(all)))
    assert regcli.cv(copied, "x2", features="x0,x1,g", method="knn", neighbors=1, **options)["best"]["r2"] < 0


def test_copies_stay_together_wherever_rows_are_held_out(cli, small_blocks):
    small_blocks()
    frame = pd.concat([noise(60, 3)] * 2)
    nearest = {"method": "knn", "neighbors": 1}
    assert regcli.fit(frame, test_size=0.3, **nearest)["test_metrics"]["r2"] < 0
    assert regcli.cv(frame, split="loo", **nearest)["k"] == 60
    assert regcli.cv(frame.assign(x2=frame.x2 > 0), "x2", **nearest)["best"]["accuracy"] < 0.7
    tuned = cli("fit", "-m", "knn", "--json", stdin=frame.to_csv(index=False)).json
    assert tuned["params"]["neighbors"] > 10 and "copies" in tuned["tuning"]["by"]
    bounds = regcli.fit(frame, **nearest).predict(frame[:1], interval="prediction")
    assert (bounds.upper - bounds.lower).iloc[0] > 4


def test_copies_are_found_across_blocks_that_number_their_labels_differently(cli, small_blocks):
    small_blocks()
    frame = noise(150, 2).assign(g=np.random.default_rng(1).choice([f"s{i}" for i in range(40)], 150))
    text = pd.concat([frame, frame[::-1]]).to_csv(index=False)
    assert (
        cli("cv", "-y", "x1", "-m", "knn", "--neighbors", 1, "--json", stdin=text).json["best"]["r2"] < -0.5
    )


@pytest.mark.parametrize("metric", ["rmse", "mae", "r2"])
def test_a_metrics_standard_error_is_its_spread_over_the_folds(metric):
    frame = noise(200, 2).assign(fold=np.arange(200) % 4)
    errors = frame.x1 - frame.fold.map(lambda fold: frame.x1[frame.fold != fold].mean())
    absolute, squared = (loss.groupby(frame.fold).mean() for loss in (errors.abs(), errors**2))
    expected = {
        "mae": absolute.sem(),
        "rmse": squared.sem() / (2 * np.sqrt(squared.mean())),
        "r2": squared.sem() / frame.x1.var(ddof=0),
    }
    found = regcli.cv(frame, "x1", method="mean", fold_column="fold", metric=metric)
    assert found["best"]["std_error"] == pytest.approx(expected[metric])


@pytest.mark.parametrize("seed", range(6))
def test_a_table_of_a_few_discrete_values_splits_by_row(seed):
    random = np.random.default_rng(seed)
    rows, levels = random.choice([30, 300, 3000]), random.integers(2, 6)
    frame = pd.DataFrame(random.integers(levels, size=(rows, 3))).add_prefix("x")
    frame["y"] = frame.x0 + random.integers(3, size=rows)
    assert regcli.fit(frame, method="ridge")["tuning"]["by"] == "5 shuffled folds"


def walks(rows=300):
    frame = noise(rows, 3).cumsum()
    return frame.assign(day=pd.date_range("2024-01-01", periods=rows).strftime("%d/%m/%Y"))


def test_a_date_that_sorts_the_file_orders_the_split_without_being_a_feature(cli, small_blocks):
    small_blocks()

    def best(frame, *more):
        found = cli(
            "cv", "-y", "x2", "-x", "x0,x1", "-m", "ols", "--json", *more, stdin=frame.to_csv(index=False)
        ).json
        return found["split"], found["n"], pytest.approx(found["best"]["rmse"])

    frame = walks()
    expected = best(frame, "--order-by", "day")
    assert expected[0] == "time" and best(frame) == best(frame[::-1]) == expected
    assert best(frame.assign(day=[*frame.day[:280], "", "unknown", *frame.day[282:]])) == expected
    assert best(pd.concat([frame[100:], frame[:100]]))[0] == best(frame, "--split", "kfold")[0] == "kfold"
    monthly = frame[:12].assign(day=[f"01/{month:02}/2024" for month in range(1, 13)])
    assert best(monthly)[0] == "time"


def test_dates_that_cannot_order_the_split_are_pointed_out():
    frame = walks(120)
    sparse, two_runs = (
        frame.day.where(frame.index.isin([3, 20])),
        np.repeat(["2024-01-01", "2024-06-01"], [10, 110]),
    )
    for rows in (frame.assign(day=sparse), frame.assign(day=two_runs), pd.concat([frame[::2], frame[1::2]])):
        found = regcli.cv(rows, "x2", features="x0", method="ols")
        assert found["split"] == "kfold" and "--order-by day" in found.notices[-1].message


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
    assert (np.r_[splits.scattered(0, 7, 5, seed), splits.scattered(7, 3001, 5, seed)] == labels).all()


@pytest.mark.parametrize("rows", [500, 2500])
def test_sorting_the_file_does_not_shrink_the_standard_error(rows):
    frame = noise(rows, 2).sort_values("x1")
    errors = [
        regcli.cv(frame, method="ols", metric="mse", seed=seed)["best"]["std_error"] for seed in range(12)
    ]
    assert np.mean(errors) == pytest.approx(np.sqrt(2 / rows), rel=0.25)


def fan(rows=300):
    frame = noise(rows, 3)
    return frame.assign(y=0.3 * frame.x0 + np.exp(frame.x1) * frame.x2, fold=np.arange(rows) % 3).drop(
        columns="x2"
    )


def test_a_quantile_is_judged_by_the_pinball_loss():
    frame, options = fan(), {"method": "quantile", "quantile": 0.9}
    found = regcli.cv(frame, "y", fold_column="fold", **options | {"method": "ols,quantile"})
    predicted = pd.Series(0.0, frame.index)
    for _, test in frame.groupby("fold"):
        train = frame.drop(test.index)
        peer = QuantileRegressor(quantile=0.9, alpha=0).fit(train[["x0", "x1"]], train.y)
        predicted[test.index] = peer.predict(test[["x0", "x1"]])
    assert (found["metric"], found["best"]["method"]) == ("pinball", "quantile")
    assert found["best"]["pinball"] == pytest.approx(mean_pinball_loss(frame.y, predicted, alpha=0.9))
    expected = mean_pinball_loss(frame.y, found.model.predict(frame).prediction, alpha=0.9)
    assert found.model.score(frame)["metrics"]["pinball"] == pytest.approx(expected)
    assert regcli.select(frame, "y", features="x0,x1", top=1, **options)["selected"] == ["x1"]


def test_knn_beats_the_baseline_where_it_should():
    frame = noise(400, 3)
    frame["y"] = np.where((frame.x0 * frame.x1 > 0) ^ (frame.x2 > 1.5), "same", "not")
    assert regcli.cv(frame, "y", features="x0,x1")["best"]["method"] == "knn"


def spectra(rows=150):
    """The signal lies in directions a ten-thousandth as wide as the baseline's drift."""
    hidden, random = noise(rows, 4).to_numpy(), np.random.default_rng(1)
    x = (
        hidden[:, :1]
        + 1e-4 * hidden[:, 1:3] @ random.normal(size=(2, 12))
        + 1e-6 * random.normal(size=(rows, 12))
    )
    return pd.DataFrame(x).add_prefix("x").assign(y=hidden[:, 0] + hidden[:, 1] + 0.02 * hidden[:, 3])


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic-net"])
def test_tuning_goes_past_the_grids_edge(method):
    model = regcli.fit(spectra(), method=method, test_size=0.3)
    assert model["test_metrics"]["r2"] > 0.99


@pytest.mark.parametrize("options", [{"method": "kernel-ridge"}, {"method": "logistic", "penalty": "ridge"}])
def test_other_grids_are_extended_too(options):
    if "penalty" in options:
        frame = spectra(300).assign(y=lambda rows: rows.y > 0)
    else:
        frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(500, 2)), columns=["a", "b"])
        frame["y"] = np.sin(28 * frame.a) * np.sin(28 * frame.b)
    metrics = regcli.fit(frame, "y", test_size=0.2, **options)["test_metrics"]
    assert metrics.get("r2", metrics.get("accuracy")) > 0.9


def test_a_kernels_width_is_chosen_for_all_the_rows(monkeypatch):
    monkeypatch.setattr("regcli.methods.kernel._TUNING_LANDMARKS", 80)
    random = np.random.default_rng(0)
    x = random.uniform(size=3000)
    frame = pd.DataFrame({"x": x, "y": np.sin(120 * x) + 1.5 * random.normal(size=3000)})
    predicted = regcli.fit(frame, method="kernel-ridge").predict(frame).prediction
    assert np.corrcoef(predicted, np.sin(120 * x))[0, 1] > 0.9


def test_a_log_target_is_tuned_on_the_log_scale(table):
    options = {"features": "a,b,c,g,w", "method": "ridge"}
    logged, by_hand = (
        regcli.fit(table, "size", log_target=True, **options),
        regcli.fit(table.assign(size=np.log(table["size"])), "size", **options),
    )
    assert logged.params == by_hand.params


def test_the_auc_ranks_rows_within_a_fold():
    table = make_table(120).assign(fold=np.arange(120) % 4)
    areas = [
        roc_auc_score(
            test.event,
            LogisticRegression(C=np.inf).fit(train[["a"]], train.event).decision_function(test[["a"]]),
        )
        for train, test in ((table.drop(rows.index), rows) for _, rows in table.groupby("fold"))
    ]
    found = regcli.cv(table, "event", features="a", method="logistic,mean", fold_column="fold", metric="auc")
    assert list(found.table.auc) == pytest.approx([np.mean(areas), 0.5])
    assert found["best"]["std_error"] == pytest.approx(np.std(areas, ddof=1) / 2)
    assert regcli.cv(table[:15], "event", features="a", method="logistic")["best"]["auc"] is None
    assert regcli.cv(table[:15], "event", features="a", method="logistic", metric="auc")["split"] == "kfold"
    with pytest.raises(regcli.UsageError, match="no AUC"):
        regcli.cv(table, "event", split="loo", metric="auc")


def test_no_classifier_beats_the_baseline_on_noise():
    boards = []
    for seed in range(8):
        frame = noise(60, 5, seed)
        boards.append(
            regcli.cv(frame.assign(x4=frame.x4 > 0), "x4").table.set_index("method")[["auc", "log_loss"]]
        )
    mean = sum(boards) / len(boards)
    assert mean.auc.between(0.42, 0.58).all() and mean.log_loss.idxmin() == "mean"


def test_a_degree_as_good_as_the_best_is_close():
    frame = noise(200, 2)
    found = regcli.poly_sweep(frame.assign(x1=frame.x1 + frame.x0**2), max_degree=3).table
    assert found.verdict[0] == "underfit" and set(found.verdict[1:]) == {"best", "close"}


def test_overdispersion_lets_no_noise_into_a_poisson_search():
    frame, random = noise(400, 12), np.random.default_rng(1)
    frame["y"] = random.poisson(np.exp(2 + 0.5 * frame.x0) * random.gamma(1, 1, 400))
    found = regcli.select(frame, method="poisson", criterion="bic")
    assert found["selected"] == ["x0"]
    full, chosen = (regcli.fit(frame, method="poisson", features=names).metrics for names in (None, "x0"))
    assert found["steps"][1]["score"] == pytest.approx(
        chosen["deviance"] / full["dispersion"] + 2 * np.log(400)
    )
