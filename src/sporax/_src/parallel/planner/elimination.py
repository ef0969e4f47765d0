"""Minimising a sum of tables over discrete variables, by eliminating one variable at a time.

This is nonserial dynamic programming (Bertele and Brioschi, 1972). It is exact, and its cost grows exponentially with
the width of the graph alone. Where a table would be too large, a variable is pinned instead.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Scope: TypeAlias = tuple[int, ...]  # variables, in ascending order
Table: TypeAlias = tuple[Scope, np.ndarray]  # with one axis for each variable

# The most sums that one elimination may take. Chains and diamonds, where a variable has two neighbours, get more.
NARROW_BUDGET, WIDE_BUDGET = 1 << 28, 1 << 22
_CHUNK = 1 << 16
_REPINNINGS = 2


class Elimination:
    """An order of elimination for tables of given scopes, which serves any numbers in them."""

    def __init__(self, sizes: Sequence[int], scopes: Sequence[Scope]) -> None:
        self.sizes = sizes
        self.order: list[int] = []
        self.pinned: list[int] = []
        neighbours: dict[int, set[int]] = {v: set() for v, size in enumerate(sizes) if size > 1}
        for scope in scopes:
            for v in neighbours.keys() & scope:
                neighbours[v].update(u for u in scope if u != v and u in neighbours)

        def rank(v: int) -> tuple[int, int, int]:
            return len(neighbours[v]), sizes[v] * math.prod([sizes[u] for u in neighbours[v]]), v

        queue = sorted(map(rank, neighbours))
        while queue:
            degree, sums, v = entry = heapq.heappop(queue)
            if v not in neighbours or entry != rank(v):
                continue
            fits = sums <= (NARROW_BUDGET if degree <= 2 else WIDE_BUDGET)
            chosen = v if fits else max(neighbours[v] | {v}, key=rank)
            (self.order if fits else self.pinned).append(chosen)
            around = neighbours.pop(chosen)
            for u in around:
                neighbours[u] |= around - {u} if fits else set()
                neighbours[u].remove(chosen)
                heapq.heappush(queue, rank(u))

    def minimise(self, tables: Sequence[Table], guess: Sequence[int]) -> list[int]:
        """Return a value for each variable. The sum is the least if nothing is `pinned`, and never above `guess`'s."""
        values = self._given_pins(tables, list(guess))
        for _ in range(_REPINNINGS if self.pinned else 0):
            touching: dict[int, list[Table]] = {v: [] for v in self.pinned}
            for table in tables:
                for v in touching.keys() & table[0]:
                    touching[v].append(table)
            before = list(values)
            for v in self.pinned:
                values[v] = self._best(v, touching[v], values)
            if values == before:
                break
            values = self._given_pins(tables, values)
        return values

    def _best(self, v: int, tables: Sequence[Table], values: Sequence[int]) -> int:
        rows = (table[tuple([slice(None) if u == v else values[u] for u in scope])] for scope, table in tables)
        return int(sum(rows, np.zeros(self.sizes[v])).argmin())

    def _given_pins(self, tables: Sequence[Table], values: list[int]) -> list[int]:
        turn = {v: place for place, v in enumerate(self.order)}
        buckets: dict[int, list[Table]] = {v: [] for v in self.order}
        # Keyed on which arrays go in, so that the layers of a network that are alike are solved once.
        known: dict[object, np.ndarray] = {}

        def file(scope: Scope, table: np.ndarray) -> None:
            if scope:
                buckets[min(scope, key=turn.__getitem__)].append((scope, table))

        for scope, table in tables:
            index = tuple([None if v in turn else values[v] for v in scope])
            if any(i is not None for i in index):
                part = table[tuple([slice(None) if i is None else i for i in index])]
                table = known.setdefault((id(table), index), part)
            file(tuple([v for v in scope if v in turn]), table)
        for v in self.order:
            rest = tuple(sorted({u for scope, _ in buckets[v] for u in scope} - {v}))
            if rest:
                placed = [(tuple(map((v, *rest).index, scope)), table) for scope, table in buckets[v]]
                key = tuple(sorted((axes, id(table)) for axes, table in placed))
                if key not in known:
                    known[key] = _least_sum(placed, [self.sizes[u] for u in (v, *rest)])
                file(rest, known[key])
        for v in reversed(self.order):
            values[v] = self._best(v, buckets[v], values)
        return values


def _least_sum(tables: Sequence[Table], shape: Sequence[int]) -> np.ndarray:
    """Return the minimum over the first axis of a sum of tables, each given with the axes that it has."""
    merged: list[np.ndarray] = []  # a table joins one that has all its axes, which costs no pass over the whole sum
    for axes, table in sorted(tables, key=lambda pair: -pair[1].size):
        term = table.transpose(np.argsort(axes)).reshape([n if axis in axes else 1 for axis, n in enumerate(shape)])
        if hosts := [i for i, x in enumerate(merged) if np.broadcast_shapes(x.shape, term.shape) == x.shape]:
            merged[hosts[-1]] = np.add(merged[hosts[-1]], term, order="C")
        else:
            merged.append(np.ascontiguousarray(term))
    if len(merged) == 1:
        return merged[0].min(0)
    terms = [np.broadcast_to(term, shape) for term in merged]
    least, step = np.empty(shape[1:]), max(1, _CHUNK * shape[1] // math.prod(shape))
    for start in range(0, shape[1], step):
        first, *others = (term[:, start : start + step] for term in terms)
        sum(others, first).min(0, out=least[start : start + step])
    return least
