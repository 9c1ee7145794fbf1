"""Choosing a reader for each input, by its type or its file's suffix."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from regcli.core.errors import UsageError
from regcli.core.options.groups import ReadingOptions
from regcli.core.options.values import Lines
from regcli.core.text import quoted
from regcli.tables.foreign import as_frame, names_inputs
from regcli.tables.frame_reader import frame_reader
from regcli.tables.inherited import open_as_asked
from regcli.tables.reader import Reader
from regcli.tables.source import Source
from regcli.tables.text.reader import TextReader


def open_inputs(
    data: Any, options: ReadingOptions, among_others: bool, awaited: Sequence[str] | None
) -> list[Reader]:
    """Return a reader for each input that `data` names or holds. An empty list means standard input."""
    items: list[Any]
    if not names_inputs(data):
        items = [as_frame(data)]
    elif isinstance(data, list | tuple):
        items = list(data or ["-"])
    else:
        items = [data]
    if [item for item in items if isinstance(item, str)].count("-") > 1:
        raise UsageError("Standard input can be read only once. Name a file in place of one '-'.")
    return [_open(item, options, among_others or len(items) > 1, awaited) for item in items]


def _open(item: Any, options: ReadingOptions, among_others: bool, awaited: Sequence[str] | None) -> Reader:
    if isinstance(item, Reader):
        return item
    if isinstance(item, pd.DataFrame):
        return open_as_asked(partial(frame_reader, item), options, is_text=False)
    path = os.fspath(item)
    if path != "-" and not os.path.exists(path):
        raise UsageError(f"There is no file {quoted(path)}. Check its name and folder.")
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".parquet", ".pq") or os.path.isdir(path):
        from regcli.tables.parquet import parquet_reader

        return open_as_asked(partial(parquet_reader, path), options, is_text=False)
    if among_others or options.ignore_lines:
        options = replace(options, ignore_lines=(options.ignore_lines or Lines()).of_file(path, among_others))
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        from regcli.tables.workbook import workbook_reader

        return open_as_asked(partial(workbook_reader, path), options, is_text=False)
    if options.sheet:
        raise UsageError(f"--sheet applies to workbooks, and {path} is not one.")
    source = Source(path, options)  # one for every try, since a pipe can be opened only once

    def text_reader(tried: ReadingOptions) -> Reader:
        return TextReader(source.in_encoding(tried.encoding), tried, awaited)

    return open_as_asked(text_reader, options, is_text=True)
