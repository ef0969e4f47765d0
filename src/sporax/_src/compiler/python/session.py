"""What one attempt at capture keeps besides its graph."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable
from typing import Any

from sporax._src.compiler.python.slots import Contents, Reading, Slot
from sporax._src.compiler.python.watcher import Watcher
from sporax._src.core.errors import Uncapturable, location_of
from sporax._src.core.state import state

_DEEPEST_RECURSION = 12


class Session(Watcher):
    """The observer of a capture."""

    def __init__(self, callee: Callable[[Any], Any], unrolled: set[Hashable]) -> None:
        super().__init__()
        self._callee = callee
        self.written: dict[Slot, Any] = {}
        self.unrolled = unrolled  # loops that an earlier attempt failed to turn into nodes
        self.optional_loops: set[Hashable] = set()  # loops that became nodes, but could be unrolled
        self.open_branches: collections.Counter[Hashable] = collections.Counter()
        self.merged_lists: list[Contents] = []  # no longer the objects that they would be in Python
        self.has_numbers = False  # a Python number became a `Number`, which some code cannot take

    def converted(self, function: Any) -> Any:
        """`callee`, for the packages that `compiler.flow` is built on."""
        return self._callee(function)

    def enter_branch(self, site: tuple[str, int]) -> None:
        """Count a branch or loop on a tensor as open. One that keeps opening inside itself is a recursion."""
        if self.open_branches[site] >= _DEEPEST_RECURSION:
            raise Uncapturable("a tensor decides when a recursion ends", site)
        self.open_branches[site] += 1

    def leave_branch(self, site: tuple[str, int]) -> None:
        """Undo `enter_branch`."""
        self.open_branches[site] -= 1

    def check_merged_lists(self) -> None:
        """Fall back if it mattered which list or dict a variable named."""
        if not all(slot.holds(slot.initial) for slot in self.merged_lists):
            raise Uncapturable("a tensor decides which list or dict is changed")

    def watch(self) -> Callable[[], bool]:
        """Return a function that tells whether Python state that the capture reads has changed since now."""
        before = {slot: slot.get() for slot in self.read if not isinstance(slot, Reading)}
        return lambda: any(
            not slot.holds(before.get(slot, slot.initial))
            for slot in self.read
            if not isinstance(slot, Reading) and id(getattr(slot, "owner", None)) not in self.created
        )

    def suspect(self, error: Exception) -> Uncapturable:
        """Return the fallback for an error that capture itself may have caused: an eager run will tell."""
        failure = Uncapturable(f"capture raised {type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}")
        failure.location, failure.__cause__ = location_of(error), error
        return failure


def current_session() -> Session:
    """Return the session of the capture under way."""
    assert isinstance(state.observer, Session)
    return state.observer
