"""What the current thread is in the middle of."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from sporax._src.core.aliases import Aliases
    from sporax._src.core.ir import Node, Value
    from sporax._src.core.placement import Placer
    from sporax._src.core.scope import Scope


class Recorder(Protocol):
    """A tape, as `apply` sees it."""

    def record(self, node: Node) -> None: ...

    def add_hooks(self, value: Value, hooks: Sequence[Any]) -> bool: ...


class Observer(Protocol):
    """Told what Python state a capture depends on."""

    def see_attribute(self, owner: Any, name: str, *, read: bool = True) -> None: ...

    def see_creation(self, owner: Any) -> None: ...

    def converted(self, function: Any) -> Any: ...


class _State(threading.local):
    scope: Scope | None = None  # the graph being captured
    aliases: Aliases | None = None  # set in graph mode, compiled or falling back
    observer: Observer | None = None
    tapes: tuple[Recorder, ...] = ()
    cells: tuple[Any, ...] = ()  # the Cells being run, outermost first
    cell_edits = 0  # how often an attribute of a Cell has been set
    no_grad = False
    paused_tapes: tuple[Recorder, ...] = ()  # those that `no_grad` took off `tapes`
    falling_back = False  # running eagerly what was meant to be compiled
    uncapturable: tuple[Any, ...] = ()  # the Cells that the fallback in progress need not try to compile
    placer: Placer | None = None  # set if the graph being captured will be split among devices
    partitioning = False  # the kernels being traced will be split among devices
    native_allowed = True  # the kernels being traced are only compiled, so JAX need not see inside them
    in_try = False  # a handler in captured code could catch an exception raised here


state = _State()


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Set fields of `state` for the length of a block."""
    before = {name: getattr(state, name) for name in fields}
    vars(state).update(fields)
    try:
        yield
    finally:
        vars(state).update(before)


def outside_capture() -> AbstractContextManager[None]:
    """Run operators at once and unrecorded, whatever is being captured."""
    return changed(scope=None, aliases=None, observer=None, tapes=())
