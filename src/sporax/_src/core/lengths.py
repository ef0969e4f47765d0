"""Lengths that an export leaves free, such as the batch size, and the numbers that are computed from them.

There is no algebra here. A FreeLength knows how it was computed, and its value at some thousands of trial sizes. A few
of those, the samples, decide each comparison, and what was decided is kept as a condition that the exported file
checks. The others, the probes, run through all lengths up to 4096 and some beyond: two expressions that agree on all
of them are one object, and a comparison that holds on all of them needs no check.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from sporax._src.core.errors import user_location
from sporax._src.core.ir import Node, Value
from sporax._src.core.keys import ByIdentity, freeze

SAMPLES = 16
_EVERY_LENGTH, _LONGER = 4096, 256
_TOO_LONG = "a length"  # in messages, for an expression that nobody would read

# Files store these names.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide, "//": np.floor_divide, "%": np.mod,
    "**": np.float_power, "max": np.maximum, "min": np.minimum, "int": lambda x: np.trunc(x).astype(np.int64),
    "floor": lambda x: np.floor(x).astype(np.int64), "round": lambda x: np.rint(x).astype(np.int64),
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal,
}  # fmt: skip


class Condition(NamedTuple):
    """A comparison of lengths on which a graph relies, and the user's line that made it."""

    holds: FreeLength
    file: str
    line: int

    def __str__(self) -> str:
        where = f"{os.path.basename(self.file)}:{self.line}"  # a file that is handed on names no folder of its author's
        return f"{where} needs {'other lengths' if _TOO_LONG in self.holds.text else self.holds}"


class Lengths:
    """The free lengths of one capture, with all that it has computed from them and assumed of them."""

    ever_used: ClassVar[bool] = False  # spares a program that exports nothing every search for them

    def __init__(self, samples: Mapping[str, np.ndarray]) -> None:
        Lengths.ever_used = True
        self.known: dict[tuple[str, bytes], FreeLength] = {}
        self.conditions: dict[int, Condition] = {}  # by identity, since comparing two lengths would assume something
        self._results: dict[Any, Any] = {}
        rng = np.random.default_rng(0)
        self.axes = {}
        for name, values in samples.items():
            probes = [[1], rng.permutation(_EVERY_LENGTH) + 1, rng.integers(_EVERY_LENGTH, 1 << 16, _LONGER)]
            self.axes[name] = self._interned("axis", (), np.concatenate([values, *probes]), name)

    def _interned(self, kind: str, operands: tuple[Any, ...], values: np.ndarray, text: str) -> FreeLength:
        made = FreeLength(self, kind, operands, values, text if len(text) < 100 else _TOO_LONG)
        return self.known.setdefault((values.dtype.kind, values.tobytes()), made)

    def computed(self, kind: str, *operands: Any) -> Any:
        """Return the result of some `ARITHMETIC`, as a Python number if no length changes it."""
        key = kind, freeze(operands)
        if key not in self._results:
            with np.errstate(all="ignore"):
                values = ARITHMETIC[kind](*[x.values if is_free(x) else x for x in operands])
            text = (
                f"{kind}({', '.join(map(str, operands))})"
                if kind.isalpha()
                else f"({f' {kind} '.join(map(str, operands))})"
            )
            is_fixed = (values == values[0]).all()
            self._results[key] = values[0].item() if is_fixed else self._interned(kind, operands, values, text)
        return self._results[key]

    def decided(self, kind: str, left: Any, right: Any) -> bool | None:
        """Return what a comparison gives at the samples, or None if they differ."""
        found = self.computed(kind, left, right)
        if not is_free(found):
            return found
        return bool(found.values[0]) if found.values[:SAMPLES].all() == found.values[:SAMPLES].any() else None

    def assume(self, kind: str, left: Any, right: Any) -> None:
        """Note that the graph is right only where a comparison holds."""
        if is_free(found := self.computed(kind, left, right)) and id(found) not in self.conditions:
            self.conditions[id(found)] = Condition(found, *user_location())


def _caller(depth: int) -> str:
    return sys._getframe(depth + 1).f_globals.get("__name__", "")


def _in_jax(module: str) -> bool:
    return module.startswith("jax.")


def _operand(lengths: Lengths, x: Any) -> Any:
    """Return a number to compute with, or None for anything else."""
    if is_free(x):
        return x if x.lengths is lengths else None
    if isinstance(x, np.generic | np.ndarray) and x.shape == () and x.dtype.kind in "biuf":
        return x.item()
    return x if isinstance(x, int | float) else None


def _arithmetic(kind: str, *, reflected: bool = False) -> Callable[[FreeLength, Any], Any]:
    def method(self: FreeLength, other: Any) -> Any:
        if (number := _operand(self.lengths, other)) is None:
            return NotImplemented
        return self.lengths.computed(kind, *((number, self) if reflected else (self, number)))

    return method


def _order(kind: str, *, reflected: bool = False) -> Callable[[FreeLength, Any], Any]:
    def method(self: FreeLength, other: Any) -> Any:
        if (number := _operand(self.lengths, other)) is None:
            return NotImplemented
        left, right = (number, self) if reflected else (self, number)
        if (holds := self.lengths.decided(kind, left, right)) is None:
            _refuse(f"whether {left} {kind} {right}")
        self.lengths.assume(*((kind, left, right) if holds else ("<" if kind == "<=" else "<=", right, left)))
        return holds

    return method


def _refuse(what: str) -> NoReturn:
    raise TypeError(f"export leaves a length free, but this code needs to know {what}.")


class FreeLength:
    """Stands for an int, or for a float such as `width / 2`. JAX takes it as a symbolic dimension."""

    __slots__ = ("kind", "lengths", "operands", "text", "values")
    __array_ufunc__ = None  # so that NumPy's scalars leave their arithmetic with it to us
    dimension_as_value: ClassVar[Callable[[FreeLength], Any]]  # see backend/free_lengths.py

    def __init__(self, lengths: Lengths, kind: str, operands: tuple[Any, ...], values: np.ndarray, text: str) -> None:
        self.lengths, self.kind, self.operands, self.values, self.text = lengths, kind, operands, values, text

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for a number in `isinstance`. A real subclass of int could not refuse to give C code a value."""
        return FreeLength if _in_jax(_caller(1)) else float if self.values.dtype.kind == "f" else int

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", reflected=True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", reflected=True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("/"), _arithmetic("/", reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", reflected=True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", reflected=True)
    __lt__, __gt__ = _order("<"), _order("<", reflected=True)
    __le__, __ge__ = _order("<="), _order("<=", reflected=True)
    max = rmax = _arithmetic("max")
    min = rmin = _arithmetic("min")

    def __pow__(self, power: Any) -> Any:
        if type(power) is int and power >= 0:
            return math.prod([self] * power)
        return _arithmetic("**")(self, power)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return 0 - self

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self.max(-self)

    def _whole(self, kind: str) -> Any:
        return self.lengths.computed(kind, self) if self.values.dtype.kind == "f" else self

    def __trunc__(self) -> Any:
        return self._whole("int")

    def __floor__(self) -> Any:
        return self._whole("floor")

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __round__(self) -> Any:
        return self._whole("round")

    def _equals(self, other: Any, caller: str) -> Any:
        if other is self:
            return True
        if (number := _operand(self.lengths, other)) is None:
            return NotImplemented
        equal = self.lengths.decided("==", self, number)
        if equal is None and not _in_jax(caller):
            _refuse(f"whether {self} == {number}")
        # Where an operator finds two lengths unequal it takes its general path. A user's code may do anything.
        is_operator = caller.startswith("sporax.") and ".compiler.flow." not in caller
        if equal or not (is_operator or _in_jax(caller)):
            self.lengths.assume("==" if equal else "!=", self, number)
        return bool(equal)

    def __eq__(self, other: object) -> Any:
        return self._equals(other, _caller(1))

    def __ne__(self, other: object) -> Any:
        equal = self._equals(other, _caller(1))
        return equal if equal is NotImplemented else not equal

    def __bool__(self) -> bool:
        return not self._equals(0, _caller(1))

    def __hash__(self) -> int:
        samples = self.values[:SAMPLES]
        return hash(samples[0].item() if (samples == samples[0]).all() else samples.tobytes())

    def _value(self) -> Any:
        """Return the one value that it has at all the samples, which the file will then ask for."""
        value = self.values[0].item()
        if not self.lengths.decided("==", self, value):
            _refuse(f"the value of {self}")
        self.lengths.assume("==", self, value)
        return value

    def __index__(self) -> int:
        return self._value()

    def __int__(self) -> int:
        return int(self._value())

    def __float__(self) -> float:
        return float(self._value())

    def __deepcopy__(self, memo: Any) -> FreeLength:
        return self

    def __repr__(self) -> str:
        return self.text


def is_free(x: object) -> bool:
    """Tell whether `x` is a FreeLength."""
    return type(x) is FreeLength


def holds_free(x: Any) -> bool:
    """Tell whether there is a FreeLength anywhere in a shape, an index, an operator's key or the like."""
    pending = [freeze(x)] if Lengths.ever_used else []
    for item in pending:
        if type(item) is tuple:
            pending += item
        elif type(item) is ByIdentity:
            if is_free(item.target):
                return True
            pending += [item.target] if type(item.target) is ByIdentity else []
    return False


def uses_free_lengths(node: Node) -> bool:
    """Tell whether a node depends on a free length, and so is no constant even if all its operands are."""
    given = (x.shape if type(x) is Value else x for x in (*node.inputs, *node.outputs))
    return Lengths.ever_used and holds_free([node.op.key, *given])


def larger(a: Any, b: Any) -> Any:
    """`max(a, b)`, which does not have to decide about a free length."""
    return a.max(b) if is_free(a) else b.max(a) if is_free(b) else max(a, b)


def smaller(a: Any, b: Any) -> Any:
    """`min(a, b)`, which does not have to decide about a free length."""
    return a.min(b) if is_free(a) else b.min(a) if is_free(b) else min(a, b)
