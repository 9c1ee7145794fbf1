"""What every kind of input offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from regcli.core.text import column_name
from regcli.tables.block import Block
from regcli.tables.columns import Column, Conventions, describe
from regcli.tables.convert import Wanted


@dataclass(frozen=True)
class Parsed:
    block: Block
    cells: Callable[[], list[list[str]]]
    """Each row's cells, as typed."""
    verbatim: bytes | None = None
    """The rows' text, if it is already well-formed CSV with a line for each row."""


class Reader(ABC):
    name: str
    header: list[str]
    """As typed, with a cell for every column."""
    positions: dict[str, int]
    """The columns that can be used, by name."""
    indexes: frozenset[str]
    """The columns that may only number the rows, such as a first one without a name."""
    conventions: Conventions
    size: int | None
    expected_rows: float
    """Roughly."""
    whole: bool
    """Whether the sample holds every row."""
    notes: Sequence[str] = ()
    totals_known = True
    is_in_memory = False
    shareable = False
    """Whether another process could read it too."""

    @abstractmethod
    def sample(self, name: str) -> Sequence[str]: ...

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        """How to read a column with these cells, which are not asked for if its type tells."""
        return describe(name, cells(), self.conventions, like)

    def total_labels(self, chunk: Any) -> dict[int, tuple[str, str]]:
        """The lines in which a cell says total or mean, each with that cell's heading and text."""
        return {}

    @abstractmethod
    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[Any, int]]:
        """Unparsed runs of rows, each with its share of `size`. None comes before a wait for a slow pipe."""

    @abstractmethod
    def parse(self, chunk: Any, wanted: Wanted) -> Parsed: ...

    def _name_columns(self, is_empty: Callable[[int], bool]) -> None:
        """Give every column a distinct name, and leave out those with neither a name nor a value."""
        typed = list(map(column_name, self.header))
        taken, self.positions = set(typed), {}
        for position, cell in enumerate(typed):
            if not cell and is_empty(position):
                continue
            name = (
                cell if cell and cell not in self.positions else fresh_name(cell or f"V{position + 1}", taken)
            )
            taken.add(name)
            self.positions[name] = position
            if cell and name != cell:
                self.notes = [*self.notes, f"a second column named '{cell}' is called '{name}'"]
        self.indexes = frozenset(
            name for name, position in self.positions.items() if not position and not typed[0]
        )


def fresh_name(name: str, taken: set[str]) -> str:
    fresh, number = name, 0
    while fresh in taken:
        number += 1
        fresh = f"{name}_{number}"
    return fresh
