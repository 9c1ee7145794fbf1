"""--where: comparisons of formula arithmetic, labels and dates, joined by and, or and not."""

import json
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import quoted
from regcli.numerics.arrays import Array
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.comparisons import as_comparisons, as_condition, matched_with_text, resolved
from regcli.tables.expression import CONDITIONS, LOGIC, MEMBERSHIPS, columns_in, evaluate, typed_name
from regcli.tables.meaning import ExpressionReader
from regcli.tables.syntax import MalformedError, parse

_EXAMPLE = """Write one such as: year == 1995 and region != "north", x in (1, 2), or day < "2024-03-01"."""


def excluding(name: str, labels: Sequence[str]) -> str:
    """Write the condition that leaves out the rows with these labels, and keeps those with a gap."""
    column = typed_name(name)
    texts = ", ".join(json.dumps(label, ensure_ascii=False) for label in labels)
    return f"not {column} == {texts}" if len(labels) == 1 else f"not {column} in ({texts})"


class Where:
    def __init__(self, conditions: Sequence[str], names: Sequence[str]) -> None:
        """A row is kept if all the conditions hold."""
        self._condition = ["&", *(_parsed(text, names) for text in conditions)]
        self.names = columns_in(self._condition)
        self.quoted = matched_with_text(self._condition)
        """The columns that are matched against text in quotes, so that "3.10" is not 3.1."""

    def holds(self, block: Block, columns: Mapping[str, Column]) -> Array:
        """Return a mask of the rows to keep."""
        return np.broadcast_to(_is(True, self._condition, block, columns), len(block))


class _WhereReader(ExpressionReader):
    def _negation(self, operator: str, condition: Expression) -> Expression:
        """`not` keeps every row that its condition would not, while R's ! leaves out those with a gap."""
        return ["!", ["true", condition] if operator == "not" else condition]


def _parsed(text: str, names: Sequence[str]) -> Expression:
    try:
        condition = _WhereReader(names).read(parse(text))
        _require_conditions(condition)
    except MalformedError as cause:
        raise UsageError(f"--where {quoted(text)} is not a condition. {cause} {_EXAMPLE}") from None
    return condition


def _require_conditions(expression: Expression) -> None:
    """Refuse arithmetic in the place of a condition. A column may yet prove to hold TRUE and FALSE."""
    if expression[0] in LOGIC:
        for part in expression[1:]:
            _require_conditions(part)
    elif expression[0] not in (*CONDITIONS, "column", "logical"):
        raise MalformedError("It lacks a comparison.")


def _is(truth: bool, condition: Expression, block: Block, columns: Mapping[str, Column]) -> Any:
    """Mark the rows where a condition has this truth. Where a gap leaves it open, it has neither."""
    head, *parts = condition
    if head in MEMBERSHIPS:
        return _is(truth, as_comparisons(condition), block, columns)
    if head == "!":
        return _is(not truth, parts[0], block, columns)
    if head == "true":
        holds = _is(True, parts[0], block, columns)
        return holds if truth else np.logical_not(holds)
    if head in ("&", "|"):
        needs_every_part = truth if head == "&" else not truth
        join = np.logical_and if needs_every_part else np.logical_or
        return reduce(join, (_is(truth, part, block, columns) for part in parts))
    if head == "column" and columns[parts[0]].kind not in ("boolean", "empty"):
        raise UsageError(
            f"In --where, {quoted(parts[0])} is not a condition, nor a column of TRUE and FALSE. {_EXAMPLE}"
        )
    if head in ("==", "!=") and all(part[0] == "column" and part[1] in block.levels for part in parts):
        first, second = (name for _, name in parts)
        is_same = block.codes(first, block.levels[second].names) == block[second]
        has_both = ~np.isnan(block[first]) & ~np.isnan(block[second])
        wants_same = truth if head == "==" else not truth
        return has_both & (is_same if wants_same else ~is_same)
    return evaluate(resolved(as_condition(condition, columns), columns), block) == float(truth)
