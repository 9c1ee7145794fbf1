"""Input rows written out again, cell for cell, with new columns. Arrow joins whole columns at once."""

import json
from collections.abc import Callable, Sequence

import numpy as np

from regcli.core.text import spreadsheet_text
from regcli.numerics.arrays import Array
from regcli.tables import arrow
from regcli.tables.arrow import ArrowArray
from regcli.tables.reader import Parsed


def _joined(parts: Sequence[ArrowArray | str], separator: str = "") -> ArrowArray:
    """Join the texts of each row. A string stands for the same text in every row."""
    operands = [arrow.scalar(part) if isinstance(part, str) else part for part in (*parts, separator)]
    return arrow.kernels().binary_join_element_wise(*operands)


def _csv_cells(texts: ArrowArray) -> ArrowArray:
    """Quote the cells that need it."""
    text = arrow.joined(texts)
    if not any(mark in text for mark in b',"\r\n'):
        return texts
    kernels = arrow.kernels()
    in_quotes = _joined(['"', kernels.replace_substring(texts, '"', '""'), '"'])
    return kernels.if_else(kernels.match_substring_regex(texts, '[,"\r\n]'), in_quotes, texts)


def _labels_as_text(labels: Array, spell: Callable[[str | None], str]) -> ArrowArray:
    """Spell each distinct label once."""
    code_of = {label: code for code, label in enumerate(set(labels.tolist()))}
    codes = np.fromiter(map(code_of.__getitem__, labels.tolist()), np.int64, len(labels))
    return arrow.from_texts(list(map(spell, code_of))).take(arrow.from_numpy(codes))


def _new_csv_cells(column: Array) -> ArrowArray:
    """Write a column of labels or numbers. A cell is empty where there is no value."""
    if column.dtype == object:
        return _csv_cells(_labels_as_text(column, lambda label: spreadsheet_text(label or "")))
    return arrow.floats_as_text(column)


def _csv_lines(cells: list[ArrowArray]) -> bytes:
    if len(cells) == 1:  # a blank line would read as no row
        cells = [_or_else(cells[0], '""')]
    *others, last = cells
    return arrow.joined(_joined([*others, _joined([last, "\n"])], ","))


def _or_else(texts: ArrowArray, stand_in: str) -> ArrowArray:
    """Put a stand-in where a text is empty."""
    is_empty = np.diff(arrow.bytes_of(texts)[1]) == 0
    if not is_empty.any():
        return texts
    return arrow.kernels().if_else(arrow.from_numpy(is_empty), arrow.scalar(stand_in), texts)


def csv_header(headings: Sequence[str]) -> bytes:
    return b",".join(cell.encode() for cell in _csv_cells(arrow.from_texts(headings)).to_pylist()) + b"\n"


def as_csv(parsed: Parsed, places: Sequence[int], is_whole_row: bool, columns: list[Array]) -> bytes:
    """Write each row's cells at `places`, and then its values in `columns`."""
    if not len(parsed.block):
        return b""
    verbatim = parsed.verbatim() if is_whole_row else None
    echoed = list(map(_csv_cells, parsed.cells(places))) if verbatim is None else [verbatim]
    return _csv_lines([*echoed, *map(_new_csv_cells, columns)])


def json_texts(texts: ArrowArray) -> ArrowArray:
    """Write texts as JSON strings. Only those with a quote, a backslash or more than ASCII are escaped."""
    strings = _joined(['"', texts, '"'])
    needs_escapes = arrow.kernels().match_substring_regex(texts, r'[^ -~]|["\\]')
    codes, odd_texts = arrow.distinct(texts.filter(needs_escapes))
    if not len(codes):
        return strings
    escaped = arrow.from_texts(list(map(json.dumps, odd_texts.to_pylist()))).take(arrow.from_numpy(codes))
    return arrow.kernels().replace_with_mask(strings, needs_escapes, escaped)


def json_numbers(digits: ArrowArray) -> ArrowArray:
    return _or_else(digits, "null")


def json_values(column: Array, value_of_label: dict[str, object]) -> ArrowArray:
    """Write a new column. A label stands for its value, if it has one."""
    if column.dtype == object:
        return _labels_as_text(column, lambda label: json.dumps(value_of_label.get(label or "", label)))
    return json_numbers(arrow.floats_as_text(column))


def json_records(keys: Sequence[str], values: Sequence[ArrowArray]) -> bytes:
    """Write a line for each row's object, with a comma before each."""
    parts: list[ArrowArray | str] = []
    for position, (key, column) in enumerate(zip(keys, values, strict=True)):
        opening = ", " if position else ",\n    {"
        parts += [f"{opening}{json.dumps(key)}: ", column]
    return arrow.joined(_joined([*parts, "}"]))
