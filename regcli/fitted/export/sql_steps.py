"""The frame of a query, in the SQL that SQLite, DuckDB and PostgreSQL share.

SQL has no variables, so a long value that is needed several times becomes a column of an earlier step.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from regcli.core.text import BLANKS, printable
from regcli.tables.reader import fresh_name

DIGITS = "'0123456789'"
TRIMMED = "regcli.blanks"
INFINITY = "regcli.infinity"
LARGEST_LOG = "regcli.largest_log"
"""Past this logarithm a value counts as infinite, or as 0. It leaves room for a coefficient."""

_LONGEST_REPEATED = 400
"""So many characters are enough for the reading of a number, so that a plain model needs no steps."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def one_of(value: str, texts: Sequence[str]) -> str:
    return f"{value} IN ({', '.join(map(literal, dict.fromkeys(texts)))})"


def as_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def case(*branches: tuple[str, str], otherwise: str | None = None) -> str:
    """Return the value of the first (test, value) whose test holds; else `otherwise`, or NULL."""
    if not branches:
        return otherwise or as_double("NULL")
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    return f"CASE {whens} ELSE {otherwise} END" if otherwise else f"CASE {whens} END"


_CONSTANTS = {
    # No function makes a character in all three, and a terminal would spell out a control character.
    TRIMMED: literal("".join(blank for blank in BLANKS if blank in "\t\n" or printable(blank) == blank)),
    # SQLite reads 'Infinity' as 0, and PostgreSQL refuses '9e999'.
    INFINITY: as_double(case((f"{as_double("'Infinity'")} = 0", "'9e999'"), otherwise="'Infinity'")),
    LARGEST_LOG: "600",
}


class _Helper(NamedTuple):
    value: str
    step: int
    constants: frozenset[str]
    """It uses these constants, itself or through other helpers."""


class Steps:
    def __init__(self, header: Collection[str]) -> None:
        """`header` names the columns that the table is known to have."""
        self._taken = {name.lower() for name in header}
        self._helpers: dict[str, _Helper] = {}
        self._references: dict[str, str] = {}

    def new_name(self, name: str) -> str:
        """Return a name that no column has yet. SQLite and DuckDB ignore case."""
        unique = fresh_name(name.lower(), self._taken)
        self._taken.add(unique)
        return name + unique.removeprefix(name.lower())

    def stored(self, value: str) -> str:
        """Compute a value in an earlier step, for every row, and return what stands for it."""
        if value in self._helpers:
            return value
        if value not in self._references:
            reference = f"data.{self.new_name(f'regcli_{len(self._helpers) + 1}')}"
            step = 1 + max((helper.step for helper in self._helpers_in(value)), default=0)
            self._helpers[reference] = _Helper(value, step, self.constants_behind(value))
            self._references[value] = reference
        return self._references[value]

    def repeatable(self, value: str) -> str:
        """Return a form of the value that is short enough to be written several times."""
        return value if len(value) <= _LONGEST_REPEATED else self.stored(value)

    def constants_behind(self, value: str) -> frozenset[str]:
        direct = frozenset(name for name in _CONSTANTS if name in value)
        return direct.union(*(helper.constants for helper in self._helpers_in(value)))

    def _helpers_in(self, value: str) -> list[_Helper]:
        references = set(re.findall(r"data\.regcli_\w+", value))
        return [self._helpers[reference] for reference in references if reference in self._helpers]

    def query(self, answers: Mapping[str, str]) -> str:
        """Return the query that adds these columns, by their names, to the table `data`."""
        table = "data"
        steps = []
        for number in sorted({helper.step for helper in self._helpers.values()}):
            columns = {
                reference.removeprefix("data."): helper.value
                for reference, helper in self._helpers.items()
                if helper.step == number
            }
            # A step that was merged into the next would be computed again at each use.
            steps.append(f"regcli_step_{number} AS MATERIALIZED (\n{_select(columns, table)}\n)")
            table = f"regcli_step_{number} AS data"
        last = _select({identifier(self.new_name(name)): value for name, value in answers.items()}, table)
        return f"WITH {',\n'.join(steps)}\n{last};\n" if steps else f"{last};\n"


def _select(columns: Mapping[str, str], table: str) -> str:
    listed = ",\n  ".join(f"{value} AS {name}" for name, value in columns.items())
    constants = [
        f"{value} AS {name.removeprefix('regcli.')}" for name, value in _CONSTANTS.items() if name in listed
    ]
    source = f"{table},\n  (SELECT {', '.join(constants)}) AS regcli" if constants else table
    return f"SELECT data.*,\n  {listed}\nFROM {source}"
