"""The order in which stages take their micro-batches.

The forward pass makes *visits* to the stages: one each, or several in an interleaved pipeline. A schedule gives each
piece of work a slot, and work runs in the order of its slots as far as its inputs allow.
"""

from __future__ import annotations

import collections
import graphlib
import heapq
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Turn(NamedTuple):
    """One visit's forward or backward pass of one micro-batch."""

    visit: int
    is_backward: bool
    micro_batch: int


@dataclass(frozen=True)
class Schedule:
    """One forward, one backward (1F1B) or, if it `drains`, all forward passes first (GPipe)."""

    stages: tuple[int, ...]  # of each visit
    count: int  # of micro-batches
    drains: bool = False

    @cached_property
    def width(self) -> int:
        """The number of stages."""
        return max(self.stages) + 1

    @cached_property
    def laps(self) -> list[int]:
        """For each visit, how many came to its stage before."""
        return [self.stages[:visit].count(stage) for visit, stage in enumerate(self.stages)]

    def slot(self, turn: Turn) -> float:
        """Return when a turn would run if all took equally long. Each stage alternates once its pipe is full.

        As in Narayanan et al. (2021), a stage takes as many micro-batches as there are stages through one lap, and then
        the same ones through the next. Stages exchange results at whole numbers. With several laps each waits for all
        others then, so a forward and a backward pass share a slot, for which the pipe has to be fuller.
        """
        width, laps = self.width, max(self.laps) + 1
        stage, lap = self.stages[turn.visit], self.laps[turn.visit]
        group, member = divmod(turn.micro_batch, width)
        earlier = (group * laps + (laps - 1 - lap if turn.is_backward else lap)) * width + member
        pace = 2 if laps == 1 else 1
        if not turn.is_backward:
            return stage + pace * earlier
        first = (laps + 1) * width - (1 if laps == 1 else 1.5) + 2 * laps * width * self.count * self.drains
        return first - stage + pace * earlier

    def turns(self, has_backward: bool) -> list[tuple[Turn, Turn | None]]:
        """Return all turns in order, each with the one whose result it waits for."""
        visits = range(len(self.stages))
        path = [(visit, False) for visit in visits] + [(visit, True) for visit in reversed(visits)] * has_backward
        waits: dict[Turn, list[Turn]] = {}
        for micro_batch in range(self.count):
            chain = [Turn(*place, micro_batch) for place in path]
            waits |= {turn: chain[max(0, place - 1) : place] for place, turn in enumerate(chain)}
        return [(turn, next(iter(waits[turn]), None)) for turn in in_order(waits, self.slot)]

    def timeline(self, forward: Sequence[float], backward: Sequence[float]) -> dict[Turn, tuple[float, float]]:
        """Return when each turn starts and ends, from the seconds that each visit takes."""
        found: dict[Turn, tuple[float, float]] = {}
        free: dict[int, float] = collections.defaultdict(float)
        for turn, awaited in self.turns(any(backward)):
            stage = self.stages[turn.visit]
            start = max(free[stage], found[awaited][1] if awaited else 0)
            free[stage] = start + (backward if turn.is_backward else forward)[turn.visit]
            found[turn] = start, free[stage]
        return found


def in_order(waits: Mapping[T, Collection[T]], slot: Callable[[T], float]) -> Iterator[T]:
    """Yield each piece of work after all that it waits for, and otherwise by its slot. Ties keep their order."""
    works, places = list(waits), {work: place for place, work in enumerate(waits)}
    sorter, ready = graphlib.TopologicalSorter(waits), list[tuple[float, int]]()
    sorter.prepare()
    while sorter.is_active():
        for work in sorter.get_ready():
            heapq.heappush(ready, (slot(work), places[work]))
        work = works[heapq.heappop(ready)[1]]
        yield work
        sorter.done(work)
