"""Every registered solver against the exact answer, and the optimisers on plain functions."""

import numpy as np
import pytest
from conftest import FEATURES, SAMPLES, TARGET_OF, codes, column, make_table
from numpy.testing import assert_allclose

import regcli
from regcli import optimize
from regcli.core.options.registry import METHODS, SOLVERS, Trait, solvers_of
from regcli.numerics.arrays import Batch
from regcli.numerics.families import family_named
from regcli.numerics.solvers import stochastic
from regcli.numerics.solvers.objective import Objective

MODELS = [(m, m.penalty) for m in METHODS.values() if m.has(Trait.DESCENDS)]


MODELS += [(METHODS["logistic"], "ridge"), (METHODS["poisson"], "lasso"), (METHODS["softmax"], "elastic-net")]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("method", "penalty"), MODELS, ids=lambda value: getattr(value, "name", value))
def test_contract(table, method, penalty, solver):
    options = {"features": FEATURES, "method": method.name, "lambda_": penalty and 0.02}
    options |= {} if method.penalty else {"penalty": penalty}
    target = TARGET_OF[method.target]
    if solver not in solvers_of(method, penalty):
        with pytest.raises(regcli.UsageError, match="These can: auto"):
            regcli.fit(table, target, solver=solver, **options)
        return
    model = regcli.fit(table, target, solver=solver, **options)
    ours, exact = (
        m.predict(table).select_dtypes("number") for m in (model, regcli.fit(table, target, **options))
    )
    assert model["solver"] == solver
    assert not model["convergence"] or model["convergence"]["converged"]
    assert_allclose(ours, exact, atol=(0.05 if SOLVERS[solver].stochastic else 1e-5) * exact.to_numpy().max())


@pytest.mark.parametrize("schedule", ["constant", "decay", "adaptive"])
@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch", "ssag"])
def test_every_schedule_descends(table, solver, schedule):
    run = regcli.fit(table, "y", features=FEATURES, solver=solver, schedule=schedule, max_iter=400)[
        "convergence"
    ]
    assert run["final_loss"] < 1.25 * run["optimum"]
    assert len(run["loss"]) <= 200


def test_textbook_gradient_descent_and_its_divergence(cli, tmp_path):
    flags = (
        "fit",
        SAMPLES / "flowers.csv",
        "--solver",
        "gd",
        "--no-standardize",
        "--tol",
        0,
        "--max-iter",
        30000,
    )
    stopped = cli(*flags, "--learning-rate", 0.0015, "-o", "m.json")
    assert "not the optimum" in stopped.err
    predicted = cli("predict", "m.json", "--at", "temperature=18", "--at", "temperature=33").frame.prediction
    assert_allclose(predicted, [139.32, 161.93], atol=0.005)
    diverged = cli(*flags, "--learning-rate", 0.003, "-o", "other.json")
    assert (diverged.code, "--learning-rate" in diverged.err) == (1, True)
    assert not (tmp_path / "other.json").exists()


def test_newton_ends_a_quadratic_in_one_step():
    run = regcli.fit(SAMPLES / "flowers.csv", method="newton", no_standardize=True)["convergence"]
    assert_allclose(np.array(run["loss"]) * 6, [71497.5, 53.40952381])


def test_a_run_that_stops_short_has_no_inference(table):
    model = regcli.fit(table, "y", features=FEATURES, solver="gd", max_iter=2)
    assert codes(model) == ["not-converged"]
    assert model.coefficients.std_error.isna().all()


@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_sgd_is_the_row_by_row_loop(name):
    random, family = (
        np.random.default_rng(0),
        family_named(name, "identity" if name == "gaussian" else "logit"),
    )
    rows = Batch(
        random.normal(size=(150, 3)), random.integers(2, size=150) * 1.0, random.random(150), np.arange(150)
    )
    objective = Objective(None, np.zeros(3), np.zeros(3))
    walk = stochastic.Walk(objective, family, np.zeros((3, 1)), 0.05, np.random.default_rng(1), 1)
    stochastic._by_row(walk, rows)
    w = np.zeros(3)
    for i in np.random.default_rng(1).permutation(150):
        mean = rows.x[i] @ w if name == "gaussian" else 1 / (1 + np.exp(-rows.x[i] @ w))
        w += 0.05 * rows.weights[i] * (rows.y[i] - mean) * rows.x[i]
    assert_allclose(walk.w[:, 0], w, atol=1e-10)


def test_sorted_rows_in_several_windows_still_converge(monkeypatch):
    monkeypatch.setattr("regcli.models.linear.descent._WINDOW_CELLS", 1000)
    model = regcli.fit(make_table(600).sort_values("y"), "y", features=FEATURES, solver="sgd")
    assert model["convergence"]["converged"]


def test_early_stopping_restores_the_best_iteration():
    options = {"features": "a,b,c", "degree": 4, "solver": "gd", "schedule": "constant", "early_stop": 5}
    frame = make_table(60)
    model = regcli.fit(frame, "y", **options)
    run = model["convergence"]
    assert run["iterations"] == run["best_iteration"] + 5
    shorter = regcli.fit(frame, "y", **options, max_iter=run["best_iteration"])
    assert_allclose(column(model, "estimate"), column(shorter, "estimate"))


def test_solvers_are_compared_in_one_table(cli):
    outcome = cli("fit", SAMPLES / "houses.csv", "--solver", "gd,sgd,newton,qr")
    assert "Loss above the optimum" in outcome.out
    race = cli("fit", SAMPLES / "houses.csv", "--solver", "gd,sgd,newton", "--format", "csv").frame
    assert list(race.solver) == ["gd", "sgd", "newton"]
    assert_allclose(race.final_loss, race.final_loss.min(), rtol=2e-4)


def test_the_textbook_equation():
    root = optimize.fixed_point(lambda x: (6 - x**3 - np.exp(x) / 2) / 5, 0)
    squared = optimize.minimize(
        lambda x: (x**3 + np.exp(x) / 2 + 5 * x - 6) ** 2, 0, "gd", learning_rate=0.01
    )
    assert root.converged and squared.converged
    assert_allclose([root.x[0], squared.x[0]], 0.84592, atol=1e-5)


@pytest.mark.parametrize("solver", ["gd", "newton", "lbfgs", "cg"])
def test_the_textbook_bowl_and_a_curved_valley(solver):
    def bowl(v):
        return v[0] ** 2 + 2 * v[0] * v[1] + 2 * v[1] ** 2 + v[2] ** 2 + 6 * v[0]

    run = optimize.minimize(bowl, [1, 1, 1], solver)
    assert run.converged
    assert_allclose([*run.x, run.value], [-6, 3, 0, -18], atol=1e-6)
    assert optimize.classify(bowl, run.x) == "minimum"
    valley = optimize.minimize(lambda v: (1 - v[0]) ** 2 + 100 * (v[1] - v[0] ** 2) ** 2, [-1.2, 1], solver)
    assert_allclose(valley.x, [1, 1], atol=1e-4)


def test_stationary_points_and_numerical_gradients():
    assert optimize.classify(lambda v: v[0] ** 2 - v[1] ** 2, [0, 0]) == "saddle"
    assert optimize.classify(lambda v: -v @ v, [0, 0]) == "maximum"
    assert optimize.classify(lambda v: (v[0] + v[1]) ** 2, [0, 0]) == "flat"
    assert_allclose(optimize.gradient(lambda v: np.sin(v[0]) * v[1], [1, 2]), [2 * np.cos(1), np.sin(1)])
