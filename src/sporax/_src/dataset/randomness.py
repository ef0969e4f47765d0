"""Random numbers that depend on the row being made, never on the worker that makes it."""

import functools
import hashlib
import os
import random
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sporax._src.dataset import config


def mix(*parts: object) -> int:
    """Derive a 64-bit seed that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


class Streams(dict[str, random.Random]):
    """One generator for each kind of transform, made at its first draw.

    Two maps with the same kind of transform therefore draw alike under a seed. MindSpore's do too, and programs use
    that to crop an image and its mask the same way.
    """

    def __init__(self, *key: object) -> None:
        self.key = key

    def __missing__(self, kind: str) -> random.Random:
        self[kind] = stream = random.Random(mix(self.key, kind))
        return stream


class _Current(threading.local):
    streams: Streams | None = None


current = _Current()
_globals_in_use = threading.RLock()


@functools.lru_cache(maxsize=1)
def _eager_streams(seed: int | None, times_seeded: int, process: int) -> Streams:
    return Streams(secrets.randbits(64) if seed is None else seed)


def stream(kind: str) -> random.Random:
    """The generator for a kind of transform: that of the present row, or outside a pipeline one from the seed."""
    if current.streams is not None:
        return current.streams[kind]
    return _eager_streams(config.chosen_seed(), config.times_seeded(), os.getpid())[kind]


def global_state() -> tuple[Any, ...]:
    """A comparable snapshot of `random` and `numpy.random`."""
    state: Any = np.random.get_state(legacy=False)
    words = state["state"].get("key", np.empty(0)).tobytes()
    return random.getstate(), words, state["state"].get("pos"), state["has_gauss"]


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed >> 32)


@contextmanager
def globals_kept() -> Iterator[None]:
    with _globals_in_use:
        python, numpy = random.getstate(), np.random.get_state(legacy=False)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
