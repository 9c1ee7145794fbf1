"""A program as a Python module that needs no library."""

from collections.abc import Sequence

from regcli.core.text import BLANKS, is_plain_number
from regcli.fitted.export.language import Language
from regcli.fitted.export.program import Program
from regcli.tables.columns import Column
from regcli.tables.dates import ISO, times_after

_HELPERS = f'''"""A fitted model. predict(row) takes a dict of cells; None is no prediction."""

import math
import operator
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

BLANKS = {BLANKS!a}
TIMES = {("", *times_after("%d"))!a}


def label(cell):
    return "" if cell is None or cell != cell else unicodedata.normalize("NFC", str(cell).strip(BLANKS))


def by_name(row):
    return {{" ".join(map(str.strip, label(name).splitlines())): cell for name, cell in row.items()}}


def number(cell):
    return float(label(cell) or "nan")


def code(cell):
    return int(label(cell)) if label(cell).isdigit() else number(cell)


def written(cell, unit, decimal):
    if not isinstance(cell, str):
        return number(cell)
    for mark in (unit, "," if decimal == "." else ".", "'", *BLANKS):
        cell = cell.replace(mark, "")
    return number(cell.replace(",", "."))


def moment_of(text, form):
    if form:
        dated = re.sub(r"\\bSept\\b", "Sep", text)
        if not re.search("%[YyGcx]", form):
            dated = f"1900 {{dated}}"
            form = f"%Y {{form}}"
        for spelt, time in product((form, form.replace("%b", "%B")), TIMES):
            with suppress(ValueError, re.error):
                moment = datetime.strptime(dated, spelt + time)
                is_late = "%y" in form and moment.year >= 2050
                return moment.replace(year=moment.year - 100) if is_late else moment
    if parts := re.fullmatch(r"(\\d{{4}})[-/. ](\\d\\d?)(?:[-/. ](\\d\\d?))?(?:[T ](\\d\\d?)(.*))?", text):
        year, month, day, hour, rest = parts.groups("")
        text = f"{{year}}-{{month:0>2}}-{{day or 1:0>2}}T{{hour:0>2}}{{rest.replace(' ', '')}}"
    return datetime.fromisoformat(text)


def days(cell, form=""):
    if not label(cell):
        return math.nan
    moment = moment_of(label(cell), form)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def guarded(function, *arguments):
    try:
        return function(*arguments)
    except OverflowError:
        return math.inf
    except ValueError:
        return math.nan


def logarithm(function, x):
    pole = -1 if function is math.log1p else 0
    return -math.inf if x == pole else guarded(function, x)


def divide(left, right):
    return left * math.inf if right == 0 else left / right


def power(base, exponent):
    return math.inf if base == 0 and exponent < 0 else guarded(math.pow, base, exponent)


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
_FUNCTIONS = {"^": "power", "/": "divide", "abs": "abs"}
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

    def constant(self, value: float) -> str:
        return f"({value!r})" if value < 0 else repr(value)

    def predictor(self, number: int) -> str:
        return f"scores[{number}]"

    def number(self, column: Column) -> str:
        cell = f"row[{column.name!a}]"
        if column.kind == "date":
            return f"days({cell})" if column.date_format == ISO else f"days({cell}, {column.date_format!a})"
        if column.plain and column.decimal == "." and not column.unit:
            return f"number({cell})"
        return f"written({cell}, {column.unit!a}, {column.decimal!a})"

    def equals(self, column: Column, level: str) -> str:
        text = f"label(row[{column.name!a}])"
        if column.kind == "boolean" and level in column.spellings:
            return f"{text}.lower() in ({level.lower()!a}, '{column.spellings.index(level)}')"
        if column.kind != "label" and is_plain_number(level):
            value = int(level) if level.isdigit() else float(level)
            return f"guarded(code, row[{column.name!a}]) == {value!r}"
        return f"{text} == {level!a}"

    def is_gap(self, column: Column) -> str:
        return f"not label(row[{column.name!a}])"

    def are_equal(self, left: str, right: str) -> str:
        return f"({left} == {right})"

    def product(self, left: str, right: str) -> str:
        return f"({left} * {right})"

    def any_of(self, tests: Sequence[str]) -> str:
        return f"({' or '.join(tests)})"

    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str:
        if otherwise and len(tests) == 1:
            return f"({values[0]} if {tests[0]} else {otherwise})"
        cases = [f"({test}, lambda: {value})" for test, value in zip(tests, values, strict=True)]
        if otherwise:
            cases.append(f"(True, lambda: {otherwise})")
        return f"first_of({', '.join(cases)})"

    def sum(self, parts: Sequence[str]) -> str:
        return "sum([\n" + "".join(f"        {part},\n" for part in parts) + "    ])"

    def compare(self, operator: str, left: str, right: str) -> str:
        return f"compare(operator.{_TESTS[operator]}, {left}, {right})"

    def call(self, function: str, *arguments: str) -> str:
        if function == "%%":
            return f"({arguments[0]} % ({arguments[1]} or math.nan))"
        listed = ", ".join(arguments)
        if function in _FUNCTIONS:
            return f"{_FUNCTIONS[function]}({listed})"
        helper = "logarithm" if function.startswith("log") else "guarded"
        return f"{helper}(math.{function}, {listed})"
