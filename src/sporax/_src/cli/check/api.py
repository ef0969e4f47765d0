"""What Sporax offers under MindSpore's names, and which calls that takes."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.resources
import inspect
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporax._src.cli.check.findings import Cause, Finding
from sporax._src.compat.ascend import purpose_of
from sporax._src.compat.old_world import CURES
from sporax._src.core.errors import suggestion
from sporax._src.core.public_paths import source_module
from sporax._src.core.shields import is_ours
from sporax._src.nn.cell import Cell
from sporax._src.tensor.tensor import Tensor

LIBRARIES = ("mindspore", "numpy", "scipy", "PIL")  # the others have dropped names since MindSpore's programs used them


@dataclass(frozen=True, eq=False)
class Named:
    """A module, a class or a function, with the name that the program knows it by."""

    target: Any
    name: str
    bound_to: type | None = None  # the class of `self`, for a method

    @property
    def is_mindspore(self) -> bool:
        return self.name.partition(".")[0] not in LIBRARIES[1:]


@dataclass(frozen=True)
class Instance:
    """An object of one of Sporax's classes or, if it is not `exact`, of a subclass."""

    kind: type
    exact: bool = True


Meaning = Named | Instance | None  # None is anything that the check cannot follow


class Refusal(Exception):
    """Reaching for a name, or making a call, would fail."""

    def at(self, line: int) -> Finding:
        """Return the finding for a line that does so."""
        return Finding(line, *self.args)


@functools.cache
def _in_mindspore() -> dict[str, list[str]]:
    text = importlib.resources.files(__package__).joinpath("mindspore_only.txt").read_text("utf-8")
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    return {owner: names for owner, *names in rows}


def _blame(owners: Sequence[str], name: str) -> tuple[Cause, str]:
    if name.startswith("_") or (owners[0].startswith("mindspore.") and owners[0] not in _in_mindspore()):
        return "sporax", "It would be one of MindSpore's private names."
    if any(name in _in_mindspore().get(owner, ()) for owner in owners):
        return "sporax", "MindSpore has it."
    return "project", "No known release of MindSpore has it either."


@functools.cache
def _module(name: str) -> types.ModuleType | None:
    ours = name.replace("mindspore", "sporax", 1)
    try:
        return None if "__main__" in name else importlib.import_module(ours)
    except ImportError as error:
        if is_ours(ours) and not (error.name or "").startswith("sporax."):
            raise
        return None


@functools.cache
def _restored(module: str) -> frozenset[str]:
    """Return the dotted names that `sporax run` gives back to a library."""
    with np.printoptions():
        return frozenset(f"{module}.{name}" for name in CURES[module](_module(module)))


def _absent(owner: Named, name: str) -> None:
    full = f"{owner.name}.{name}"
    if owner.is_mindspore:
        is_class = inspect.isclass(owner.target)
        cause, blame = _blame([x.__name__ for x in owner.target.__mro__] if is_class else [owner.name], name)
        hint = suggestion(name, dir(owner.target))
        raise Refusal("name", full, cause, f"Sporax has no {full}. {blame}{hint}")
    if not any(full in _restored(module) for module in CURES if full.startswith(f"{module}.")):
        version = f"{(top := full.partition('.')[0])} {sys.modules[top].__version__}"
        raise Refusal("library", full, "project", f"{version} has no {full}, and `sporax run` does not restore it.")


def imported(name: str) -> Meaning:
    """Return the module at a dotted path in one of the `LIBRARIES`."""
    parent, _, last = name.rpartition(".")
    owner = imported(parent) if parent else None
    if (not parent or owner) and (module := _module(name)) is not None:
        return Named(module, name)
    return _absent(owner, last) if isinstance(owner, Named) else None  # type: ignore[func-returns-value]


def member(owner: Meaning, name: str, is_called: bool = False) -> Meaning:
    """Return an attribute. An instance may have any, so only one that `is_called` is required of its class."""
    if isinstance(owner, Instance):
        return _method(owner, name, is_called)
    if owner is None or not (inspect.ismodule(owner.target) or (owner.is_mindspore and inspect.isclass(owner.target))):
        return None
    full = f"{owner.name}.{name}"
    with contextlib.suppress(AttributeError):
        found = getattr(owner.target, name)
        if purpose := purpose_of(found):
            raise Refusal("ascend", full, "machine", f"Sporax can import {full}, but not run it: it is {purpose}.")
        return Named(found, full)
    return imported(full) if inspect.ismodule(owner.target) else _absent(owner, name)  # type: ignore[func-returns-value]


def _family(kind: type) -> Iterator[type]:
    yield kind
    heirs: list[type] = kind.__subclasses__()
    for heir in heirs:
        yield from _family(heir) if is_ours(heir.__module__) else ()


def _may_hold(kind: type, name: str) -> bool:
    """Tell whether an instance could get an attribute from its constructor, or from a container's entries."""
    constructors = [vars(base).get("__init__") for base in kind.__mro__]
    is_set = any(name in x.__code__.co_names for x in constructors if inspect.isfunction(x))
    is_open = hasattr(kind, "__getitem__" if issubclass(kind, Cell) else "__getattr__")
    return is_set or is_open or any(name in vars(base).get("__annotations__", ()) for base in kind.__mro__)


def _method(owner: Instance, name: str, is_called: bool) -> Meaning:
    kinds = [owner.kind] if owner.exact else list(_family(owner.kind))
    found = {id(x): x for kind in kinds if (x := inspect.getattr_static(kind, name, None)) is not None}
    if len(found) == 1 and inspect.isfunction(method := next(iter(found.values()))):
        return Named(method, f"{owner.kind.__name__}.{name}", owner.kind)
    if is_called and not found and not any(_may_hold(kind, name) for kind in kinds[:1]):
        _absent(Named(owner.kind, owner.kind.__name__), name)
    return None


def _as_function(callee: Meaning) -> Named | None:
    if not isinstance(callee, Instance):
        return callee if callee and callee.is_mindspore and callable(callee.target) else None
    found = _method(callee, "construct" if issubclass(callee.kind, Cell) else "__call__", False)
    return found if callee.exact and isinstance(found, Named) else None


@functools.cache
def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function) if is_ours(getattr(function, "__module__", None) or "") else None
    except ValueError:  # a class with a base that is written in C
        return None


def call_key(function: Any) -> str:
    """Return the row of `mindspore_only.txt` for a function or a class, whichever of its paths a program uses."""
    module = function.__module__.removeprefix("sporax").lstrip(".")
    return f"{'' if module.startswith('_') else module}:{function.__qualname__}()"


def _require_binding(callee: Named, count: int | None, keywords: Sequence[str], is_whole: bool) -> None:
    function = callee.target
    if not isinstance(function, type | types.FunctionType) or (signature := _signature(function)) is None:
        return
    spellings = getattr(function, "__spellings__", {})
    given = dict.fromkeys(spellings.get(name, name) for name in keywords)
    if not any(x.kind is x.VAR_KEYWORD for x in signature.parameters.values()):
        for name in [name for name in given if name not in signature.parameters]:
            cause, blame = _blame([call_key(function)], name)
            message = f"{callee.name} takes no '{name}'. {blame}{suggestion(name, signature.parameters)}"
            raise Refusal("arguments", callee.name, cause, message)
    bind = signature.bind if is_whole and count is not None else signature.bind_partial
    try:
        bind(*[None] * ((count or 0) + (callee.bound_to is not None)), **given)
    except TypeError as error:
        raise Refusal("arguments", callee.name, "project", f"{callee.name} refuses this call: {error}.") from None


def _result(callee: Named) -> Meaning:
    if inspect.isclass(callee.target):
        return Instance(callee.target) if is_ours(callee.target.__module__) else None
    function = inspect.unwrap(callee.target)
    promised = getattr(function, "__annotations__", {}).get("return")
    if promised == "Self" and callee.bound_to:
        return Instance(callee.bound_to, exact=False)
    kind: Any = Tensor if promised == "Tensor" else getattr(function, "__globals__", {}).get(promised)
    # A Cell that comes out of a function may be the user's own, with any methods.
    is_plain = isinstance(kind, type) and is_ours(source_module(kind)) and not issubclass(kind, Cell)
    return Instance(kind, exact=False) if is_plain else None


def called(callee: Meaning, count: int | None, keywords: Sequence[str], is_whole: bool) -> Meaning:
    """Check a call, and return its result.

    `count` is the number of positional arguments, or None with a `*`. The keywords are not whole with a `**`.
    """
    if (function := _as_function(callee)) is None:
        return None
    _require_binding(function, count, keywords, is_whole)
    return _result(function)


def as_base(base: Meaning) -> Meaning:
    """Return what `super()` is in a class with this one base."""
    is_ours_class = isinstance(base, Named) and base.is_mindspore and inspect.isclass(base.target)
    return Instance(base.target) if is_ours_class else None  # type: ignore[union-attr]
