"""One or more inputs with the same columns, read as one table."""

import os
from collections.abc import Callable, Container, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from regcli.compute.parallel import ordered_map
from regcli.core import limits, progress
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Notice
from regcli.core.spec import Spec
from regcli.core.text import column_name, counted, find_name, listed, quoted, suggestion
from regcli.files.columns import AmbiguousError, Column
from regcli.files.frame_reader import frame_reader, parquet_reader
from regcli.files.numbers import parse_numbers
from regcli.files.reader import Parsed, Reader
from regcli.files.source import Source
from regcli.files.text_reader import TextReader

R = TypeVar("R")
Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = pd.DataFrame | Path | Sequence[Path | Reader]

_ENOUGH_CELLS = 10_000


def paths_of(data: Data) -> list[str]:
    """The files that a caller named."""
    items = [] if isinstance(data, pd.DataFrame) else [data] if isinstance(data, str | os.PathLike) else data
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def _open(item: object, spec: Spec) -> Reader:
    if isinstance(item, Reader):
        return item
    if isinstance(item, pd.DataFrame):
        return frame_reader(item, spec)
    if not isinstance(item, str | os.PathLike):
        raise UsageError(
            f"The data must be a DataFrame, a path or a list of paths, not {type(item).__name__}."
        )
    path = os.fspath(item)
    if path != "-" and (not os.path.exists(path) or os.path.isdir(path)):
        raise UsageError(f"There is no file {quoted(path)}. Check its name and folder.")
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".parquet", ".pq"):
        return parquet_reader(path, spec)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        from regcli.files.excel import sheet_as_csv

        decimal = spec.decimal or "."  # never inferred, since a sheet's real numbers are written with it
        content, notes = sheet_as_csv(path, spec.sheet, decimal)
        reader = TextReader(Source(path, content=content), replace(spec, sep=",", decimal=decimal))
        reader.notes = [*notes, *reader.notes]
        return reader
    if spec.sheet:
        raise UsageError(f"--sheet applies to Excel files, and {path} is not one.")
    return TextReader(Source(path, spec.encoding), spec)


class Table:
    def __init__(self, data: Data, spec: Spec) -> None:
        items = list(data or ["-"]) if isinstance(data, list | tuple) else [data]
        if sum(isinstance(item, str) and item == "-" for item in items) > 1:
            raise UsageError("Standard input can be read only once. Name a file in place of one '-'.")
        self.readers = [_open(item, spec) for item in items]
        self.first = self.readers[0]
        self.names = list(self.first.positions)
        self.name = listed((reader.name for reader in self.readers), 3)
        self._known: dict[str, Column | DataError] = {}
        self._cells: dict[str, Sequence[str]] = {}
        self._variety: dict[str, tuple[int, int]] = {}

    @property
    def notices(self) -> list[Notice]:
        return [
            Notice("layout", f"In {reader.name}, {note}.") for reader in self.readers for note in reader.notes
        ]

    def cells(self, name: str) -> Sequence[str]:
        """The cells that a column was judged by."""
        return self._cells.get(name) or self.first.sample(name)

    def is_numeric(self, name: str) -> bool:
        try:
            return self.first.describe(name).kind == "number"
        except DataError:
            return False

    def date_readings(self, name: str) -> Sequence[Column]:
        """The ways to read a column of every input as dates: none, one, or more if it is ambiguous."""
        if not all(find_name(name, list(reader.positions)) for reader in self.readers[1:]):
            return ()
        try:
            if self.first.describe(name).kind != "date":
                return ()
        except DataError as error:
            if not isinstance(error, AmbiguousError) or not error.readings:
                return ()
        try:
            return self.columns([name])
        except DataError as error:
            return error.readings if isinstance(error, AmbiguousError) else ()

    def variety(self, name: str) -> tuple[int, int]:
        """A column's numbers of distinct labels and of filled cells: in the sample, until it is counted."""
        if name in self._variety:
            return self._variety[name]
        cells = self.first.conventions.marks.present(self.cells(name), numeric=False)
        return len(set(cells)), len(cells)

    def count_labels(self, names: Sequence[str]) -> None:
        """Find the variety of these whole columns, or that it is past the limit."""
        found = {name: set[str]() for name in names if name not in self._variety}
        if not found or (len(self.readers) == 1 and self.first.whole):
            return
        filled = dict.fromkeys(found, 0)
        scan = Scan(self.readers, [Column(name, "label", plain=False) for name in found])
        with closing(scan.map(lambda parsed: parsed.block)) as blocks:
            for block in blocks:
                for name, labels in found.items():
                    if len(labels) <= limits.LABELS:
                        labels.update(block.levels[name].names)
                        filled[name] += int(np.count_nonzero(~np.isnan(block[name])))
                if all(len(labels) > limits.LABELS for labels in found.values()):
                    break
        self._variety |= {name: (len(labels), filled[name]) for name, labels in found.items()}

    def is_zero_or_one(self, column: Column) -> bool:
        """Whether a column of numbers holds both 0 and 1, and nothing else."""
        cells = self.first.conventions.marks.present(self.cells(column.name), numeric=True)
        if not np.isin(parse_numbers(list(set(cells)), column.decimal), (0, 1)).all():
            return False
        seen: set[float] = set()
        with closing(self.scan([column]).map(lambda parsed: np.unique(parsed.block[column.name]))) as parts:
            for values in parts:
                seen.update(values[~np.isnan(values)].tolist())
                if not seen <= {0, 1}:
                    return False
        return seen == {0, 1}

    def columns(self, names: Sequence[str], as_labels: Container[str] = ()) -> list[Column]:
        """Decide how these columns are read, looking past the sample only where it leaves that open.

        Those wanted `as_labels` may be dates or numbers of unclear spelling.
        """
        fresh = [name for name in names if name not in self._known]
        open_names = [name for name in fresh if not self._decide(name, None)]
        if open_names and (len(self.readers) > 1 or not self.first.whole):
            self._look_further(open_names)
        columns = []
        for name in names:
            known = self._known[name]
            if isinstance(known, DataError) and name not in as_labels:
                raise known
            columns.append(Column(name, "label") if isinstance(known, DataError) else known)
        return columns

    def _decide(self, name: str, cells: Sequence[str] | None) -> bool:
        try:
            column = self.first.describe(name, cells=cells)
            heading = self.first.header[self.first.positions[name]]
            respelt = heading != name and column_name(heading) == name
            self._known[name] = replace(column, heading=heading) if respelt else column
        except DataError as error:
            self._known[name] = error
            return not isinstance(error, AmbiguousError)
        return column.kind != "empty"

    def _look_further(self, names: list[str]) -> None:
        found: dict[str, list[str]] = {name: [] for name in names}
        scan = Scan(self.readers, [Column(name, "label", plain=False) for name in names])
        with closing(scan.map(lambda parsed: parsed.block)) as blocks:
            for block in blocks:
                for name, cells in list(found.items()):
                    labels, codes = block.levels[name].names, block[name]
                    if isinstance(self._known[name], AmbiguousError):
                        cells[:] = [*cells[:100], *{label[:10]: label for label in labels}.values()]
                        settled = self._decide(name, cells)
                    else:
                        room = _ENOUGH_CELLS - len(cells)
                        cells += [labels[int(code)] for code in codes[~np.isnan(codes)][:room]]
                        settled = self._decide(name, cells) and len(cells) == _ENOUGH_CELLS
                    self._cells[name] = cells
                    if settled:
                        del found[name]
                if not found:
                    return

    def scan(self, columns: Sequence[Column]) -> "Scan":
        """For columns that this table decided."""
        return Scan(self.readers, columns, decided=True)


class Scan:
    """Some columns of some inputs, ready to be read. Each input may spell and order them in its own way."""

    def __init__(self, readers: Sequence[Reader], columns: Sequence[Column], decided: bool = False) -> None:
        self.parts = [
            (reader, {c.name: c for c in columns} if decided and not position else _adapted(reader, columns))
            for position, reader in enumerate(readers)
        ]

    def map(
        self, function: Callable[[Parsed], R], again: bool = True, keep_empty: bool = False
    ) -> Generator[R, None, None]:
        """Parse each chunk and apply a function, on all cores; yield the results in order."""
        sizes = [reader.size for reader, _ in self.parts]
        size = None if None in sizes else sum(filter(None, sizes))

        def work(job: tuple[Reader, dict[str, Column], Any, int]) -> tuple[R, int]:
            reader, columns, chunk, amount = job
            return function(reader.parse(chunk, columns, keep_empty)), amount

        jobs = ((reader, columns, *chunk) for reader, columns in self.parts for chunk in reader.chunks(again))
        with progress.task("Reading", size) as advance:
            for result, amount in ordered_map(work, jobs):
                advance(amount)
                yield result


def _adapted(reader: Reader, columns: Sequence[Column]) -> dict[str, Column]:
    names, adapted = list(reader.positions), {}
    for column in columns:
        name = column.name if column.name in reader.positions else find_name(column.name, names)
        if name is None or name in adapted:
            raise UsageError(
                f"{reader.name} has no column {quoted(column.name)}.{suggestion(column.name, names)} "
                f"Its columns are: {listed(names, 20)}."
            )
        adapted[name] = replace(reader.describe(name, like=column), name=column.name, lenient=column.lenient)
    return adapted


def skipped_notices(skipped: dict[str, int]) -> list[Notice]:
    kinds = [(kind.partition(" above"), count) for kind, count in skipped.items() if count]
    parts = [counted(count, noun) + above + rest for (noun, above, rest), count in kinds]
    return [Notice("skipped", f"Skipped {', '.join(parts)}.")] if parts else []
