"""The programs of a function, kept on the user's own Cell or function so that they die with it."""

from __future__ import annotations

import collections
import inspect
import threading
import types
from collections.abc import Callable, Hashable
from typing import Any

from sporax._src.compiler.capture import capture
from sporax._src.compiler.python.guards import Guard
from sporax._src.compiler.python.kinds import Reporting
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.ledger import Family
from sporax._src.compiler.run.program import Fallback, Program
from sporax._src.compiler.run.waiting import announced
from sporax._src.core.errors import user_location, warn_once
from sporax._src.core.keys import ByIdentity
from sporax._src.core.primitive import Primitive

MAX_SIGNATURES = 64
_MAX_PER_SIGNATURE = 8
_CAPTURES_BEFORE_WARNING = 10
_SELF_CHANGES_BEFORE_FALLBACK = 3  # fewer may be a cache that fills at the first call
_ATTRIBUTE = "_sporax_programs"


class Programs:
    """The most recently used programs of one owner."""

    def __init__(self, owner: Any = None) -> None:
        self.owner = owner
        self._lock = threading.RLock()
        self.by_signature: collections.OrderedDict[tuple[Hashable, Any], list[Program | Fallback]]
        self.by_signature = collections.OrderedDict()
        self.captures: collections.Counter[Hashable] = collections.Counter()
        self._families: dict[Hashable, Family] = collections.defaultdict(Family)

    def __reduce__(self) -> tuple[Any, ...]:
        return Programs, ()  # a copy of a Cell has other Parameters

    def find(
        self, role: Hashable, function: Callable[..., Any], subject: Any, arguments: Arguments
    ) -> Program | Fallback:
        """Return a program that holds for these arguments and the present Python state, capturing one if need be."""
        with self._lock:
            return self._find(role, function, subject, arguments)

    def _find(
        self, role: Hashable, function: Callable[..., Any], subject: Any, arguments: Arguments
    ) -> Program | Fallback:
        key = role, arguments.key
        candidates = self.by_signature.get(key, [])
        change = None
        for candidate in candidates:
            broken = candidate.guard.broken_by()
            if broken is None:
                self.by_signature.move_to_end(key)
                return candidate
            change = change or broken
        with announced(name_of(subject)):
            found = capture(function, subject, arguments)
        if isinstance(found, Program):
            found = self._unless_restless(found, candidates, change, subject)
        if isinstance(found, Program):
            found.name, found.family = name_of(subject), self._families[role]
            self._count(role, subject, change or self._changed_argument(role, subject, arguments))
        self.by_signature[key] = [found, *candidates][:_MAX_PER_SIGNATURE]
        self.by_signature.move_to_end(key)
        if len(self.by_signature) > MAX_SIGNATURES:
            self.by_signature.popitem(last=False)
        return found

    def _unless_restless(
        self, program: Program, earlier: list[Program | Fallback], change: str | None, subject: Any
    ) -> Program | Fallback:
        recent = [program, *earlier][:_SELF_CHANGES_BEFORE_FALLBACK]
        if sum(isinstance(x, Program) and x.undoes_itself for x in recent) < _SELF_CHANGES_BEFORE_FALLBACK:
            return program
        return Fallback(Guard([], [], []), f"each call changes {change}, which it also reads", _definition(subject))

    def _changed_argument(self, role: Hashable, subject: Any, arguments: Arguments) -> str:
        last = next((key for other, key in reversed(self.by_signature) if other == role), arguments.key)
        place = next(
            (place for place, pair in enumerate(zip(last, arguments.key, strict=False)) if pair[0] != pair[1]), None
        )
        if place is None:
            return "the number of arguments"
        names = [*_parameter_names(subject, len(arguments.args)), *arguments.kwargs]
        is_tensor = hasattr([*arguments.args, *arguments.kwargs.values()][place], "shape")
        return f"the shape or type of argument {names[place]!r}" if is_tensor else f"argument {names[place]!r}"

    def _count(self, role: Hashable, subject: Any, change: str) -> None:
        self.captures[role] += 1
        if self.captures[role] == _CAPTURES_BEFORE_WARNING:
            warn_once(
                f"{name_of(subject)} has been compiled {_CAPTURES_BEFORE_WARNING} times, because {change} keeps "
                "changing. Pad tensors to a few shapes, and pass numbers as tensors or through mutable()."
            )


def _code_of(subject: Any) -> Any:
    return inspect.unwrap(getattr(subject, "construct", subject))


def _definition(subject: Any) -> tuple[str, int]:
    code = getattr(_code_of(subject), "__code__", None)
    return user_location() if code is None else (code.co_filename, code.co_firstlineno)


def _parameter_names(subject: Any, count: int) -> list[str | int]:
    try:
        parameters = inspect.signature(getattr(subject, "construct", subject)).parameters.values()
    except (TypeError, ValueError):
        return list(range(count))
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    return [*names, *range(len(names), count)][:count]


def name_of(subject: Any) -> str:
    """Return how a message calls a Cell or a function."""
    return getattr(subject, "__qualname__", None) or type(subject).__name__


_homeless = Programs()


def programs_of(subject: Any, args: tuple[Any, ...]) -> tuple[Programs, Hashable]:
    """Return where the programs of a Cell or function are kept, and what tells them from others kept there."""
    owner, role = subject, None
    if isinstance(subject, types.MethodType):
        owner, role = subject.__self__, subject.__func__
    elif isinstance(subject, types.FunctionType) and args and isinstance(args[0], Reporting):
        owner, role = args[0], subject
    attributes = getattr(owner, "__dict__", None)
    if not isinstance(attributes, dict) or isinstance(owner, Primitive):
        return _homeless, (ByIdentity(owner), role)
    # `functools.wraps` and `copy.copy` hand attributes on to another object, so the owner is checked too.
    programs = attributes.get(_ATTRIBUTE)
    if programs is None or programs.owner is not owner:
        programs = attributes[_ATTRIBUTE] = Programs(owner)
    return programs, role
