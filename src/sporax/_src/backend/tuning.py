"""Setting up the process and XLA's compiler for speed."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable
from typing import Any

import jax

from sporax._src.backend.cpu.heap import keep_heap, share_one_arena
from sporax._src.backend.cpu.options import cpu_compiler_options
from sporax._src.backend.devices import platform
from sporax._src.backend.disk_cache import use_disk_cache
from sporax._src.backend.gpu.options import accelerator_jit, options_key
from sporax._src.backend.platforms import current_platform, tuning_is_on
from sporax._src.core.hardware import MAY_HAVE_ACCELERATOR


def tuned() -> bool:
    """Tell whether to use the rewrites and options made for CPUs. XLA splits only plain programs well."""
    return current_platform() == "CPU"


def _keeps_heap() -> bool:
    return tuning_is_on() and os.environ.get("SPORAX_KEEP_HEAP") != "off" and platform() == "cpu"


def prepare_threads() -> None:
    """Do what cannot wait for the first work, as `init()` or the user's own JAX may start XLA's threads before it."""
    if not MAY_HAVE_ACCELERATOR and _keeps_heap():
        share_one_arena()


@functools.cache
def prepare_process() -> None:
    """Set up the allocator and the cache on disk, once, before the first work reaches XLA."""
    if _keeps_heap():
        keep_heap()
    use_disk_cache()


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with our compiler options."""
    prepare_process()
    return _Following(function, options) if MAY_HAVE_ACCELERATOR else _jit_now(function, options)


def _jit_now(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if platform() != "cpu":
        return accelerator_jit(function, **options)
    if not tuned():
        return jax.jit(function, **options)
    return jax.jit(function, compiler_options=cpu_compiler_options(), **options)


class _Following:
    """A jitted function that is compiled again when the target or an option of the GPU changes."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._jitted: dict[Hashable, Any] = {}

    def _current(self) -> Any:
        if (key := options_key()) not in self._jitted:
            self._jitted[key] = _jit_now(self._function, self._options)
        return self._jitted[key]

    def __call__(self, *arguments: Any) -> Any:
        return self._current()(*arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current(), name)
