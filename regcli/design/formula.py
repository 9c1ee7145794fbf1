"""Wilkinson notation. formulaic expands the terms; each factor is then matched against a closed list."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.text import quoted
from regcli.reading.expression import NAME, Expression, alias_of, aliases, from_tree

_ALLOWED = "A formula may use columns, + - * / : ^, C(), I(), poly(x, degree), log(), sqrt() and exp()."
_TOKEN = re.compile(r"\w+\s*\(|\*\*\s*(?:-?[\d.]+|\(\s*-?[\d./]+\s*\))|[\d.]+[eE][-+]?\d+|\*\*|[\w.]+|\S")


@dataclass(frozen=True)
class Formula:
    target: Expression
    terms: list[list[tuple[Expression, int]]]
    """Each a product of powers. ["C", column] is a column taken as labels."""
    intercept: bool


def parse_formula(text: str, names: Sequence[str], default_features: Sequence[str]) -> Formula:
    """`default_features` is what a dot stands for."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if text.count("~") != 1 or not all(side.strip() for side in text.split("~")):
        raise UsageError(f"{quoted(text)} is not a formula. Write one as 'y ~ a + b'.")
    if found := re.search(r"[^\w\s.,~+\-*/:^()]", NAME.sub("", text)):
        raise UsageError(f"The formula holds {quoted(found[0])}. {_ALLOWED} Put odd names in `backquotes`.")
    safe = _read_as_meant(NAME.sub(lambda name: alias_of(name, names), text).replace("^", "**"))
    if re.search(r"\)\s*\*\*\s*(?:[4-9]|\d\d)", _without_calls(safe)) or _without_calls(safe).count("*") > 24:
        raise UsageError("The formula expands to too many terms. Use --degree, or fewer interactions.")
    reader = _FactorReader(aliases(names))
    alias = {name: alias for alias, name in reader.names.items()}
    context = {"__formulaic_variables_available__": [alias[name] for name in default_features]}
    try:
        parsed = DefaultFormulaParser().get_terms(safe, context=context)
        left, right = (
            [[factor.expr for factor in term.factors] for term in side] for side in (parsed.lhs, parsed.rhs)
        )
        if len(left) != 1 or len(left[0]) != 1:
            raise UsageError("A formula has one target on its left. Wrap arithmetic in I().")
        target = reader.expression(ast.parse(left[0][0], mode="eval").body)
        terms = [
            list(choice) for term in right if term != ["1"] for choice in product(*map(reader.powers, term))
        ]
    except (
        FormulaicError,
        SyntaxError,
        RecursionError,
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
    ) as error:
        cause = str(error).split("\n")[0] if isinstance(error, FormulaicError) else "It is not well formed."
        cause = re.sub(r"\bc\d+\b", lambda alias: reader.names.get(alias[0], alias[0]), cause)
        raise UsageError(f"Cannot read the formula {quoted(text)}. {cause} {_ALLOWED}") from None
    return Formula(target, terms, ["1"] in right)


def _read_as_meant(text: str) -> str:
    """Mend or refuse what formulaic would quietly ignore: x^2, and a 0 or 1 within parentheses."""
    pieces: list[str] = []
    depth, tokens = 0, iter(_TOKEN.findall(text))
    for token in tokens:
        if token.endswith("(") and token != "(":  # a call is one variable
            opened = 1
            while opened and (inner := next(tokens, "")):
                token, opened = f"{token} {inner}", opened + inner.count("(") - inner.count(")")
        elif token == ")" and len(pieces) > 1 and pieces[-2] == "(" and pieces[-1][0].isalpha():
            token, depth = pieces.pop(), depth - 1  # (x) is x
            pieces.pop()
        elif token in "()":
            depth += 1 if token == "(" else -1
        elif token.startswith("**") and pieces and pieces[-1][0].isalpha():
            token = f"I({pieces.pop()}{token})"
        elif token in ("0", "1") and depth:
            raise UsageError("Write the 0, 1 or -1 that sets the intercept outside any parentheses.")
        pieces.append(token)
    return " ".join(pieces)


def _without_calls(text: str) -> str:
    return re.sub(r"\w+\((?:[^()]|\([^()]*\))*\)", "f", text)


@dataclass(frozen=True)
class _FactorReader:
    names: dict[str, str]

    def powers(self, code: str) -> list[tuple[Expression, int]]:
        """The alternatives that a factor stands for: several for poly(), else one."""
        match ast.parse(code, mode="eval").body:
            case ast.Call(ast.Name("C"), [ast.Name(alias)], []):
                return [(["C", ["column", self.names[alias]]], 1)]
            case ast.Call(ast.Name("poly"), [base, ast.Constant(int(degree))], []) if (
                0 < degree <= limits.DEGREE
            ):
                return [(self.expression(base), power) for power in range(1, degree + 1)]
            case node:
                expression = self.expression(node)
        match expression:
            case ["^", base, ["number", int(power)]] if 0 < power <= limits.DEGREE:
                return [(base, power)]
            case ["number", _]:
                raise UsageError(f"The formula has the number {code} as a term. Wrap arithmetic in I().")
        return [(expression, 1)]

    def expression(self, node: Any) -> Expression:
        return from_tree(node, self.names)
