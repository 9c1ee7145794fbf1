"""The same passes over rows, with each file read by a worker of a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator
from copy import copy
from itertools import accumulate
from typing import Any

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError, UsageError, import_extra
from regcli.design.training.rows import ParsedRows, Rows
from regcli.numerics.parallel import total
from regcli.tables.block import Block, ReadingTally
from regcli.tables.scan import Scan


def _reduce_file(job: bytes) -> tuple[Any, int, ReadingTally]:
    scan, prepare, start, function, width = pickle.loads(job)
    rows = ParsedRows(scan, prepare, keep=False, start=start)
    try:
        with np.errstate(all="ignore"):
            return rows.reduce(function, width), rows.count, rows.tally
    except FileNotFoundError as error:
        raise DataError(
            f"A worker cannot see {error.filename}. Workers need the files at the same paths."
        ) from None


_CLIENTS: dict[str, Any] = {}


def _connect(dask: Any, address: str) -> Any:
    """One connection to each scheduler, which Dask closes when the process ends."""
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
        self._scans, self._prepare = [], prepare
        for part in scan.parts:
            if not part[0].shareable:
                raise UsageError(f"--scheduler needs files that the workers can open, not {part[0].name}.")
            self._scans.append(copy(scan))
            self._scans[-1].parts = [part]
        self._client = _connect(self._dask, address)
        self._starts = [0] * len(self._scans)
        self.tally = ReadingTally()

    def __reduce__(self) -> tuple[Any, ...]:
        """A job may refer to these rows by way of a model, but a worker has no use for them."""
        return object, ()

    def reduce[T](self, function: Callable[[Block], T], width: int = 0) -> T:
        dumps = import_extra("cloudpickle", "dask", "--scheduler").dumps
        jobs = zip(self._scans, self._starts, strict=False)
        packed = [dumps((scan, self._prepare, start, function, width)) for scan, start in jobs]
        futures = [self._client.submit(_reduce_file, job, pure=False) for job in packed]
        result, counts, self.tally = None, [], ReadingTally()
        try:
            for future in progress.track(futures, "Reading on the cluster"):
                part, count, tally = future.result()
                result, self.tally = total([(result, self.tally), (part, tally)])
                counts.append(count)
        except (self._dask.KilledWorker, self._dask.client.FutureCancelledError) as error:
            raise DataError(f"The cluster could not finish: {error}") from None
        self._starts, self.count = [0, *accumulate(counts)], sum(counts)
        return result  # type: ignore[return-value]

    def map[T](self, function: Callable[[Block], T], width: int = 0) -> Iterator[T]:
        return iter(self.reduce(lambda block: [function(block)], width) or [])
