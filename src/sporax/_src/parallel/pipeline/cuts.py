"""Where to cut a chain of layers into stages, and which layers to compute again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Cost(NamedTuple):
    """What a layer takes of each device of its stage, in seconds and bytes."""

    forward: float  # for each micro-batch
    backward: float
    arrival: float  # to get its inputs from another stage, and as long again to send their gradients back
    once: float  # for each step
    resting: float  # weights, their gradients and their optimizer's state
    saved: float  # for the backward pass, of each micro-batch
    entering: float  # what it keeps instead, if it is computed again; never more than `saved`


class Span(NamedTuple):
    """The layers of a visit to a stage. Those before `kept_from` are computed again for the backward pass."""

    start: int
    kept_from: int
    stop: int


def cost_of(layers: Sequence[Cost], span: Span) -> tuple[Cost, float]:
    """Return the cost of some layers together, and the bytes that their backward pass needs to compute one again."""
    start, kept_from, stop = span
    total, again = Cost(*np.sum(layers[start:stop], 0).tolist()), layers[start:kept_from]
    arrival = layers[start].arrival * (start > 0)
    total = total._replace(
        forward=total.forward + arrival,
        backward=total.backward + sum(x.forward for x in again) + arrival * (total.backward > 0),
        saved=total.saved - sum(x.saved - x.entering for x in again),
    )
    return total, max(x.saved for x in layers[start:stop]) * bool(again)


def best_spans(layers: Sequence[Cost], in_flight: Sequence[int], count: int, capacity: float) -> list[Span] | None:
    """Return the fastest stages that fit, each holding the activations of `in_flight` micro-batches, or None.

    A step is taken to be one micro-batch's way through all stages, and then the most that any stage has left to do.
    For a limit on that second part, dynamic programming minimises the first; the limit rises while that can help.
    """
    tables = {held: _stage_tables(layers, held, capacity) for held in set(in_flight)}
    passes = [tables[held][0] for held in in_flight]
    once = _sums([x.once for x in layers])
    loads = [np.where(np.isfinite(each), (count - 1) * np.nan_to_num(each, posinf=0) + once, np.inf) for each in passes]
    lowest, _ = _cheapest(loads, np.maximum)
    if lowest == np.inf:
        return None
    shortest, _ = _cheapest(passes, np.add)
    best, ends = np.inf, list[int]()
    for limit in np.unique(np.concatenate([load[load >= lowest] for load in loads])):
        if limit + shortest >= best:
            break
        allowed = [np.where(load <= limit, each, np.inf) for each, load in zip(passes, loads, strict=True)]
        seconds, found = _cheapest(allowed, np.add)
        if limit + seconds < best:
            best, ends = limit + seconds, found
    spans = zip(in_flight, ends, ends[1:], strict=False)
    return [Span(start, int(tables[held][1][start, stop]), stop) for held, start, stop in spans]


def _sums(numbers: Sequence[float]) -> np.ndarray:
    """Return the sum from each start, by row, to each stop."""
    running = np.cumsum([0, *numbers])
    return running - running[:, None]


def _stage_tables(layers: Sequence[Cost], held: int, capacity: float) -> tuple[np.ndarray, np.ndarray]:
    """Return, by start and stop, a stage's seconds for a micro-batch and its `kept_from`: as early as memory allows."""
    forward, backward, arrival, _, resting, saved, entering = np.transpose(layers)
    start, stop = np.indices((len(layers) + 1,) * 2)
    excess = _sums(resting) + held * _sums(saved) - capacity
    largest = np.maximum.accumulate(np.where(stop > start, np.append(0, saved), 0), axis=1)
    savings = np.cumsum([0, *(saved - entering)])
    kept_from = np.where(excess > 0, np.searchsorted(savings, savings[start] + (excess + largest) / held), start)
    again = _sums(forward)[start, np.minimum(kept_from, stop)]
    crossing = np.array([0, *arrival[1:], 0])[start] * (1 + (_sums(backward) > 0))
    seconds = _sums(forward + backward) + again + crossing
    return np.where((start < stop) & (kept_from <= stop), seconds, np.inf), kept_from


def _cheapest(stages: Sequence[np.ndarray], combine: np.ufunc) -> tuple[float, list[int]]:
    """Return the least combined cost of stages that cover all layers, and where they start and stop."""
    least, starts = np.where(np.arange(len(stages[0])) == 0, 0, np.inf), []
    for table in stages:
        options = combine(least[:, None], table)
        least = options.min(0)
        starts.append(options.argmin(0))
    ends = [len(least) - 1]
    for start in reversed(starts):
        ends.insert(0, int(start[ends[0]]))
    return float(least[-1]), ends
