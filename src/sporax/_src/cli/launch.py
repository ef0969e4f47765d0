"""`sporax launch`: one `sporax run` for each rank, which all end as soon as one fails."""

from __future__ import annotations

import argparse
import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from sporax._src.parallel import job
from sporax._src.parallel.meetings import named

_GRACE = 5.0  # seconds between asking ranks to end and killing them
_GLOO_GREETING = re.compile(rb"\[Gloo\] Rank \d+ is connected to")  # older jaxlibs print it for each group
_WHY_ABORTED = (
    "JAX aborts every rank when it loses one: it lists those above as tasks, or says that the coordinator, "
    "which is rank 0, is unavailable."
)
# It leads the ranks' process group, and kills that group when its input closes, even if the launcher was killed.
_GUARD = ["/bin/sh", "-c", "trap '' INT TERM HUP; read _; kill -s KILL 0"]


@dataclass(frozen=True)
class Rank:
    """A process to start, and where its output goes."""

    place: job.Place
    variables: dict[str, str] = field(default_factory=dict)
    tag: str = ""  # begins each line that is shown
    logs: tuple[Path, Path] | None = None  # files for its output and its errors
    is_shown: bool = True


def add_command(commands: Any) -> None:
    """Declare the subcommand."""
    parser = commands.add_parser("launch", help="run a program as many processes, on one machine or several")
    parser.usage = "sporax launch -n N [OPTIONS] [-m] PROGRAM [ARGS ...]"
    add = parser.add_argument
    add("-n", dest="count", metavar="N", type=int, required=True, help="the number of processes on this machine")
    add("--nodes", metavar="M", type=int, default=1, help="the number of machines, each with the same N")
    add("--node-rank", metavar="K", type=int, help="which of the machines this is, from 0")
    add("--coordinator", metavar="HOST:PORT", help="where machine 0 listens (default: a free port on loopback)")
    add("--timeout", metavar="SECONDS", help=f"how long a rank waits for the others (default: {job.DEFAULT_TIMEOUT:g})")
    add("--tag-output", action="store_true", help="begin each line of output with its rank")
    add("-m", dest="is_module", action="store_true", help="PROGRAM is a module, as in `python -m`")
    add("command", metavar="PROGRAM [ARGS ...]", nargs=argparse.REMAINDER, help="a script and its arguments")
    parser.set_defaults(handler=launch)


def launch(options: argparse.Namespace) -> int:
    """Run this machine's ranks, and return the exit status of the first that fails, or 2 for bad options."""
    try:
        places = _places(options)
        timeout = job.timeout() if options.timeout is None else job.parse_seconds("--timeout", options.timeout)
    except ValueError as error:
        _say("sporax launch", str(error))
        return 2
    command = [sys.executable, "-m", "sporax", "run", *["-m"] * options.is_module, *options.command]
    variables = {"SPORAX_TIMEOUT": str(timeout)}
    ranks = [Rank(place, variables, f"[rank {place.rank}] " * options.tag_output) for place in places]
    return run_ranks("sporax launch", command, ranks)


def run_ranks(launcher: str, command: list[str], ranks: list[Rank]) -> int:
    """Run a command once for each rank, and return the exit status of the first that fails."""
    if os.name != "posix":
        _say(launcher, "it needs a POSIX system, such as Linux or WSL")
        return 2
    # If mpirun started this launcher, its variables describe the launcher's place and not the ranks'.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMPI_COMM_WORLD_")}
    environment["PYTHONUNBUFFERED"] = "1"  # so that a rank that is killed has lost no output
    with contextlib.ExitStack() as files:
        logs = {path: files.enter_context(_new_log(path)) for path in {p for rank in ranks for p in rank.logs or ()}}
        with _Ranks() as running:
            for rank in ranks:
                running.start(rank, command, environment | rank.place.variables() | rank.variables, logs)
            status, reason = running.wait()
    if status:
        _say(launcher, reason)
    return status


def _new_log(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("wb", buffering=0)


def _places(options: argparse.Namespace) -> list[job.Place]:
    count, nodes, node = options.count, options.nodes, options.node_rank or 0
    if not options.command:
        raise ValueError("give a script, or -m and a module")
    if not options.is_module and not os.path.exists(options.command[0]):
        raise ValueError(f"no such script: {options.command[0]}")
    if nodes > 1 and (options.coordinator is None or options.node_rank is None):
        raise ValueError("several nodes need --node-rank, and --coordinator with an address of node 0")
    host, port = job.parse_address("--coordinator", options.coordinator) if options.coordinator else (job.LOOPBACK, 0)
    return places_on_node(count, nodes, node, host, port)


def places_on_node(count: int, nodes: int, node: int, host: str, port: int) -> list[job.Place]:
    """Return the places of one machine's `count` ranks. A port of 0 stands for a free one."""
    if count < 1 or nodes < 1:
        raise ValueError(f"the numbers of processes and nodes need to be at least 1, but got {count} and {nodes}")
    if not 0 <= node < nodes:
        raise ValueError(f"the node's rank needs to be from 0 to {nodes - 1}, but got {node}")
    if node == 0:
        port = job.free_port(host, port)
    return [job.Place(node * count + local, nodes * count, local, host, port) for local in range(count)]


def _say(launcher: str, text: str) -> None:
    print(f"{launcher}: {text}", file=sys.stderr, flush=True)


class _Ranks(contextlib.ExitStack):
    """Processes in one group, of which none outlives the block, nor any that they have started."""

    def __init__(self) -> None:
        super().__init__()
        self._events: queue.SimpleQueue[tuple[int | None, int]] = queue.SimpleQueue()  # a rank's status, or our signal
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._relays: list[threading.Thread] = []
        self._output = threading.Lock()
        self._ending = signal.SIGTERM
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                before = signal.signal(number, lambda caught, _: self._events.put((None, caught)))
                self.callback(signal.signal, number, before)
        self._register = self.enter_context(tempfile.TemporaryDirectory(prefix="sporax-"))
        self._guard = self.enter_context(subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0))
        self.callback(self._end)

    def start(self, rank: Rank, command: list[str], environment: dict[str, str], logs: dict[Path, IO[bytes]]) -> None:
        """Start a rank."""
        process = subprocess.Popen(
            command, env=environment | {job.REGISTER: self._register}, process_group=self._guard.pid,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        )  # fmt: skip
        self._processes[rank.place.rank] = process
        threading.Thread(target=lambda: self._events.put((rank.place.rank, process.wait())), daemon=True).start()
        for stream, (source, screen) in enumerate(((process.stdout, sys.stdout), (process.stderr, sys.stderr))):
            targets = [(logs[rank.logs[stream]], b"")] if rank.logs else []
            targets += [(screen.buffer, rank.tag.encode())] * rank.is_shown
            self._relays.append(threading.Thread(target=self._relay, args=(source, targets), daemon=True))
            self._relays[-1].start()

    def _relay(self, source: IO[bytes], targets: list[tuple[IO[bytes], bytes]]) -> None:
        """Copy whole lines, so that those of different ranks do not mix."""
        with source, contextlib.suppress(BrokenPipeError):
            for line in source:
                if _GLOO_GREETING.match(line):
                    continue
                with self._output:
                    for target, tag in targets:
                        target.write(tag + line.removesuffix(b"\n") + b"\n")
                        target.flush()

    def wait(self) -> tuple[int, str]:
        """Wait until all have finished or one has failed. Return a status as a shell would, and what happened."""
        finished: set[int] = set()
        while len(finished) < len(self._processes):
            if gone := finished & self._missed_at_init():
                return 1, f"{named(sorted(gone))} finished without calling init, where the others wait"
            try:
                rank, code = self._events.get(timeout=1)
            except queue.Empty:
                continue
            if rank is None:
                self._ending = signal.Signals(code)
                return 128 + code, f"ended the job on {self._ending.name}"
            if code:
                return 128 - code if code < 0 else code, self._failure(rank, code)
            finished.add(rank)
        return 0, ""

    def _missed_at_init(self) -> set[int]:
        arrived = set(map(int, os.listdir(self._register)))
        return self._processes.keys() - arrived if arrived else set()

    def _failure(self, rank: int, code: int) -> str:
        if code > 0:
            return f"rank {rank} exited with status {code}, so the job ended"
        death = f"rank {rank} died of signal {-code} ({signal.strsignal(-code)}), so the job ended"
        if -code != signal.SIGABRT:
            return death
        absent = sorted(self._missed_at_init() - {rank})
        return (
            f"{death}. It waited in init, but {named(absent)} did not come." if absent else f"{death}. {_WHY_ABORTED}"
        )

    def _end(self) -> None:
        os.killpg(self._guard.pid, self._ending)
        for process, seconds in zip(self._processes.values(), _countdown(_GRACE), strict=False):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        os.killpg(self._guard.pid, signal.SIGKILL)
        for process in self._processes.values():
            process.kill()  # in case it has left the group
            process.wait()
        for relay, seconds in zip(self._relays, _countdown(_GRACE), strict=False):
            relay.join(seconds)


def _countdown(seconds: float) -> Iterator[float]:
    end = time.monotonic() + seconds
    while True:
        yield max(end - time.monotonic(), 0)
