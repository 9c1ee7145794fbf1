"""Passes over some columns of some inputs."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.numerics.parallel import ordered_map
from regcli.tables.convert import Wanted
from regcli.tables.reader import Parsed, Reader
from regcli.tables.text.reader import TextReader
from regcli.tables.text.totals import find_totals


class TotalsError(DataError):
    """Some row says that it is a total, which takes a pass of its own to prove."""


@dataclass(frozen=True)
class _Job:
    """One chunk to parse."""

    reader: Reader
    wanted: Wanted
    chunk: Any
    """The unparsed rows, or None before a wait for a slow pipe."""
    size: int


class Scan:
    def __init__(self, parts: Sequence[tuple[Reader, Wanted]], watches_totals: bool) -> None:
        """`parts` has each input, with what to take from it."""
        self.parts = parts
        self._watches_totals = watches_totals

    @property
    def is_in_memory(self) -> bool:
        return all(reader.is_in_memory for reader, _ in self.parts)

    def map[R](self, function: Callable[[Parsed], R], again: bool = True) -> Generator[R]:
        """Parse each chunk and apply a function, on all cores; yield the results in order.

        Unless the inputs are to be read `again`, a pipe's rows are not saved.
        """
        jobs = self._jobs(again)
        finished = False

        def work(job: _Job) -> tuple[R, int]:
            reader = job.reader
            if self._watches_totals and not reader.totals_known and reader.total_labels(job.chunk):
                raise TotalsError
            return function(reader.parse(job.chunk, job.wanted)), job.size

        def until_a_pause() -> Iterator[_Job]:
            """Stop at a slow pipe's pause, so that every result is given before the pipe is waited for."""
            nonlocal finished
            for job in jobs:
                if job.chunk is None:
                    return
                yield job
            finished = True

        with progress.task("Reading", self._total_size()) as advance:
            while not finished:
                for result, size in ordered_map(work, until_a_pause()):
                    advance(size)
                    yield result

    def _jobs(self, again: bool) -> Iterator[_Job]:
        for reader, wanted in self.parts:
            for chunk, size in reader.chunks(again, wanted):
                yield _Job(reader, wanted, chunk, size)

    def _total_size(self) -> int | None:
        sizes = [reader.size for reader, _ in self.parts if reader.size is not None]
        return sum(sizes) if len(sizes) == len(self.parts) else None

    def settle_totals(self) -> None:
        """Find each text's rows of totals, and leave them out of later passes."""
        for reader, wanted in self.parts:
            if isinstance(reader, TextReader) and not reader.totals_known:
                reader.leave_out(find_totals(reader, wanted))
