"""Keep freed memory in the process, so that a training step does not fault its scratch buffers in again."""

import ctypes
import platform

# Parameter numbers from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """Have all threads use one heap. Call it before XLA starts its own: a thread keeps the arena that it first got."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def keep_heap() -> None:
    """Make glibc serve every allocation from one heap that it does not shrink. Does nothing with another C library."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    share_one_arena()


def release_free_pages() -> None:
    """Give back what the heap holds and nothing uses, such as the remains of a compilation."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
