"""Reading a step's status some steps later, so that Python can run ahead of an accelerator.

The step itself keeps the old state if it fails. Its error is raised by whatever comes first: a use of its results, the
call that is `LAG` steps later, `report`, or the end of the program.
"""

from __future__ import annotations

import atexit
import collections
import ctypes
import os
import sys
import threading
from collections.abc import Sequence

from sporax._src.backend.devices import platform
from sporax._src.core.context import options
from sporax._src.core.handle import wrap
from sporax._src.core.ir import Array, Value
from sporax._src.core.storage import Storage
from sporax._src.ops.base import faults
from sporax._src.tensor.tensor import Tensor

LAG = 2  # a fixed number, so that a run raises at the same call each time


class _Status:
    """The status of a step that may still be running."""

    def __init__(self, array: Array) -> None:
        self.array, self.is_read = array, False
        array.copy_to_host_async()

    def check(self) -> None:
        self.array.block_until_ready()  # Ctrl-C during the wait must leave the status unread
        self.is_read = True
        faults.raise_if_set(self.array)


class _Unchecked:
    """A result of such a step. Nobody gets to see it if the step has failed."""

    def __init__(self, value: Value, status: _Status) -> None:
        self.shape, self.dtype, self._value, self._status = value.shape, value.dtype, value, status

    def read(self) -> Value:
        self._status.check()
        return self._value

    def written(self, value: Value) -> Storage:
        return value


_running: collections.deque[_Status] = collections.deque()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def may_wait() -> bool:
    """Tell whether a step's status may be read late. Another thread's error must not come to this one."""
    return platform() != "cpu" and not options["pynative_synchronize"] and _in_main_thread()


def unchecked(results: Sequence[Value], status: Array) -> list[Tensor]:
    """Return the results of a step that has just been started, or raise the error of an earlier one."""
    _running.append(step := _Status(status))
    report(but_last=LAG)
    return [wrap(_Unchecked(value, step)) for value in results]


def report(but_last: int = 0) -> None:
    """Wait for the steps that have been started, and raise the first error that has not been raised yet."""
    while len(_running) > but_last and _in_main_thread():
        if not _running[0].is_read:
            _running[0].check()
        _running.popleft()


@atexit.register
def _report_at_exit() -> None:
    try:
        report()
    except Exception as error:
        sys.excepthook(type(error), error, None)
        # Python's exit handlers cannot set the exit status. C's run later, when all files have been closed.
        if sys.platform == "win32":  # which has no such function, so only the standard streams are flushed
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1)
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)
