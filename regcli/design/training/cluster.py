"""The same passes over rows, with each file read by a worker of a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, UsageError, import_extra
from regcli.design.training.rows import ParsedRows, Rows
from regcli.numerics.parallel import combine
from regcli.tables.block import Block, ReadingTally
from regcli.tables.scan import Scan

_CLIENTS: dict[str, Any] = {}
"""The open connection to each scheduler, by its address. Dask closes them when the process ends."""


@dataclass(frozen=True)
class _FileJob:
    """One pass over one file."""

    scan: Scan
    prepare: Callable[[Block], Block]
    first_row: int
    function: Callable[[Block], Any]
    width: int


@dataclass(frozen=True)
class _FileResult:
    total: Any
    count: int
    tally: ReadingTally


def _reduce_file(pickled_job: bytes) -> _FileResult:
    """Do a job on a worker."""
    job: _FileJob = pickle.loads(pickled_job)
    rows = ParsedRows(job.scan, job.prepare, keep=False, start=job.first_row)
    try:
        with np.errstate(all="ignore"):
            total = rows.reduce(job.function, job.width)
    except FileNotFoundError as error:
        raise DataError(
            f"A worker cannot see {error.filename}. Workers need the files at the same paths."
        ) from None
    return _FileResult(total, rows.count, rows.tally)


def _scans_by_file(scan: Scan) -> list[Scan]:
    scans = []
    for part in scan.parts:
        reader = part[0]
        if not reader.shareable:
            raise UsageError(f"--scheduler needs files that the workers can open, not {reader.name}.")
        of_file = copy(scan)
        of_file.parts = [part]
        scans.append(of_file)
    return scans


def _connect(dask: Any, address: str) -> Any:
    try:
        if address not in _CLIENTS or _CLIENTS[address].status != "running":
            _CLIENTS[address] = dask.Client(address, timeout=10, set_as_default=False)
        _CLIENTS[address].wait_for_workers(1, timeout=30)
    except (OSError, ValueError) as error:
        raise DataError(f"Found no Dask scheduler with workers at {address}: {error}") from None
    return _CLIENTS[address]


class ClusterRows(Rows):
    """On the first pass each file's rows are numbered from 0, since the files' lengths are not yet known."""

    def __init__(self, scan: Scan, prepare: Callable[[Block], Block], address: str) -> None:
        self._dask = import_extra("distributed", "dask", "--scheduler")
        self._scans = _scans_by_file(scan)
        self._prepare = prepare
        self._client = _connect(self._dask, address)
        self._first_rows = [0] * len(self._scans)
        self.tally = ReadingTally()

    def __reduce__(self) -> tuple[Any, ...]:
        """A job may refer to these rows by way of a model, but a worker has no use for them."""
        return object, ()

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        dumps = import_extra("cloudpickle", "dask", "--scheduler").dumps
        jobs = [
            dumps(_FileJob(scan, self._prepare, first_row, function, width))
            for scan, first_row in zip(self._scans, self._first_rows, strict=True)
        ]
        futures = [self._client.submit(_reduce_file, job, pure=False) for job in jobs]
        result = None
        counts = []
        self.tally = ReadingTally()
        try:
            for future in progress.track(futures, "Reading on the cluster"):
                of_file: _FileResult = future.result()
                result = combine(result, of_file.total)
                self.tally += of_file.tally
                counts.append(of_file.count)
        except (self._dask.KilledWorker, self._dask.client.FutureCancelledError) as error:
            raise DataError(f"The cluster could not finish: {error}") from None
        self._first_rows = [0, *accumulate(counts[:-1])]
        self.count = sum(counts)
        return result  # type: ignore[return-value]

    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        return iter(self.reduce(lambda block: [function(block)], width) or [])
