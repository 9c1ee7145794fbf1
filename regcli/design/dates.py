"""Date columns that put the rows in order without being asked to."""

from dataclasses import replace

import numpy as np

from regcli.compute.arrays import Array
from regcli.design.roles import Roles
from regcli.design.variables import Variable
from regcli.files.dates import parse_dates
from regcli.files.table import Table


def is_sorted(days: Array) -> bool:
    """Rising or falling, gaps aside."""
    steps = np.diff(days[~np.isnan(days)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def with_watched_date(roles: Roles, table: Table) -> Roles:
    """Also read a date column that the model does not use, if the file seems to be sorted by it."""
    if name := roles.steered_by("lags"):
        return replace(roles, watched_date=name)
    for name in table.names:
        for column in () if name in roles.columns else table.date_readings(name):
            if is_sorted(parse_dates(table.cells(name), column.date_format)):
                columns = roles.columns | {name: replace(column, lenient=True)}
                return replace(roles, columns=columns, watched_date=name)
    return roles


def with_series_date(roles: Roles, table: Table) -> Roles:
    """Serial correlation follows the table's date column, if it has just one."""
    unused = (name for name in table.names if name not in roles.columns)
    names = [name for name, column in roles.columns.items() if column.kind == "date"]
    names += filter(table.date_readings, unused)
    if len(names) != 1:
        return roles
    (column,) = table.columns(names)
    steering = roles.steering | {"lags": Variable(column.name)}
    return replace(roles, columns=roles.columns | {column.name: column}, steering=steering)
