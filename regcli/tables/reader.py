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


@dataclass(frozen=True)
class TotalLabel:
    """A cell that says total or mean."""

    heading: str
    text: str


class Reader(ABC):
    """One input. Its first rows are at hand as a sample, and all its rows come in chunks."""

    name: str
    header: list[str]
    """The header as it was typed, with a cell for every column."""
    positions: dict[str, int]
    """The columns that can be used, by name."""
    indexes: frozenset[str]
    """The columns that may only number the rows, such as a first one without a name."""
    conventions: Conventions
    size: int | None
    """The amount to read, if it is known: bytes of text, or rows of a frame."""
    expected_rows: float
    """A rough estimate of the number of rows."""
    whole: bool
    """Whether the sample holds every row."""
    notes: Sequence[str] = ()
    """What was chosen in opening the input, for the user to check."""
    totals_known = True
    """Whether it is settled which lines are totals rather than data."""
    is_in_memory = False
    shareable = False
    """Whether another process could read it too."""

    @abstractmethod
    def sample(self, name: str) -> Sequence[str]:
        """Return a column's cells in the first rows, as text."""

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        """Decide how to read a column with these cells, which are not asked for if its type tells."""
        return describe(name, cells(), self.conventions, like)

    def total_labels(self, chunk: Any) -> dict[int, TotalLabel]:
        """Return the cells of a chunk that say total or mean, by their line."""
        return {}

    @abstractmethod
    def chunks(self, again: bool, wanted: Wanted) -> Iterator[tuple[Any, int]]:
        """Yield unparsed runs of rows, each with its share of `size`.

        None comes in place of a chunk before a wait for a slow pipe.
        """

    @abstractmethod
    def parse(self, chunk: Any, wanted: Wanted) -> Parsed:
        """Parse one of the `chunks`. Several threads may do so at once."""

    def _name_columns(self, is_empty: Callable[[int], bool]) -> None:
        """Give every column a distinct name, and leave out those with neither a name nor a value."""
        headings = list(map(column_name, self.header))
        taken = set(headings)
        self.positions = {}
        self.indexes = frozenset()
        for position, heading in enumerate(headings):
            if not heading:
                if is_empty(position):
                    continue
                name = fresh_name(f"V{position + 1}", taken)
                if position == 0:
                    self.indexes = frozenset([name])
            elif heading in self.positions:
                name = fresh_name(heading, taken)
                self.notes = [*self.notes, f"a second column named '{heading}' is called '{name}'"]
            else:
                name = heading
            taken.add(name)
            self.positions[name] = position


def fresh_name(name: str, taken: set[str]) -> str:
    """Return the name, or the first of name_1, name_2 and so on that is not taken."""
    fresh = name
    number = 0
    while fresh in taken:
        number += 1
        fresh = f"{name}_{number}"
    return fresh
