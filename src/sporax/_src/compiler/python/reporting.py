"""Having Cells tell a capture which of their attributes it reads."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from sporax._src.compiler.python.kinds import Reporting
from sporax._src.core.state import state


def _reported(owner: Reporting, name: str) -> Any:
    if (observer := state.observer) is not None and name[:2] != "__":
        observer.see_attribute(owner, name)
    return object.__getattribute__(owner, name)


_captures: list[None] = []
_lock = threading.Lock()


@contextlib.contextmanager
def reads_reported() -> Iterator[None]:
    """Intercept reads for the length of a capture only, since that makes each of them ten times slower."""
    with _lock:
        _captures.append(None)
        Reporting.__getattribute__ = _reported  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        with _lock:
            _captures.pop()
            if not _captures:
                del Reporting.__getattribute__
