"""Keep freed memory in the process, so that a training step does not fault its scratch buffers in again.

No more is kept than an allowance, which grows with the needs of the work that repeats.
"""

import ctypes
import functools
import mmap
import platform
from dataclasses import dataclass
from pathlib import Path

# Parameter numbers from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8
_LARGEST_SETTING = 2**31 - 1

LEAST_ALLOWANCE = 192 << 20


@dataclass
class _Heap:
    is_kept: bool = False
    allowance: int = LEAST_ALLOWANCE
    work: int = 0  # bytes since the last look at the resident size
    resident: int = 0  # the least that has been seen since free pages were last released


_heap = _Heap()


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_arena() -> None:
    """Have all threads use one heap. Call it before XLA starts its own: a thread keeps the arena that it first got."""
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)


def keep_heap() -> None:
    """Make glibc serve allocations from one heap that it is slow to shrink. Does nothing with another C library."""
    if glibc := _glibc():
        share_one_arena()
        _heap.is_kept = True
        _set_limits(glibc)


def _set_limits(glibc: ctypes.CDLL) -> None:
    glibc.mallopt(_M_TRIM_THRESHOLD, min(_heap.allowance, _LARGEST_SETTING))
    # A block larger than the allowance is mapped by itself, and so goes back when it is freed. Before 2.35, glibc
    # refuses a threshold above 32 MB.
    if _heap.allowance > _LARGEST_SETTING or not glibc.mallopt(_M_MMAP_THRESHOLD, _heap.allowance):
        glibc.mallopt(_M_MMAP_MAX, 0)


def expect(size: int) -> None:
    """Allow for work that will take and free so many bytes again and again."""
    if 2 * size > _heap.allowance:
        _heap.allowance = 2 * size
        if _heap.is_kept and (glibc := _glibc()):
            _set_limits(glibc)


def note_work(size: int) -> None:
    """Count bytes that were taken from the heap, and release its holes when it has grown by more than the allowance.

    Holes pile up because an aligned block does not fit where one of the same size was freed.
    """
    _heap.work += size
    if _heap.is_kept and _heap.work > LEAST_ALLOWANCE // 2:
        _heap.work, resident = 0, _resident()
        if resident > _heap.resident + _heap.allowance:
            release_free_pages()
        else:
            _heap.resident = min(_heap.resident, resident)


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def release_free_pages() -> None:
    """Give back what the heap holds and nothing uses, such as the remains of a compilation."""
    if _heap.is_kept and (glibc := _glibc()):
        glibc.malloc_trim(0)
        _heap.resident = _resident()
