"""A model with coefficients as an equation, a SQL query or a Python module."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from regcli.core.errors import UsageError
from regcli.core.text import is_plain_number
from regcli.design.design import Design, Factor
from regcli.design.expression import OPERATORS, Expression
from regcli.design.variables import MISSING_LEVEL, Variable
from regcli.files.columns import Column
from regcli.methods.coefficients import Coefficients
from regcli.workflows.applying import Predictors
from regcli.workflows.equation import equations, shifted_values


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
        value = value if variable.fill is None else self.call("coalesce", value, repr(variable.fill))
        return (
            f"({value} {'-' if variable.shift > 0 else '+'} {abs(variable.shift)!r})"
            if variable.shift
            else value
        )

    def _factor(self, design: Design, factor: Factor) -> str:
        variable = design.variables[factor.name]
        if factor.level is not None:
            return self.first_of([self.equals(design.columns[variable.columns[0]], factor.level)], ["1"], "0")
        value = self._value(design, variable)
        return value if factor.power == 1 else self.call("power", value, str(factor.power))

    def scores(self, design: Design, solution: Coefficients, classes: Sequence[str]) -> list[str]:
        """The linear predictor; for a classifier, one for each of `classes`."""
        terms = [" * ".join(self._factor(design, factor) for factor in term) for term in design.terms]
        guards = [
            self.first_of(
                [self.equals(design.columns[v.columns[0]], level) for level in v.levels],
                ["0"] * len(v.levels),
            )
            for v in design.variables.values()
            if v.levels
        ]
        sums = [
            self.sum(
                [
                    repr(values[0]),
                    *(f"{value!r} * {term}" for value, term in zip(values[1:], terms, strict=True)),
                    *guards,
                ]
            )
            for values in shifted_values(design, solution).T.tolist()
        ]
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
        return f"data.{self._name(column.name)}"

    def number(self, column: Column) -> str:
        cell = self._cell(column)
        return f"(julianday({cell}) - 2440587.5)" if column.kind == "date" else f"(1.0 * NULLIF({cell}, ''))"

    def equals(self, column: Column, level: str) -> str:
        text = f"TRIM({self._cell(column)})"
        if level == MISSING_LEVEL:
            return f"COALESCE({text}, '') = ''"
        if column.kind == "boolean":
            return f"LOWER({text}) IN ({self._text(level.lower())}, '{int(level == column.spellings[1])}')"
        if column.kind != "label" and is_plain_number(level):
            return f"{self.number(column)} = {level}"
        return f"{text} = {self._text(level)}"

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
        if not classes:
            value = f"EXP({scores[0]})" if exponential else scores[0]
            return f"SELECT data.*,\n  {value} AS prediction\nFROM data;\n"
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
        return f"SELECT scored.*,\n  {outer}\nFROM (SELECT data.*,\n  {inner}\nFROM data) AS scored;\n"


_PYTHON_HELPERS = '''"""A fitted model. predict(row) takes a dict of cells; None is no prediction."""

import math
from datetime import UTC, datetime


def label(cell):
    return "" if cell is None or cell != cell else str(cell).strip()


def number(cell):
    return float(label(cell) or "nan")


def days(cell):
    if not label(cell):
        return math.nan
    moment = datetime.fromisoformat(label(cell))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def coalesce(value, fill):
    return fill if math.isnan(value) else value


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
        if level == MISSING_LEVEL:
            return f"not {text}"
        if column.kind == "boolean":
            return f"{text}.lower() in ({level.lower()!a}, '{int(level == column.spellings[1])}')"
        if column.kind != "label" and is_plain_number(level):
            return f"guarded(number, row[{column.name!a}]) == {float(level)!r}"
        return f"{text} == {level!a}"

    def call(self, function: str, *arguments: str) -> str:
        name = {"power": "math.pow", "divide": "float.__truediv__"}.get(function, f"math.{function}")
        return (
            f"coalesce({', '.join(arguments)})"
            if function == "coalesce"
            else f"guarded({name}, {', '.join(arguments)})"
        )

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
                f"{_PYTHON_HELPERS}\n\ndef predict(row):\n    value = {value}\n"
                "    return value if math.isfinite(value) else None\n"
            )
        entries = "".join(
            f"    scores[{label!a}] = {score}\n" for label, score in zip(classes, scores, strict=True)
        )
        return f"""{_PYTHON_HELPERS}

def probabilities(row):
    scores = {{}}
{entries}    if any(map(math.isnan, scores.values())):
        return None
    odds = {{name: math.exp(score - max(scores.values())) for name, score in scores.items()}}
    return {{name: value / sum(odds.values()) for name, value in odds.items()}}


def predict(row):
    shares = probabilities(row)
    return shares and max(shares, key=shares.get)
"""
