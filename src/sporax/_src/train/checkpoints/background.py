"""The thread behind `async_save`."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable

__all__ = ["async_ckpt_thread_status"]

_thread: threading.Thread | None = None
_failures: list[Exception] = []


def async_ckpt_thread_status() -> bool:
    """Tell whether a checkpoint is still being written in the background."""
    return _thread is not None and _thread.is_alive()


def finish() -> None:
    """Wait for the save in the background, and raise its error if it failed."""
    if _thread is not None:
        _thread.join()
    if _failures:
        raise _failures.pop()


def run(job: Callable[[], None], in_background: bool) -> None:
    """Run `job` after the one before it, so that saves land in order and at most one waits in memory."""
    global _thread
    finish()
    if in_background:
        _thread = threading.Thread(target=_noting_failure, args=(job,), name="sporax-save")
        _thread.start()
    else:
        job()


def _noting_failure(job: Callable[[], None]) -> None:
    try:
        job()
    except Exception as error:
        _failures.append(error)


@atexit.register
def _fail_for_a_lost_save() -> None:
    if _failures:
        print(f"A checkpoint was not saved. {_failures[0]}", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)  # an exception here would leave the exit status at 0
