"""Date columns that put the rows in order without being asked to."""

from collections.abc import Sequence
from dataclasses import replace

from regcli.core.errors import DataError
from regcli.core.text import find_name
from regcli.design.roles import Roles
from regcli.tables.columns import AmbiguousDatesError, Column
from regcli.tables.dates import is_sorted, parse_dates
from regcli.tables.table import InputTable


def with_watched_date(roles: Roles, table: InputTable) -> Roles:
    """Also read a date column that the model does not use, if the file seems to be sorted by it."""
    dates = _date_columns(roles, table)
    unused = [name for name in dates if name not in roles.columns]
    # The fullest comes first, since a few dates among gaps are in order by chance.
    unused.sort(key=lambda name: table.cells(name)[""])
    roles = replace(roles, dates=unused)
    for name in unused:
        if column := _sorted_reading(table, dates[name]):
            return _watching(roles, column)
    return roles


def with_series_date(roles: Roles, table: InputTable, excluded: Sequence[str]) -> Roles:
    """Let serial correlation follow the table's date column, if it has just one."""
    dates = _date_columns(roles, table)
    names = [name for name in dates if name not in excluded]
    roles = replace(roles, dates=names)
    if len(names) != 1:
        return roles
    name = names[0]
    column = _sorted_reading(table, dates[name]) or table.columns([name])[0]
    return replace(_watching(roles, column), series=name)


def _date_columns(roles: Roles, table: InputTable) -> dict[str, Sequence[Column]]:
    """Find each column of dates, with its readings. One that the model takes as labels does not count."""
    dates = {}
    for name in table.names:
        readings = [roles.columns[name]] if name in roles.columns else _readings(table, name)
        if readings and readings[0].kind == "date":
            dates[name] = readings
    return dates


def _readings(table: InputTable, name: str) -> Sequence[Column]:
    """List the ways to read a column of every input as dates: none, one, or more if it is ambiguous."""
    if not all(find_name(name, list(reader.positions)) for reader in table.readers[1:]):
        return ()
    try:
        if not table.may_hold(name, "date"):
            return ()
        return [column for column in table.columns([name]) if column.kind == "date"]
    except AmbiguousDatesError as error:
        return error.readings
    except DataError:
        return ()


def _sorted_reading(table: InputTable, readings: Sequence[Column]) -> Column | None:
    """Find a reading by which the first rows are sorted."""
    cells = table.sample(readings[0].name)
    return next((column for column in readings if is_sorted(parse_dates(cells, column.date_format))), None)


def _watching(roles: Roles, column: Column) -> Roles:
    columns = dict(roles.columns)
    columns.setdefault(column.name, replace(column, lenient=True))
    return replace(roles, columns=columns, watched_date=column.name)
