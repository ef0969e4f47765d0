"""The watchdog: ranks meet before each collective, and say what they have come for.

Gloo and NCCL wait in silence for a rank that never comes, and combine whatever bytes arrive. A meeting turns both into
an error that names the rank. Ranks that die without a word are left to the launcher and to JAX's heartbeats.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable, Iterable

from sporax._src.backend import cluster
from sporax._src.parallel import job

Ranks = tuple[int, ...]

_PATIENCE = 0.5  # seconds between looks at the clock, at who has left, and for Ctrl-C
_DEPARTURES = "left"
_IN_STEP = "All ranks of a group must call the same collectives in the same order, on the same shapes and types."


class Attendee:
    """This process, once it has joined a job."""

    def __init__(self, place: job.Place) -> None:
        job.sign_in(place.rank)
        if place.rank == 0:
            job.free_port(place.host, place.port)
        cluster.join(
            place.host, place.port, place.rank, place.size, place.local_rank,
            timeout=job.timeout(), silence=job.longest_silence(),
        )  # fmt: skip
        self.rank, self.size, self.pid = place.rank, place.size, os.getpid()
        self.exit_status: int | None = None
        self._held: collections.Counter[Ranks | str] = collections.Counter()
        machine = f"{socket.gethostname()} {cluster.own_address(place.host, place.port)}"
        machines = self.tell(tuple(range(self.size)), "init", machine)
        self.neighbours = {rank for rank in machines if machines[rank] == machine}

    def _next(self, key: Ranks | str, purpose: str) -> int:
        """Return the number of the next meeting of some ranks, or of the next message on a channel."""
        if os.getpid() != self.pid:
            raise RuntimeError(f"{purpose} must run in the process that called init, but this is a child of it.")
        self._held[key] += 1
        return self._held[key] - 1

    def tell(self, ranks: Ranks, purpose: str, text: str) -> dict[int, str]:
        """Wait for all of `ranks`, and return what each has to say."""
        group, number = "-".join(map(str, ranks)), self._next(ranks, purpose)
        cluster.post(f"{group}/{number}", self.rank, text)
        said = self._hear(f"{group}/{number}", ranks, purpose)
        if number and self.rank == ranks[0]:
            cluster.discard(f"{group}/{number - 1}")  # all are here, so all have read it
        return said

    def send(self, rank: int, channel: str, text: str) -> None:
        """Leave a message for one rank."""
        line = f"{self.rank}-to-{rank}/{channel}"
        cluster.post(f"{line}/{self._next(line, 'send')}", self.rank, text)

    def expect(self, rank: int, channel: str) -> Callable[[], str]:
        """Claim the next message from one rank, and return a function that waits for it."""
        line = f"{rank}-to-{self.rank}/{channel}"
        folder = f"{line}/{self._next(line, 'recv')}"

        def arrival() -> str:
            text = self._hear(folder, (rank,), "recv")[rank]
            cluster.discard(folder)
            return text

        return arrival

    def _hear(self, folder: str, ranks: Ranks, purpose: str) -> dict[int, str]:
        limit, start = job.timeout(), time.monotonic()
        said = cluster.notes(folder)
        while absent := [rank for rank in ranks if rank not in said]:
            if (note := cluster.await_note(folder, absent[-1], _PATIENCE)) is not None:
                said = said | {absent[-1]: note} if len(absent) == 1 else cluster.notes(folder)
                continue
            left = cluster.notes(_DEPARTURES)
            said = cluster.notes(folder)  # read second: a rank may come, finish and leave in between
            absent = [rank for rank in ranks if rank not in said]
            if gone := [rank for rank in absent if rank in left]:
                raise RuntimeError(f"Rank {self.rank} waits at {purpose}, but rank {gone[0]} {left[gone[0]]}.")
            if absent and time.monotonic() - start > limit:
                raise RuntimeError(
                    f"Rank {self.rank} waited {limit:g} s at {purpose}, but {named(absent)} did not come. "
                    "To wait longer, use `sporax launch --timeout` or SPORAX_TIMEOUT."
                )
        return said

    def leave(self) -> None:
        """Tell the others not to wait. After a failure, exit at once: JAX would first wait for them to finish."""
        if os.getpid() != self.pid:
            return
        uncaught = hasattr(sys, "last_value")
        status = int(uncaught) if self.exit_status is None else self.exit_status
        cluster.post(_DEPARTURES, self.rank, "has failed" if status else "has finished its program")
        if status:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            os._exit(status)


def named(ranks: Iterable[int]) -> str:
    """Return "rank 1" or "ranks 1, 3"."""
    numbers = list(map(str, ranks))
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(numbers)}"


attendee: Attendee | None = None


def meet(ranks: Ranks, purpose: str, rule: str = _IN_STEP, news: str = "") -> list[str]:
    """Wait for all of `ranks`, check that they have come for the same thing, and return the news of each."""
    assert attendee is not None
    said = {rank: text.partition("\n") for rank, text in attendee.tell(ranks, purpose, f"{purpose}\n{news}").items()}
    for rank in ranks:
        if (theirs := said[rank][0]) != purpose:
            raise RuntimeError(f"Rank {attendee.rank} is at {purpose}, but rank {rank} is at {theirs}. {rule}")
    return [said[rank][2] for rank in ranks]


def note_exit(code: object) -> None:
    """Remember the argument of `sys.exit`, which Python shows to no exit handler."""
    if attendee is not None:
        attendee.exit_status = code % 256 if isinstance(code, int) else int(code is not None)


@atexit.register  # at import, so that it runs after the program's own handlers and before JAX's
def _leave() -> None:
    if attendee is not None:
        attendee.leave()
