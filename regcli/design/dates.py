"""Date columns that put the rows in order without being asked to."""

from collections.abc import Sequence
from dataclasses import replace

from regcli.core.errors import DataError
from regcli.core.text import find_name
from regcli.design.roles import Roles
from regcli.tables.columns import AmbiguousDatesError, Column
from regcli.tables.dates import is_sorted, parse_dates
from regcli.tables.table import InputTable


def _readings(table: InputTable, name: str) -> Sequence[Column]:
    """The ways to read a column of every input as dates: none, one, or more if it is ambiguous."""
    if not all(find_name(name, list(reader.positions)) for reader in table.readers[1:]):
        return ()
    try:
        return (
            [column for column in table.columns([name]) if column.kind == "date"]
            if table.may_hold(name, "date")
            else ()
        )
    except DataError as error:
        return error.readings if isinstance(error, AmbiguousDatesError) else ()


def _dates(roles: Roles, table: InputTable) -> dict[str, Sequence[Column]]:
    """Each column of dates, with its readings. One that the model takes as labels is none."""
    found = {
        name: [roles.columns[name]] if name in roles.columns else _readings(table, name)
        for name in table.names
    }
    return {name: readings for name, readings in found.items() if readings and readings[0].kind == "date"}


def _in_order(table: InputTable, readings: Sequence[Column]) -> Column | None:
    """A reading by which the first rows are sorted."""
    cells = table.sample(readings[0].name)
    return next((column for column in readings if is_sorted(parse_dates(cells, column.date_format))), None)


def _watching(roles: Roles, column: Column) -> Roles:
    columns = {column.name: replace(column, lenient=True)} | roles.columns
    return replace(roles, columns=roles.columns | columns, watched_date=column.name)


def with_watched_date(roles: Roles, table: InputTable) -> Roles:
    """Also read a date column that the model does not use, if the file seems to be sorted by it."""
    unused = {name: readings for name, readings in _dates(roles, table).items() if name not in roles.columns}
    # The fullest first, since a few dates among gaps are in order by chance.
    names = sorted(unused, key=lambda name: table.cells(name)[""])
    roles, columns = replace(roles, dates=names), (_in_order(table, unused[name]) for name in names)
    column = next(filter(None, columns), None)
    return _watching(roles, column) if column else roles


def with_series_date(roles: Roles, table: InputTable, excluded: Sequence[str]) -> Roles:
    """Serial correlation follows the table's date column, if it has just one."""
    dates = {name: readings for name, readings in _dates(roles, table).items() if name not in excluded}
    roles = replace(roles, dates=list(dates))
    if len(dates) != 1:
        return roles
    ((name, readings),) = dates.items()
    return replace(_watching(roles, _in_order(table, readings) or table.columns([name])[0]), series=name)
