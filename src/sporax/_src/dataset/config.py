"""Settings shared by every data pipeline of this process."""

import os
import random
from dataclasses import dataclass

import numpy as np

from sporax._src.core import seed as global_seed
from sporax._src.core.checks import require_type
from sporax._src.dataset import arguments
from sporax._src.dataset.debug import DebugHook, PrintMetaDataHook

__all__ = [
    "set_seed",
    "get_seed",
    "set_prefetch_size",
    "get_prefetch_size",
    "set_num_parallel_workers",
    "get_num_parallel_workers",
    "set_debug_mode",
    "get_debug_mode",
    "set_enable_shared_mem",
    "get_enable_shared_mem",
    "set_numa_enable",
    "get_numa_enable",
    "set_auto_num_workers",
    "get_auto_num_workers",
    "set_auto_offload",
    "get_auto_offload",
    "set_enable_autotune",
    "get_enable_autotune",
    "set_autotune_interval",
    "get_autotune_interval",
    "set_enable_watchdog",
    "get_enable_watchdog",
    "set_multiprocessing_timeout_interval",
    "get_multiprocessing_timeout_interval",
]

DEFAULT_SEED = 5489
_DEBUG_SEED = 1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class _Settings:
    seed: int | None = None
    global_seedings_then: int = 0
    times_seeded: int = 0
    prefetch_size: int = 16
    workers: int = min(8, cores())
    debug: bool = False
    debug_hooks: tuple[DebugHook, ...] = ()
    # The rest tune MindSpore's engine. They change no result, so they are only remembered.
    shared_mem: bool = True
    numa: bool = False
    auto_workers: bool = False
    auto_offload: bool = False
    autotune: bool = False
    autotune_interval: int = 0
    watchdog: bool = True
    timeout_interval: int = 300


_settings = _Settings()


def chosen_seed() -> int | None:
    """The seed given last, to `dataset.config.set_seed` or to `sporax.set_seed`."""
    is_ours = _settings.seed is not None and global_seed.times_seeded == _settings.global_seedings_then
    seed = _settings.seed if is_ours else global_seed.get_seed()
    return _DEBUG_SEED if seed is None and _settings.debug else seed


def times_seeded() -> int:
    return _settings.times_seeded + global_seed.times_seeded


def set_seed(seed: int) -> None:
    """Make shuffling and random transforms repeat, with any number of workers.

    This also seeds `random` and `numpy.random`. `sporax.set_seed` does all that too, and the later call counts.

    Example:
        >>> def order():
        ...     ds.config.set_seed(1)
        ...     return [x.item() for (x,) in ds.NumpySlicesDataset(np.arange(20))]
        >>> order() == order()
        True
    """
    _settings.seed = arguments.integer("set_seed", "seed", seed, 0, 2**32 - 1)
    _settings.global_seedings_then = global_seed.times_seeded
    _settings.times_seeded += 1
    random.seed(_settings.seed)
    np.random.seed(_settings.seed)


def get_seed() -> int:
    """Return the pipeline's seed, or 5489 when none was set."""
    seed = chosen_seed()
    return DEFAULT_SEED if seed is None else seed


def set_prefetch_size(size: int) -> None:
    """Set how many finished rows or batches may wait for the training loop."""
    _settings.prefetch_size = arguments.integer("set_prefetch_size", "size", size, 1, arguments.INT32_MAX)


def get_prefetch_size() -> int:
    """Return how many finished rows or batches may wait for the training loop."""
    return _settings.prefetch_size


def set_num_parallel_workers(num: int) -> None:
    """Set the number of workers of a stage that names none."""
    _settings.workers = arguments.integer("set_num_parallel_workers", "num", num, 1, arguments.INT32_MAX)


def get_num_parallel_workers() -> int:
    """Return the number of workers of a stage that names none."""
    return _settings.workers


def set_debug_mode(debug_mode_flag: bool, debug_hook_list: list[DebugHook] | None = None) -> None:
    """Have new iterators make each row when it is asked for, in the caller's thread, and seeded even without a seed.

    The hooks see the input and the output of each operation of a `map`. By default, their types and shapes are printed.
    """
    require_type("set_debug_mode", "debug_mode_flag", debug_mode_flag, bool)
    hooks = [PrintMetaDataHook()] if debug_hook_list is None else debug_hook_list
    for hook in require_type("set_debug_mode", "debug_hook_list", hooks, list):
        require_type("set_debug_mode", "debug_hook_list", hook, DebugHook)
    _settings.debug, _settings.debug_hooks = debug_mode_flag, tuple(hooks)


def debug_hooks() -> tuple[DebugHook, ...]:
    return _settings.debug_hooks if _settings.debug else ()


def get_debug_mode() -> bool:
    """Return the flag given to `set_debug_mode`."""
    return _settings.debug


def set_enable_shared_mem(enable: bool) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.shared_mem = require_type("set_enable_shared_mem", "enable", enable, bool)


def get_enable_shared_mem() -> bool:
    """Return the value given to `set_enable_shared_mem`."""
    return _settings.shared_mem


def set_numa_enable(numa_enable: bool) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.numa = require_type("set_numa_enable", "numa_enable", numa_enable, bool)


def get_numa_enable() -> bool:
    """Return the value given to `set_numa_enable`."""
    return _settings.numa


def set_auto_num_workers(enable: bool) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.auto_workers = require_type("set_auto_num_workers", "enable", enable, bool)


def get_auto_num_workers() -> bool:
    """Return the value given to `set_auto_num_workers`."""
    return _settings.auto_workers


def set_auto_offload(offload: bool) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.auto_offload = require_type("set_auto_offload", "offload", offload, bool)


def get_auto_offload() -> bool:
    """Return the value given to `set_auto_offload`."""
    return _settings.auto_offload


def set_enable_autotune(enable: bool, filepath_prefix: str | None = None) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.autotune = require_type("set_enable_autotune", "enable", enable, bool)


def get_enable_autotune() -> bool:
    """Return the value given to `set_enable_autotune`."""
    return _settings.autotune


def set_autotune_interval(interval: int) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.autotune_interval = arguments.integer("set_autotune_interval", "interval", interval)


def get_autotune_interval() -> int:
    """Return the value given to `set_autotune_interval`."""
    return _settings.autotune_interval


def set_enable_watchdog(enable: bool) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.watchdog = require_type("set_enable_watchdog", "enable", enable, bool)


def get_enable_watchdog() -> bool:
    """Return the value given to `set_enable_watchdog`."""
    return _settings.watchdog


def set_multiprocessing_timeout_interval(interval: int) -> None:
    """Accept a tuning option of MindSpore's engine; it has no effect here."""
    _settings.timeout_interval = arguments.integer("set_multiprocessing_timeout_interval", "interval", interval)


def get_multiprocessing_timeout_interval() -> int:
    """Return the value given to `set_multiprocessing_timeout_interval`."""
    return _settings.timeout_interval
