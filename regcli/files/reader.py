"""What every kind of input offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from regcli.core.text import column_name
from regcli.files.block import Block
from regcli.files.columns import Column, Conventions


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
    unnamed: frozenset[str]
    conventions: Conventions
    size: int | None
    whole: bool
    """Whether the sample holds every row."""
    notes: Sequence[str] = ()
    shareable = False
    """Whether another process could read it too."""

    @abstractmethod
    def sample(self, name: str) -> Sequence[str]: ...

    @abstractmethod
    def describe(self, name: str, like: Column | None = None, cells: Sequence[str] | None = None) -> Column:
        """How to read a column, judging by `cells` or else by the sample."""

    @abstractmethod
    def chunks(self, again: bool) -> Iterator[tuple[Any, int]]:
        """Unparsed runs of rows, each with its share of `size`."""

    @abstractmethod
    def parse(self, chunk: Any, columns: dict[str, Column], keep_empty: bool) -> Parsed:
        """`columns` maps this input's names to how they are read, and what they are then called."""

    def _name_columns(self, is_empty: Callable[[int], bool]) -> None:
        """Give every column a distinct name, and leave out those with neither a name nor a value."""
        typed = list(map(column_name, self.header))
        taken, unnamed, self.positions = set(typed), set(), {}
        for position, cell in enumerate(typed):
            if not cell and is_empty(position):
                continue
            name = (
                cell if cell and cell not in self.positions else fresh_name(cell or f"V{position + 1}", taken)
            )
            taken.add(name)
            self.positions[name] = position
            if not cell:
                unnamed.add(name)
            elif name != cell:
                self.notes = [*self.notes, f"a second column named '{cell}' is called '{name}'"]
        self.unnamed = frozenset(unnamed)


def fresh_name(name: str, taken: set[str]) -> str:
    fresh, number = name, 0
    while fresh in taken:
        number += 1
        fresh = f"{name}_{number}"
    return fresh
