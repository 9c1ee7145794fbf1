"""Choosing a reader for each input, by its type or its file's suffix."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.options.groups import ReadingOptions
from regcli.core.options.values import Lines
from regcli.core.text import quoted
from regcli.tables.foreign import as_arrow_table, as_frame, is_frame, names_inputs
from regcli.tables.inherited import open_as_asked
from regcli.tables.reader import Reader
from regcli.tables.source import COMPRESSED, Source
from regcli.tables.text.reader import TextReader
from regcli.tables.text.small_files import SmallFiles, can_follow

_FEATHER = (".feather", ".arrow")
_TYPED = (".parquet", ".pq", ".dta", *_FEATHER)


def open_inputs(
    data: Any, options: ReadingOptions, among_others: bool, awaited: Sequence[str] | None, may_join: bool
) -> list[Reader]:
    """Return readers for the inputs that `data` names or holds. An empty list means standard input.

    If it `may_join` them, one reader serves many small files.
    """
    items: list[Any]
    if not names_inputs(data):
        items = [data]
    elif isinstance(data, list | tuple):
        items = list(data or ["-"])
    else:
        items = [data]
    if [item for item in items if isinstance(item, str)].count("-") > 1:
        raise UsageError("Standard input can be read only once. Name a file in place of one '-'.")
    among_others = among_others or len(items) > 1
    first = _open(items[0], options, among_others, awaited)
    others = items[1:]
    if may_join and not options.scheduler and isinstance(first, TextReader) and can_follow(first, others):
        return [first, SmallFiles(first, list(map(os.fspath, others)))]
    return [first, *(_open(item, options, among_others, awaited) for item in others)]


def _open(item: Any, options: ReadingOptions, among_others: bool, awaited: Sequence[str] | None) -> Reader:
    if isinstance(item, Reader):
        return item
    if not isinstance(item, str | os.PathLike):
        return open_as_asked(partial(_reader_in_memory, item), options, is_text=False)
    path = os.fspath(item)
    if path != "-" and not os.path.exists(path):
        raise UsageError(f"There is no file {quoted(path)}. Check its name and folder.")
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _TYPED or os.path.isdir(path):
        return open_as_asked(partial(_typed_file_reader, path, suffix), options, is_text=False)
    if among_others or options.ignore_lines:
        options = replace(options, ignore_lines=(options.ignore_lines or Lines()).of_file(path, among_others))
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        from regcli.tables.workbook import workbook_reader

        return open_as_asked(partial(workbook_reader, path), options, is_text=False)
    if options.sheet:
        raise UsageError(f"--sheet applies to workbooks, and {path} is not one.")
    source = Source(path, options)  # one for every try, since a pipe can be opened only once

    if _is_json_lines(source, path):
        from regcli.tables.typed.files import json_lines_reader

        return open_as_asked(partial(json_lines_reader, source), options, is_text=False)

    def text_reader(tried: ReadingOptions) -> Reader:
        return TextReader(source.in_encoding(tried.encoding), tried, awaited)

    return open_as_asked(text_reader, options, is_text=True)


def _is_json_lines(source: Source, path: str) -> bool:
    """A file tells by its suffix, and a pipe by its first character."""
    if source.is_pipe:
        return source.first_bytes(2) == b'{"'
    stem, suffix = os.path.splitext(path.lower())
    return (stem if suffix in COMPRESSED else stem + suffix).endswith((".jsonl", ".ndjson"))


def _typed_file_reader(path: str, suffix: str, options: ReadingOptions) -> Reader:
    from regcli.tables.typed import files, reader

    if suffix == ".dta":
        return files.stata_reader(path, options)
    if suffix in _FEATHER:
        return files.feather_reader(path, options)
    from regcli.tables.typed.parquet import ParquetBatches

    parquet_reader = reader.ArrowReader(ParquetBatches(path), options)
    parquet_reader.shareable = True
    return parquet_reader


def _reader_in_memory(data: Any, options: ReadingOptions) -> Reader:
    table = None if is_frame(data) else as_arrow_table(data)
    if table is not None:
        from regcli.tables.typed.reader import table_reader

        return table_reader(table, options, "the DataFrame")
    from regcli.tables.typed.frames import FrameReader

    return FrameReader(as_frame(data), options)
