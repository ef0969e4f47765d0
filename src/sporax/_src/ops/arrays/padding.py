"""Adding a border to a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.core.checks import (
    as_ints,
    name_of,
    require_choice,
    require_int,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.contents import static
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.promotion import convert
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.typing import TensorOrNumber
from sporax._src.ops.base.indexing import GetItem, spread
from sporax._src.ops.base.python_values import require_scalar

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["Pad", "MirrorPad", "PadV3", "Padding", "pad", "padding", "mirror_pad"]

Widths = tuple[tuple[int, int], ...]  # before and after, for each axis
_NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "edge": "edge",
    "replicate": "edge",
    "circular": "wrap",
}


def as_widths(who: object, name: str, pairs: Any, count: int) -> Widths:
    """Return `count` pairs of widths, given as nested sequences or as a tensor."""
    pairs = require_type(who, name, static(pairs, f"'{name}' of {name_of(who)}"), tuple)
    if len(pairs) != count or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"{name_of(who)} needs '{name}' to be {count} pairs of ints, but got {pairs}.")
    return tuple([(require_int(who, name, a, at_least=0), require_int(who, name, b, at_least=0)) for a, b in pairs])


class Border(Primitive):
    """Surround a tensor with a number."""

    tier = Tier.EITHER

    def kernel(self, x: Array, value: Array, widths: Widths) -> Array:
        return namespace(x).pad(x, widths, constant_values=value) if widths else x

    def dimension_signature(self, x: Value, value: Value, widths: Widths) -> Signature:
        others = dims(len(x.shape), tuple([axis for axis, edges in enumerate(widths) if any(edges)]))
        return Signature((others, ()), (others,))

    def vjp(self, x: Tensor, value: Tensor, widths: Widths, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        inner = _cropped(dout, widths)
        return inner, lambda: dout.sum() - inner.sum()


class Extend(Primitive):
    """Surround a tensor with its own elements, by one of NumPy's modes."""

    tier = Tier.EITHER
    takes_half = True

    def kernel(self, x: Array, widths: Widths, mode: str) -> Array:
        return namespace(x).pad(x, widths, mode)

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        x, widths, mode = inputs
        if x.dtype.kind in "fc":
            return NotImplemented  # JAX's gradient needs no scatter, but it gives integers none
        sources = [np.pad(np.arange(length), pair, mode) for length, pair in zip(x.shape, widths, strict=True)]
        return (spread(douts[0], np.ix_(*sources), x),)


def _cropped(x: Tensor, widths: Widths) -> Tensor:
    return apply(GetItem(tuple([slice(a, n - b) for (a, b), n in zip(widths, x.shape, strict=True)])), x)


def padded(
    who: object, x: Tensor, widths: Sequence[Sequence[int]], mode: str = "constant", value: object = None
) -> Tensor:
    """Pad the last axes by a pair of widths each. A negative width crops."""
    mode = _NUMPY_MODES[require_choice(who, "mode", mode, _NUMPY_MODES)]
    require_rank(who, "input_x", require_tensor(who, "input_x", x).shape, at_least=len(widths))
    widths = [(0, 0)] * (x.ndim - len(widths)) + [tuple(pair) for pair in widths]
    for (before, after), length in zip(widths, x.shape, strict=True):
        widest = {"reflect": max(length - 1, 0), "symmetric": length, "wrap": length}.get(mode, math.inf)
        if max(before, after) > widest or min(before, after, before + after) < -length:
            raise ValueError(f"{name_of(who)} cannot {mode}-pad an axis of length {length} by {before} and {after}.")
    added = tuple([(max(before, 0), max(after, 0)) for before, after in widths])
    if mode == "constant":
        x = apply(Border(), x, convert(require_scalar(who, "value", 0 if value is None else value), x.dtype), added)
    elif value is not None and static(value, name_of(who)) != 0:
        raise ValueError(f"{name_of(who)} takes a 'value' only in the mode 'constant', but got {value}.")
    else:
        x = apply(Extend(), x, added, mode)
    removed = tuple([(max(-before, 0), max(-after, 0)) for before, after in widths])
    return _cropped(x, removed) if any(map(any, removed)) else x


@dataclass(eq=False, repr=False)
class Pad(Primitive):
    """Add zeros before and after each axis."""

    paddings: Sequence[Sequence[int]]

    def __post_init__(self) -> None:
        as_widths(self, "paddings", self.paddings, len(require_type(self, "paddings", self.paddings, tuple, list)))

    def __call__(self, input_x: Tensor) -> Tensor:
        rank = require_tensor(self, "input_x", input_x).ndim
        return padded(self, input_x, as_widths(self, "paddings", self.paddings, rank))


@dataclass(eq=False, repr=False)
class MirrorPad(Primitive):
    """Add a mirror image before and after each axis. "SYMMETRIC" repeats the edge, and "REFLECT" does not."""

    mode: str = "REFLECT"

    def __post_init__(self) -> None:
        require_choice(self, "mode", self.mode, ("REFLECT", "SYMMETRIC"))

    def __call__(self, input_x: Tensor, paddings: Sequence[Sequence[int]] | Tensor) -> Tensor:
        rank = require_tensor(self, "input_x", input_x).ndim
        return padded(self, input_x, as_widths(self, "paddings", paddings, rank), self.mode.lower())


@dataclass(eq=False, repr=False)
class PadV3(Primitive):
    """Pad from the last axis backward: by a pair for each axis or, if not contiguous, all starts and then all ends."""

    mode: str = "constant"
    paddings_contiguous: bool = True

    def __call__(
        self, x: Tensor, paddings: Sequence[int] | Tensor, constant_value: TensorOrNumber | None = None
    ) -> Tensor:
        flat = as_ints(self, "paddings", paddings)
        half, odd = divmod(len(flat), 2)
        if odd:
            raise ValueError(f"PadV3 needs two widths for each axis to pad, but got {flat}.")
        starts, ends = (flat[::2], flat[1::2]) if self.paddings_contiguous else (flat[:half], flat[half:])
        return padded(self, x, list(zip(starts, ends, strict=True))[::-1], self.mode, constant_value)


@dataclass(eq=False, repr=False)
class Padding(Primitive):
    """Lengthen a last axis of length one to `pad_dim_size` with zeros."""

    pad_dim_size: int = 8

    def __call__(self, x: Tensor) -> Tensor:
        if require_tensor(self, "x", x).shape[-1:] != (1,):
            raise ValueError(f"Padding needs a last axis of length 1, but got shape {x.shape}.")
        return padded(self, x, [(0, require_int(self, "pad_dim_size", self.pad_dim_size, at_least=1) - 1)])


def pad(
    input_x: Tensor,
    padding: Sequence[int] | Tensor | None = None,
    mode: str = "constant",
    value: TensorOrNumber | None = None,
    *,
    paddings: Sequence[Sequence[int]] | None = None,
) -> Tensor:
    """Pad by a flat list of widths that starts at the last axis: "constant", "reflect", "replicate" or "circular".

    A pair for each axis from the first on, as before MindSpore 2.0, works too.
    """
    widths = static(paddings if padding is None else padding, "'padding' of pad")
    if isinstance(widths, tuple) and widths and isinstance(widths[0], tuple):
        rank = require_tensor("pad", "input_x", input_x).ndim
        return padded("pad", input_x, as_widths("pad", "padding", widths, rank), mode, value)
    return PadV3(mode)(input_x, widths, value)


def padding(x: Tensor, pad_dim_size: int = 8) -> Tensor:
    """Lengthen a last axis of length one with zeros."""
    return Padding(pad_dim_size)(x)


def mirror_pad(input_x: Tensor, paddings: Sequence[Sequence[int]] | Tensor, mode: str) -> Tensor:
    """Add a mirror image before and after each axis; see `MirrorPad`."""
    return MirrorPad(mode)(input_x, paddings)
