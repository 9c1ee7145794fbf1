"""Every option with every method, from the registry: it works, or is refused with the reason."""

import numpy as np
import pytest
from conftest import TARGET_OF, make_table, modelling

import regcli
from regcli.core.options.registry import METHODS, SOLVERS, Trait
from regcli.core.options.request import objection, parse_request
from regcli.core.options.spec import OPTIONS, flag_of
from regcli.reports.render import formats

EVERYWHERE = {
    "by": "half",
    "test_size": 0.2,
    "missing": "impute",
    "categorical": "third",
    "frequency": "site",
}


SPECIFIC = {
    "degree": 2,
    "log_target": True,
    "weights": "w",
    "no_intercept": True,
    "no_standardize": True,
    "penalize_intercept": True,
    "lambda_": 0.1,
    "l1_ratio": 0.3,
    "penalty": "lasso",
    "quantile": 0.8,
    "tau": 1,
    "neighbors": 4,
    "distance": "manhattan",
    "aggregate": "lwlr",
    "kernel": "poly",
    "gamma": 0.3,
    "coef0": 2,
    "landmarks": 30,
    "se": "hc3",
    "cluster": "site",
    "lags": 2,
    "diagnose": True,
    "level": 0.8,
    "reference": "g=r",
    "classes": None,
    "exposure": "w",
    "curve": "y ~ k*exp(r*a)",
    "start": "r=-3",
    "bounds": "r=:0.01",
}


TABLE = make_table(90).assign(half=np.arange(90) % 2, third=np.arange(90) % 3)


CLASSES = {"event": "yes,no", "kind": "mid,lo,hi", "grade": "3,2,1"}


def asking(method, option):
    """Return the target and features with which a method can take the option, and its value."""
    target = "kind" if (method.target, option) == ("any", "classes") else TARGET_OF[method.target]
    value = CLASSES.get(target, "a,b") if option == "classes" else (EVERYWHERE | SPECIFIC)[option]
    features = "a,b,g" if option == "reference" else "a,b,third"
    return modelling(method, features) | ({"target": target} if target == "kind" else {}), value


def test_every_methods_option_has_a_value_here():
    assert {name for method in METHODS.values() for name in method.options} == set(SPECIFIC)


@pytest.mark.parametrize("method", METHODS.values(), ids=lambda method: method.name)
@pytest.mark.parametrize("option", EVERYWHERE | SPECIFIC)
def test_fit(method, option, tmp_path):
    options, value = asking(method, option)
    try:
        model = regcli.fit(TABLE, **options | {option: value})
    except regcli.DataError as error:
        assert (method.name, option) == ("curve", "categorical") and "third" in str(error)
        return
    except regcli.UsageError as error:
        assert option in SPECIFIC and flag_of(option) in str(error)
        assert ("only" in str(error)) == (option in method.options or option == "lags")
        return
    assert option in EVERYWHERE or option in method.options
    model.save(tmp_path / "m.json")
    predicted = model.predict(TABLE)
    again = regcli.load(tmp_path / "m.json")
    assert predicted.notna().all(axis=None) and predicted.equals(again.predict(TABLE))
    assert formats.as_markdown(again.report) == formats.as_markdown(model.report)
    assert all(np.isfinite(series.y).all() for plot in model.report.plots() for series in plot.series)


WITH_TERMS = [m for m in METHODS.values() if not m.has(Trait.NONLINEAR) and not m.has(Trait.ADDITIVE)]


@pytest.mark.parametrize("method", WITH_TERMS, ids=lambda method: method.name)
def test_a_formula_in_every_command_that_fits(method):
    options = {"formula": f"{TARGET_OF[method.target]} ~ a + log(b)", "method": method.name, "k": 3}
    assert regcli.cv(TABLE, **options).model["features"] == ["a", "log(b)"]
    assert regcli.select(TABLE, **options, top=1)["selected"] in (["a"], ["b"])


def test_in_cv_an_option_goes_to_the_candidates_that_take_it():
    board = regcli.cv(TABLE, "y", features="a", method="ols,ridge", lambda_="1,10").table
    assert sorted(board.method) == ["ols", "ridge", "ridge"]


def test_an_option_that_no_candidate_takes_is_refused():
    with pytest.raises(regcli.UsageError, match="knn"):
        regcli.cv(TABLE, "y", method="ols,ridge", neighbors=3)


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(regcli.UsageError, match="lambda_"):
        regcli.fit(TABLE, "y", lamda=1)


GAPPY = TABLE.assign(b=TABLE.b.mask(TABLE.index == 7))


SETTLED = {"lambda_": 0.03, "tau": 0.6, "neighbors": 9, "gamma": 0.7}


NEEDS = {
    "lags": {"se": "hac"},
    "l1_ratio": {"penalty": "elastic-net"},
    "coef0": {"kernel": "poly"},
    "degree": {"kernel": "poly"},
    "tau": {"aggregate": "lwlr"},
    **{name: {"penalty": "ridge"} for name in ("lambda_", "penalize_intercept", "no_standardize")},
}


def outcome(result):
    """Return the figures, without the fields that only repeat the options."""
    fields = result.to_dict()
    names = "coefficients classes metrics test_metrics tuning diagnostics groups results steps selected"
    return [fields.get(name) for name in names.split()], (fields.get("convergence") or {}).get("loss")


def accepted(method, options):
    """Return those of the options that the method takes together, in order."""
    spec, _ = parse_request("fit", {"method": method.name, **options})
    return {name: value for name, value in options.items() if objection(spec, name) is None}


@pytest.mark.parametrize(
    ("method", "option"),
    [(method, option) for method in METHODS.values() for option in [*EVERYWHERE, *sorted(method.options)]],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_methods_every_option_changes_its_fit(method, option):
    settled = SETTLED | ({"penalty": "ridge"} if option == "penalty" else {})
    options, value = asking(method, option)
    base = accepted(method, options | settled | NEEDS.get(option, {})) | options
    if (method.name, option) == ("ols", "no_standardize"):  # only the steps depend on the terms' units
        base |= {"solver": "gd", "max_iter": 3}
    changed = base | {option: value}
    if option != "categorical" or method.name not in ("mean", "curve"):  # neither takes a category
        assert outcome(regcli.fit(GAPPY, **changed)) != outcome(regcli.fit(GAPPY, **base))


SOLVING = {
    "learning_rate": 0.01,
    "schedule": "decay",
    "batch_size": 3,
    "max_iter": 1,
    "tol": 0.2,
    "early_stop": 1,
    "strata": "third",
    "seed": 1,
}


def options_of_solvers():
    for solver in SOLVERS.values():
        yield from ((solver.name, option) for option in sorted(solver.options))
        if solver.stochastic:
            yield solver.name, "seed"


@pytest.mark.parametrize(("solver", "option"), list(options_of_solvers()))
def test_a_solvers_every_option_changes_its_run(solver, option):
    base = {"target": "event", "features": "a,b", "solver": solver, "max_iter": 8}
    assert outcome(regcli.fit(TABLE, **base | {option: SOLVING[option]})) != outcome(
        regcli.fit(TABLE, **base)
    )


CHOOSING = {
    "split": "time",
    "k": 3,
    "test_size": 0.4,
    "fold_column": "third",
    "group": "site",
    "seed": 1,
    "order_by": "w",
    "metric": "mae",
    "rule": "1se",
    "exclude": "a",
    "target": "size",
    "features": "a",
}


OF_ONE_COMMAND = {
    "fit": {"test": TABLE[:20], "solver": "gd"},
    "cv": {},
    "poly_sweep": {"test": TABLE[:20], "max_degree": 2, "degrees": [2]},
    "select": {"strategy": "backward", "top": 1},
}


FILTER = {"filter_by": "mi", "threshold": 0.3}


@pytest.mark.parametrize(
    ("command", "option"),
    [(command, option) for command, options in OF_ONE_COMMAND.items() for option in CHOOSING | options],
)
def test_a_commands_every_option_changes_its_result(command, option):
    base = {"target": "y", "features": "a,b,c", "method": "ridge"}
    run = getattr(regcli, command)
    assert outcome(run(TABLE, **base | {option: (CHOOSING | OF_ONE_COMMAND[command])[option]})) != outcome(
        run(TABLE, **base)
    )


@pytest.mark.parametrize(("option", "value"), (FILTER | {"criterion": "bic"}).items())
def test_a_searchs_every_option_changes_its_result(option, value):
    base = {"target": "y", "features": "a,b,c", "strategy": "filter"}
    assert outcome(regcli.select(TABLE, **base, **{option: value})) != outcome(regcli.select(TABLE, **base))


def test_no_option_of_a_model_is_left_untried():
    tried = {
        *EVERYWHERE,
        *SPECIFIC,
        *SOLVING,
        *CHOOSING,
        *FILTER,
        *(name for options in OF_ONE_COMMAND.values() for name in options),
    }
    panels = ("Reading files", "Predictions", "Questions")
    elsewhere = {name for name, option in OPTIONS.items() if option.panel in panels}
    assert set(OPTIONS) - tried - elsewhere == {"method", "measure", "formula", "criterion", "like"}
