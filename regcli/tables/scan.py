"""Passes over some columns of some inputs."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.numerics.parallel import ordered_map
from regcli.tables.columns import DoubtError
from regcli.tables.convert import Wanted
from regcli.tables.reader import Parsed, Reader
from regcli.tables.text.odd_lines import MisfitError
from regcli.tables.text.reader import TextReader
from regcli.tables.text.small_files import IrregularFilesError, SmallFiles
from regcli.tables.text.totals import find_totals, says_only_total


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


Totals = Literal["restart", "settle", "keep"]
"""What a pass does on meeting a row that says it is a total, before that is proven.

It may raise a `TotalsError`, so that the work starts afresh; look for the proof at once, and go on; or take
the row as data.
"""
_SETTLING = threading.Lock()


@contextmanager
def _naming_their_file(reader: Reader) -> Iterator[None]:
    """Have joined files read again singly upon an error in a row, whose message must name the right one."""
    try:
        yield
    except DataError as error:
        is_about_no_row = isinstance(error, DoubtError) and not error.line
        if isinstance(reader, SmallFiles) and not is_about_no_row:
            raise IrregularFilesError from None
        raise


class Scan:
    def __init__(self, parts: Sequence[tuple[Reader, Wanted]], totals: Totals) -> None:
        """`parts` has each input, with what to take from it."""
        self.parts = parts
        self._totals = totals
        self._searched: list[Reader] = []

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
            unproven = self._unproven_totals(job)
            with _naming_their_file(job.reader):
                parsed = job.reader.parse(job.chunk, job.wanted)
                parsed.block.tally.totals = [line for line in unproven if line in parsed.block.lines]
                return function(parsed), job.size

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
                try:
                    for result, size in ordered_map(work, until_a_pause()):
                        advance(size)
                        yield result
                except MisfitError as error:
                    if again or all(reader.can_reread for reader, _ in self.parts):
                        raise error.complete() from None
                    raise DataError(str(error)) from None

    def _unproven_totals(self, job: _Job) -> list[int]:
        """Deal with the rows of a chunk that say they are totals. Return the lines that stay in doubt."""
        reader = job.reader
        if self._totals == "keep" or not isinstance(reader, TextReader) or reader.totals_known:
            return []
        labels = reader.total_labels(job.chunk)
        if not labels:
            return []
        if self._totals == "restart":
            raise TotalsError
        if reader.can_reread:
            with _SETTLING:
                if reader not in self._searched:
                    self._searched.append(reader)
                    with suppress(DataError):  # a row in doubt is only predicted, which does no harm
                        reader.leave_out(find_totals(reader, job.wanted))
        return (
            [] if reader.totals_known else [line for line, label in labels.items() if says_only_total(label)]
        )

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
