"""Ordered work on all cores. numpy and pandas release the GIL, so threads are enough."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, Self

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(_CORES, 6)
"""Each worker holds a chunk of the file, so without a cap memory would grow with the cores."""
_PREFIX = "regcli-worker"


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keep one pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(WORKERS, _PREFIX)


class _SingleThreadedBlas:
    """Keeps BLAS to one thread while any map runs. Maps overlap, so they are counted."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._running_maps = 0
        self._modules_seen = 0
        self._controller: Any = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            if not self._running_maps:
                if self._modules_seen != len(sys.modules):  # a new import may have brought another BLAS
                    self._controller = ThreadpoolController()
                    self._modules_seen = len(sys.modules)
                self._limit = self._controller.limit(limits=1)
            self._running_maps += 1
        try:
            yield
        finally:
            with self._lock:
                self._running_maps -= 1
                if not self._running_maps:
                    self._limit.restore_original_limits()


_single_threaded_blas = _SingleThreadedBlas()


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int = 1) -> Iterator[R]:
    """Map a function over items on all cores, and give the results in order.

    Besides one for each worker, at most `ahead` items are in flight.
    """
    items = iter(items)
    first_two = list(islice(items, 2))
    is_in_a_worker = threading.current_thread().name.startswith(_PREFIX)
    is_serial = len(first_two) < 2 or WORKERS == 1 or is_in_a_worker
    items = chain(_drained(first_two), items)
    if is_serial:
        yield from map(function, items)
    else:
        yield from _map_on_workers(function, items, ahead)


def _drained[T](items: list[T]) -> Iterator[T]:
    """Empty a list as it is read, so that each item's memory is released."""
    while items:
        yield items.pop(0)


def _map_on_workers[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    import numpy as np

    task = np.errstate(**np.geterr())(function)  # threads do not inherit the caller's setting
    pending: deque[Future[R]] = deque()
    with _single_threaded_blas():
        try:
            for item in items:
                pending.append(_pool(os.getpid()).submit(task, item))
                del item
                while pending and (len(pending) >= WORKERS + ahead or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def in_runs[T](items: Iterable[T], size_of: Callable[[T], int], size: int) -> Iterator[list[T]]:
    """Gather consecutive items until their sizes add up to `size`."""
    waiting = []
    waiting_size = 0
    for item in items:
        waiting.append(item)
        waiting_size += size_of(item)
        if waiting_size >= size:
            yield waiting
            waiting = []
            waiting_size = 0
    if waiting:
        yield waiting


def combine(first: Any, second: Any) -> Any:
    """Merge two partial results: tuples and dicts entry by entry, anything else by `+`."""
    if first is None:
        return second
    if second is None:
        return first
    if isinstance(first, tuple):
        return tuple(map(combine, first, second, strict=True))
    if isinstance(first, dict):
        in_both = {key: combine(first[key], second[key]) for key in first.keys() & second}
        return first | second | in_both
    return first + second


class Mergeable:
    """A base for a dataclass whose fields each add up over runs of rows."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(combine, vars(self).values(), vars(other).values(), strict=True))


def total[T](parts: Iterable[T]) -> T:
    """Merge any number of partial results with `combine`."""
    result: Any = None
    for part in parts:
        result = combine(result, part)
    return result  # type: ignore[no-any-return]
