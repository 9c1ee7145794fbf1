"""One or more inputs with the same columns, read as one table.

A column is judged by the first rows, and by all of them wherever those leave doubt or prove misleading.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from regcli.core import limits
from regcli.core.errors import DataError, UsageError, ending_errors_with
from regcli.core.options.groups import ReadingOptions
from regcli.core.report import Expression, Notice
from regcli.core.text import agreeing, column_name, counted, find_name, listed, quoted, suggestion
from regcli.tables import arrow
from regcli.tables.block import Block, ReadingTally
from regcli.tables.clock import ELAPSED
from regcli.tables.columns import PLAIN_CODE, AmbiguousDatesError, Column, DoubtError, as_labels
from regcli.tables.comparisons import resolved
from regcli.tables.convert import RawRows, Wanted
from regcli.tables.dates import ISO, day_of, looks_like_date
from regcli.tables.expression import columns_in
from regcli.tables.opening import open_inputs
from regcli.tables.reader import Reader
from regcli.tables.scan import Scan, Totals, TotalsError
from regcli.tables.text.small_files import IrregularFilesError, SmallFiles
from regcli.tables.weighing import Weighing
from regcli.tables.where import Where

type Path = str | os.PathLike[str]


class Columnar(Protocol):
    """A table with columns, such as a pandas or polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


type Data = Columnar | Mapping[str, Any] | ArrayLike | Path | Sequence[Path | Reader | Mapping[str, Any]]
type Target = str | ArrayLike | None
"""A column's name, or a value for each row."""


def paths_of(data: Any) -> list[str]:
    """Return the files that a caller named."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


@dataclass(frozen=True)
class _Filters:
    """What leaves rows out of a pass."""

    where: Where | None
    weighing: Weighing | None


class InputTable:
    def __init__(
        self,
        data: Data,
        options: ReadingOptions,
        among_others: bool = False,
        awaited: Sequence[str] | None = None,
        may_join: bool = False,
    ) -> None:
        """`among_others` says that the command reads another table by the same options.

        With the names of some `awaited` columns, a slow pipe's rows are given as they come.
        It `may_join` many small files only if all the work with it is done within `settled`.
        """
        self._open = partial(open_inputs, data, options, among_others, awaited)
        self.readers = self._open(may_join=may_join)
        self.first = self.readers[0]
        is_joined = isinstance(self.readers[-1], SmallFiles)
        self.name = listed(paths_of(data) if is_joined else (reader.name for reader in self.readers), 3)
        self.names = list(self.first.positions)
        self._where = Where(options.where, self.names) if options.where else None
        self._weighing: Weighing | None = None
        self._surveyed: dict[str, Counter[str]] = {}
        """The counts of cells, for the columns that were counted in all the rows."""
        self._judgements: dict[str, Column | DataError] = {}
        """How each column is read, or why that is unclear."""
        self._kept_samples: dict[object, list[bool]] = {}
        """Which of the first rows are in use, by the readings of the columns that decide it."""
        self._identifiers: set[str] = set()
        self._latest_scan: Scan | None = None

    @property
    def restriction(self) -> str:
        """The words for which rows are in use. They are empty if all are."""
        conditions = []
        if self._weighing:
            conditions.append("whose weight is above 0")
        if self._where:
            conditions.append("where --where holds")
        return " and ".join(conditions)

    def weigh_by(
        self, weights: Expression | None, frequency: Expression | None, labels: Container[str]
    ) -> None:
        """From now on, leave out the rows in which either is 0. `labels` are read as such."""
        expressions = [expression for expression in (weights, frequency) if expression]
        names = list(dict.fromkeys(name for expression in expressions for name in columns_in(expression)))
        columns = {column.name: column for column in self.columns(names, labels)}
        # Weights that are labels are refused with the other conflicts of roles.
        if not names or any(head == "column" and columns[rest[0]].is_label for head, *rest in expressions):
            return
        self._weighing = Weighing(
            weights=resolved(weights, columns) if weights else None,
            frequency=resolved(frequency, columns) if frequency else None,
            columns=columns,
        )

    def is_whole(self, name: str) -> bool:
        """Tell whether `cells` has the column's every cell, or as many as are ever counted."""
        return name in self._surveyed or (len(self.readers) == 1 and self.first.whole and not self._where)

    def cells(self, name: str) -> Counter[str]:
        """Count each cell in the rows that the column is judged by, in order of appearance."""
        if name in self._surveyed:
            return self._surveyed[name]
        return Counter(self.sample(name))

    def sample(self, name: str) -> list[str]:
        """Return a column's cells in those of the first rows that it is judged by."""
        cells = map(str.strip, self.first.sample(name))
        filters = self._filters_for(name)
        if not filters.where and not filters.weighing:
            return list(cells)
        return list(compress(cells, self._kept_in_sample(filters)))

    def _kept_in_sample(self, filters: _Filters) -> list[bool]:
        """Tell for each of the first rows whether it passes the filters."""
        tested = tuple(self._tested(filters.where))
        weighed = tuple(filters.weighing.columns.values()) if filters.weighing else ()
        if (tested, weighed) not in self._kept_samples:
            columns = [replace(column, lenient=True) for column in (*tested, *weighed)]
            samples = [arrow.from_texts(self.first.sample(column.name)) for column in columns]
            lines = np.arange(len(self.first.sample(self.names[0])))
            rows = RawRows(self.name, lines, np.empty((0, len(lines))), {}, dict(enumerate(samples)))
            wanted = Wanted(
                columns=dict(enumerate(columns[len(tested) :], start=len(tested))),
                where=filters.where,
                tested=dict(enumerate(columns[: len(tested)])),
                weighing=filters.weighing,
            )
            _, kept = wanted.block(rows, self.first.conventions.marks)
            self._kept_samples[tested, weighed] = kept.tolist()
        return self._kept_samples[tested, weighed]

    def _filters_for(self, name: str) -> _Filters:
        """Return the filters under which a column is judged: all but those that must read it first."""
        where = self._where if self._where and name not in self._where.names else None
        weighing = self._weighing if self._weighing and name not in self._weighing.columns else None
        return _Filters(where, weighing)

    def _tested(self, where: Where | None) -> list[Column]:
        """Return how a condition's columns are read. Numbers that it matches with text are labels."""
        if where is None:
            return []
        return self.columns(where.names, [name for name in where.quoted if self.may_hold(name, "number")])

    def _judge(self, name: str) -> Column | DataError:
        """Return how a column is read, by the cells seen so far, or the error that says why it is unclear."""
        if name not in self._judgements:
            try:
                column = self.first.describe(name, lambda: self.cells(name))
            except DataError as error:
                self._judgements[name] = error
            else:
                heading = self.first.header[self.first.positions[name]]
                is_respelt = heading != name and column_name(heading) == name
                self._judgements[name] = replace(column, heading=heading) if is_respelt else column
        return self._judgements[name]

    def may_hold(self, name: str, kind: str) -> bool:
        """Tell whether the first rows suggest this kind, even if their spelling is unclear."""
        judgement = self._judge(name)
        if isinstance(judgement, AmbiguousDatesError):
            return kind == "date"
        if isinstance(judgement, DataError):
            return kind == "number"
        return kind == judgement.kind

    def columns(self, names: Sequence[str], labels: Container[str] = ()) -> list[Column]:
        """Return how these columns are read. Those wanted as `labels` may be of unclear spelling."""
        self.survey([name for name in names if name not in labels and self._needs_survey(name)])
        return [self._as_labels(name) if name in labels else self._column(name) for name in names]

    def _needs_survey(self, name: str) -> bool:
        judgement = self._judge(name)
        return isinstance(judgement, DataError) or (judgement.kind != "number" and not judgement.settled)

    def _column(self, name: str) -> Column:
        judgement = self._judge(name)
        if isinstance(judgement, DataError):
            raise judgement
        return judgement

    def _as_labels(self, name: str) -> Column:
        judgement = self._judge(name)
        column = Column(name, "label") if isinstance(judgement, DataError) else judgement
        return as_labels(column, self.cells(name), self.is_whole(name))

    def take_as_identifier(self, name: str) -> bool:
        """Read a column's labels as whole numbers if those seen so far allow it, and tell whether they do.

        A later label that does not allow it raises a doubt.
        """
        is_plain = name not in self._surveyed and all(map(PLAIN_CODE.fullmatch, self.cells(name)))
        # Earlier scans hold the old set, and must go on reading as they did.
        self._identifiers = (self._identifiers | {name}) if is_plain else (self._identifiers - {name})
        return is_plain

    def survey(self, names: Sequence[str]) -> bool:
        """Count these columns' cells in all the rows, and tell whether any had not been counted before."""
        by_filters = defaultdict[_Filters, list[str]](list)
        for name in dict.fromkeys(names):
            if not self.is_whole(name):
                by_filters[self._filters_for(name)].append(name)
        for filters, filtered_alike in by_filters.items():
            self._count_cells(filtered_alike, filters)
        return bool(by_filters)

    def _count_cells(self, names: Sequence[str], filters: _Filters) -> None:
        """Count in one pass. A column's counting stops once it passes the limit on labels."""
        counts = {name: Counter[str]() for name in names}
        columns = [Column(name, "label", plain=False) for name in names]
        if filters.weighing:
            columns += [replace(column, lenient=True) for column in filters.weighing.columns.values()]
        scan = self._scan(columns, filters)
        unfinished = list(names)
        with closing(scan.map(lambda parsed: parsed.block)) as blocks:
            for block in blocks:
                for name in unfinished:
                    _add_counts(counts[name], block, name)
                unfinished = [name for name in unfinished if len(counts[name]) <= limits.LABELS]
                if not unfinished:
                    break
        self._surveyed |= counts
        for name in names:
            self._judgements.pop(name, None)

    def settled[R](self, work: Callable[[], R]) -> R:
        """Do some work with the table, afresh whenever its first pass shows that it was misjudged."""
        with ending_errors_with(self.first.way_out):
            try:
                return self._until_settled(work)
            except IrregularFilesError:
                self._open_singly()
            return self._until_settled(work)

    def _until_settled[R](self, work: Callable[[], R]) -> R:
        while True:
            try:
                return work()
            except TotalsError:
                assert self._latest_scan is not None
                self._latest_scan.settle_totals()
                self._forget_judgements()
            except DoubtError as error:
                if not self.survey([name for name in error.names if name in self.names]):
                    raise DataError(str(error)) from None

    def _open_singly(self) -> None:
        self.readers = self._open(may_join=False)
        self.first = self.readers[0]
        self._forget_judgements()

    def _forget_judgements(self) -> None:
        self._judgements = {}
        self._surveyed = {}
        self._kept_samples = {}

    def scan(self, columns: Sequence[Column], decided: bool = True, keep_empty: bool = False) -> Scan:
        """Prepare passes over these columns of the rows in use.

        Unless this table `decided` the columns, they are a model's, and only their kinds are settled.
        A scan belongs within `settled`, unless it is to `keep_empty` rows and answer each line as it comes.
        """
        filters = _Filters(self._where, self._weighing)
        self._latest_scan = self._scan(
            columns, filters, decided, keep_empty, "settle" if keep_empty else "restart"
        )
        return self._latest_scan

    def _scan(
        self,
        columns: Sequence[Column],
        filters: _Filters,
        decided: bool = True,
        keep_empty: bool = False,
        totals: Totals = "keep",
    ) -> Scan:
        tested = self._tested(filters.where)
        parts = []
        for reader in self.readers:
            is_first = reader is self.first
            wanted = Wanted(
                columns=_placed(reader, columns, as_they_are=decided and is_first),
                where=filters.where,
                tested=_placed(reader, tested, as_they_are=is_first),
                keep_empty=keep_empty,
                identifiers=self._identifiers,
                weighing=filters.weighing,
            )
            parts.append((reader, wanted))
        return Scan(parts, totals)

    def notices(self, tally: ReadingTally, columns: Sequence[Column] = ()) -> list[Notice]:
        """Say what was chosen in opening the inputs and in reading `columns`, and what a pass left out."""
        conventions = self.first.conventions
        notices = [
            Notice("layout", f"In {reader.name}, {note}.") for reader in self.readers for note in reader.notes
        ]
        skipped = [counted(count, kind) for kind, count in tally.skipped.items() if count]
        if skipped:
            notices.append(Notice("skipped", f"Skipped {', '.join(skipped)}."))
        if tally.totals:
            lines = f"{agreeing(len(tally.totals), 'Line', 'Lines')} {listed(map(str, tally.totals), 4)}"
            message = f"{lines} may total other rows. To leave that out, name it in --ignore-lines."
            notices.append(Notice("total", message))
        guessed_dates = [
            f"{quoted(column.name)} as {column.date_format}"
            for column in columns
            if column.kind == "date" and column.date_format != ISO and not column.lenient
        ]
        if guessed_dates and not conventions.date_format:
            message = f"Read the dates in {listed(guessed_dates, 4)}; --date-format names another."
            notices.append(Notice("date-format", message))
        elapsed = [f"{quoted(column.name)} as {column.unit}" for column in columns if column.unit in ELAPSED]
        if elapsed:
            message = (
                f"Read the times in {listed(elapsed, 4)}, counted in days; --categorical makes them labels."
            )
            notices.append(Notice("elapsed", message))
        if tally.marks:
            gaps = [
                f"{' and '.join(map(quoted, sorted(marks)))} in {quoted(name)}"
                for name, marks in tally.marks.items()
            ]
            option = conventions.marks.option_with([], without=set().union(*tally.marks.values()))
            message = f"Took {listed(gaps, 3)} for gaps. If that is a label, add {option}"
            notices.append(Notice("gap-labels", message))
        return notices


def _add_counts(counts: Counter[str], block: Block, name: str) -> None:
    """Add a block's labels to their counts. Dates count by their day."""
    labels = block.levels[name].names
    if labels and looks_like_date(labels[0]):
        labels = list(map(day_of, labels))
    codes = block[name]
    sizes = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(labels))
    for label, size in zip(labels, sizes.tolist(), strict=True):
        counts[label] += size


def _placed(reader: Reader, columns: Sequence[Column], as_they_are: bool) -> dict[int, Column]:
    """Return the columns by their positions in one input, which may order and spell them in its own way."""
    names = list(reader.positions)
    placed = {}
    for column in columns:
        name = column.name if column.name in reader.positions else find_name(column.name, names)
        if name is None or reader.positions[name] in placed:
            raise UsageError(
                f"{reader.name} has no column {quoted(column.name)}.{suggestion(column.name, names)} "
                f"Its columns are: {listed(names, 20)}."
            )
        placed[reader.positions[name]] = column if as_they_are else _as_spelt_in(reader, name, column)
    return placed


def _as_spelt_in(reader: Reader, name: str, like: Column) -> Column:
    """Return a column of the same kind, with the decimal mark and date format of this input."""
    column = reader.describe(name, lambda: Counter(map(str.strip, reader.sample(name))), like)
    return replace(column, name=like.name, lenient=like.lenient)
