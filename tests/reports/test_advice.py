"""What users are told when they ask for something that is nearly right."""

import pytest
from conftest import SAMPLES

import regcli


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["fit", "--robust"], "Use --se robust for standard errors, or --method huber"),
        (["fit", "--lamda", 1], "Did you mean '--lambda'?"),
        (["fit", "--zebra"], "no option '--zebra'. See --help."),
        (["cv", "--se", "hc3"], "It applies to fit."),
        (["fit", "-m", "normalised"], "regcli methods says"),
        (["fit", "-m", "rigde"], "Did you mean 'ridge'?"),
        (["fit", "--degree", "1,2", "-o", "m.json"], "Give --degree one value"),
        (["fit", "--degree", "1,2", "--by", "region"], "--by does not go with a list"),
    ],
)
def test_advice_helps_or_stays_silent(cli, arguments, advice):
    outcome = cli(*arguments, SAMPLES / "houses.csv")
    assert outcome.code == 2
    assert advice in outcome.err


def test_the_spellings_that_people_type_first(cli):
    spellings = ["-m", "Logit", "--se", "robust"]
    fields = cli("fit", SAMPLES / "customers.csv", "-f", "left ~ calls", *spellings, "--json").json
    assert fields["method"] == "logistic"
    assert fields["standard_errors"] == "hc1"


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y", "metric": "mae"},
        {"target": "event", "metric": "auc", "penalty": "ridge", "lambda_": 1},
    ],
)
def test_a_metric_that_would_choose_nothing_is_refused(table, options):
    with pytest.raises(regcli.UsageError, match="tunes nothing"):
        regcli.fit(table, features="a", test_size=0.3, **options)
