"""A trace for Perfetto, with the paths of Cells as names."""

from __future__ import annotations

import atexit
import collections
import contextlib
import enum
import functools
import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax

from sporax._src.compiler.eager import deferring
from sporax._src.core.checks import require_int
from sporax._src.core.errors import cell_path
from sporax._src.core.state import state
from sporax._src.core.typing import PathLike
from sporax._src.formats import wire
from sporax._src.formats.files import as_path, replacing
from sporax._src.nn.cell import Cell

__all__ = ["Profiler"]

_CELL = "cell:"  # marks our spans among XLA's
_NOT_OURS = re.compile(r"\w+\(.*\)|while|body|cond|closed_call|branch_\d+_fun")  # scopes that JAX adds


def _programs(space: memoryview) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each program's name and its instructions' scopes. The numbers are from XLA's xplane.proto and hlo.proto."""
    for plane in wire.values_at(space, 1):
        for program in wire.values_at(plane, 4, 2) if wire.values_at(plane, 2) == [b"/host:metadata"] else ():
            steps = wire.values_at(program, 5, 6, 1, 3, 2)
            yield _text(program, 2), {_text(step, 1): _scope(_text(step, 7, 2)) for step in steps}


def _text(message: Any, *numbers: int) -> str:
    return b"".join(wire.values_at(message, *numbers)).decode()


def _scope(op_name: str) -> str:
    return "/".join([part for part in op_name.split("/")[:-1] if not _NOT_OURS.fullmatch(part)][-2:])


def _events(path: Path) -> list[dict[str, Any]]:
    """Return the spans of Cells and of XLA's kernels, in the Trace Event format."""
    events: list[dict[str, Any]] = []
    kernels = collections.defaultdict(list)
    for pid, plane in enumerate(jax.profiler.ProfileData.from_file(str(path)).planes, 1):
        for tid, line in enumerate(plane.lines, 1):
            events.append({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": line.name}})
            for event in line.events:
                span = {"ph": "X", "pid": pid, "tid": tid, "ts": event.start_ns / 1e3, "dur": event.duration_ns / 1e3}
                if event.name.startswith(_CELL):
                    events.append(span | {"cat": "cell", "name": event.name.removeprefix(_CELL)})
                elif kernel := (stats := dict(event.stats)).get("hlo_op"):
                    kernels[stats.get("hlo_module"), stats.get("program_id")].append((kernel, span))
    programs = list(_programs(memoryview(path.read_bytes())))
    for (module, number), spans in kernels.items():
        # A program from the disk cache reports the id that it had in another process, and is known by its kernels.
        seen = {kernel for kernel, _ in spans}
        fitting = [
            (name != f"{module}({number})", len(found), found) for name, found in programs if found.keys() >= seen
        ]
        scopes = min(fitting, key=lambda fit: fit[:2], default=(True, 0, {}))[2]
        events += [
            x | {"cat": "kernel", "name": scopes.get(name) or name, "args": {"kernel": name}} for name, x in spans
        ]
    return events


@contextlib.contextmanager
def _cells_annotated() -> Iterator[None]:
    """Give each eager call of a Cell a span. Swapping the method costs nothing while nobody profiles."""
    forward, path_of = Cell.__forward__, functools.cache(cell_path)

    def annotated(cell: Cell, *args: Any, **kwargs: Any) -> Any:
        with jax.profiler.TraceAnnotation(_CELL + "capture " * (state.scope is not None) + path_of(state.cells)):
            return forward(cell, *args, **kwargs)

    setattr(Cell, "__forward__", annotated)  # noqa: B010
    try:
        yield
    finally:
        setattr(Cell, "__forward__", forward)  # noqa: B010


class ProfilerLevel(enum.Enum):
    """How many of Ascend's counters are read. The trace here is the same for each."""

    LevelNone, Level0, Level1, Level2 = "LevelNone", "Level0", "Level1", "Level2"


class ProfilerActivity(enum.Enum):
    """Which processors are watched. The trace here has those that did the work."""

    CPU, GPU, NPU = "CPU", "GPU", "NPU"


class AicoreMetrics(enum.Enum):
    """Which of Ascend's counters are read. The trace here is the same for each."""

    AiCoreNone, PipeUtilization, ArithmeticUtilization = "None", "PipeUtilization", "ArithmeticUtilization"
    Memory, MemoryL0, MemoryUB, MemoryAccess = "Memory", "MemoryL0", "MemoryUB", "MemoryAccess"
    ResourceConflictRatio, L2Cache = "ResourceConflictRatio", "L2Cache"


class ExportType(enum.Enum):
    """The format of Ascend's reports. The trace here is always JSON."""

    Db, Text = "db", "text"


class HostSystem(enum.Enum):
    """Which of the host's counters Ascend's tools read. The trace here has none."""

    CPU, MEM, DISK, NETWORK, OSRT = "cpu", "mem", "disk", "network", "osrt"


@dataclass(kw_only=True)
class schedule:
    """After `skip_first` steps, time the last `active` of each `wait + warmup + active`, `repeat` times or for ever."""

    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            require_int("schedule", name, count, at_least=int(name == "active"))

    def is_active(self, step: int) -> bool:
        """Tell whether a step, counted from 0, is timed."""
        cycle, place = divmod(step - self.skip_first, self.wait + self.warmup + self.active)
        return cycle >= 0 and place >= self.wait + self.warmup and not 0 < self.repeat <= cycle


@dataclass
class tensorboard_trace_handler:
    """As a Profiler's `on_trace_ready`, the folder for its trace."""

    dir_name: str | None = None
    worker_name: str | None = None
    analyse_flag: bool = True
    async_mode: bool = False


class Profiler:
    """Time Cells and compiled kernels, until `analyse` writes a trace that https://ui.perfetto.dev opens.

    Args:
        output_path: The trace is `profiler/trace.json` in this folder.
        start_profile: Begin now. With False, call `start`.
        schedule: Time only its active steps, which `step` counts.
        on_trace_ready: A `tensorboard_trace_handler`, whose folder replaces `output_path`.
        options: MindSpore's other options choose Ascend's counters, and are ignored.

    Example:
        >>> profiler = ms.Profiler(output_path="run")
        >>> _ = nn.Dense(4, 2)(ops.ones((1, 4)))
        >>> profiler.analyse()
        >>> profiler.trace_path.exists()
        True
    """

    def __init__(
        self,
        *,
        output_path: PathLike = "./data",
        start_profile: bool = True,
        schedule: schedule | None = None,
        on_trace_ready: tensorboard_trace_handler | None = None,
        **options: object,
    ) -> None:
        self._schedule, self._steps, self._metadata = schedule, 0, {}  # type: ignore[var-annotated]
        self._is_started = False
        output_path = getattr(on_trace_ready, "dir_name", None) or output_path
        self.trace_path = as_path(self, "output_path", output_path) / "profiler" / "trace.json"
        self._running: contextlib.ExitStack | None = None
        self._events: list[dict[str, Any]] = []
        if start_profile:
            self.start()

    def start(self) -> None:
        """Begin, or go on after `stop`."""
        self._is_started = True
        if self._running is not None or not (self._schedule is None or self._schedule.is_active(self._steps)):
            return
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        with contextlib.ExitStack() as running:
            folder = running.enter_context(tempfile.TemporaryDirectory())
            running.callback(self._gather, Path(folder))
            running.enter_context(jax.profiler.trace(folder, profiler_options=options))
            running.enter_context(_cells_annotated())
            running.enter_context(deferring.suspended())  # so that a Cell's span has its own work
            self._running = running.pop_all()
        atexit.register(self.analyse)

    def stop(self) -> None:
        """Pause, once the work that has been started is done."""
        self._is_started = False
        self._pause()

    def step(self) -> None:
        """Count one step of the schedule. After the last of a run of active steps, write the trace."""
        self._steps += 1
        if self._schedule is None or not self._is_started:
            return
        if self._running is not None and not self._schedule.is_active(self._steps):
            self.analyse()
        self.start()

    def add_metadata(self, key: str, value: object) -> None:
        """Add a note to the trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Add a note that is given as JSON."""
        self.add_metadata(key, json.loads(value))

    def _pause(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            with running:
                jax.block_until_ready(jax.live_arrays())

    def _gather(self, folder: Path) -> None:
        offset = max((event.get("ts", 0) + event.get("dur", 0) for event in self._events), default=0)
        for path in folder.rglob("*.xplane.pb"):
            self._events += [event | {"ts": event.get("ts", 0) + offset} for event in _events(path)]

    def analyse(self, *args: object, **options: object) -> None:
        """Stop, and write the trace. A program that ends without calling this gets it at exit."""
        atexit.unregister(self.analyse)
        self.stop()
        with replacing(self.trace_path) as draft:
            draft.write_text(json.dumps({"traceEvents": self._events, "otherData": self._metadata}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.analyse()


profile = Profiler
