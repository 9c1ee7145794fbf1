"""A program as a Python module that needs no library."""

from collections.abc import Sequence

from regcli.core.text import BLANKS, is_plain_number
from regcli.fitted.export.language import Language
from regcli.fitted.export.program import Program
from regcli.tables.clock import ELAPSED
from regcli.tables.columns import Column
from regcli.tables.dates import ISO, QUARTERS, without_time

_HELPERS = f'''"""A fitted model. predict(row) takes a dict of cells; None is no prediction."""

import math
import operator
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime

BLANKS = {BLANKS!a}
TIME = r"(?i)(?:,? +|T)(\\d\\d?):(\\d\\d?)(?::([\\d.]+))? *(?:([AP])M|Z|UTC|([-+])(\\d\\d):?(\\d\\d)?)?$"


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
    if quarter := re.fullmatch(r"(\\d{{4}})[- ]?[Qq]([1-4])", text):
        return datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    if form:
        dated = re.sub(r"\\bSept\\b", "Sep", text)
        if not re.search("%[YyGcx]", form):
            dated = f"1900 {{dated}}"
            form = f"%Y {{form}}"
        for spelt in (form, form.replace("%b", "%B")):
            with suppress(ValueError, re.error):
                moment = datetime.strptime(dated, spelt)
                is_late = "%y" in form and moment.year >= 2050
                return moment.replace(year=moment.year - 100) if is_late else moment
    if parts := re.fullmatch(r"(\\d{{4}})[-/. ](\\d\\d?)(?:[-/. ](\\d\\d?))?", text):
        return datetime(*map(int, parts.groups(1)))
    return datetime.fromisoformat(text)


def seconds_in(hour, minute, second, half, sign, zone_hour, zone_minute):
    hours = int(hour) % 12 + (12 if half in "Pp" else 0) if half else int(hour)
    zone = 60 * int(zone_hour or 0) + int(zone_minute or 0)
    return 3600 * hours + 60 * (int(minute) + (zone if sign == "-" else -zone)) + float(second or 0)


def days(cell, form="", has_own_time=False):
    text = label(cell)
    if not text:
        return math.nan
    time = None if has_own_time else re.search(TIME, text)
    moment = moment_of(text[: time.start()] if time else text, form)
    seconds = seconds_in(*time.groups("")) if time else 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + seconds) / 86400


def elapsed(cell, first_unit):
    if hasattr(cell, "total_seconds"):
        return cell.total_seconds() / 86400
    parts = map(number, label(cell).split(":"))
    return sum(part * first_unit / 60**place for place, part in enumerate(parts)) / 86400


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
            return self._days(cell, column.date_format)
        if column.unit in ELAPSED:
            return f"elapsed({cell}, {3600 if column.unit.startswith('h') else 60})"
        if column.plain and column.decimal == "." and not column.unit:
            return f"number({cell})"
        return f"written({cell}, {column.unit!a}, {column.decimal!a})"

    @staticmethod
    def _days(cell: str, date_format: str) -> str:
        if date_format in (ISO, QUARTERS):
            return f"days({cell})"
        day_format = without_time(date_format)
        return f"days({cell}, {day_format!a})" if day_format else f"days({cell}, {date_format!a}, True)"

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
