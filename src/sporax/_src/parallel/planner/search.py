"""The fastest choices that fit in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sporax._src.parallel.planner.elimination import Elimination, Scope

_ANY_PRICE = 1e-2  # seconds for a byte: so many that time only breaks ties
_ROUNDS = 8


class Term(NamedTuple):
    """A part of the cost, which depends on one or two variables."""

    scope: Scope
    seconds: np.ndarray
    memory: np.ndarray


@dataclass(frozen=True)
class Solution:
    """A value for each variable, and its cost."""

    values: list[int]
    seconds: float
    memory: float
    pinned: int = 0  # how many variables were left out of the exact search, because the graph is too wide
    gap: float = 0.0  # under a binding cap on memory, by what share the best that fits could be faster


def evaluate(terms: Sequence[Term], values: list[int], pinned: int = 0) -> Solution:
    """Return the cost of some values."""
    seconds = memory = 0.0
    for term in terms:
        index = tuple([values[v] for v in term.scope])
        seconds += term.seconds.item(index)
        memory += term.memory.item(index)
    return Solution(values, seconds, memory, pinned)


def search(
    sizes: Sequence[int], terms: Sequence[Term], guess: Sequence[int], cap: float, least_price: float = 0
) -> Solution:
    """Return the fastest solution within `cap` bytes or, if there is none, the leanest.

    Memory gets a price, which is moved to where the best solutions on either side of the cap tie.
    """
    elimination = Elimination(sizes, [term.scope for term in terms])
    distinct = {(id(term.seconds), id(term.memory)): term for term in terms}

    def solve(price: float) -> Solution:
        priced = {key: term.seconds + price * term.memory for key, term in distinct.items()}
        tables = [(term.scope, priced[id(term.seconds), id(term.memory)]) for term in terms]
        return evaluate(terms, elimination.minimise(tables, guess), len(elimination.pinned))

    fast = solve(least_price)
    if fast.memory <= cap:
        return fast
    lean, bound = solve(_ANY_PRICE), fast.seconds
    if lean.memory > cap:
        return lean
    for _ in range(_ROUNDS):
        price = max(0, lean.seconds - fast.seconds) / (fast.memory - lean.memory)
        found = solve(price)
        bound = max(bound, found.seconds + price * (found.memory - cap))
        if found.seconds + price * found.memory >= (lean.seconds + price * lean.memory) * (1 - 1e-6):
            break
        fast, lean = (found, lean) if found.memory > cap else (fast, found)
    spliced = [_spliced(terms, *pair, cap) for pair in ((fast, lean), (lean, fast))]
    best = min([lean, *(x for x in spliced if x.memory <= cap)], key=lambda x: x.seconds)
    return Solution(best.values, best.seconds, best.memory, lean.pinned, max(0, 1 - bound / (best.seconds or 1)))


def _spliced(terms: Sequence[Term], head: Solution, tail: Solution, cap: float) -> Solution:
    """Follow `head` up to the best cut in program order, then `tail`. A price alone treats equal layers alike."""
    changes = np.zeros((len(head.values) + 1, 2))
    changes[0] = tail.seconds, tail.memory
    for term in terms:
        index = [tail.values[v] for v in term.scope]
        for place, v in enumerate(term.scope):
            old, index[place] = tuple(index), head.values[v]
            changes[v + 1] += [table.item(*index) - table.item(old) for table in (term.seconds, term.memory)]
    seconds, memory = changes.cumsum(0).T
    cut = int(np.where(memory <= cap, seconds, np.inf).argmin())
    return evaluate(terms, head.values[:cut] + tail.values[cut:])
