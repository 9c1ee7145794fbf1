"""Long work announces itself here. Nothing is shown unless the command line installs a display."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

display: Display | None = None


def task(label: str, total: float | None) -> AbstractContextManager[Advance]:
    """Announce work of `total` units, if known. The context gives a function that counts those done."""
    return display(label, total) if display else nullcontext(lambda amount: None)


def track[T](items: Sequence[T], label: str) -> Iterator[T]:
    """Yield the items, counting each as one unit of a task."""
    with task(label, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
