"""A row's cells in SQL. A column may have any type, so each is judged by its text."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from regcli.core.report import Expression
from regcli.core.text import is_plain_number
from regcli.fitted.export.sql_arithmetic import double
from regcli.fitted.export.sql_dates import days_since_1970, elapsed_days
from regcli.fitted.export.sql_steps import (
    DIGITS,
    TRIMMED,
    Steps,
    as_double,
    case,
    identifier,
    literal,
    one_of,
)
from regcli.tables.clock import ELAPSED
from regcli.tables.columns import Column

_EXACT_DIGITS = 15
"""A code with more digits than this may not survive being read as a floating-point number."""
_MOST_READINGS = 24
"""A cell that is needed more often, as for a spline or many levels, is read once in an earlier step."""
_TRUTH_OF = {"no": "false", "yes": "true", "f": "false", "t": "true"}
"""DuckDB loads a column of these words as booleans."""


def _cell(column: Column) -> str:
    # Qualified, since SQLite takes an unknown bare "name" for a string.
    return f"data.{identifier(column.heading or column.name)}"


def _text(column: Column) -> str:
    return f"CAST({_cell(column)} AS TEXT)"


def _is_number(text: str) -> str:
    """Test for a plain number. A cast would make any other text 0 in SQLite, and an error elsewhere."""
    starts_with_digit = f"SUBSTR(LTRIM({text}, ' +-.'), 1, 1) BETWEEN '0' AND '9'"
    exponent_mark = f"LTRIM(LTRIM(TRIM(LTRIM(RTRIM({text}), ' +-'), {DIGITS}), '.'), {DIGITS})"
    return f"{starts_with_digit} AND {one_of(exponent_mark, ['', 'e', 'e+', 'e-', 'E', 'E+', 'E-'])}"


class Cells:
    def __init__(self, expressions: Iterable[Expression], steps: Steps) -> None:
        self._steps = steps
        self._readings = Counter[str]()
        self._levels = defaultdict[str, set[str]](set)
        for expression in expressions:
            self._survey(expression)

    def _survey(self, expression: Expression) -> None:
        head, *parts = expression
        if head in ("cell", "equals", "gap"):
            self._readings[parts[0].name] += 1
        if head == "equals":
            self._levels[parts[0].name].add(parts[1])
        for part in parts:
            if isinstance(part, list):
                self._survey(part)

    def _read(self, column: Column, value: str) -> str:
        return self._steps.stored(value) if self._readings[column.name] > _MOST_READINGS else value

    def _label(self, column: Column) -> str:
        return self._read(column, f"TRIM({_text(column)}, {TRIMMED})")

    def number(self, column: Column) -> str:
        if column.kind == "date":
            return days_since_1970(f"TRIM({_text(column)}, {TRIMMED})", column, self._steps)
        if column.unit in ELAPSED:
            return elapsed_days(f"TRIM({_text(column)}, {TRIMMED})", column, self._steps)
        if column.plain and column.decimal == "." and not column.unit:
            return self._read(column, case((_is_number(_text(column)), as_double(_cell(column)))))
        text = self._steps.stored(self._as_plain(column))
        return self._read(column, case((_is_number(text), as_double(text))))

    def _as_plain(self, column: Column) -> str:
        """Rewrite a number that has the training file's unit, thousands marks or decimal comma."""
        bare = _text(column)
        for mark in filter(None, [column.unit, " ", "\u00a0", "\u202f", "'"]):
            bare = f"REPLACE({bare}, {literal(mark)}, '')"
        if column.decimal == ".":
            return f"REPLACE({bare}, ',', '')"
        bare = self._steps.stored(bare)
        signs = [f"{bare} LIKE '%,%'", f"{bare} LIKE '%.%.%'", f"{bare} <> {_text(column)}"]
        if not column.plain:
            # The text 1.234 is in thousands, and a typed 1.234 is not. Only the second is below '+01000'.
            is_text = f"NOT {_cell(column)} < '+01000'"
            signs.append(f"({bare} LIKE '%.___' AND LENGTH(LTRIM({bare}, '+-')) < 8 AND {is_text})")
        return case((" OR ".join(signs), f"REPLACE(REPLACE({bare}, '.', ''), ',', '.')"), otherwise=bare)

    def equals(self, column: Column, level: str) -> str:
        if column.kind == "boolean" and level in column.spellings:
            truth = column.spellings.index(level)
            return one_of(f"LOWER({self._label(column)})", [level.lower(), str(truth)])
        if column.kind == "code" and level.isdigit() and len(level) > _EXACT_DIGITS:
            return f"LTRIM({self._label(column)}, '0') = {literal(level)}"
        if column.kind != "label" and is_plain_number(level):
            return f"{self.number(column)} = {double(float(level))}"
        spellings = [level, unicodedata.normalize("NFD", level)]
        if self._passes_for_boolean(column):
            spellings.append(_TRUTH_OF[level.lower()])
        return one_of(self._label(column), spellings)

    def _passes_for_boolean(self, column: Column) -> bool:
        levels = self._levels[column.name]
        if len(levels) > 2:
            return False
        truths = {_TRUTH_OF.get(level.lower()) for level in levels}
        return None not in truths and len(truths) == len(levels)

    def is_gap(self, column: Column) -> str:
        if column.is_label:
            return f"COALESCE({self._label(column)}, '') = ''"
        return f"{self.number(column)} IS NULL"
