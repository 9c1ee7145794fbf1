"""One line on standard error that shows the outermost work that is moving, once it has taken a while."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from regcli.core.progress import Advance

_DELAY = 0.7
_WIDTH = 20


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    began: float
    done: float = 0

    def advance(self, amount: float) -> None:
        self.done += amount

    @property
    def bar(self) -> str:
        """Draw the share that is done, if the total is known."""
        if not self.total:
            return ""
        share = min(self.done / self.total, 1)
        filled = "#" * round(_WIDTH * share)
        return f" [{filled.ljust(_WIDTH, '-')}] {share:.0%}"


class ProgressBar:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._tasks: list[_Task] = []
        self._shown = False
        threading.Thread(target=self._run, daemon=True).start()

    @contextmanager
    def __call__(self, label: str, total: float | None) -> Iterator[Advance]:
        task = _Task(label, total, time.monotonic())
        with self._lock:
            self._tasks.append(task)
        try:
            yield task.advance
        finally:
            with self._lock:
                self._tasks = [other for other in self._tasks if other is not task]
                if not self._tasks:
                    self._erase()

    def close(self) -> None:
        with self._lock:
            self._tasks = []
            self._erase()

    def _erase(self) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
            self._shown = False

    def _run(self) -> None:
        while True:
            time.sleep(0.15)
            with self._lock:
                if self._tasks:
                    self._draw()

    def _draw(self) -> None:
        elapsed = time.monotonic() - self._tasks[0].began
        if elapsed <= _DELAY:
            return
        task = next((task for task in self._tasks if task.done), self._tasks[-1])
        print(f"\r{task.label}{task.bar} {elapsed:.0f} s\x1b[K", end="", file=self._stream, flush=True)
        self._shown = True
