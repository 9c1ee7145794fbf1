"""A program as a Python module that needs no library."""

from collections.abc import Sequence

from regcli.core.text import BLANKS, is_plain_number
from regcli.export.language import Language
from regcli.export.program import Program
from regcli.reading.columns import Column

_HELPERS = f'''"""A fitted model. predict(row) takes a dict of cells; None is no prediction."""

import math
import operator
import unicodedata
from datetime import UTC, datetime

BLANKS = {BLANKS!a}


def label(cell):
    return "" if cell is None or cell != cell else unicodedata.normalize("NFC", str(cell).strip(BLANKS))


def by_name(row):
    return {{" ".join(map(str.strip, label(name).splitlines())): cell for name, cell in row.items()}}


def number(cell):
    return float(label(cell) or "nan")


def code(cell):
    return int(label(cell)) if label(cell).isdigit() else number(cell)


def days(cell):
    text = label(cell).replace(" +", "+").replace(" -", "-")
    if not text:
        return math.nan
    moment = datetime.fromisoformat(text + "-01" if len(text) == 7 else text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def guarded(function, *arguments):
    try:
        return function(*arguments)
    except OverflowError:
        return math.inf
    except (ValueError, ArithmeticError):
        return math.nan


def compare(test, left, right):
    return math.nan if math.isnan(left) or math.isnan(right) else float(test(left, right))


def first_of(*cases):
    return next((value() for holds, value in cases if holds), math.nan)
'''
_FOR_A_NUMBER = """

def predict(row):
    scores = linear_predictors(by_name(row))
    value = {output}
    return value if all(map(math.isfinite, [value, *scores])) else None
"""
_FOR_CLASSES = """

def probabilities(row):
    row = by_name(row)
    scores = linear_predictors(row)
    if not all(map(math.isfinite, scores)):
        return None
    return {{
{entries}    }}


def predict(row):
    shares = probabilities(row)
    return shares and max(shares, key=shares.get)
"""
_FUNCTIONS = {"^": "math.pow", "/": "operator.truediv", "abs": "abs"}
_TESTS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Python(Language):
    def source(self, program: Program) -> str:
        scores = ", ".join(map(self.printed, program.predictors))
        start = f"{_HELPERS}\n\ndef linear_predictors(row):\n    return [{scores}]\n"
        outputs = list(map(self.printed, program.outputs))
        if not program.classes:
            return start + _FOR_A_NUMBER.format(output=outputs[0])
        entries = (
            f"        {label!a}: {share},\n" for label, share in zip(program.classes, outputs, strict=True)
        )
        return start + _FOR_CLASSES.format(entries="".join(entries))

    def predictor(self, number: int) -> str:
        return f"scores[{number}]"

    def number(self, column: Column) -> str:
        return f"{'days' if column.kind == 'date' else 'number'}(row[{column.name!a}])"

    def equals(self, column: Column, level: str) -> str:
        text = f"label(row[{column.name!a}])"
        if column.kind == "boolean" and level in column.spellings:
            return f"{text}.lower() in ({level.lower()!a}, '{column.spellings.index(level)}')"
        if column.kind != "label" and is_plain_number(level):
            return (
                f"guarded(code, row[{column.name!a}]) == {int(level) if level.isdigit() else float(level)!r}"
            )
        return f"{text} == {level!a}"

    def is_gap(self, column: Column) -> str:
        return f"not label(row[{column.name!a}])"

    def any_of(self, tests: Sequence[str]) -> str:
        return f"({' or '.join(tests)})"

    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str:
        if otherwise and len(tests) == 1:
            return f"({values[0]} if {tests[0]} else {otherwise})"
        cases = [*zip(tests, values, strict=True), *([("True", otherwise)] if otherwise else [])]
        return f"first_of({', '.join(f'({test}, lambda: {value})' for test, value in cases)})"

    def sum(self, parts: Sequence[str]) -> str:
        return "sum([\n" + "".join(f"        {part},\n" for part in parts) + "    ])"

    def compare(self, operator: str, left: str, right: str) -> str:
        return f"compare(operator.{_TESTS[operator]}, {left}, {right})"

    def call(self, function: str, *arguments: str) -> str:
        return f"guarded({_FUNCTIONS.get(function, f'math.{function}')}, {', '.join(arguments)})"
