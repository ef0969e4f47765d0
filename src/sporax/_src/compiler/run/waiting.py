"""Telling the user what a long wait is for."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from sporax._src.core.errors import user_location

PATIENCE = 5.0  # seconds


@contextlib.contextmanager
def announced(what: str) -> Iterator[None]:
    """If a block takes long, say that it is compiling `what`, and later that it is done."""
    file, line = user_location()
    started, said = time.monotonic(), threading.Event()

    def say() -> None:
        said.set()
        print(f"Sporax: compiling {what}, for {file}:{line} ...", file=sys.stderr, flush=True)

    timer = threading.Timer(PATIENCE, say)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
    if said.is_set():
        print(f"Sporax: that took {time.monotonic() - started:.0f} s.", file=sys.stderr, flush=True)
