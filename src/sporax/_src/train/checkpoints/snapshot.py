"""What a checkpoint holds, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Snapshot:
    """Arrays and strings by name, in order, and notes that only Sporax reads."""

    entries: dict[str, np.ndarray | str]
    notes: dict[str, Any] = field(default_factory=dict)


def raw_bytes(array: np.ndarray) -> memoryview:
    """Return the elements in row-major order, without a copy if they lie that way."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def require_known_version(version: int, newest: int) -> None:
    """Refuse a file that only a later release can read."""
    if not 1 <= version <= newest:
        raise ValueError(f"it has format version {version}, and this release of Sporax reads up to {newest}")
