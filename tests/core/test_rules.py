"""The tables of what goes with what. Most of their rules fire rarely, so a slip in one could lie unseen."""

from dataclasses import replace

import pytest

from regcli.core.options import rules
from regcli.core.options.rules import RIVALS, Case, first_broken
from regcli.core.options.spec import OPTIONS, Spec

EVERY_RULE = [rule for name, table in vars(rules).items() if name.endswith("_RULES") for rule in table]


def test_the_rules_name_only_options_that_exist():
    refused = {name for rule in EVERY_RULE for name in rule.refuses}
    rivals = {name for pair in RIVALS for name in pair}
    assert refused | rivals <= OPTIONS.keys()


@pytest.mark.parametrize("rule", EVERY_RULE, ids=lambda rule: rule.message[:40])
def test_a_rule_fills_every_placeholder_of_its_message(rule):
    spec = Spec(method="ols", given=frozenset(OPTIONS))
    case = Case(spec=spec, target="y", offset="log(w)", varied=["degree"])
    message = str(first_broken([replace(rule, when=lambda _: True)], case))
    assert message == " ".join(message.split())
    assert "None" not in message
