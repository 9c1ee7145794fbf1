"""A program as one query over a table named `data`, for SQLite, DuckDB and PostgreSQL alike."""

from collections.abc import Collection, Sequence
from itertools import batched

from regcli.fitted.export.language import Language
from regcli.fitted.export.program import Program
from regcli.fitted.export.sql_arithmetic import Arithmetic, double
from regcli.fitted.export.sql_cells import Cells
from regcli.fitted.export.sql_steps import Steps, as_double, case, literal
from regcli.tables.columns import Column

_LONGEST_SUM = 50
"""Databases limit an expression's depth."""


class Sql(Language):
    def __init__(self, header: Collection[str]) -> None:
        """`header` names the table's columns, from which the query's own must differ."""
        self._steps = Steps(header)
        self._arithmetic = Arithmetic(self._steps)

    def source(self, program: Program) -> str:
        self._cells = Cells([*program.predictors, *program.outputs], self._steps)
        self._scores = [
            as_double(self._arithmetic.finite(self.printed(predictor))) for predictor in program.predictors
        ]
        if not program.classes:
            (output,) = program.outputs
            prediction = self.printed(output)
            if output[0] != "predictor":  # a bare predictor is finite already
                prediction = self._arithmetic.finite(prediction)
            return self._steps.query({"prediction": prediction})
        self._scores = list(map(self._steps.stored, self._scores))
        shares = [self._steps.stored(self.printed(output)) for output in program.outputs]
        by_name = {f"p_{label}": share for label, share in zip(program.classes, shares, strict=True)}
        return self._steps.query({"prediction": _likeliest(shares, program.classes), **by_name})

    def constant(self, value: float) -> str:
        return double(value)

    def predictor(self, number: int) -> str:
        return self._scores[number]

    def number(self, column: Column) -> str:
        return self._cells.number(column)

    def equals(self, column: Column, level: str) -> str:
        return self._cells.equals(column, level)

    def is_gap(self, column: Column) -> str:
        return self._cells.is_gap(column)

    def are_equal(self, left: str, right: str) -> str:
        return f"({left} = {right})"

    def any_of(self, tests: Sequence[str]) -> str:
        return f"({' OR '.join(tests)})"

    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str:
        return case(*zip(tests, values, strict=True), otherwise=otherwise)

    def sum(self, parts: Sequence[str]) -> str:
        if len(parts) > _LONGEST_SUM:
            return self.sum([self.sum(run) for run in batched(parts, _LONGEST_SUM, strict=False)])
        return "(" + "\n    + ".join(parts) + ")"

    def product(self, left: str, right: str) -> str:
        return self._arithmetic.multiply(left, right)

    def compare(self, operator: str, left: str, right: str) -> str:
        return self._arithmetic.compare({"==": "=", "!=": "<>"}.get(operator, operator), left, right)

    def call(self, function: str, *arguments: str) -> str:
        if function == "/":
            return self._arithmetic.divide(*arguments)
        if function == "%%":
            return self._arithmetic.remainder(*arguments)
        if function == "^":
            return self._arithmetic.power(*arguments)
        return self._arithmetic.function(function, *arguments)


def _likeliest(shares: Sequence[str], classes: Sequence[str]) -> str:
    """Return the first class that no later one beats. The databases share no function for the greatest."""
    tests = [
        " AND ".join(f"{share} >= {rival}" for rival in shares[place + 1 :]) or f"{share} IS NOT NULL"
        for place, share in enumerate(shares)
    ]
    return case(*zip(tests, map(literal, classes), strict=True))
