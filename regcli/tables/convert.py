"""From Arrow's columns to a Block, by each column's kind."""

import shlex
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from regcli.core.text import BLANKS, is_plain_number, narrowed, quoted, tidy
from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.block import Block, Levels
from regcli.tables.clock import ELAPSED, parse_elapsed
from regcli.tables.columns import Column, DoubtError, Marks, by_value, written
from regcli.tables.dates import parse_dates
from regcli.tables.numbers import is_number, parse_either, parse_numbers, units_in
from regcli.tables.weighing import Weighing
from regcli.tables.where import Where

_LONG_CODE = 1e15
"""From here on, a float may not hold every digit of a whole number."""
ZERO_PADDED_CELL = r"^\s*0[0-9]+\s*$"
_FEW_CELLS = 100


@dataclass(frozen=True)
class RawRows:
    """Some rows as a reader gives them. Columns go by their positions in the input."""

    source: str
    lines: Array
    numbers: Array
    """The columns that came as doubles, with shape (columns, rows)."""
    places: Mapping[int, int]
    """Where each of those is in `numbers`."""
    others: Mapping[int, ArrowArray]

    def take(self, mask: Array) -> RawRows:
        arrow_mask = arrow.from_numpy(mask)
        others = {position: array.filter(arrow_mask) for position, array in self.others.items()}
        return replace(
            self, lines=self.lines[mask], numbers=self.numbers.compress(mask, axis=1), others=others
        )


@dataclass(frozen=True)
class Wanted:
    """What to take from one input. Columns go by their positions in it."""

    columns: Mapping[int, Column]
    where: Where | None = None
    tested: Mapping[int, Column] = field(default_factory=dict)
    """The columns that `where` needs."""
    keep_empty: bool = False
    """Whether a line of empty cells is a row, as it is when every line must be answered."""
    identifiers: Container[str] = ()
    """The columns of labels that are read as whole numbers."""
    weighing: Weighing | None = None
    """What leaves out the rows of weight 0. The columns that it needs are among `columns`."""

    @property
    def uses(self) -> list[tuple[int, Column]]:
        """Each reading of a column. One that is both tested and taken may be read in two ways."""
        return [*self.columns.items(), *self.tested.items()]

    def block(self, rows: RawRows, marks: Marks) -> tuple[Block, Array]:
        """Return the wanted rows, and a mask of which those are. The others' cells are never looked at."""
        kept = np.ones(len(rows.lines), dtype=bool)
        tested_marks = {}
        weightless = 0
        if self.where:
            tested = _to_block(rows, self.tested, marks)
            kept &= self.where.holds(tested, {column.name: column for column in self.tested.values()})
            tested_marks = tested.tally.marks
            rows = rows.take(kept)
        if self.weighing:
            names = self.weighing.columns
            columns = {place: column for place, column in self.columns.items() if column.name in names}
            weighed = _to_block(rows, columns, marks)
            is_counted = self.weighing.counted(weighed)
            if not is_counted.all():
                weightless = int(np.count_nonzero(self.weighing.weightless(weighed)))
                kept[kept] = is_counted
                rows = rows.take(is_counted)
        block = _to_block(rows, self.columns, marks)
        tally = replace(block.tally, marks=block.tally.marks | tested_marks, weightless=weightless)
        return replace(block, tally=tally), kept

    def check_identifiers(self, block: Block) -> None:
        """Doubt codes that numbers would spoil: 042 would be 42, 3.10 be 3.1, and long ones lose digits."""
        for column in self.columns.values():
            if column.name not in self.identifiers or column.kind != "number":
                continue
            values = block[column.name]
            is_padded = column.name in block.tally.padded
            if is_padded or (values > np.floor(values)).any() or (np.abs(values) >= _LONG_CODE).any():
                raise DoubtError("These codes are not all plain whole numbers.", [column.name])


def _to_block(rows: RawRows, columns: Mapping[int, Column], marks: Marks) -> Block:
    """Convert the columns at these positions. If they are just the rows' doubles, nothing is copied."""
    if columns.keys() == rows.places.keys() and not marks.given:
        values = rows.numbers
        positions = {column.name: rows.places[position] for position, column in columns.items()}
    else:
        values = np.empty((len(columns), len(rows.lines)))
        positions = {column.name: place for place, column in enumerate(columns.values())}
    levels: dict[str, Levels] = {}
    block = Block(rows.source, positions, values, levels, rows.lines)
    numeric_marks = [float(mark) for mark in marks.given or () if is_plain_number(mark)]
    for position, column in columns.items():
        column_values = values[positions[column.name]]
        array = rows.others.get(position)
        if column.is_label:
            column_values[:], levels[column.name] = _labels(array, column, marks, block)
        elif array is not None:
            column_values[:] = _numbers(array, column, marks, block)
        elif values is not rows.numbers:
            column_values[:] = rows.numbers[rows.places[position]]
        if numeric_marks and column.kind == "number":
            _blank_marks(column_values, numeric_marks, array)
        if column.unit == "%" and (array is None or is_numeric(array.type)):
            _refuse_shares(column_values, column, block)
    _refuse_infinities(block, marks)
    return block


def is_numeric(column_type: pa.DataType) -> bool:
    return bool(pa.types.is_floating(column_type) or pa.types.is_integer(column_type))


def is_dated(column_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(column_type) or pa.types.is_date(column_type))


def _blank_marks(values: Array, marks: list[float], stored: ArrowArray | None) -> None:
    """Make gaps, in place, of marks such as -99.9. They are rounded as the column's values were."""
    is_single_precision = stored is not None and stored.type == pa.float32()
    rounded_marks = np.array(marks, np.float32 if is_single_precision else float)
    values[np.isin(values, rounded_marks)] = np.nan


def _refuse_infinities(block: Block, marks: Marks) -> None:
    if not np.isinf(block.values).any():
        return
    row, position = np.argwhere(np.isinf(block.values.T))[0]
    name = next(name for name, place in block.positions.items() if place == position)
    value = block.values[position, row]
    problem = f"column {quoted(name)} holds {value}, which cannot be fitted."
    raise block.error(int(row), f"{problem} Mend it, or make it a gap with {marks.option_with([str(value)])}")


def _doubt(block: Block, row: int, column: Column, problem: str) -> DoubtError:
    return DoubtError(str(block.error(row, problem)), [column.name], int(block.lines[row]))


def _labels(array: ArrowArray, column: Column, marks: Marks, block: Block) -> tuple[Array, Levels]:
    """Return each row's code, and the labels that the codes stand for. Several cells may mean one label."""
    cell_of_row, values = arrow.distinct(array)
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))  # saved models spell a typed day with its midnight
    texts = arrow.as_text(values)
    if len(texts) > _FEW_CELLS and _are_own_labels(texts, column, marks):
        return np.where(cell_of_row < 0, np.nan, cell_of_row), Levels(texts)
    cells = texts.to_pylist()
    code_of_label: dict[str, int] = {}
    code_of_cell = np.full(len(cells) + 1, np.nan)  # the last serves the gaps, whose position is -1
    has_usual_marks = marks.given is None
    for position, cell in enumerate(cells):
        compared = cell.lower() if column.narrows and has_usual_marks else cell
        if not marks.is_missing(compared, numeric=column.kind != "label"):
            code_of_cell[position] = code_of_label.setdefault(_label(cell, column), len(code_of_label))
        elif column.kind == "label" and cell.strip() and has_usual_marks:
            block.tally.marks.setdefault(column.name, {})[cell.strip()] = 1
    return code_of_cell[cell_of_row], Levels(list(code_of_label))


def _are_own_labels(cells: ArrowArray, column: Column, marks: Marks) -> bool:
    """Tell at one look whether no cell is a gap or needs tidying. Identifiers can be very many."""
    kernels = arrow.kernels()
    gaps = arrow.from_texts(list(marks.in_text))
    if column.kind == "boolean" or column.narrows or arrow.to_mask(kernels.is_in(cells, gaps)).any():
        return False
    if column.kind == "code":
        return bool(arrow.matches(cells, "^(0|[1-9][0-9]*)$").all())
    text = arrow.joined(cells)
    has_outer_blanks = len(arrow.bytes_of(kernels.utf8_trim(cells, BLANKS + "\0"))[0]) < len(text)
    return not has_outer_blanks and unicodedata.is_normalized("NFC", text.decode())


def _label(cell: str, column: Column) -> str:
    """Return the level that a cell stands for."""
    if column.kind == "code":
        typed = written(cell, column.decimal)
        label = by_value(typed)
        if label != typed and not column.settled:
            raise DoubtError("The spelling of these codes may tell them apart.", [column.name])
        return label
    label = narrowed(tidy(cell)) if column.narrows else tidy(cell)
    return column.label_of(label) if column.kind == "boolean" else label


def _numbers(array: ArrowArray, column: Column, marks: Marks, block: Block) -> Array:
    """Return a column of numbers or dates as floats. Dates and durations count in days."""
    if column.kind == "date" and is_dated(array.type):
        return arrow.days_of(array)
    if column.kind == "number":
        if is_numeric(array.type):
            return arrow.to_floats(array)
        if pa.types.is_boolean(array.type):
            return arrow.to_floats(array.cast(pa.int8()))
        if pa.types.is_duration(array.type) or pa.types.is_time(array.type):
            return arrow.days_of(array)
        if pa.types.is_decimal(array.type):
            return arrow.to_floats(array.cast(arrow.TEXT).cast(pa.float64()))  # the direct cast is inexact
    return _numbers_from_text(arrow.as_text(array), column, marks, block)


def _numbers_from_text(cells: ArrowArray, column: Column, marks: Marks, block: Block) -> Array:
    cells = arrow.kernels().utf8_trim_whitespace(cells)
    if column.kind == "date":
        values = parse_dates(cells, column.date_format)
    elif column.unit in ELAPSED:
        values = parse_elapsed(cells, column.unit)
    elif column.settled:
        values = parse_numbers(cells, column.decimal)
    else:
        values = parse_either(cells)
    if marks.given:  # a mark from --na may itself be a number
        values[arrow.to_mask(arrow.kernels().is_in(cells, arrow.from_texts(marks.given)))] = np.nan
    if column.lenient:
        return values
    _refuse_unreadable(cells, np.isnan(values), column, marks, block)
    if column.kind == "number":
        _check_units(cells, values, column, block)
        padded_count = np.count_nonzero(arrow.matches(cells, ZERO_PADDED_CELL))
        if padded_count:
            block.tally.padded[column.name] = int(padded_count)
    return values


def _refuse_unreadable(
    cells: ArrowArray, is_unread: Array, column: Column, marks: Marks, block: Block
) -> None:
    """Raise a doubt at the first cell that has no value, and is no mark for a gap."""
    if not is_unread.any():
        return
    cell_of_row, unread = arrow.distinct(cells.filter(arrow.from_numpy(is_unread)))
    for position, cell in enumerate(unread.to_pylist()):
        if not marks.is_missing(cell, numeric=True):
            row = np.flatnonzero(is_unread)[np.argmax(cell_of_row == position)]
            raise _doubt(block, int(row), column, _unreadable(cell, column, marks))


def _check_units(cells: ArrowArray, values: Array, column: Column, block: Block) -> None:
    """Refuse a number whose currency or percent sign is not the column's."""
    for unit in sorted(units_in([arrow.joined(cells).decode()]) - {column.unit}):
        has_unit = arrow.matches(cells, arrow.literal(unit)) & ~np.isnan(values)
        if has_unit.any():
            problem = (
                f"column {quoted(column.name)} mixes units: {unit} and {column.unit or 'plain numbers'}."
            )
            raise _doubt(
                block, int(has_unit.argmax()), column, f"{problem} Convert it to one, or --exclude it."
            )
    if column.unit == "%":
        _refuse_shares(np.where(arrow.matches(cells, "%"), 0, values), column, block)


def _refuse_shares(bare_values: Array, column: Column, block: Block) -> None:
    """Refuse a small number without its sign among percentages, since 0.5 could be 0.5% or 50%."""
    may_be_fraction = (bare_values != 0) & (np.abs(bare_values) <= 1)
    if not may_be_fraction.any():
        return
    row = int(may_be_fraction.argmax())
    problem = (
        f"column {quoted(column.name)} mixes units: it is in %, and {bare_values[row]:g} may be a fraction."
    )
    raise _doubt(block, row, column, f"{problem} Write it with a % sign.")


def _unreadable(cell: str, column: Column, marks: Marks) -> str:
    """Say why a cell cannot be read, and what can be done about it."""
    as_gap = f"mark it as a gap with {marks.option_with([cell[:60]])}"
    as_labels = f"train with --categorical {shlex.quote(column.name)}"
    if column.kind == "date":
        expected = "a date like the others"
        ways_out = f"{as_gap}, give --date-format, or {as_labels}"
    elif column.unit in ELAPSED:
        expected = f"a time written {column.unit}, as the others are"
        ways_out = f"{as_gap}, or {as_labels}"
    elif is_number(cell):
        expected = "a number with the others' decimal mark"
        ways_out = "or name the mark with --decimal"
    else:
        expected = "a number"
        ways_out = f"{as_gap}, or {as_labels}"
    return f"{quoted(cell)} in column {quoted(column.name)} is not {expected}. Mend it, {ways_out}."
