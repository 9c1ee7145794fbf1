"""The grammar of formulas: against R's terms(), at its limits, and on random text."""

import json
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from regcli import UsageError
from regcli.analysis.questions.hypotheses import parse_hypotheses
from regcli.design.bars import parse_formula
from regcli.design.curve_formula import parse_curve
from regcli.design.terms import powers_label
from regcli.design.variables import as_term
from regcli.tables.syntax import Call, Chain, Group, Level, parse
from regcli.tables.where import Where

R = json.loads((Path(__file__).parents[1] / "reference" / "formulas.json").read_text())
COLUMNS = ["y", "a", "b", "c", "w", "g", "x1", "x2", "x3", "in", "not"]


def parsed(right):
    return parse_formula(f"y ~ {right}", COLUMNS, ["y", "a", "b", "g"])


def labels(formula):
    return [":".join(powers_label(as_term(x), powers) for x, powers in term) for term in formula.terms]


def as_sets(terms):
    return [frozenset(term.split(":")) for term in terms]


@pytest.mark.parametrize("case", R["written"], ids=lambda case: case["right"])
def test_terms_are_those_of_r_in_its_order(case):
    formula = parsed(case["right"])
    assert sorted(as_sets(labels(formula)), key=len) == as_sets(case["terms"])
    assert formula.intercept == case["intercept"]


def test_random_formulas_have_the_terms_of_r():
    for case in R["random"]:
        assert set(as_sets(labels(parsed(case["right"])))) == set(as_sets(case["terms"])), case["right"]


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("b:a + a*b", ["b:a", "a", "b"]),
        ("a*b - a:b + -a*w", ["b"]),
        ("in + not - a", ["in", "not"]),
        ('a + I(g == "x") - I(g == "x")', ["a"]),
        ("ns(a, df=3) + s(b, k = 5) + poly(c, 2, raw=TRUE)", ["ns(a, 3)", "s(b, 5)", "poly(c, 2)"]),
        ("as.factor(a) + factor(b %% 2)", ["C(a)", "factor(b %% 2)"]),
        ("I(-a^2*b) + I(2^-a^b)", ["I(-1*a^2*b)", "I(2^(-1*a^b))"]),
    ],
)
def test_the_names_and_the_order_of_terms(right, terms):
    assert labels(parsed(right)) == terms


@pytest.mark.parametrize(
    "term",
    [
        'I(!(a > 0 | b < 1) & g %in% c("x|y", "~") | c not in (1, -2))',
        "I((a*b) %% (c %% -3) + (0 < a <= 1)*TRUE)",
        'cut(a/2, c(-Inf, 0.5, Inf), labels=c("lo", "hi"), right=FALSE, include.lowest=TRUE)',
        "scale(log(a), scale=FALSE):bs(b, knots=c(1, 2.5))",
    ],
)
def test_a_term_can_be_typed_as_it_is_named(term):
    formula = parsed(term)
    assert parsed(labels(formula)[0]).terms == formula.terms


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ("lgo(a)", "no function 'lgo'. Did you mean 'log'?"),
        ("np.log(a)", "Did you mean 'log'?"),
        ("a + (1 | g)", "no random effects"),
        ("(a || g)", "no random effects"),
        ("lag(a, 2)", "no lags"),
        ("a & b", "goes inside I()"),
        ("a > 1", "goes inside I()"),
        ("a %% 2", "goes inside I()"),
        ("I(a % 2)", "written %%"),
        ("I(a = 2)", "written =="),
        ("I(a == 1 | 2)", "use %in%"),
        ("cut(a, 3)", "no count of bands"),
        ("cut(a, c(0, b))", "plain numbers"),
        ('cut(a, 0:2, labels=c("x"))', "each of the 2 bands"),
        ("ns(a, knot=1)", "Did you mean 'knots'?"),
        ("ns(a, 3, knots=1)", "one or the other"),
        ("poly(a, 2, raw=FALSE)", "plain powers"),
        ("log(scale(a))", "learned from the rows"),
        ("cut(scale(a), 0:2)", "takes no scale()"),
        ("log(poly(a, 2))", "makes a whole term"),
        ("k*a^p", "use --curve"),
        ("a || g", "for effects"),
        ("a:-b", "before a whole term"),
        ("a | b ~ . + c", "no meaning after a bar"),
        ("/".join(f"I(a + {number})" for number in range(5000)), "over 150 variables"),
        ("(a + b + c)^40", "too many terms"),
        ("*".join(f"I(a + {number})" for number in range(40)), "too many terms"),
        ("(" * 5000 + "a" + ")" * 5000, "nested over 150 deep"),
        ("I(" + "-" * 5000 + "a)", "nested over 150 deep"),
        ("a" + "^1" * 5000, "nested over 150 deep"),
        ("I(" + "a + " * 5000 + "b)", "over 500 operations"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_names_the_fix(right, advice):
    with pytest.raises(UsageError) as refusal:
        parsed(right)
    assert advice in str(refusal.value)


def test_what_has_no_meaning_yet_still_parses():
    text = "Surv(a, b) ~ lag(c, 2) + (1 | g)"
    target, terms = parse(text).operands
    lagged, random_effect = terms.operands
    assert isinstance(target, Call) and isinstance(lagged, Call)
    assert isinstance(random_effect, Group) and isinstance(random_effect.inner, Chain)
    assert random_effect.inner.level == Level.OR
    with pytest.raises(UsageError, match="no survival models"):
        parse_formula(text, COLUMNS, [])


def test_thousands_of_terms_parse():
    names = [f"x{number}" for number in range(5000)]
    assert labels(parse_formula(f"y ~ {' + '.join(names)}", ["y", *names], [])) == names


SYMBOLS = r"+ - * / : ^ ( ) ( ) , ~ | || & ! = == < %% %in% % . [ ] ` ' \ $"
WORDS = 'in not and or pi TRUE Inf "x" `a` df= knots= raw= labels= right= c(1,2) 1:3 0 1 2 0.5 1e999 007'
CALLS = "I( C( c( s( ns( cut( log( poly( scale( factor( offset( cbind( lag( open("
OPERATORS = "+ + - * / : ^ | & == %% %in% ~"
PIECES = [*COLUMNS[:4] * 6, *SYMBOLS.split(), *WORDS.split(), *CALLS.split()]
ARGUMENTS = ["a", "b", "2", "-1", "c(1, 2)", '"x"', "a > 1", "!b", "(a + b)", ".", "df=3", "knots=1", "c()"]


def random_text(generator, depth):
    """Write text that is mostly well formed, so that it reaches past the parser."""
    choice = generator.random()
    if choice < 0.15:
        return " ".join(generator.choices(PIECES, k=generator.randint(1, 4)))
    if depth == 0 or choice < 0.3:
        return generator.choice(ARGUMENTS)
    parts = [random_text(generator, depth - 1) for _ in range(generator.randint(1, 3))]
    if choice < 0.6:
        return f"{generator.choice(CALLS.split())}{', '.join(parts)})"
    return generator.choice(OPERATORS.split()).join(parts)


@pytest.mark.parametrize(
    "read",
    [
        parsed,
        lambda text: parse_formula(f"{text} ~ a", COLUMNS, []),
        lambda text: parse_curve(f"y ~ k*{text}", COLUMNS, ()),
        lambda text: Where([text], COLUMNS),
        lambda text: parse_hypotheses(text, {"a": 0, "b": 1, "a:b": None}, 2),
    ],
    ids=["terms", "target", "curve", "where", "hypothesis"],
)
def test_random_text_parses_or_is_refused(read):
    generator = random.Random(0)
    for _ in range(1500):
        with suppress(UsageError):
            read(random_text(generator, generator.randint(1, 3)))


def test_parsing_does_not_import_pandas():
    script = """
import sys
from regcli.design.term_functions import VariableReader
from regcli.design.wilkinson import expand
from regcli.tables.syntax import parse

expand(parse("a*scale(b)"), VariableReader(["a", "b"]))
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
