"""Which of the input's columns stand beside the predictions, under what names, and with what types."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from regcli.analysis.prediction.stream import PredictionStream
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.text import column_name, find_name, listed, match_name, match_names, quoted
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.clock import ELAPSED
from regcli.tables.columns import Marks
from regcli.tables.numbers import parse_numbers
from regcli.tables.reader import fresh_name
from regcli.tables.table import InputTable

_EXACT_NUMBER = r"^ *-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})? *$"
"""It does not match a code with leading zeros, or an identifier that is too long for a double."""


@dataclass(frozen=True)
class Layout:
    echoed_headings: list[str]
    new_headings: list[str]
    positions: dict[str, Sequence[int]]
    """For each input, these are the positions of the cells that are echoed."""
    is_whole_row: bool

    @staticmethod
    def of(stream: PredictionStream, spec: Spec) -> Layout:
        table = stream.table
        first = table.first
        kept = _kept_names(table, spec)
        positions: dict[str, Sequence[int]] = {
            reader.name: range(len(first.header)) for reader in table.readers
        }
        echoed = list(first.header)
        if kept is not None:
            echoed = [first.header[first.positions[name]] for name in kept]
            for reader in table.readers:
                names = list(reader.positions)
                positions[reader.name] = [reader.positions[match_name(name, names)] for name in kept]
        new: list[str] = []
        for name in stream.names:
            new.append(fresh_name(name, {heading.strip() for heading in (*echoed, *new)}))
        return Layout(echoed, new, positions, is_whole_row=kept is None)

    @property
    def keys(self) -> list[str]:
        """The headings, made distinct for JSON."""
        keys: dict[str, None] = {}
        for heading in (*self.echoed_headings, *self.new_headings):
            keys[fresh_name(heading, keys)] = None
        return list(keys)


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


def number_speller(
    stream: PredictionStream, heading: str, runs: Sequence[ArrowArray]
) -> Callable[[ArrowArray], ArrowArray] | None:
    """Return what writes an echoed column's cells as plain numbers, with the gaps empty.

    `runs` has all of the column's cells. None says that it is text, or that numbers would lose a spelling.
    """
    reader = stream.table.first
    name = find_name(column_name(heading), list(stream.read_columns))
    column = stream.read_columns.get(name or "")
    if column and (column.kind not in ("number", "code") or column.unit in ELAPSED):
        return None
    marks = reader.conventions.marks
    odd_cells = _cells_besides_numbers(runs, marks)
    if odd_cells is None:
        if column is None or column.kind != "number":
            return None
        decimal = reader.describe(column.name, lambda: Counter(runs[0].to_pylist()), column).decimal
        return lambda cells: arrow.floats_as_text(parse_numbers(_without(cells, marks.given or ()), decimal))
    gaps = [*odd_cells, *(marks.given or ())]
    if not gaps:
        return lambda cells: cells
    has_numbers = any(arrow.bytes_of(_without(cells, gaps))[0].size for cells in runs)
    return (lambda cells: _without(cells, gaps)) if has_numbers else None


def _cells_besides_numbers(runs: Sequence[ArrowArray], marks: Marks) -> set[str] | None:
    """Return the gaps among some exact numbers, or None if there is anything else."""
    gaps: set[str] = set()
    for cells in runs:
        is_other = ~arrow.matches(cells, _EXACT_NUMBER)
        if is_other.any():
            others = cells.filter(arrow.from_numpy(is_other)).unique().to_pylist()
            if not all(marks.is_missing(cell, numeric=True) for cell in others):
                return None
            gaps.update(others)
    return gaps


def _without(cells: ArrowArray, gaps: Sequence[str]) -> ArrowArray:
    """Make these cells empty."""
    kernels = arrow.kernels()
    return kernels.if_else(kernels.is_in(cells, arrow.from_texts(gaps)), arrow.scalar(""), cells)
