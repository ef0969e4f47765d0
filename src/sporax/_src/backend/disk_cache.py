"""Keeping compiled executables on disk between runs, in JAX's persistent cache."""

from __future__ import annotations

import contextlib
import hashlib
import os
import platform
import uuid
import warnings
from collections.abc import Sized
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache, compiler
from jax._src.lru_cache import LRUCache

MAX_BYTES = 1 << 30
_LEAST_COMPILE_SECONDS = 0.01


def _root() -> Path:
    chosen = os.environ.get("SPORAX_CACHE")
    return Path(chosen) if chosen else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sporax")


def _machine_key() -> str:
    """Name the processor: a home folder may be shared by machines that cannot run each other's code."""
    description = [platform.machine(), platform.processor() if platform.system() != "Linux" else "", jax.__version__]
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        description.append(next((line for line in lines if line.startswith(("flags", "Features"))), ""))
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


def _is_private(folder: Path) -> bool:
    """Tell whether only this user can write to a folder. Its files are code that we will run."""
    found = folder.stat()
    return not hasattr(os, "getuid") or (found.st_uid == os.getuid() and not found.st_mode & 0o077)


def _trim(root: Path) -> None:
    entries = [(entry.stat(), entry) for entry in root.glob("executables-*/*-cache")]
    total = 0
    for found, entry in sorted(entries, key=lambda pair: -max(pair[0].st_atime, pair[0].st_mtime)):
        total += found.st_size
        if total > MAX_BYTES:
            entry.unlink(missing_ok=True)


def prepared_folder() -> Path | None:
    """Return the cache's folder, trimmed to its size, or None if there is no safe one."""
    if os.environ.get("SPORAX_CACHE") == "off":
        return None
    try:
        folder = _root() / f"executables-{_machine_key()}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            return None
    except (OSError, RuntimeError):  # the latter means that there is no home folder
        return None
    with contextlib.suppress(OSError):
        _trim(folder.parent)
    return folder


class _Files(LRUCache):
    """JAX writes an entry in place, and never again. But it writes only what it could not read."""

    def put(self, key: str, value: bytes) -> None:
        draft = self.path / f"{uuid.uuid4().hex}-cache"  # by this name, one that a kill leaves is trimmed in time
        try:
            draft.write_bytes(value)
            draft.replace(self.path / f"{key}-cache")
        finally:
            draft.unlink(missing_ok=True)


def _write(key: str, seconds: float, name: str, backend: Any, executable: Any, host_callbacks: Sized) -> None:
    """Stands in for JAX's function, which writes from process 0 alone."""
    if not host_callbacks and seconds >= _LEAST_COMPILE_SECONDS:
        with contextlib.suppress(OSError, jax.errors.JaxRuntimeError):  # a full or read-only disk only costs a compile
            compilation_cache.put_executable_and_time(key, name, executable, backend, int(seconds))


def use_disk_cache() -> None:
    """Turn the cache on, unless the user has set up JAX's own."""
    if jax.config.jax_compilation_cache_dir is not None or (folder := prepared_folder()) is None:  # type: ignore[attr-defined]
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    vars(compilation_cache)["get_file_cache"] = lambda path: (_Files(path, max_size=-1), path)
    vars(compiler)["_cache_write"] = _write
    warnings.filterwarnings("ignore", "Error reading persistent compilation cache entry")
