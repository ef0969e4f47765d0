"""Reading and writing through square brackets."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import lax

from sporax._src.backend.arrays import NUMPY_LIMIT, is_integral, namespace, on_host
from sporax._src.backend.offsets import Patterned
from sporax._src.backend.writes import PartialWrite, add_at
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    broadcast_shapes,
    describe,
    whole,
)
from sporax._src.core.contents import contents, static
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor, constant, is_tensor, read, wrap
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.lengths import Lengths, holds_free
from sporax._src.core.primitive import Gradient, Tier
from sporax._src.core.promotion import convert
from sporax._src.core.signatures import Signature, broadcasting
from sporax._src.core.state import state
from sporax._src.core.storage import Shared
from sporax._src.core.typing import Index, TensorLike
from sporax._src.core.views import view
from sporax._src.ops.base.assignment import overwrite
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.creation import zeros, zeros_like
from sporax._src.ops.base.faults import require_in_range

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

TENSOR = "tensor"  # in a pattern, the place of the next index tensor
Pattern = tuple[Any, ...]
_BOUNDS = frozenset({int, type(None)})


def _index(pattern: Pattern, arrays: Sequence[Array]) -> tuple[Any, ...]:
    if not arrays:
        return pattern
    remaining = iter(arrays)
    return tuple([next(remaining) if item == TENSOR else item for item in pattern])


@functools.lru_cache(maxsize=256)
def _hollow(shape: Shape) -> np.ndarray:
    """Return an array of any shape that takes no memory."""
    return np.ndarray(shape, bool, b"\0", strides=(0,) * len(shape))


class GetItem(Patterned):
    """Return `x[index]` by NumPy's rules."""

    tier = Tier.EITHER
    reads_part = takes_half = True

    def kernel(self, x: Array, *indices: Array) -> Array:
        part = x[_index(self.pattern, indices)]
        # NumPy's view of a small part would keep the whole alive, and from being written in place.
        return part.copy() if type(part) is np.ndarray and not indices and 2 * part.size < x.size else part

    def in_window(self, starts: Sequence[Array], sizes: Shape, *arrays: Array) -> Array:
        return self.kernel(lax.dynamic_slice(arrays[0], starts, sizes), *arrays[1:])

    def bulk(self, x: Value, *indices: Value) -> int | None:
        if x.size <= NUMPY_LIMIT:
            return None
        at_each = _hollow(x.shape)[_index(self.pattern, [0] * len(indices))]
        return at_each.size * max([index.size for index in indices], default=1)

    def infer(self, x: Value, *indices: Value) -> Value | None:
        if indices or holds_free((x.shape, self.pattern)):
            return None
        return Value(None, _hollow(x.shape)[self.pattern].shape, x.dtype)

    def dimension_signature(self, x: Value, *indices: Value) -> Signature | None:
        picks = broadcasting(*indices)
        rank = len(picks.outputs[0])
        named = sum(item is not None and item is not Ellipsis for item in self.pattern)
        pattern = list(self.pattern) if Ellipsis in self.pattern else [*self.pattern, Ellipsis]
        rest = pattern.index(Ellipsis)
        pattern[rest : rest + 1] = [slice(None)] * (len(x.shape) - named)
        if any(isinstance(item, bool) for item in pattern) or pattern[: len(indices)] != [TENSOR] * len(indices):
            return None
        if indices and any(isinstance(item, int) for item in pattern):
            return None
        source: list[int | None] = []
        out = list(picks.outputs[0])
        for item in pattern:
            axis = len(source)
            is_kept = isinstance(item, slice) and item.indices(x.shape[axis]) == (0, x.shape[axis], 1)
            factor = rank + axis if is_kept else None
            source += [factor] * (item is not None)
            out += [factor] * (item is None or isinstance(item, slice))
        return Signature((tuple(source), *picks.inputs), (tuple(out),), reads_part=True)

    def vjp(self, x: Tensor, *rest: Tensor) -> Patch:
        *indices, _, dout = rest
        return Patch(self.pattern, x.shape, dout, indices)


@dataclass(frozen=True)
class Patch:
    """A gradient that is zero but for a part, which a tape adds to a sum at the cost of that part."""

    pattern: Pattern
    shape: Shape
    part: Tensor
    indices: Sequence[Tensor]

    def whole(self) -> Tensor:
        """Return it as a tensor."""
        return apply(GetItemGrad(self.pattern, self.shape), self.part, *self.indices)

    @property
    def is_small(self) -> bool:
        """Whether the whole would cost far more than the part. XLA fuses a few large parts into one pass."""
        if holds_free((self.shape, self.pattern, self.part.shape)):
            return False
        return 0 < 8 * math.prod(self.part.shape) <= math.prod(self.shape)


@dataclass(eq=False, repr=False)
class GetItemGrad(Patterned):
    """Add `part` at an index into zeros of `shape`."""

    shape: Shape
    tier = Tier.EITHER

    def bulk(self, part: Value, *indices: Value) -> int:
        return math.prod(self.shape)

    def infer(self, part: Value, *indices: Value) -> Value:
        return Value(None, self.shape, part.dtype)

    def kernel(self, part: Array, *indices: Array) -> Array:
        index, whole = _index(self.pattern, indices), namespace(part).zeros(self.shape, part.dtype)
        if on_host(part):
            if indices:
                add_at(whole, part, index)
            else:
                whole[index] = part
            return whole
        if indices or is_integral(part):
            return whole.at[index].add(part)
        return jax.linear_transpose(lambda x: x[index], whole)(part)[0]  # a pad, which is faster than a scatter

    def whole_shape(self, first: Value) -> Shape:
        return self.shape

    def in_window(self, starts: Sequence[Array], sizes: Shape, *arrays: Array) -> Array:
        window = GetItemGrad(self.pattern, sizes).kernel(*arrays)
        return lax.dynamic_update_slice(lax.full(self.shape, 0, window.dtype), window, starts)

    def vjp(self, part: Tensor, *rest: Tensor) -> Tensor:
        *indices, _, dout = rest
        return apply(GetItem(self.pattern), dout, *indices)


class _ItemWrite(Patterned, PartialWrite):
    def index(self, indices: Sequence[Array]) -> Pattern:
        return _index(self.pattern, indices)

    def in_window(self, starts: Sequence[Array], sizes: Shape, *arrays: Array) -> Array:
        x, *others = arrays
        return lax.dynamic_update_slice(x, self.kernel(lax.dynamic_slice(x, starts, sizes), *others), starts)


class AddItem(_ItemWrite):
    """Return `x` with `part` added at an index that holds tensors."""

    adds = True

    def infer(self, x: Value, *_: Value) -> Value:
        return Value(None, x.shape, x.dtype)

    def vjp(self, x: Tensor, part: Tensor, *rest: Tensor) -> tuple[Gradient, ...]:
        *indices, _, dout = rest
        return dout, lambda: apply(GetItem(self.pattern), dout, *indices)


class SetItem(_ItemWrite):
    """Return `x` with `part` at an index."""

    takes_half = True

    def infer(self, x: Value, part: Value, *indices: Value) -> Value | None:
        place = GetItem(self.pattern).infer(x, *indices)
        fits = place is not None and part.shape in ((), place.shape[len(place.shape) - len(part.shape) :])
        return Value(None, x.shape, x.dtype) if fits else None

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        indices, dout = inputs[2:], douts[0]

        def of_part() -> Tensor:
            taken = apply(GetItem(self.pattern), dout, *indices)
            if not any(index.size > 1 for index in indices):
                return taken
            # Where an index repeats, only the write that stayed has a gradient.
            writes = constant(np.arange(taken.size).reshape(taken.shape))
            stayed = apply(self, zeros_like(dout, dtype=dtypes.int64), writes, *indices)
            return masked(taken, apply(GetItem(self.pattern), stayed, *indices) == writes)

        dpart = of_part() if wanted[1] else None  # first, because the other may take the array of `dout`
        return lambda: apply(self, dout, convert(0, dout.dtype), *indices), dpart


def as_index(x: Tensor) -> Tensor:
    """Return narrow integers as int32: JAX wraps a negative index in the index's own type, which must hold a length."""
    return as_tensor(x, dtypes.int32) if x.itemsize < 4 and x.dtype is not dtypes.bool_ else x


def _as_item(item: Any) -> Any:
    """Return one item of an index as None, an Ellipsis, a bool, an int, a slice of ints or a tensor."""
    if item is None or item is Ellipsis or isinstance(item, int):
        return item
    if isinstance(item, slice):
        bounds = [whole(static(bound, "A slice")) for bound in (item.start, item.stop, item.step)]
        bounds = [bound[0] if isinstance(bound, tuple) and len(bound) == 1 else bound for bound in bounds]
        if not all(bound is None or isinstance(bound, int) for bound in bounds):
            raise TypeError(f"A slice of a Tensor needs integer bounds, but got {item}.")
        if bounds[2] == 0:
            raise ValueError("A slice of a Tensor needs a step other than zero.")
        return slice(*bounds)
    if isinstance(item, np.integer | np.bool_):
        return item.item()
    if isinstance(item, list | tuple | range | np.ndarray):
        item = as_tensor(item, None if len(item) else dtypes.int64) if getattr(item, "ndim", 1) else as_tensor(item)
    if is_tensor(item) and item.dtype.kind in "biu":
        return as_index(item)
    raise IndexError(
        f"A Tensor's index holds ints, slices, None, '...', or integer or bool Tensors, but got {describe(item)}."
    )


def _is_mask(item: object) -> bool:
    return is_tensor(item) and item.dtype is dtypes.bool_


def _items(index: Any) -> Sequence[Any]:
    """Return the items of an index. A list with a slice, None, '...' or a mask in it stands for a tuple."""
    if type(index) is list and any(
        item is None or item is Ellipsis or isinstance(item, slice) or (_is_mask(item) and item.ndim) for item in index
    ):
        return index
    return index if isinstance(index, tuple) else (index,)


def _axes_taken(item: Any) -> int:
    return item.ndim if _is_mask(item) else 0 if item is None or item is Ellipsis or isinstance(item, bool) else 1


def _require_mask_fits(mask: Tensor, shape: Shape, axis: int) -> None:
    if mask.shape != shape[axis : axis + mask.ndim]:
        raise IndexError(f"A mask needs the lengths of {shape} from axis {axis} on, but got shape {mask.shape}.")


def _require_common_shape(shapes: list[Shape]) -> None:
    try:
        broadcast_shapes("An index", *shapes)
    except ValueError:
        raise IndexError(f"The Tensors in an index need shapes that broadcast together, but got {shapes}.") from None


def _is_basic(items: tuple[Any, ...], shape: Shape) -> bool:
    """Tell quickly whether an index is of the commonest kind, and valid: ints, slices of ints, None and '...'."""
    for item in items:
        if type(item) is slice:
            if type(item.start) not in _BOUNDS or type(item.stop) not in _BOUNDS or item.step is not None:
                return False
        elif type(item) not in _BOUNDS and item is not Ellipsis:
            return False
    try:
        return not Lengths.ever_used and _hollow(shape)[items] is not None
    except IndexError:
        return False


def _parse(index: Any, shape: Shape) -> tuple[Pattern, list[Tensor]]:
    """Check an index against a shape, and part what is fixed in it from its tensors."""
    if _is_basic(plain := index if type(index) is tuple else (index,), shape):
        return plain, []
    items = [_as_item(item) for item in _items(index)]
    spare = len(shape) - sum(map(_axes_taken, items))
    if spare < 0 or sum(item is Ellipsis for item in items) > 1:
        raise IndexError(f"Too many indices for a Tensor of shape {shape}.")
    pattern: list[Any] = []
    tensors: list[Tensor] = []
    axis = 0
    for item in items:
        if _is_mask(item):
            _require_mask_fits(item, shape, axis)
            mask = contents(item, "Indexing by a mask")
            tensors += map(constant, mask.nonzero() if mask.ndim else ())
            pattern += [TENSOR] * mask.ndim or [bool(mask)]
        elif is_tensor(item):
            error = IndexError if item.__is_number__ else RuntimeError
            require_in_range("Gather", "index", item, -shape[axis], shape[axis], error=error)
            tensors.append(item)
            pattern.append(TENSOR)
        elif type(item) is int and not -shape[axis] <= item < shape[axis]:
            raise IndexError(f"Index {item} is out of range for axis {axis} of a Tensor of shape {shape}.")
        else:
            pattern.append(item)
        axis += spare if item is Ellipsis else _axes_taken(item)
    if tensors and len(pattern) > 1:
        _require_common_shape([x.shape for x in tensors] + [(0,) for item in pattern if item is False])
    return tuple(pattern), tensors


class Indexed(NamedTuple):
    """The step to a view at an index that names no element twice."""

    pattern: Pattern
    tensors: Sequence[Tensor] = ()

    @property
    def reads_part(self) -> bool:
        """As for `GetItem`."""
        return True

    def take(self, whole: Tensor) -> Tensor:
        return apply(GetItem(self.pattern), whole, *self.tensors)

    def put(self, whole: Tensor, part: Tensor) -> Tensor:
        return apply(SetItem(self.pattern), whole, part, *self.tensors)


def getitem(x: Tensor, index: Index) -> Tensor:
    """Return `x[index]`. It is a view unless the index holds a mask, or a tensor with an axis."""
    pattern, tensors = _parse(index, x.shape)
    part = apply(GetItem(pattern), x, *tensors)
    if not tensors:
        return view(x, Indexed(pattern), part)
    if any(tensor.shape for tensor in tensors):
        return part
    return view(x, Indexed(pattern, [wrap(read(tensor)) for tensor in tensors]), part)


def spread(part: Any, index: Any, like: Tensor) -> Tensor:
    """Return zeros like `like` with `part` added at an index, once for each time that a place is named."""
    pattern, tensors = _parse(index, like.shape)
    part = as_tensor(part, like.dtype).broadcast_to(apply(GetItem(pattern), like, *tensors).shape)
    return apply(GetItemGrad(pattern, like.shape), part, *tensors)


def _masked_region(index: Any, shape: Shape) -> Tensor | None:
    """Return where an index of one mask, and otherwise only ints, slices and '...', points. For any other, None."""
    items = _items(index)
    special = [place for place, item in enumerate(items) if type(item) not in (int, slice, type(...))]
    if len(special) != 1 or not _is_mask(mask := items[special[0]]):
        return None
    before, after = items[: special[0]], items[special[0] + 1 :]
    pattern, _ = _parse((*before, *[slice(None)] * mask.ndim, *after), shape)
    axis = len(shape) - len(after) - mask.ndim if ... in before else len(before)
    _require_mask_fits(mask, shape, axis)
    region = mask.reshape(mask.shape + (1,) * (len(shape) - axis - mask.ndim))
    if len(items) == 1:
        return region
    return region & apply(SetItem(pattern), zeros(shape, dtypes.bool_), as_tensor(True))


def _open_buffer(x: Tensor) -> np.ndarray | None:
    """Return the NumPy array that `x` shares, if writing to that is all there is to do."""
    storage = x.__storage__
    if type(storage) is not Shared or x.__is_parameter__ or state.tapes or state.aliases is not None:
        return None
    return storage.buffer if storage.buffer is not None and storage.buffer.flags.writeable else None


def setitem(x: Tensor, index: Index, value: TensorLike) -> None:
    """Do `x[index] = value`."""
    x = x if x.__master__ is None else x.__master__
    value = as_tensor(value, x.dtype)
    region = _masked_region(index, x.shape) if value.size == 1 else None
    if region is not None:  # needs no count of the mask, so it can be compiled
        updated = select(region, value.reshape(()), x)
    else:
        pattern, tensors = _parse(index, x.shape)
        while value.ndim > 1 and value.shape[0] == 1:
            value = value.reshape(value.shape[1:])
        part = value.reshape(()) if value.size == 1 else value
        if (buffer := _open_buffer(x)) is not None:
            buffer[_index(pattern, [contents(item, "An index") for item in tensors])] = contents(part, "A write")
            return
        updated = apply(SetItem(pattern), x, part, *tensors)
    overwrite(x, updated, "subscript")
