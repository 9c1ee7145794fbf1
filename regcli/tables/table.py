"""One or more inputs with the same columns, read as one table.

A column is judged by the first rows, and by all of them wherever those leave doubt or prove misleading.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from regcli.core import limits
from regcli.core.errors import DataError, UsageError
from regcli.core.options.groups import ReadingOptions
from regcli.core.options.values import Lines
from regcli.core.report import Expression, Notice
from regcli.core.text import column_name, counted, find_name, listed, quoted, suggestion
from regcli.tables.block import ReadingTally
from regcli.tables.columns import PLAIN_CODE, AmbiguousDatesError, Column, DoubtError, as_labels
from regcli.tables.comparisons import resolved
from regcli.tables.convert import Wanted
from regcli.tables.dates import ISO, day_of, looks_like_date
from regcli.tables.expression import columns_in
from regcli.tables.foreign import as_frame, names_inputs
from regcli.tables.frame_reader import frame_reader
from regcli.tables.inherited import open_as_asked
from regcli.tables.reader import Reader
from regcli.tables.scan import Scan, TotalsError
from regcli.tables.source import Source
from regcli.tables.text.reader import TextReader
from regcli.tables.weighing import Weighing
from regcli.tables.where import Where

type Path = str | os.PathLike[str]


class Columnar(Protocol):
    """Such as a pandas or polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


type Data = Columnar | Mapping[str, Any] | ArrayLike | Path | Sequence[Path | Reader | Mapping[str, Any]]
type Target = str | ArrayLike | None
"""A column's name, or a value for each row."""


def _inputs(data: Any) -> list[Any]:
    if not names_inputs(data):
        return [as_frame(data)]
    return list(data or ["-"]) if isinstance(data, list | tuple) else [data]


def paths_of(data: Any) -> list[str]:
    """The files that a caller named."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def _open(item: Any, options: ReadingOptions, among_others: bool, awaited: Sequence[str] | None) -> Reader:
    if isinstance(item, Reader):
        return item
    if isinstance(item, pd.DataFrame):
        return open_as_asked(partial(frame_reader, item), options, is_text=False)
    path = os.fspath(item)
    if path != "-" and not os.path.exists(path):
        raise UsageError(f"There is no file {quoted(path)}. Check its name and folder.")
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".parquet", ".pq") or os.path.isdir(path):
        from regcli.tables.parquet import parquet_reader

        return open_as_asked(partial(parquet_reader, path), options, is_text=False)
    if among_others or options.ignore_lines:
        options = replace(options, ignore_lines=(options.ignore_lines or Lines()).of_file(path, among_others))
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        from regcli.tables.workbook import workbook_reader

        return open_as_asked(partial(workbook_reader, path), options, is_text=False)
    if options.sheet:
        raise UsageError(f"--sheet applies to workbooks, and {path} is not one.")
    source = Source(path, options)  # one for every try, since a pipe can be opened only once

    def text_reader(tried: ReadingOptions) -> Reader:
        return TextReader(source.in_encoding(tried.encoding), tried, awaited)

    return open_as_asked(text_reader, options, is_text=True)


class InputTable:
    def __init__(
        self,
        data: Data,
        options: ReadingOptions,
        among_others: bool = False,
        awaited: Sequence[str] | None = None,
    ) -> None:
        """`among_others` says that the command reads another table by the same options.

        With the names of some `awaited` columns, a slow pipe's rows are given as they come.
        """
        items = _inputs(data)
        if sum(isinstance(item, str) and item == "-" for item in items) > 1:
            raise UsageError("Standard input can be read only once. Name a file in place of one '-'.")
        self.readers = [_open(item, options, among_others or len(items) > 1, awaited) for item in items]
        self.first, self.name = self.readers[0], listed((reader.name for reader in self.readers), 3)
        self.names = list(self.first.positions)
        self._where = Where(options.where, self.names) if options.where else None
        self._weighing: Weighing | None = None
        self._surveyed: dict[str, Counter[str]] = {}
        self._known: dict[str, Column | DataError] = {}
        self._kept_samples: dict[object, list[bool]] = {}
        """Which of the first rows are in use, by the readings of the columns that decide it."""
        self._identifiers: set[str] = set()
        self._latest: Scan | None = None

    @property
    def restriction(self) -> str:
        """Which rows are in use, in words; empty if all are."""
        parts = ["whose weight is above 0"] if self._weighing else []
        return " and ".join([*parts, "where --where holds"] if self._where else parts)

    def weigh_by(
        self, weights: Expression | None, frequency: Expression | None, labels: Container[str]
    ) -> None:
        """From now on, a row in which either is 0 is no part of the table. `labels` are read as such."""
        expressions = [expression for expression in (weights, frequency) if expression]
        names = list(dict.fromkeys(name for expression in expressions for name in columns_in(expression)))
        columns = {column.name: column for column in self.columns(names, labels)}
        # Weights that are labels are refused with the other conflicts of roles.
        if not names or any(head == "column" and columns[rest[0]].is_label for head, *rest in expressions):
            return
        self._weighing = Weighing(
            weights and resolved(weights, columns), frequency and resolved(frequency, columns), columns
        )

    def is_whole(self, name: str) -> bool:
        """Whether `cells` has the column's every cell, or as many as are ever counted."""
        return name in self._surveyed or (len(self.readers) == 1 and self.first.whole and not self._where)

    def cells(self, name: str) -> Counter[str]:
        """How often each cell occurs in the rows that the column is judged by, in order of appearance."""
        if name in self._surveyed:
            return self._surveyed[name]
        return Counter(self.sample(name))

    def sample(self, name: str) -> list[str]:
        """A column's cells in those of the first rows that it is judged by."""
        cells = map(str.strip, self.first.sample(name))
        where, weighing = self._filters_for(name)
        if not where and not weighing:
            return list(cells)
        tested = tuple(self._tested(where)) if where else ()
        weighed = tuple(weighing.columns.values()) if weighing else ()
        if (tested, weighed) not in self._kept_samples:
            columns = [replace(column, lenient=True) for column in (*tested, *weighed)]
            frame = pd.DataFrame(dict(enumerate(self.first.sample(c.name) for c in columns)), dtype=object)
            placed = list(enumerate(columns))
            wanted = Wanted(
                dict(placed[len(tested) :]), where, dict(placed[: len(tested)]), weighing=weighing
            )
            _, kept = wanted.block(frame, self.first.conventions.marks, self.name, np.arange(len(frame)))
            self._kept_samples[tested, weighed] = kept.tolist()
        return list(compress(cells, self._kept_samples[tested, weighed]))

    def _filters_for(self, name: str) -> tuple[Where | None, Weighing | None]:
        """What leaves out rows when a column is judged: not a filter that needs to read it first."""
        where = self._where if self._where and name not in self._where.names else None
        weighing = self._weighing if self._weighing and name not in self._weighing.columns else None
        return where, weighing

    def _tested(self, where: Where) -> list[Column]:
        return self.columns(where.names, [name for name in where.quoted if self.may_hold(name, "number")])

    def _judge(self, name: str) -> Column | DataError:
        if name not in self._known:
            heading = self.first.header[self.first.positions[name]]
            try:
                column = self.first.describe(name, lambda: self.cells(name))
                respelt = heading != name and column_name(heading) == name
                self._known[name] = replace(column, heading=heading) if respelt else column
            except DataError as error:
                self._known[name] = error
        return self._known[name]

    def may_hold(self, name: str, kind: str) -> bool:
        """Judging by the first rows alone, and allowing for unclear spelling."""
        found = self._judge(name)
        unclear = "date" if isinstance(found, AmbiguousDatesError) else "number"
        return kind == (unclear if isinstance(found, DataError) else found.kind)

    def columns(self, names: Sequence[str], labels: Container[str] = ()) -> list[Column]:
        """How these columns are read. Those wanted as `labels` may be of unclear spelling."""

        def is_open(name: str) -> bool:
            found = self._judge(name)
            return isinstance(found, DataError) or (found.kind != "number" and not found.settled)

        self.survey([name for name in names if name not in labels and is_open(name)])
        columns = []
        for name in names:
            found = self._judge(name)
            if name in labels:
                found = Column(name, "label") if isinstance(found, DataError) else found
                found = as_labels(found, self.cells(name), self.is_whole(name))
            if isinstance(found, DataError):
                raise found
            columns.append(found)
        return columns

    def take_as_identifier(self, name: str) -> bool:
        """Whether a column's labels can be read as whole numbers. If a later one cannot, that is a doubt."""
        is_plain = name not in self._surveyed and all(map(PLAIN_CODE.fullmatch, self.cells(name)))
        self._identifiers = self._identifiers | {name} if is_plain else self._identifiers - {name}
        return is_plain

    def survey(self, names: Sequence[str]) -> bool:
        """Count these columns' cells in all the rows, up to the limit on labels. False if that was done."""
        by_filters = defaultdict[tuple[Where | None, Weighing | None], list[str]](list)
        for name in dict.fromkeys(names):
            if not self.is_whole(name):
                by_filters[self._filters_for(name)].append(name)
        for (where, weighing), alike in by_filters.items():
            self._count_cells(alike, where, weighing)
        return bool(by_filters)

    def _count_cells(self, names: Sequence[str], where: Where | None, weighing: Weighing | None) -> None:
        found = {name: Counter[str]() for name in names}
        columns = [Column(name, "label", plain=False) for name in names]
        columns += [replace(column, lenient=True) for column in weighing.columns.values()] if weighing else []
        scan = self._scan(columns, where, weighing)
        with closing(scan.map(lambda parsed: parsed.block)) as blocks:
            for block in blocks:
                for name, counts in ((n, c) for n, c in found.items() if len(c) <= limits.LABELS):
                    labels, codes = block.levels[name].names, block[name]
                    if labels and looks_like_date(labels[0]):
                        labels = list(map(day_of, labels))
                    sizes = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(labels))
                    for label, size in zip(labels, sizes.tolist(), strict=True):
                        counts[label] += size
                if all(len(counts) > limits.LABELS for counts in found.values()):
                    break
        self._surveyed |= found
        self._known = {name: known for name, known in self._known.items() if name not in found}

    def settled[R](self, work: Callable[[], R]) -> R:
        """Do some work with the table, afresh whenever its first pass shows that it was misjudged."""
        while True:
            try:
                return work()
            except TotalsError:
                assert self._latest is not None
                self._latest.settle_totals()
                self._known, self._surveyed, self._kept_samples = {}, {}, {}
            except DoubtError as error:
                if not self.survey([name for name in error.names if name in self.names]):
                    raise DataError(str(error)) from None

    def scan(self, columns: Sequence[Column], decided: bool = True, keep_empty: bool = False) -> Scan:
        """Unless this table `decided` the columns, they are a model's, and only their kinds are settled.

        It belongs within `settled`, unless it is to `keep_empty` rows and so answer every line as it comes.
        """
        self._latest = self._scan(
            columns, self._where, self._weighing, decided, keep_empty, watches_totals=not keep_empty
        )
        return self._latest

    def _scan(
        self,
        columns: Sequence[Column],
        where: Where | None,
        weighing: Weighing | None,
        decided: bool = True,
        keep_empty: bool = False,
        watches_totals: bool = False,
    ) -> Scan:
        tested, parts = self._tested(where) if where else [], []
        for reader in self.readers:
            own = reader is self.first
            wanted = self._placed(reader, columns, decided and own), where, self._placed(reader, tested, own)
            parts.append((reader, Wanted(*wanted, keep_empty, self._identifiers, weighing)))
        return Scan(parts, watches_totals)

    def _placed(self, reader: Reader, columns: Sequence[Column], as_they_are: bool) -> dict[int, Column]:
        """Each input may spell and order the columns in its own way."""
        names, placed = list(reader.positions), {}
        for column in columns:
            name = column.name if column.name in reader.positions else find_name(column.name, names)
            if name is None or reader.positions[name] in placed:
                raise UsageError(
                    f"{reader.name} has no column {quoted(column.name)}.{suggestion(column.name, names)} "
                    f"Its columns are: {listed(names, 20)}."
                )
            if not as_they_are:
                cells = lambda name=name: Counter(map(str.strip, reader.sample(name)))  # noqa: E731
                column = replace(
                    reader.describe(name, cells, column), name=column.name, lenient=column.lenient
                )
            placed[reader.positions[name]] = column
        return placed

    def notices(self, tally: ReadingTally, columns: Sequence[Column] = ()) -> list[Notice]:
        """What was chosen in opening the inputs and in reading `columns`, and what a pass left out."""
        found = [
            Notice("layout", f"In {reader.name}, {note}.") for reader in self.readers for note in reader.notes
        ]
        if skipped := [counted(count, kind) for kind, count in tally.skipped.items() if count]:
            found.append(Notice("skipped", f"Skipped {', '.join(skipped)}."))
        dates = [c for c in columns if c.kind == "date" and c.date_format != ISO and not c.lenient]
        if dates and not self.first.conventions.date_format:
            formats = listed((f"{quoted(column.name)} as {column.date_format}" for column in dates), 4)
            found.append(Notice("date-format", f"Read the dates in {formats}; --date-format names another."))
        if marks := tally.marks:
            cells = listed(
                (f"{' and '.join(map(quoted, marks[name]))} in {quoted(name)}" for name in marks), 3
            )
            advice = self.first.conventions.marks.option_with([], without=set().union(*marks.values()))
            found.append(Notice("gap-labels", f"Took {cells} for gaps. If that is a label, add {advice}"))
        return found
