"""From pandas' columns to a Block, by each column's kind."""

import shlex
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from regcli.core.text import is_plain_number, narrowed, quoted, tidy
from regcli.numerics.arrays import Array
from regcli.tables.block import Block, Levels, ReadingTally
from regcli.tables.columns import ZERO_PADDED, Column, DoubtError, Marks, by_value, written
from regcli.tables.dates import SECONDS_IN_A_DAY, days_of, parse_dates
from regcli.tables.numbers import is_number, parse_either, parse_numbers, units_in
from regcli.tables.weighing import Weighing
from regcli.tables.where import Where

_LONG_CODE = 1e15
"""From here on, a float may not hold every digit of a whole number."""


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

    def block(self, frame: pd.DataFrame, marks: Marks, source: str, lines: Array) -> tuple[Block, Array]:
        """Return the wanted rows, and a mask of which those are. The others' cells are never looked at."""
        kept = np.ones(len(frame), dtype=bool)
        tested_marks = {}
        weightless = 0
        if self.where:
            tested = _to_block(frame, self.tested, marks, source, lines)
            kept &= self.where.holds(tested, {column.name: column for column in self.tested.values()})
            tested_marks = tested.tally.marks
            frame = frame[kept]
            lines = lines[kept]
        if self.weighing:
            names = self.weighing.columns
            columns = {place: column for place, column in self.columns.items() if column.name in names}
            weighed = _to_block(frame, columns, marks, source, lines)
            is_counted = self.weighing.counted(weighed)
            if not is_counted.all():
                weightless = int(np.count_nonzero(self.weighing.weightless(weighed)))
                kept[kept] = is_counted
                frame = frame[is_counted]
                lines = lines[is_counted]
        block = _to_block(frame, self.columns, marks, source, lines)
        self._check_identifiers(frame, block)
        tally = ReadingTally(marks=block.tally.marks | tested_marks, weightless=weightless)
        return replace(block, tally=tally), kept

    def _check_identifiers(self, frame: pd.DataFrame, block: Block) -> None:
        """Doubt codes that numbers would spoil: 042 would be 42, 3.10 be 3.1, and long ones lose digits."""
        for place, column in self.columns.items():
            if column.name not in self.identifiers or column.kind != "number":
                continue
            series = frame.iloc[:, place]
            values = block[column.name]
            cells = [] if series.dtype.kind in "fiu" else _distinct(series)[1]
            is_padded = any(ZERO_PADDED.match(cell.strip()) for cell in cells)
            if is_padded or (values > np.floor(values)).any() or (np.abs(values) >= _LONG_CODE).any():
                raise DoubtError("These codes are not all plain whole numbers.", [column.name])


def _to_block(
    frame: pd.DataFrame, columns: Mapping[int, Column], marks: Marks, source: str, lines: Array
) -> Block:
    """Convert the columns at these places in a frame. Those that are floats already are copied together."""
    dtypes = frame.dtypes.tolist()
    is_ready = np.array(
        [column.kind == "number" and dtypes[place] == np.float64 for place, column in columns.items()], bool
    )
    if len(is_ready) == frame.shape[1] and is_ready.all():  # one copy, in the frame's order
        values = np.require(frame.to_numpy().T, requirements=["C", "W"] if marks.given else ["C"])
        positions = {column.name: place for place, column in columns.items()}
    else:
        places = np.array(list(columns), dtype=np.intp)
        values = np.empty((len(columns), len(frame)))
        values[is_ready] = frame.iloc[:, places[is_ready]].to_numpy().T
        positions = {column.name: position for position, column in enumerate(columns.values())}

    levels: dict[str, Levels] = {}
    block = Block(source, positions, values, levels, lines)
    numeric_marks = [float(mark) for mark in marks.given or () if is_plain_number(mark)]
    for (place, column), is_copied in zip(columns.items(), is_ready.tolist(), strict=True):
        column_values = block[column.name]
        if column.is_label:
            column_values[:], levels[column.name] = _labels(frame.iloc[:, place], column, marks, block)
        elif not is_copied:
            column_values[:] = _numbers(frame.iloc[:, place], column, marks, block)
        if numeric_marks and column.kind == "number":
            _blank_marks(column_values, numeric_marks, dtypes[place])
        if column.unit == "%" and dtypes[place].kind in "fiu":
            _refuse_shares(column_values, np.arange(len(column_values)), column, block)
    _refuse_infinities(block, marks)
    return block


def _blank_marks(values: Array, marks: list[float], stored_as: Any) -> None:
    """Make gaps, in place, of marks such as -99.9. They are rounded as the column's values were."""
    is_single_precision = stored_as.kind == "f" and getattr(stored_as, "itemsize", 8) == 4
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


def _distinct(series: pd.Series[Any]) -> tuple[Array, list[str]]:
    """Return each row's position among the distinct cells (-1 for a gap), and those cells as text."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.remove_unused_categories()
        return series.cat.codes.to_numpy(), [str(cell) for cell in series.cat.categories.tolist()]
    try:
        codes, cells = pd.factorize(series)
    except TypeError:  # cells that are lists or dicts count by their text
        codes, cells = pd.factorize(series.map(str, na_action="ignore"))
    # A float32 prints its own digits only while it stays one.
    values = cells.to_numpy() if series.dtype == np.float32 else cells.tolist()
    return codes, [str(value) for value in values]


def _doubt(block: Block, is_at_fault: Array, column: Column, problem: str) -> DoubtError:
    """Return the error for the first of the rows that are at fault."""
    row = int(is_at_fault.argmax())
    return DoubtError(str(block.error(row, problem)), [column.name], int(block.lines[row]))


def _labels(series: pd.Series[Any], column: Column, marks: Marks, block: Block) -> tuple[Array, Levels]:
    """Return each row's code, and the labels that the codes stand for. Several cells may mean one label."""
    cell_of_row, cells = _distinct(series)
    code_of_label: dict[str, int] = {}
    code_of_cell = np.full(len(cells) + 1, np.nan)  # the last serves the gaps, whose position is -1
    has_usual_marks = marks.given is None
    keeps_digits = column.kind != "boolean" and has_usual_marks
    for position, cell in enumerate(cells):
        if keeps_digits and cell.isdigit() and cell.isascii() and cell[0] != "0":  # identifiers can be many
            code_of_cell[position] = code_of_label.setdefault(cell, len(code_of_label))
            continue
        compared = cell.lower() if column.narrows and has_usual_marks else cell
        if not marks.is_missing(compared, numeric=column.kind != "label"):
            code_of_cell[position] = code_of_label.setdefault(_label(cell, column), len(code_of_label))
        elif column.kind == "label" and cell.strip() and has_usual_marks:
            block.tally.marks.setdefault(column.name, {})[cell.strip()] = 1
    return code_of_cell[cell_of_row], Levels(list(code_of_label))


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


def _numbers(series: pd.Series[Any], column: Column, marks: Marks, block: Block) -> Array:
    """Return a column of numbers or dates as floats. Dates and durations count in days."""
    if series.dtype.kind in "fiub" and column.kind == "number":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if series.dtype.kind == "m" and column.kind == "number":
        seconds = series.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
        return np.asarray(seconds / SECONDS_IN_A_DAY)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if series.dtype.kind == "M" and column.kind == "date":
        return days_of(series)
    return _numbers_from_text(series, column, marks, block)


def _numbers_from_text(series: pd.Series[Any], column: Column, marks: Marks, block: Block) -> Array:
    """Parse each distinct cell once, and give every row its cell's value."""
    cell_of_row, cells = _distinct(series)
    cells = [cell.strip() for cell in cells]
    if column.kind == "date":
        values = parse_dates(cells, column.date_format)
    elif column.settled:
        values = parse_numbers(cells, column.decimal)
    else:
        values = parse_either(cells)
    # A mark from --na may itself be a number, so then any cell could be a gap.
    suspects = range(len(cells)) if marks.given else np.flatnonzero(np.isnan(values)).tolist()
    for position in suspects:
        if marks.is_missing(cells[position], numeric=True):
            values[position] = np.nan
        elif np.isnan(values[position]) and not column.lenient:
            raise _doubt(block, cell_of_row == position, column, _unreadable(cells[position], column, marks))
    if column.kind == "number" and not column.lenient:
        _check_units(cells, values, cell_of_row, column, block)
    return np.asarray(np.append(values, np.nan)[cell_of_row])


def _check_units(cells: list[str], values: Array, cell_of_row: Array, column: Column, block: Block) -> None:
    """Refuse a number whose currency or percent sign is not the column's."""
    if units_in(cells) - {column.unit}:
        for position in np.flatnonzero(~np.isnan(values)).tolist():
            other_units = units_in([cells[position]]) - {column.unit}
            if other_units:
                kinds = f"{min(other_units)} and {column.unit or 'plain numbers'}"
                problem = f"column {quoted(column.name)} mixes units: {kinds}."
                advice = "Convert it to one, or --exclude it."
                raise _doubt(block, cell_of_row == position, column, f"{problem} {advice}")
    if column.unit == "%":
        has_sign = ["%" in cell for cell in cells]
        _refuse_shares(np.where(has_sign, 0, values), cell_of_row, column, block)


def _refuse_shares(bare_values: Array, cell_of_row: Array, column: Column, block: Block) -> None:
    """Refuse a small number without its sign among percentages, since 0.5 could be 0.5% or 50%."""
    may_be_fraction = (bare_values != 0) & (np.abs(bare_values) <= 1)
    if not may_be_fraction.any():
        return
    position = may_be_fraction.argmax()
    value = bare_values[position]
    problem = f"column {quoted(column.name)} mixes units: it is in %, and {value:g} may be a fraction."
    raise _doubt(block, cell_of_row == position, column, f"{problem} Write it with a % sign.")


def _unreadable(cell: str, column: Column, marks: Marks) -> str:
    """Say why a cell cannot be read, and what can be done about it."""
    as_gap = f"mark it as a gap with {marks.option_with([cell[:60]])}"
    as_labels = f"train with --categorical {shlex.quote(column.name)}"
    if column.kind == "date":
        expected = "a date like the others"
        ways_out = f"{as_gap}, give --date-format, or {as_labels}"
    elif is_number(cell):
        expected = "a number with the others' decimal mark"
        ways_out = "or name the mark with --decimal"
    else:
        expected = "a number"
        ways_out = f"{as_gap}, or {as_labels}"
    return f"{quoted(cell)} in column {quoted(column.name)} is not {expected}. Mend it, {ways_out}."
