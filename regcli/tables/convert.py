"""From pandas' columns to a Block, by each column's kind."""

import shlex
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regcli.core.text import is_plain_number, narrowed, quoted, tidy
from regcli.numerics.arrays import Array
from regcli.tables.block import Block, Levels, ReadingTally
from regcli.tables.columns import ZERO_PADDED, Column, DoubtError, Marks, by_value, written
from regcli.tables.dates import days_of, parse_dates
from regcli.tables.numbers import is_number, parse_either, parse_numbers, units_in
from regcli.tables.weighing import Weighing
from regcli.tables.where import Where

_LONG_CODE = 1e15


@dataclass(frozen=True)
class Wanted:
    """What to take from one input. Columns go by their positions in it."""

    columns: Mapping[int, Column]
    where: Where | None = None
    tested: Mapping[int, Column] = field(default_factory=dict)
    """The columns that `where` needs."""
    keep_empty: bool = False
    identifiers: Container[str] = ()
    """The columns of labels that are read as whole numbers."""
    weighing: Weighing | None = None
    """Its columns are among `columns`."""

    def block(self, frame: pd.DataFrame, marks: Marks, source: str, lines: Array) -> tuple[Block, Array]:
        """The rows that are wanted, and which those are. The others' cells are never looked at."""
        kept = np.ones(len(frame), dtype=bool)
        tally = ReadingTally()
        if self.where:
            tested = _to_block(frame, self.tested, marks, source, lines)
            kept &= self.where.holds(tested, {column.name: column for column in self.tested.values()})
            tally.marks = tested.tally.marks
            frame, lines = frame[kept], lines[kept]
        if self.weighing:
            columns = {place: c for place, c in self.columns.items() if c.name in self.weighing.columns}
            weighed = _to_block(frame, columns, marks, source, lines)
            if not (counted := self.weighing.counted(weighed)).all():
                tally.weightless = int(np.count_nonzero(self.weighing.weightless(weighed)))
                kept[kept] = counted
                frame, lines = frame[counted], lines[counted]
        block = _to_block(frame, self.columns, marks, source, lines)
        block.tally.marks |= tally.marks
        block.tally.weightless = tally.weightless
        return self._checked(frame, block), kept

    def _checked(self, frame: pd.DataFrame, block: Block) -> Block:
        """As numbers, 042 would be 42, 3.10 would be 3.1, and long codes would lose digits."""
        for place, column in self.columns.items():
            if column.name in self.identifiers and column.kind == "number":
                series, values = frame.iloc[:, place], block[column.name]
                cells = [] if series.dtype.kind in "fiu" else _distinct(series)[1]
                is_padded = any(ZERO_PADDED.match(cell.strip()) for cell in cells)
                if is_padded or (values > np.floor(values)).any() or (np.abs(values) >= _LONG_CODE).any():
                    raise DoubtError("These codes are not all plain whole numbers.", [column.name])
        return block


def _to_block(
    frame: pd.DataFrame, columns: Mapping[int, Column], marks: Marks, source: str, lines: Array
) -> Block:
    places, dtypes = np.array(list(columns), dtype=np.intp), frame.dtypes.tolist()
    ready = np.array(
        [c.kind == "number" and dtypes[place] == np.float64 for place, c in columns.items()], bool
    )
    if len(ready) == frame.shape[1] and ready.all():  # one copy, in the frame's order
        values = np.require(frame.to_numpy().T, requirements=["C", "W"] if marks.given else ["C"])
        positions = {column.name: place for place, column in columns.items()}
    else:
        values = np.empty((len(columns), len(frame)))
        positions = {column.name: position for position, column in enumerate(columns.values())}
        values[ready] = frame.iloc[:, places[ready]].to_numpy().T
    levels: dict[str, Levels] = {}
    block = Block(source, positions, values, levels, lines)
    numeric_marks = [float(mark) for mark in marks.given or () if is_plain_number(mark)]
    for (place, column), converted in zip(columns.items(), ready.tolist(), strict=True):
        row = block[column.name]
        if column.is_label:
            row[:], levels[column.name] = _labels(frame.iloc[:, place], column, marks, block)
        elif not converted:
            row[:] = _numbers(frame.iloc[:, place], column, marks, block)
        if numeric_marks and column.kind == "number":
            narrow = getattr(dtypes[place], "itemsize", 8) == 4 and dtypes[place].kind == "f"
            row[np.isin(row, np.array(numeric_marks, np.float32 if narrow else float))] = np.nan
        if column.unit == "%" and dtypes[place].kind in "fiu":
            _refuse_shares(row, np.arange(len(row)), column, block)
    if np.isinf(values).any():
        first, position = np.argwhere(np.isinf(values.T))[0]
        name, value = next(n for n, place in positions.items() if place == position), values[position, first]
        problem = f"column {quoted(name)} holds {value}, which cannot be fitted."
        raise block.error(
            int(first), f"{problem} Mend it, or make it a gap with {marks.option_with([str(value)])}"
        )
    return block


def _distinct(series: pd.Series[Any]) -> tuple[Array, list[str]]:
    """Each row's position among the distinct cells, or -1; and those cells."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.remove_unused_categories()
        return series.cat.codes.to_numpy(), [str(cell) for cell in series.cat.categories.tolist()]
    try:
        codes, cells = pd.factorize(series)
    except TypeError:  # cells that are lists or dicts count by their text
        codes, cells = pd.factorize(series.map(str, na_action="ignore"))
    return codes, [str(cell) for cell in (cells.to_numpy() if series.dtype == np.float32 else cells.tolist())]


def _doubt(block: Block, row: Any, column: Column, problem: str) -> DoubtError:
    return DoubtError(str(block.error(int(row), problem)), [column.name], int(block.lines[row]))


def _labels(series: pd.Series[Any], column: Column, marks: Marks, block: Block) -> tuple[Array, Levels]:
    codes, cells = _distinct(series)
    numbering, renumbered = dict[str, int](), np.full(len(cells) + 1, np.nan)
    keeps_digits = column.kind != "boolean" and marks.given is None
    for position, cell in enumerate(cells):
        if keeps_digits and cell.isdigit() and cell.isascii() and cell[0] != "0":  # identifiers can be many
            renumbered[position] = numbering.setdefault(cell, len(numbering))
            continue
        lowered = cell.lower() if column.narrows and marks.given is None else cell
        if marks.is_missing(lowered, numeric=column.kind != "label"):
            if column.kind == "label" and cell.strip() and marks.given is None:
                block.tally.marks.setdefault(column.name, {})[cell.strip()] = 1
            continue
        label = narrowed(tidy(cell)) if column.narrows else tidy(cell)
        if column.kind == "boolean":
            label = column.label_of(label)
        elif column.kind == "code":
            label = by_value(typed := written(cell, column.decimal))
            if label != typed and not column.settled:
                raise DoubtError("The spelling of these codes may tell them apart.", [column.name])
        renumbered[position] = numbering.setdefault(label, len(numbering))
    return renumbered[codes], Levels(list(numbering))


def _numbers(series: pd.Series[Any], column: Column, marks: Marks, block: Block) -> Array:
    if series.dtype.kind in "fiub" and column.kind == "number":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if series.dtype.kind == "m" and column.kind == "number":
        return np.asarray(series.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan) / 86_400)
    series = series.dt.start_time if isinstance(series.dtype, pd.PeriodDtype) else series
    if series.dtype.kind == "M" and column.kind == "date":
        return days_of(series)
    codes, cells = _distinct(series)
    cells = [cell.strip() for cell in cells]
    if column.kind == "date":
        values = parse_dates(cells, column.date_format)
    else:
        values = parse_numbers(cells, column.decimal) if column.settled else parse_either(cells)
    for position in range(len(cells)) if marks.given else np.flatnonzero(np.isnan(values)).tolist():
        if marks.is_missing(cells[position], numeric=True):
            values[position] = np.nan
        elif np.isnan(values[position]) and not column.lenient:
            raise _doubt(
                block, (codes == position).argmax(), column, _unreadable(cells[position], column, marks)
            )
    if column.kind == "number" and not column.lenient:
        _check_units(cells, values, codes, column, block)
    return np.asarray(np.r_[values, np.nan][codes])


def _check_units(cells: list[str], values: Array, codes: Array, column: Column, block: Block) -> None:
    for position in np.flatnonzero(~np.isnan(values)).tolist() if units_in(cells) - {column.unit} else ():
        if units := units_in([cells[position]]) - {column.unit}:
            kinds = f"{min(units)} and {column.unit or 'plain numbers'}"
            problem = (
                f"column {quoted(column.name)} mixes units: {kinds}. Convert it to one, or --exclude it."
            )
            raise _doubt(block, (codes == position).argmax(), column, problem)
    if column.unit == "%":
        _refuse_shares(np.where(["%" in cell for cell in cells], 0, values), codes, column, block)


def _refuse_shares(bare: Array, codes: Array, column: Column, block: Block) -> None:
    """Among percentages, 0.5 without its sign could be 0.5% or 50%."""
    for position in np.flatnonzero((bare != 0) & (np.abs(bare) <= 1))[:1]:
        problem = (
            f"column {quoted(column.name)} mixes units: it is in %, and {bare[position]:g} may be a fraction."
        )
        raise _doubt(block, (codes == position).argmax(), column, f"{problem} Write it with a % sign.")


def _unreadable(cell: str, column: Column, marks: Marks) -> str:
    gap = f"mark it as a gap with {marks.option_with([cell[:60]])}"
    labels = f"train with --categorical {shlex.quote(column.name)}"
    if column.kind == "date":
        wanted, ways = "a date like the others", f"{gap}, give --date-format, or {labels}"
    elif is_number(cell):
        wanted, ways = "a number with the others' decimal mark", "or name the mark with --decimal"
    else:
        wanted, ways = "a number", f"{gap}, or {labels}"
    return f"{quoted(cell)} in column {quoted(column.name)} is not {wanted}. Mend it, {ways}."
