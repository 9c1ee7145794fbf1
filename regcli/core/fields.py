"""Marks on a dataclass's fields that say how JSON holds them."""

from dataclasses import field
from typing import Any


def optional(beside: str | None = None) -> Any:
    """Declare a field that JSON leaves out while it is None; or, with `beside`, while that field is."""
    return field(default=None, metadata={"beside": beside})


def inline(**default: Any) -> Any:
    """Declare a field whose own entries stand in JSON in its place."""
    return field(metadata={"inline": True}, **default)
