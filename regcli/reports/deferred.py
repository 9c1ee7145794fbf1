"""Parts of a report that are made only if the format that is asked for shows them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from regcli.core.report import Json, Table
from regcli.numerics.arrays import quiet


class Deferred[T](Sequence[T]):
    """A list that is made when it is first read. With thousands of groups, it can cost more than the work."""

    def __init__(self, make: Callable[[], Iterable[T]]) -> None:
        self._make = make

    @cached_property
    @quiet
    def _items(self) -> list[T]:
        return list(self._make())

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: Any) -> Any:
        return self._items[position]


def deferred_table(records: Callable[[], Iterable[Json]]) -> Table:
    """Make a table whose records are gathered when it is first read."""
    table = cache(lambda: Table.of(list(records())))
    return Table(Deferred(lambda: table().columns), Deferred(lambda: table().rows))
