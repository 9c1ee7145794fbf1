"""Sizes past which regcli refuses at once. docs/input.md states them."""

import os

from regcli.core.errors import DataError

TERMS = 5_000
WIDE_TERMS = 100_000
"""The limit on terms for the methods that take wide tables, on at most TERMS rows."""
DEGREE = 50
SPLINE_COLUMNS = 200
PARAMETERS = 40
"""The limit on a curve's parameters."""
NESTING = 150
"""The limit on brackets and operators within one another, in a formula or a condition; and on the
variables of an interaction."""
OPERATIONS = 500
"""The limit on operations that each take the result of the last, as in a long sum within I()."""
CLASSES = 100
GROUPS = 10_000
LABELS = 50_000
LAGS = 10_000
LINE_BYTES = 16 << 20
MODEL_BYTES = 1 << 30


def require_memory(cells: float, job: str, way_out: str) -> None:
    """Refuse a job that would hold more numbers than fit in half of this machine's memory."""
    needed = 8 * cells
    installed = _memory_bytes()
    if needed > installed / 2:
        raise DataError(
            f"{job} needs about {needed / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f} GB. "
            f"{way_out}"
        )


def _memory_bytes() -> float:
    """Return the size of this machine's memory, or a usual size where the system does not tell."""
    if not hasattr(os, "sysconf"):
        return 16e9
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
