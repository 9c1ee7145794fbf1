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
"""Each holds a chunk of the file, so memory would otherwise grow with the cores."""
_PREFIX = "regcli-worker"


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(WORKERS, _PREFIX)


class _SingleThreadedBlas:
    """Keeps BLAS to one thread while any map runs. Maps overlap, so they are counted."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users = self.modules = 0
        self.controller: Any = None
        self.limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        from threadpoolctl import ThreadpoolController

        with self.lock:
            if not self.users:
                if self.modules != len(sys.modules):  # a new import may have brought another BLAS
                    self.controller, self.modules = ThreadpoolController(), len(sys.modules)
                self.limit = self.controller.limit(limits=1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.restore_original_limits()


_single_threaded_blas = _SingleThreadedBlas()


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int = 1) -> Iterator[R]:
    """Like `map`, on all cores, with a bounded number of items in flight."""
    import numpy as np

    items = iter(items)
    first = list(islice(items, 2))
    alone = len(first) < 2 or WORKERS == 1 or threading.current_thread().name.startswith(_PREFIX)
    items = chain((first.pop(0) for _ in range(len(first))), items)  # pop, so that memory is released
    if alone:
        yield from map(function, items)
        return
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


def combine(first: Any, second: Any) -> Any:
    """Merge two partial results: tuples and dicts entry by entry, anything else by `+`."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        return tuple(map(combine, first, second, strict=True))
    if isinstance(first, dict):
        return first | second | {key: combine(first[key], second[key]) for key in first.keys() & second}
    return first + second


class Mergeable:
    """For a dataclass whose fields each add up over runs of rows."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(combine, vars(self).values(), vars(other).values(), strict=True))


def total[T](parts: Iterable[T]) -> T:
    result: Any = None
    for part in parts:
        result = combine(result, part)
    return result  # type: ignore[no-any-return]
