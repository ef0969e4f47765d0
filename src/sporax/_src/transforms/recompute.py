"""`recompute`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def recompute(block: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `block`."""
    return block(*args, **kwargs)
