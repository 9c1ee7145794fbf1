"""A program as a SQLite query over a table named `data`."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from regcli.core.text import BLANKS, is_plain_number
from regcli.export.language import Language
from regcli.export.program import Program
from regcli.reading.columns import Column

_EXACT_DIGITS = 15
"""A code with more digits than this may not survive being read as a floating-point number."""
_LONGEST_SUM = 100
"""Databases limit an expression's depth."""
_JULIAN_DAY_OF_1970 = 2440587.5
_ERFC_DEGREE = 20
"""It gives 13 digits."""


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _cell(column: Column) -> str:
    # Qualified, since SQLite takes an unknown bare "name" for a string.
    return f"data.{_name(column.heading or column.name)}"


def _label(column: Column) -> str:
    return f"TRIM({_cell(column)}, regcli.blanks)"


def _erfc(argument: str) -> str:
    """SQLite has none. With u = |x| and t = (u − 4)/(u + 4), (1 + 2u)·exp(u²)·erfc(u) is smooth in t."""
    from scipy.special import erfcx

    def smooth(t: Any) -> Any:
        u = 4 * (1 + t) / (1 - t)
        return (1 + 2 * u) * erfcx(u)

    powers = np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(smooth, _ERFC_DEGREE))
    polynomial = " + ".join(f"{value!r} * POWER(t, {power})" for power, value in enumerate(powers.tolist()))
    tail = f"({polynomial}) * EXP(-x * x) / (1 + 2 * ABS(x))"
    rows = f"SELECT x, (ABS(x) - 4) / (ABS(x) + 4) AS t FROM (SELECT {argument} AS x)"
    return (
        f"(SELECT CASE WHEN x < 0 THEN 2 - tail ELSE tail END FROM (SELECT x, {tail} AS tail FROM ({rows})))"
    )


class Sql(Language):
    def source(self, program: Program) -> str:
        scores = list(map(self.printed, program.predictors))
        # A classifier uses each of its scores many times, so they are columns of an inner query.
        self._predictors = [f"regcli_score_{n}" for n in range(len(scores))] if program.classes else scores
        outputs = list(map(self.printed, program.outputs))
        blanks = f"(SELECT char({', '.join(str(ord(blank)) for blank in BLANKS)}) AS blanks) AS regcli"

        def select(columns: Sequence[str], table: str, alias: str = "data") -> str:
            listed = ",\n  ".join(columns)
            return f"SELECT {alias}.*,\n  {listed}\nFROM {table}" + (
                f",\n  {blanks}" if "regcli.blanks" in listed else ""
            )

        if not program.classes:
            return select([f"{outputs[0]} AS prediction"], "data") + ";\n"
        inner = select(
            [f"{score} AS {name}" for score, name in zip(scores, self._predictors, strict=True)], "data"
        )
        shares = [
            f"{share} AS {_name(f'p_{label}')}" for share, label in zip(outputs, program.classes, strict=True)
        ]
        return (
            select(
                [f"{self._likeliest(outputs, program.classes)} AS prediction", *shares], f"({inner}) AS data"
            )
            + ";\n"
        )

    def _likeliest(self, shares: Sequence[str], classes: Sequence[str]) -> str:
        names = [f"regcli_share_{number}" for number in range(len(classes))]
        best = self.first_of(
            [f"{name} = MAX({', '.join(names)})" for name in names], list(map(_text, classes))
        )
        named = ", ".join(f"{share} AS {name}" for share, name in zip(shares, names, strict=True))
        return f"(SELECT {best} FROM (SELECT {named}))"

    def predictor(self, number: int) -> str:
        return self._predictors[number]

    def number(self, column: Column) -> str:
        cell, text = _cell(column), _label(column)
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
        complete = self.first_of(list(completions), list(completions.values()), text)
        return f"(julianday({complete}) - {_JULIAN_DAY_OF_1970})"

    def equals(self, column: Column, level: str) -> str:
        text = _label(column)
        if column.kind == "boolean" and level in column.spellings:
            return f"LOWER({text}) IN ({_text(level.lower())}, '{column.spellings.index(level)}')"
        if column.kind == "code" and level.isdigit() and len(level) > _EXACT_DIGITS:
            return f"LTRIM({text}, '0') = {_text(level)}"
        if column.kind != "label" and is_plain_number(level):
            return f"{_cell(column)} = CAST({level} AS NUMERIC)"
        forms = dict.fromkeys([level, unicodedata.normalize("NFD", level)])
        return f"{text} IN ({', '.join(map(_text, forms))})"

    def is_gap(self, column: Column) -> str:
        return f"COALESCE({_label(column)}, '') = ''" if column.is_label else f"{self.number(column)} IS NULL"

    def any_of(self, tests: Sequence[str]) -> str:
        return f"({' OR '.join(tests)})"

    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str:
        cases = " ".join(f"WHEN {test} THEN {value}" for test, value in zip(tests, values, strict=True))
        return f"CASE {cases}{f' ELSE {otherwise}' if otherwise else ''} END" if tests else "NULL"

    def sum(self, parts: Sequence[str]) -> str:
        if len(parts) > _LONGEST_SUM:
            parts = [
                self.sum(parts[start : start + _LONGEST_SUM]) for start in range(0, len(parts), _LONGEST_SUM)
            ]
        return "(" + "\n    + ".join(parts) + ")"

    def compare(self, operator: str, left: str, right: str) -> str:
        return f"(1.0 * ({left} {operator} {right}))"

    def call(self, function: str, *arguments: str) -> str:
        x = arguments[0]
        if function == "/":
            return f"({x} / NULLIF({arguments[1]}, 0))"
        if function == "erfc":
            return _erfc(x)
        if function == "log1p":  # the first form keeps the digits of a tiny x
            return self.first_of([f"ABS({x}) < 0.5"], [f"2 * ATANH({x} / (2 + {x}))"], f"LN(1 + {x})")
        return f"{ {'log': 'LN', '^': 'POWER'}.get(function, function.upper()) }({', '.join(arguments)})"
