"""In MindSpore's graphs `zip`, `map`, `filter`, `enumerate` and generator expressions give sequences."""

from __future__ import annotations

import itertools
from collections.abc import ItemsView, Iterator, Sequence
from typing import Any

from sporax._src.core import tree

DICT_VIEWS: tuple[type[Any], ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Items:
    """Such a result. It is as lazy as Python's iterator and takes `next`, but can be indexed and gone through again."""

    __slots__ = ("_found", "_kind", "_source", "_start", "is_complete")

    def __init__(self, source: Iterator[Any], kind: type[tuple[Any, ...] | list[Any]]) -> None:
        self._source, self._kind = source, kind
        self._found: list[Any] = []
        self._start = 0  # how many `next` has taken
        self.is_complete = False

    def _reaches(self, place: int) -> bool:
        if place >= len(self._found):
            self._found += itertools.islice(self._source, 1)
        return place < len(self._found)

    def __next__(self) -> Any:
        if not self._reaches(self._start):
            raise StopIteration
        self._start += 1
        return self._found[self._start - 1]

    def __iter__(self) -> Iterator[Any]:
        return map(self._found.__getitem__, itertools.takewhile(self._reaches, itertools.count(self._start)))

    def sequence(self) -> Any:
        """Return the tuple or the list that MindSpore has in this place."""
        self._found += self._source
        self.is_complete = True
        return self._kind(self._found[self._start :])

    def __len__(self) -> int:
        return len(self.sequence())

    def __getitem__(self, key: Any) -> Any:
        return self.sequence()[key]

    def __add__(self, other: Sequence[Any]) -> Any:
        return self.sequence() + self._kind(other)

    def __radd__(self, other: Any) -> Any:
        return type(other)([*other, *self]) if isinstance(other, tuple | list) else NotImplemented

    def __repr__(self) -> str:
        return repr(self.sequence())


def as_sequence(x: Any) -> Any:
    """Return what MindSpore has in place of Items or a view of a dict, and anything else as it is."""
    if isinstance(x, DICT_VIEWS):
        return list(x) if isinstance(x, ItemsView) else tuple(x)
    return x.sequence() if isinstance(x, Items) else x


def complete(result: Any) -> None:
    """Run what is left of the Items in a function's result, while its capture can still see that."""
    for leaf in tree.leaves(result):
        if isinstance(leaf, Items):
            complete(leaf.sequence())
