"""Every method in the registry, on every kind of model that it takes: saving, loading and each export agree
with `predict`, and every command can use it.
"""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from conftest import TARGET_OF, assert_exports_agree, make_table
from numpy.testing import assert_allclose
from scipy import special, stats

import regcli
from regcli.core.options.registry import METHODS, Trait


def rows(count, seed):
    table = make_table(count, seed)
    trials = 2 + table.site
    return table.assign(
        trials=trials, wins=np.random.default_rng(seed).binomial(trials, special.expit(table.a))
    )


TRAINING, NEW = rows(160, 0), rows(25, 1)
NEW.loc[2, "a"], NEW.loc[3, "g"], NEW.loc[4, "w"], NEW.loc[5, "a"] = None, "unseen", None, 25


def kinds_of(method):
    target = TARGET_OF[method.target]
    if method.has(Trait.NONLINEAR):
        curve = {"curve": "y ~ k*exp(r*a/9) + m*log(w)"}
        yield "plain", curve
        yield "groups", curve | {"by": "g", "missing": "impute", "weights": "1/w^2"}
        return
    yield "plain", {"formula": f"{target} ~ a + g"}
    if not method.has(Trait.ADDITIVE):
        yield "terms", {"formula": f"{target} ~ poly(a, 2) + g * I(w > 2) + log1p(c) + ns(b, 3)"}
    if method.has(Trait.SMOOTHS):
        yield "smooth terms", {"formula": f"{target} ~ s(a) + g + bs(w, 4)"}
    yield "groups", {"formula": f"{target} ~ a + c", "by": "g", "missing": "impute", "weights": "1/w^2"}
    if method.target == "any":
        yield "classes", {"formula": "kind ~ a + g", "classes": "mid,lo,hi"}
    if "reference" in method.options:
        yield "reference", {"formula": f"{target} ~ a * g", "reference": "g=r"}
    if "penalty" in method.options:
        yield "penalty", {"formula": f"{target} ~ a + g", "penalty": "elastic-net", "lambda_": 0.02}
    if "exposure" in method.options:
        yield "exposure", {"formula": f"{target} ~ a + g", "exposure": "w"}
    if method.has(Trait.OFFSETS):
        yield "offset", {"formula": f"{target} ~ a + g + offset(w / 2)"}
    if method.has(Trait.PROPORTIONS):
        yield "proportion", {"formula": "cbind(wins, trials - wins) ~ a + g"}
        yield "fixed trials", {"formula": "cbind(wins, 20 - wins) ~ a + g"}


CASES = [
    pytest.param(method, options, id=f"{method.name}-{kind}")
    for method in METHODS.values()
    for kind, options in kinds_of(method)
]


@pytest.mark.parametrize(("method", "options"), CASES)
def test_a_saved_model_and_its_exports_predict_the_same(method, options, tmp_path):
    model = regcli.fit(TRAINING, method=method.name, **options)
    model.save(tmp_path / "m.json")
    again, interval = regcli.load(tmp_path / "m.json"), None if model["classes"] else "prediction"
    predicted = model.predict(NEW, interval=interval)
    assert predicted.prediction.notna().sum() >= len(NEW) - 3
    pd.testing.assert_frame_equal(again.predict(NEW, interval=interval), predicted, check_exact=True)
    assert again.to_dict() == model.to_dict() and again.to_bytes() == model.to_bytes()
    assert again.score(NEW).to_dict() == model.score(NEW).to_dict()
    if method.has(Trait.LOCAL):
        with pytest.raises(regcli.UsageError, match="stores rows"):
            again.export("sql")
    else:
        assert_exports_agree(again, NEW)


INVERSES = {
    r"log\(P\(.*\) / P\(.*\)\)|score\(.*\)": lambda eta: special.softmax(eta, axis=0),
    r"logit\(P\(.* > .*\)\)": lambda eta: -np.diff(special.expit(eta), axis=0, prepend=1, append=0),
    r"probit\(P\(.*\)\)": lambda eta: special.ndtr(np.vstack([-eta, eta])),
    r"cloglog\(P\(.*\)\)": lambda eta: np.vstack([stats.gumbel_l.sf(eta), stats.gumbel_l.cdf(eta)]),
    r"cloglog\(.*\)": stats.gumbel_l.cdf,
    r"logit\(.*\)": special.expit,
    r"probit\(.*\)": special.ndtr,
    r"log\(.*\)": np.exp,
    r".*": lambda eta: eta,
}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        case
        for case in CASES
        if not case.values[0].has(Trait.LOCAL) and not re.search("terms|groups|^gam-", case.id)
    ],
)
def test_the_equation_predicts_the_same(method, options):
    model = regcli.fit(TRAINING, method=method.name, **options)
    lefts, rights = zip(*(line.split(" = ") for line in model.export("equation").splitlines()), strict=True)
    names = {"log": np.log, "exp": np.exp, "I": lambda value: value, **TRAINING}
    code = (re.sub(r"g\[(.)\]", r"(g == '\1')", right).replace(":", "*") for right in rights)
    eta = np.array([eval(right, names) + 0 * TRAINING.a for right in code])
    eta = np.vstack([0 * eta[0], eta]) if " / P(" in lefts[0] else eta
    inverse = next(inverse for left, inverse in INVERSES.items() if re.fullmatch(left, lefts[0]))
    predicted = model.predict(TRAINING)
    assert_allclose(inverse(eta).T, predicted.iloc[:, 1:] if model["classes"] else predicted, 1e-5, 1e-6)


@pytest.mark.parametrize("command", ["cv", "select"])
@pytest.mark.parametrize(
    ("method", "options"),
    [case for case in CASES if re.search("classes|reference|exposure|offset|proportion", case.id)],
)
def test_a_printed_command_makes_the_saved_model(cli, command, method, options):
    if command == "select" and method.has(Trait.ADDITIVE):
        pytest.skip("it chooses its own terms")
    TRAINING.to_csv("d.csv", index=False)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    flags += ["--top", 1] if command == "select" else []
    found = cli(command, "d.csv", "-m", method.name, "--k", 3, *flags, "--json", "-o", "won.json").json
    assert cli(*shlex.split(found.get("best", found)["command"])[1:], "-o", "again.json", "--json").code == 0
    won, again = (regcli.load(name).predict(NEW) for name in ("won.json", "again.json"))
    pd.testing.assert_frame_equal(won, again, rtol=1e-6)
