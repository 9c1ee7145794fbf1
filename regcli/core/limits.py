"""Sizes past which regcli refuses at once. docs/input.md states them."""

import os

from regcli.core.errors import DataError

TERMS = 5_000
WIDE_TERMS = 100_000
"""For the methods that take wide tables, on at most TERMS rows."""
DEGREE = 50
SPLINE_COLUMNS = 200
PARAMETERS = 40
"""Of a curve."""
CLASSES = 100
GROUPS = 10_000
LABELS = 50_000
LAGS = 10_000
LINE_BYTES = 16 << 20
MODEL_BYTES = 1 << 30


def require_memory(cells: float, job: str, way_out: str) -> None:
    """Refuse a job that would hold more numbers than fit in half of this machine's memory."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 16e9
    if 8 * cells > total / 2:
        raise DataError(
            f"{job} needs about {8 * cells / 1e9:,.0f} GB, and this machine has {total / 1e9:,.0f} GB. "
            f"{way_out}"
        )
