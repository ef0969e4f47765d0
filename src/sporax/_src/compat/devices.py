"""Asking about the device, its memory and its streams. XLA orders all work itself, so a stream changes nothing."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax

from sporax._src.compiler.eager import deferring
from sporax._src.compiler.run import late_faults
from sporax._src.core.checks import require_choice, require_int, require_type
from sporax._src.core.context import get_context, set_context

__all__ = [
    "synchronize", "Event", "Stream", "StreamCtx", "current_stream", "default_stream", "communication_stream",
    "set_cur_stream", "memory_stats", "memory_allocated", "max_memory_allocated", "memory_reserved",
    "max_memory_reserved", "empty_cache", "reset_peak_memory_stats", "reset_max_memory_allocated",
    "reset_max_memory_reserved",
]  # fmt: skip


class DeviceInfo(NamedTuple):
    """What `get_current_device` returns."""

    device_target: str
    device_id: int


def get_current_device() -> DeviceInfo:
    """Return the kind of device that is really in use, and its number."""
    return DeviceInfo(get_context("device_target"), get_context("device_id"))


def set_deterministic(deterministic: bool) -> None:
    """Set the context's `deterministic` to "ON" or "OFF"."""
    set_context(
        deterministic="ON" if require_type("set_deterministic", "deterministic", deterministic, bool) else "OFF"
    )


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """Set the context's `max_call_depth`. A capture runs as Python, whose own limit is the one that counts."""
    set_context(max_call_depth=require_int("set_recursion_limit", "recursion_limit", recursion_limit, at_least=1))


def device_count(device_target: str | None = None) -> int:
    """Return how many devices of a kind, by default the kind in use, this process can run on."""
    in_use = get_context("device_target")
    target = require_choice("device_count", "device_target", device_target or in_use, ("CPU", "GPU", "Ascend"))
    return 1 if target == "CPU" else jax.local_device_count() if target == in_use else 0


def is_available(device_target: str) -> bool:
    """Tell whether there is a device of a kind."""
    return device_count(device_target) > 0


def get_device_name(device_id: int, device_target: str | None = None) -> str:
    """Return the model of a device."""
    require_choice("get_device_name", "device_id", device_id, range(device_count(device_target)))
    target = device_target or get_context("device_target")
    return "CPU" if target == "CPU" else jax.local_devices()[device_id].device_kind


def get_device_capability(device_id: int, device_target: str | None = None) -> tuple[int, ...] | None:
    """Return a GPU's major and minor CUDA capability, and None for a CPU."""
    require_choice("get_device_capability", "device_id", device_id, range(device_count(device_target)))
    if (device_target or get_context("device_target")) == "CPU":
        return None
    return tuple(map(int, jax.local_devices()[device_id].compute_capability.split(".")))


def synchronize() -> None:
    """Wait until the device has finished all work, and raise the error of a step that has failed."""
    late_faults.report()
    deferring.flush()
    jax.block_until_ready(jax.live_arrays())
    jax.effects_barrier()


class Event:
    """A point in the device's work. With `enable_timing`, recording it waits for the work before."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self.enable_timing = require_type(self, "enable_timing", enable_timing, bool)
        self.__time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Put the event after all work so far."""
        if self.enable_timing:
            synchronize()
            self.__time = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """Return the milliseconds from this event to a later one."""
        if self.__time is None or require_type("elapsed_time", "end_event", end_event, Event).__time is None:
            raise RuntimeError("elapsed_time needs two events that were made with enable_timing=True and recorded.")
        return ((end_event.__time or 0) - self.__time) * 1000

    def wait(self, stream: Stream | None = None) -> None:
        """Have later work wait for the event, as it always does."""

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        synchronize()

    def query(self) -> bool:
        """Wait for the work before the event, and return True."""
        synchronize()
        return True


class Stream:
    """A queue of work. Results are always as if all streams were one."""

    def __init__(self, priority: int = 0) -> None:
        self.priority = require_int(self, "priority", priority)

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, or a new one, and return it."""
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Have later work wait for an event, as it always does."""

    def wait_stream(self, stream: Stream) -> None:
        """Have later work wait for another stream's, as it always does."""

    synchronize, query = Event.synchronize, Event.query


_streams = dict.fromkeys(("default", "current"), Stream()) | {"communication": Stream()}


def default_stream() -> Stream:
    """Return the stream that a program begins on."""
    return _streams["default"]


def communication_stream() -> Stream:
    """Return the stream of the collectives."""
    return _streams["communication"]


def current_stream() -> Stream:
    """Return the stream that was set last."""
    return _streams["current"]


def set_cur_stream(stream: Stream) -> None:
    """Make a stream the current one."""
    _streams["current"] = require_type("set_cur_stream", "stream", stream, Stream)


@contextlib.contextmanager
def StreamCtx(ctx_stream: Stream) -> Iterator[None]:
    """Make a stream the current one for the length of a block."""
    before = current_stream()
    set_cur_stream(ctx_stream)
    try:
        yield
    finally:
        set_cur_stream(before)


_MEMORY = {
    "total_allocated_memory": "bytes_in_use",
    "max_allocated_memory": "peak_bytes_in_use",
    "total_reserved_memory": "pool_bytes",
    "max_reserved_memory": "peak_pool_bytes",
}


def memory_stats(device_target: str | None = None) -> dict[str, int]:
    """Return XLA's counts of the bytes on the device. As in MindSpore, they are 0 on a CPU."""
    on_cpu = (device_target or get_context("device_target")) == "CPU"
    found = None if on_cpu else jax.local_devices()[0].memory_stats()
    return {name: (found or {}).get(key, 0) for name, key in _MEMORY.items()}


def memory_allocated(device_target: str | None = None) -> int:
    """Return the bytes that tensors take on the device."""
    return memory_stats(device_target)["total_allocated_memory"]


def max_memory_allocated(device_target: str | None = None) -> int:
    """Return the most that `memory_allocated` has been in this process."""
    return memory_stats(device_target)["max_allocated_memory"]


def memory_reserved(device_target: str | None = None) -> int:
    """Return the bytes of the device's memory pool."""
    return memory_stats(device_target)["total_reserved_memory"]


def max_memory_reserved(device_target: str | None = None) -> int:
    """Return the most that `memory_reserved` has been in this process."""
    return memory_stats(device_target)["max_reserved_memory"]


def empty_cache() -> None:
    """Do nothing: XLA keeps its memory pool."""


def reset_peak_memory_stats(device_target: str | None = None) -> None:
    """Do nothing: XLA's peaks count from the start of the process."""


reset_max_memory_allocated = reset_max_memory_reserved = reset_peak_memory_stats
