"""From pandas' columns to a Block, by each column's kind."""

import shlex
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regcli.compute.arrays import Array
from regcli.core.errors import DataError
from regcli.core.text import is_plain_number, narrowed, quoted, tidy
from regcli.files.block import Block, Levels
from regcli.files.columns import Column, Marks, mixed_units
from regcli.files.dates import days_of, parse_dates
from regcli.files.numbers import is_number, parse_either, parse_numbers, units_in


def to_block(
    frame: pd.DataFrame,
    keys: Sequence[Hashable],
    columns: Sequence[Column],
    marks: Marks,
    source: str,
    lines: Array,
) -> Block:
    """`keys` names each column in the frame."""
    places = frame.columns.get_indexer(pd.Index(keys, tupleize_cols=False))
    dtypes = frame.dtypes.to_numpy()[places]
    ready = np.array(
        [c.kind == "number" and d == np.float64 for c, d in zip(columns, dtypes, strict=True)], bool
    )
    if len(ready) == frame.shape[1] and ready.all():  # one copy, in the frame's order
        values = np.require(frame.to_numpy().T, requirements=["C", "W"] if marks.given else ["C"])
        positions = {column.name: int(place) for column, place in zip(columns, places, strict=True)}
    else:
        values = np.empty((len(columns), len(frame)))
        positions = {column.name: position for position, column in enumerate(columns)}
        values[ready] = frame.iloc[:, places[ready]].to_numpy().T
    levels: dict[str, Levels] = {}
    block = Block(source, positions, values, levels, lines)
    for position in np.flatnonzero(~ready).tolist():
        column, series = columns[position], frame.iloc[:, places[position]]
        if column.is_label:
            values[position], levels[column.name] = _labels(series, column, marks)
        else:
            values[position] = _numbers(series, column, marks, block)
    numeric_marks = [float(mark) for mark in marks.given or () if is_plain_number(mark)]
    for column in columns if numeric_marks else ():
        if column.kind == "number":
            block[column.name][np.isin(block[column.name], numeric_marks)] = np.nan
    if np.isinf(values).any():
        row, position = np.argwhere(np.isinf(values.T))[0]
        name = next(name for name, place in positions.items() if place == position)
        problem = f"column {quoted(name)} holds {values[position, row]}, which cannot be fitted."
        raise block.error(row, f"{problem} Mend the cell, or make it a gap with --na.")
    return block


def _distinct(series: "pd.Series[Any]") -> tuple[Array, Any]:
    try:
        return pd.factorize(series)
    except TypeError:  # cells that are lists or dicts count by their text
        return pd.factorize(series.map(str, na_action="ignore"))


def _labels(series: "pd.Series[Any]", column: Column, marks: Marks) -> tuple[Array, Levels]:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, cells = series.cat.codes.to_numpy(), series.cat.categories
    else:
        codes, cells = _distinct(series)
    numbering: dict[str, int] = {}
    numeric = column.kind != "label"
    renumbered = [
        np.nan
        if marks.is_missing(cell, numeric)
        else numbering.setdefault(_level(cell, column), len(numbering))
        for cell in map(str, cells.tolist())
    ]
    return np.array([*renumbered, np.nan])[codes], Levels(list(numbering))


def _level(cell: str, column: Column) -> str:
    label = tidy(cell) if column.kind == "label" and not column.narrows else narrowed(tidy(cell))
    if column.kind == "boolean":
        truth = {"false": 0, "0": 0, "true": 1, "1": 1}.get(label.lower())
        return label if truth is None else column.spellings[truth]
    if (
        column.kind == "code"
        and len(label) < 100
        and is_plain_number(text := label.replace(column.decimal, "."))
    ):
        # Long identifiers keep every digit.
        return str(int(text)) if text.isdigit() else number_label(float(text))
    return label


def number_label(value: float) -> str:
    return str(int(value)) if value.is_integer() else repr(value)


def _numbers(series: "pd.Series[Any]", column: Column, marks: Marks, block: Block) -> Array:
    if series.dtype.kind in "fiub" and column.kind == "number":
        return series.to_numpy(dtype=float, na_value=np.nan)
    if series.dtype.kind == "m" and column.kind == "number":
        return np.asarray(series.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan) / 86_400)
    if series.dtype.kind == "M" and column.kind == "date":
        return days_of(series)
    codes, distinct = _distinct(series)
    cells = [str(cell).strip() for cell in distinct.tolist()]
    if column.kind == "date":
        values = parse_dates(cells, column.date_format)
    else:
        values = parse_numbers(cells, column.decimal) if column.settled else parse_either(cells)
        units = units_in(cells) - {column.unit}
        if units and (column.unit or "%" in units or len(units) > 1):
            for position in np.flatnonzero(~np.isnan(values)).tolist():
                if unit := units_in([cells[position]]) & units:
                    raise block.error(
                        int((codes == position).argmax()), mixed_units(column.name, unit | {column.unit})
                    )
    for position in range(len(cells)) if marks.given else np.flatnonzero(np.isnan(values)).tolist():
        if marks.is_missing(cells[position], numeric=True):
            values[position] = np.nan
        elif np.isnan(values[position]) and not column.lenient:
            raise _bad_cell(cells[position], column, block, int((codes == position).argmax()))
    return np.asarray(np.r_[values, np.nan][codes])


def _bad_cell(cell: str, column: Column, block: Block, row: int) -> DataError:
    name, gap = shlex.quote(column.name), f"mark it as a gap with --na {shlex.quote(cell[:60])}"
    if column.kind == "date":
        wanted, ways = (
            "a date like the others",
            f"{gap}, give --date-format, or train with --categorical {name}",
        )
    elif is_number(cell):
        mark = f"'{column.decimal}' as its" if column.settled else "a clear"
        wanted, ways = f"a number with {mark} decimal mark", "or name the mark with --decimal"
    else:
        wanted, ways = "a number", f"{gap}, or train with --categorical {name}"
    above = " If the line is above the table, give --skip-rows." * bool(row < 3 and block.lines[row] < 30)
    return block.error(
        row, f"{quoted(cell)} in column {quoted(column.name)} is not {wanted}. Mend it, {ways}.{above}"
    )
