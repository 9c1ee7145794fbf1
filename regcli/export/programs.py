"""A model with coefficients as an equation, a SQL query or a Python module."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from regcli.core.errors import UsageError
from regcli.core.text import BLANKS, is_plain_number
from regcli.design.design import Design, Factor
from regcli.design.variables import MISSING_LEVEL, Variable
from regcli.export.equation import equations, shifted_values
from regcli.linear.coefficients import Coefficients
from regcli.model.predictors import Predictors
from regcli.reading.columns import Column
from regcli.reading.expression import OPERATORS, Expression

_EXACT_DIGITS = 15
"""A code with more digits than this may not survive being read as a floating-point number."""


def export(predictors: Predictors, form: str) -> str:
    form = form.lower()
    if form not in ("equation", "sql", "python"):
        raise UsageError(f"--as must be equation, sql or python, not {form!r}.")
    linear = {}
    for group, predictor in predictors.groups.items():
        if not isinstance(predictor.solution, Coefficients):
            raise UsageError(
                "This model stores rows rather than coefficients, so it has no export. Use regcli predict."
            )
        linear[group] = predictor.design, predictor.solution
    if form == "equation":
        return "".join(
            f"{'' if g is None else f'{g}: '}{line}\n"
            for g, model in linear.items()
            for line in equations(*model)
        )
    language = _Sql() if form == "sql" else _Python()
    classes, (design, solution) = predictors.classes, next(iter(linear.values()))
    scores = {group: language.scores(*model, classes) for group, model in linear.items()}
    if predictors.by:
        column = predictors.by[0]
        tests = [language.equals(column, group) for group in scores]
        outputs = [language.first_of(tests, choices) for choices in zip(*scores.values(), strict=True)]
    else:
        outputs = scores[None]
    return language.program(
        outputs, classes, exponential=design.log_target or solution.family in ("poisson", "gamma")
    )


class _Language(ABC):
    """Users' text reaches the code only as a quoted literal.

    A gap or an unseen level spreads to the result.
    """

    @abstractmethod
    def number(self, column: Column) -> str: ...

    @abstractmethod
    def equals(self, column: Column, level: str) -> str: ...

    @abstractmethod
    def is_gap(self, column: Column) -> str: ...

    @abstractmethod
    def any_of(self, tests: Sequence[str]) -> str: ...

    @abstractmethod
    def call(self, function: str, *arguments: str) -> str: ...

    @abstractmethod
    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str: ...

    @abstractmethod
    def sum(self, parts: Sequence[str]) -> str: ...

    @abstractmethod
    def program(self, scores: Sequence[str], classes: Sequence[str], exponential: bool) -> str: ...

    def _expression(self, design: Design, expression: Expression) -> str:
        head, *rest = expression
        if head in ("column", "number"):
            return self.number(design.columns[rest[0]]) if head == "column" else f"({float(rest[0])!r})"
        parts = [self._expression(design, part) for part in rest]
        if head in OPERATORS and head not in "^/":
            return f"({parts[0]} {head} {parts[1]})"
        return self.call({"^": "power", "/": "divide"}.get(head) or head, *parts)

    def _value(self, design: Design, variable: Variable) -> str:
        value = self._expression(design, variable.expression or ["column", variable.name])
        if variable.fill is not None:  # a value outside a function's domain is not a gap to fill
            gaps = self.any_of([self.is_gap(design.columns[name]) for name in variable.columns])
            value = self.first_of([gaps], [repr(variable.fill)], value)
        return (
            f"({value} {'-' if variable.shift > 0 else '+'} {abs(variable.shift)!r})"
            if variable.shift
            else value
        )

    def _is_level(self, design: Design, variable: Variable, level: str) -> str:
        column = design.columns[variable.columns[0]]
        test = self.equals(column, level)
        return self.any_of([test, self.is_gap(column)]) if design.impute and level == MISSING_LEVEL else test

    def _factor(self, design: Design, factor: Factor) -> str:
        variable = design.variables[factor.name]
        if factor.level is not None:
            return self.first_of([self._is_level(design, variable, factor.level)], ["1"], "0")
        value = self._value(design, variable)
        return value if factor.power == 1 else self.call("power", value, str(factor.power))

    def _guards(self, design: Design, solution: Coefficients, terms: Sequence[str]) -> Iterator[str]:
        """Each is 0 for a row that `predict` answers, and else no number."""
        for variable in design.variables.values():
            if variable.levels and not design.accepts_new_levels:
                tests = [self._is_level(design, variable, level) for level in variable.levels]
                yield self.first_of(tests, ["0"] * len(tests))
        if solution.undetermined is not None:
            for constant, *values in shifted_values(design, solution.undetermined).T.tolist():
                parts = [f"{value!r} * {term}" for value, term in zip(values, terms, strict=True) if value]
                yield self.first_of([f"abs({self.sum([repr(constant), *parts])}) <= 1"], ["0"])

    def scores(self, design: Design, solution: Coefficients, classes: Sequence[str]) -> list[str]:
        """The linear predictor; for a classifier, one for each of `classes`."""
        terms = [" * ".join(self._factor(design, factor) for factor in term) for term in design.terms]
        guards, sums = list(self._guards(design, solution, terms)), []
        for constant, *values in shifted_values(design, solution.values).T.tolist():
            parts = [f"{value!r} * {term}" for value, term in zip(values, terms, strict=True)]
            sums.append(self.sum([repr(constant), *parts, *guards]))
        own = design.target.levels
        if own is None:
            return sums
        by_class = dict(zip(own, ["0.0"] * (len(own) - len(sums)) + sums, strict=True))
        return [by_class.get(label, "-1e300") for label in classes]


class _Sql(_Language):
    @staticmethod
    def _name(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    @staticmethod
    def _text(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def _cell(self, column: Column) -> str:
        # Qualified, since SQLite takes an unknown bare "name" for a string.
        return f"data.{self._name(column.heading or column.name)}"

    def _label(self, column: Column) -> str:
        return f"TRIM({self._cell(column)}, regcli.blanks)"

    def number(self, column: Column) -> str:
        cell, text = self._cell(column), self._label(column)
        if column.kind != "date":
            # Against a cast, text that is not a number stays text, where arithmetic would make it 0.
            return self.first_of([f"{cell} = CAST({cell} AS NUMERIC)"], [f"1.0 * {cell}"])
        # julianday() wants the day of the month, and an offset's minutes after a colon.
        completions = {
            f"LENGTH({text}) = 7": f"{text} || '-01'",
            f"{text} GLOB '*:*[-+][0-9][0-9]'": f"{text} || ':00'",
            f"{text} GLOB '*:*[-+][0-9][0-9][0-9][0-9]'": (
                f"SUBSTR({text}, 1, LENGTH({text}) - 2) || ':' || SUBSTR({text}, -2)"
            ),
        }
        return (
            f"(julianday({self.first_of(list(completions), list(completions.values()), text)}) - 2440587.5)"
        )

    def equals(self, column: Column, level: str) -> str:
        text = self._label(column)
        if column.kind == "boolean" and level in column.spellings:
            return f"LOWER({text}) IN ({self._text(level.lower())}, '{column.spellings.index(level)}')"
        if column.kind == "code" and level.isdigit() and len(level) > _EXACT_DIGITS:
            return f"LTRIM({text}, '0') = {self._text(level)}"
        if column.kind != "label" and is_plain_number(level):
            return f"{self._cell(column)} = CAST({level} AS NUMERIC)"
        forms = dict.fromkeys([level, unicodedata.normalize("NFD", level)])
        return f"{text} IN ({', '.join(map(self._text, forms))})"

    def is_gap(self, column: Column) -> str:
        return (
            f"COALESCE({self._label(column)}, '') = ''"
            if column.is_label
            else f"{self.number(column)} IS NULL"
        )

    def any_of(self, tests: Sequence[str]) -> str:
        return f"({' OR '.join(tests)})"

    def call(self, function: str, *arguments: str) -> str:
        if function == "divide":
            return f"({arguments[0]} / NULLIF({arguments[1]}, 0))"
        return f"{'LN' if function == 'log' else function.upper()}({', '.join(arguments)})"

    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str:
        cases = " ".join(f"WHEN {test} THEN {value}" for test, value in zip(tests, values, strict=True))
        return f"CASE {cases}{f' ELSE {otherwise}' if otherwise else ''} END"

    def sum(self, parts: Sequence[str]) -> str:
        if len(parts) > 100:  # databases limit an expression's depth
            parts = [self.sum(parts[start : start + 100]) for start in range(0, len(parts), 100)]
        return "(" + "\n    + ".join(parts) + ")"

    def program(self, scores: Sequence[str], classes: Sequence[str], exponential: bool) -> str:
        source = "data"
        if any("regcli.blanks" in score for score in scores):
            source += (
                f",\n  (SELECT char({', '.join(str(ord(blank)) for blank in BLANKS)}) AS blanks) AS regcli"
            )
        if not classes:
            value = f"EXP({scores[0]})" if exponential else scores[0]
            return f"SELECT data.*,\n  {value} AS prediction\nFROM {source};\n"
        names = [f"regcli_score_{number}" for number in range(len(classes))]
        inner = ",\n  ".join(f"{score} AS {name}" for score, name in zip(scores, names, strict=True))
        best = self.first_of(
            [" AND ".join(f"{name} >= {other}" for other in names) for name in names],
            list(map(self._text, classes)),
        )
        shares = [
            f"1 / ({' + '.join(f'EXP({other} - {name})' for other in names)}) AS {self._name(f'p_{label}')}"
            for name, label in zip(names, classes, strict=True)
        ]
        outer = ",\n  ".join([f"{best} AS prediction", *shares])
        return f"SELECT scored.*,\n  {outer}\nFROM (SELECT data.*,\n  {inner}\nFROM {source}) AS scored;\n"


_PYTHON_HELPERS = f'''"""A fitted model. predict(row) takes a dict of cells; None is no prediction."""

import math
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
    except (ValueError, ArithmeticError):
        return math.nan


def first_of(*cases):
    return next((value() for holds, value in cases if holds), math.nan)
'''


class _Python(_Language):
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

    def call(self, function: str, *arguments: str) -> str:
        name = {"power": "math.pow", "divide": "float.__truediv__"}.get(function, f"math.{function}")
        return f"guarded({name}, {', '.join(arguments)})"

    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str:
        if otherwise:
            return f"({values[0]} if {tests[0]} else {otherwise})"
        cases = (f"({test}, lambda: {value})" for test, value in zip(tests, values, strict=True))
        return f"first_of({', '.join(cases)})"

    def sum(self, parts: Sequence[str]) -> str:
        return "sum([\n" + "".join(f"        {part},\n" for part in parts) + "    ])"

    def program(self, scores: Sequence[str], classes: Sequence[str], exponential: bool) -> str:
        if not classes:
            value = self.call("exp", scores[0]) if exponential else scores[0]
            return (
                f"{_PYTHON_HELPERS}\n\ndef predict(row):\n    row = by_name(row)\n    value = {value}\n"
                "    return value if math.isfinite(value) else None\n"
            )
        entries = "".join(
            f"    scores[{label!a}] = {score}\n" for label, score in zip(classes, scores, strict=True)
        )
        return f"""{_PYTHON_HELPERS}

def probabilities(row):
    row, scores = by_name(row), {{}}
{entries}    if any(map(math.isnan, scores.values())):
        return None
    odds = {{name: math.exp(score - max(scores.values())) for name, score in scores.items()}}
    return {{name: value / sum(odds.values()) for name, value in odds.items()}}


def predict(row):
    shares = probabilities(row)
    return shares and max(shares, key=shares.get)
"""
