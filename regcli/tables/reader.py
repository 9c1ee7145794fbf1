"""What every kind of input offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from regcli.core.text import column_name
from regcli.tables.arrow import ArrowArray
from regcli.tables.block import Block
from regcli.tables.columns import Column, Conventions, describe
from regcli.tables.convert import Wanted


@dataclass(frozen=True)
class Parsed:
    block: Block
    cells: Callable[[Sequence[int]], list[ArrowArray]]
    """The block's cells as they were typed, in the columns at some positions of the input."""
    verbatim: Callable[[], ArrowArray | None] = lambda: None
    """Each of the block's rows as it was typed, if that is well-formed CSV."""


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
    way_out = ""
    """Advice for any error, where another choice in opening the input may be the cure."""
    is_in_memory = False
    shareable = False
    """Whether another process could read it too."""

    @property
    def can_reread(self) -> bool:
        """Whether a second pass can begin during one that saves nothing, as it cannot on a long pipe."""
        return self.shareable or self.whole

    @abstractmethod
    def sample(self, name: str) -> Sequence[str]:
        """Return a column's cells in the first rows, as text."""

    def describe(
        self, name: str, cells: Callable[[], Mapping[str, int]], like: Column | None = None
    ) -> Column:
        """Decide how to read a column with these cells, which are not asked for if its type tells."""
        return describe(name, cells(), self.conventions, like)

    def level_order(self, name: str) -> Sequence[str] | None:
        """Return a column's labels from lowest to highest, if its type gives them an order."""
        return None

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


def fresh_name(name: str, taken: Container[str]) -> str:
    """Return the name, or the first of name_1, name_2 and so on that is not taken."""
    fresh = name
    number = 0
    while fresh in taken:
        number += 1
        fresh = f"{name}_{number}"
    return fresh
