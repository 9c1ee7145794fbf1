"""Passes over some columns of some inputs."""

import shlex
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, row_error
from regcli.core.text import column_name, quoted
from regcli.numerics.parallel import ordered_map
from regcli.tables.block import Block
from regcli.tables.convert import Wanted
from regcli.tables.reader import Parsed, Reader
from regcli.tables.text import totals
from regcli.tables.text.reader import TextReader
from regcli.tables.where import excluding

_FEW_ROWS = 10


class TotalsError(DataError):
    """Some row says that it is a total, which takes a pass of its own to prove."""


class Scan:
    def __init__(self, parts: Sequence[tuple[Reader, Wanted]], watches_totals: bool) -> None:
        self.parts, self._watches_totals = parts, watches_totals

    @property
    def is_in_memory(self) -> bool:
        return all(reader.is_in_memory for reader, _ in self.parts)

    def map[R](self, function: Callable[[Parsed], R], again: bool = True) -> Generator[R]:
        """Parse each chunk and apply a function, on all cores; yield the results in order."""
        sizes = [reader.size for reader, _ in self.parts]

        def work(job: tuple[Reader, Wanted, Any, int]) -> tuple[R, int]:
            reader, wanted, chunk, amount = job
            if self._watches_totals and not reader.totals_known and reader.total_labels(chunk):
                raise TotalsError
            return function(reader.parse(chunk, wanted)), amount

        jobs = (
            (reader, wanted, *chunk)
            for reader, wanted in self.parts
            for chunk in reader.chunks(again, wanted)
        )
        finished = False

        def until_a_pause() -> Iterator[tuple[Reader, Wanted, Any, int]]:
            """So that every result is given before a slow pipe is waited for."""
            nonlocal finished
            for job in jobs:
                if job[2] is None:
                    return
                yield job
            finished = True

        with progress.task("Reading", None if None in sizes else sum(filter(None, sizes))) as advance:
            while not finished:
                for result, amount in ordered_map(work, until_a_pause()):
                    advance(amount)
                    yield result

    def settle_totals(self) -> None:
        for reader, wanted in self.parts:
            if isinstance(reader, TextReader) and not reader.totals_known:
                reader.leave_out(_proven_totals(reader, wanted))
                reader.totals_known = True


def _proven_totals(reader: TextReader, wanted: Wanted) -> set[int]:
    """Their lines. The sums take in every row, but a row that --where leaves out raises no doubt."""
    numbers = {i: replace(c, lenient=True) for i, c in wanted.columns.items() if c.kind == "number"}
    tested = {position: replace(column, lenient=True) for position, column in wanted.tested.items()}

    def look(chunk: tuple[Any, int]) -> tuple[Block, dict[int, tuple[str, str]], Block]:
        block, labels = reader.parse(chunk[0], Wanted(numbers)).block, reader.total_labels(chunk[0])
        return (
            block,
            labels,
            reader.parse(chunk[0], Wanted({}, wanted.where, tested)).block if wanted.where else block,
        )

    candidates, unwanted, above, rows = [], set[int](), np.zeros((2, len(numbers))), 0
    wanted_rows = 0
    for block, labels, kept in ordered_map(look, reader.chunks(again=True, wanted=wanted)):
        wanted_rows += len(kept)
        values = block.columns([column.name for column in numbers.values()])
        running = np.concatenate([above[:, :, None], totals.sums_and_counts(values)], axis=2).cumsum(axis=2)
        for row in np.flatnonzero(np.isin(block.lines, list(labels))).tolist():
            line = int(block.lines[row])
            figures = values[:, row].copy(), running[..., row].copy()
            candidates.append(totals.Candidate(line, *labels[line], *figures, rows + row))
        unwanted.update(np.setdiff1d(list(labels), kept.lines).tolist())
        above, rows = running[..., -1], rows + len(block)
    if wanted.where and wanted_rows == sum(row.line not in unwanted for row in candidates):
        return set()  # the totals are just what --where asks for
    proven, doubtful = totals.judge(candidates, above, rows)
    if doubtful := [row for row in doubtful if row.line not in unwanted]:
        first, ignoring = doubtful[0], reader.layout.ignoring
        alike = [row for row in doubtful if row.column == first.column]
        is_text = reader.header.index(first.column) not in reader.layout.numeric and first.column.strip()
        condition = excluding(column_name(first.column), list(dict.fromkeys(row.label for row in alike)))
        lines = ignoring(",".join(str(row.line) for row in sorted(doubtful, key=lambda row: row.line)))
        leave = f"--where {shlex.quote(condition)}" if is_text and not wanted.where else lines
        problem = f"{quoted(first.label)} may mark a summary of other rows, but its figures do not prove it."
        raise row_error(
            reader.name,
            first.line,
            f"{problem} To leave such rows out, add {leave}; to fit them, {ignoring('none')}",
        )
    last = max(proven, key=lambda row: row.line, default=None)
    if last and len(proven) <= 2 and 0 < rows - 1 - last.rows_above < min(_FEW_ROWS, last.rows_above):
        problem = (
            f"a few rows follow {quoted(last.label)}, and may be more statistics. To leave them all out, add"
        )
        only = reader.layout.ignoring(",".join(str(row.line) for row in proven))
        raise row_error(
            reader.name,
            last.line,
            f"{problem} {reader.layout.ignoring(f'{last.line}-')}; to fit them, {only}",
        )
    return {row.line for row in proven}
