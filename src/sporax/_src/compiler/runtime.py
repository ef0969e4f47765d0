"""What converted code calls."""

from __future__ import annotations

from typing import Any


def callee(function: Any) -> Any:
    """Return what to call in place of a user's function, so that a capture sees its control flow."""
    return function
