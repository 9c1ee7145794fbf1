"""Feather, JSON Lines and Stata files, each read into memory by one library call."""

from regcli.core.errors import DataError
from regcli.core.options.groups import ReadingOptions
from regcli.tables.reader import Reader
from regcli.tables.source import Source
from regcli.tables.typed.reader import explained, table_reader

_READ_BYTES = 1 << 24


def feather_reader(path: str, options: ReadingOptions) -> Reader:
    from pyarrow import ipc

    with explained(path, "Feather"), ipc.open_file(path) as file:
        return table_reader(file.read_all(), options, path)


def json_lines_reader(source: Source, options: ReadingOptions) -> Reader:
    """Read all the lines at once, since the last may settle a column's type."""
    import pyarrow as pa
    from pyarrow import json

    with source.open() as read:
        data = b"".join(iter(lambda: read(_READ_BYTES), b""))
    try:
        table = json.read_json(pa.BufferReader(data), json.ReadOptions(block_size=_READ_BYTES))
        table.validate(full=True)
    except pa.ArrowException as error:
        raise DataError(
            f"{source.name} is not JSON Lines, with an object on each line and one type to a key: {error}"
        ) from None
    return table_reader(table, options, source.name)


def stata_reader(path: str, options: ReadingOptions) -> Reader:
    import pandas as pd

    from regcli.tables.typed.frames import FrameReader

    try:
        frame = pd.read_stata(path)
    except Exception as error:  # pandas lets through whatever a damaged file provokes
        raise DataError(f"{path} cannot be read as a Stata file: {' '.join(str(error).split())}") from None
    return FrameReader(frame, options, path)
