"""Which of the input's columns stand beside the predictions, under what names, and with what types."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from regcli.analysis.prediction.stream import PredictionStream
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.text import column_name, find_name, listed, match_name, match_names, quoted
from regcli.fitted.serialise import to_json
from regcli.tables.numbers import parse_numbers
from regcli.tables.reader import fresh_name
from regcli.tables.table import InputTable

_EXACT_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
"""It does not match a code with leading zeros, or an identifier that is too long for a double."""


@dataclass(frozen=True)
class Layout:
    echoed_headings: list[str]
    new_headings: list[str]
    positions: dict[str, list[int] | None]
    """For each input, these are the positions of the cells that are echoed. None stands for all."""

    @staticmethod
    def of(stream: PredictionStream, spec: Spec) -> Layout:
        table = stream.table
        first = table.first
        kept = _kept_names(table, spec)
        positions: dict[str, list[int] | None] = {reader.name: None for reader in table.readers}
        echoed = list(first.header)
        if kept is not None:
            echoed = [first.header[first.positions[name]] for name in kept]
            for reader in table.readers:
                names = list(reader.positions)
                positions[reader.name] = [reader.positions[match_name(name, names)] for name in kept]
        new: list[str] = []
        for name in stream.names:
            new.append(fresh_name(name, {heading.strip() for heading in (*echoed, *new)}))
        return Layout(echoed, new, positions)


def _kept_names(table: InputTable, spec: Spec) -> Sequence[str] | None:
    """Name the columns to echo. Return None if every row can be echoed whole."""
    if spec.prediction.keep or spec.prediction.bare:
        return match_names(spec.prediction.keep, table.names)
    if all(reader.header == table.first.header for reader in table.readers):
        return None
    for reader in table.readers:
        if extra := [name for name in reader.positions if not find_name(name, table.names)]:
            raise UsageError(
                f"{reader.name} has {listed(map(quoted, extra))}, unlike {table.first.name}. "
                "Choose columns with --keep."
            )
    return table.names


def typed_records(stream: PredictionStream, layout: Layout, rows: list[list[Any]]) -> list[dict[str, Any]]:
    """Turn the output's rows into records for JSON, with distinct keys and with numbers as numbers."""
    keys: list[str] = []
    for heading in (*layout.echoed_headings, *layout.new_headings):
        keys.append(fresh_name(heading, set(keys)))
    columns = list(zip(*rows, strict=True))
    echoed = [
        _typed_cells(stream, heading, cells)
        for heading, cells in zip(layout.echoed_headings, columns, strict=False)
    ]
    class_values = stream.class_values()
    new = [[class_values.get(cell, cell) for cell in cells] for cells in columns[-len(layout.new_headings) :]]
    return [dict(zip(keys, row, strict=True)) for row in zip(*echoed, *new, strict=True)]


def _typed_cells(stream: PredictionStream, heading: str, cells: Sequence[str]) -> Sequence[object]:
    """Read an echoed column as numbers, with None for gaps, unless that would lose a spelling."""
    reader = stream.table.first
    filled = [cell.strip() for cell in cells if not reader.conventions.marks.is_missing(cell, numeric=True)]
    name = find_name(column_name(heading), list(stream.read_columns))
    column = stream.read_columns.get(name or "")
    if not filled or (column and column.kind not in ("number", "code")):
        return cells
    if all(map(_EXACT_NUMBER.fullmatch, filled)):
        numbers = {cell: json.loads(cell) for cell in set(filled)}
    elif column and column.kind == "number":
        decimal = reader.describe(column.name, lambda: Counter(filled), column).decimal
        numbers = dict(zip(filled, parse_numbers(filled, decimal).tolist(), strict=True))
    else:
        return cells
    typed: list[object] = to_json([numbers.get(cell.strip()) for cell in cells])
    return typed
