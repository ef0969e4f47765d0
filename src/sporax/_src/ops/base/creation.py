"""Tensors made from nothing, or from the shape of another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np
from jax import lax

from sporax._src.backend.arrays import namespace
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    FLOAT,
    as_ints,
    require_int,
    require_kind,
    require_tensor,
    require_type,
)
from sporax._src.core.contents import static
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor, constant
from sporax._src.core.ir import Array
from sporax._src.core.lengths import FreeLength, is_free
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.typing import DTypeLike, ShapeLike, TensorOrNumber
from sporax._src.ops.base.python_values import require_scalar
from sporax._src.ops.base.shape import broadcast_to

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Fill", "FillV2", "Zeros", "Ones", "ZerosLike", "OnesLike", "Eps", "Eye", "fill", "full", "zeros", "ones",
    "full_like", "zeros_like", "ones_like", "eye", "Fills", "eps",
]  # fmt: skip


def _filled(who: object, shape: ShapeLike, value: TensorOrNumber, dtype: DTypeLike | None) -> Tensor:
    value = as_tensor(require_scalar(who, "value", value), None if dtype is None else dtypes.as_dtype(dtype))
    return broadcast_to(value, as_ints(who, "shape", shape, at_least=0))


class Fill(Primitive):
    """Return a tensor with one value everywhere. The call gives the type first: `(dtype, shape, value)`.

    Example:
        >>> ops.Fill()(ms.float32, (2, 2), 7).tolist()
        [[7.0, 7.0], [7.0, 7.0]]
    """

    def __call__(self, dtype: DTypeLike, dims: ShapeLike, x: TensorOrNumber) -> Tensor:
        return _filled(self, dims, x, dtype)


class FillV2(Primitive):
    """Return a tensor of a shape with `value` everywhere."""

    def __call__(self, shape: ShapeLike, value: Tensor) -> Tensor:
        return _filled(self, shape, value, None)


class Zeros(Primitive):
    """Return zeros of a shape, float32 unless another type is given.

    The shape is one argument, an int or a tuple; the second is the type.

    Example:
        >>> ops.Zeros()((2, 3), ms.int32).tolist()
        [[0, 0, 0], [0, 0, 0]]
    """

    def __call__(self, size: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
        return _filled(self, size, 0, dtype or dtypes.float32)


class Ones(Primitive):
    """Return ones, float32 unless another type is given.

    Example:
        >>> ops.Ones()((1, 2), ms.int32).tolist()
        [[1, 1]]
    """

    def __call__(self, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
        return _filled(self, shape, 1, dtype or dtypes.float32)


class ZerosLike(Primitive):
    """Return zeros of the shape and type of `x`. For another type, use `zeros_like`.

    Example:
        >>> ops.ZerosLike()(Tensor([[1.5, 2.5]])).tolist()
        [[0.0, 0.0]]
    """

    def __call__(self, x: Tensor) -> Tensor:
        return zeros(require_tensor(self, "x", x).shape, x.dtype)


class OnesLike(Primitive):
    """Return ones of the shape and type of `x`. For another type, use `ones_like`.

    Example:
        >>> ops.OnesLike()(Tensor([[5, 6]])).tolist()
        [[1, 1]]
    """

    def __call__(self, x: Tensor) -> Tensor:
        return ones(require_tensor(self, "x", x).shape, x.dtype)


class Eps(Primitive):
    """Return, in the shape and type of `x`, the gap between 1 and the next number of that type."""

    def __call__(self, x: Tensor) -> Tensor:
        require_kind(self, "x", require_tensor(self, "x", x).dtype, FLOAT)
        return _filled(self, x.shape, float(ml_dtypes.finfo(x.dtype.numpy).eps), x.dtype)


class Eye(Primitive):
    """Return an `n` by `m` matrix with ones on its diagonal."""

    tier = Tier.EITHER
    differentiable = False

    def __call__(self, n: int, m: int, dtype: DTypeLike) -> Tensor:
        n, m = (require_int(self, name, static(x, "Eye"), at_least=0) for name, x in (("n", n), ("m", m)))
        return apply(self, as_tensor(0, dtypes.as_dtype(dtype)), n, m)

    def kernel(self, like: Array, n: int, m: int) -> Array:
        return namespace(like).eye(n, m, dtype=like.dtype)


def fill(type: DTypeLike, shape: ShapeLike, value: TensorOrNumber) -> Tensor:
    """Return a tensor of a type and a shape with `value` everywhere."""
    return Fill()(type, shape, value)


def full(size: ShapeLike, fill_value: TensorOrNumber, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return a tensor with `fill_value` everywhere, of that value's type unless another is given."""
    return _filled("full", size, fill_value, dtype)


def zeros(size: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return zeros, float32 unless another type is given."""
    return Zeros()(size, dtype)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return ones, float32 unless another type is given."""
    return Ones()(shape, dtype)


def full_like(input: Tensor, fill_value: TensorOrNumber, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return `fill_value` in the shape and type of `input`."""
    return _filled("full_like", require_tensor("full_like", "input", input).shape, fill_value, dtype or input.dtype)


def _like(who: str, x: Any, value: int, dtype: DTypeLike | None) -> Any:
    # These were once composite functions, which also took numbers and sequences.
    if isinstance(x, tuple | list):
        return type(x)(_like(who, item, value, dtype) for item in x)
    if isinstance(x, int | float):
        return type(x)(value)
    return _filled(who, require_tensor(who, "input", x).shape, value, dtype or x.dtype)


def zeros_like(input: Tensor, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return zeros of the shape and type of `input`."""
    return _like("zeros_like", input, 0, dtype)


def ones_like(input: Tensor, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return ones of the shape and type of `input`."""
    return _like("ones_like", input, 1, dtype)


def eye(n: int, m: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return a matrix with ones on its diagonal, square and float32 by default."""
    return Eye()(n, n if m is None else m, dtype or dtypes.float32)


def is_device_name(name: object) -> bool:
    """Tell whether `name` is a string such as "CPU" or "Ascend:0"."""
    return isinstance(name, str) and name.lower().partition(":")[0] in ("cpu", "gpu", "ascend", "npu", "meta")


def require_device(who: str, device: str | None) -> None:
    """Check the name of a device. It changes nothing: values move by themselves to where an operator needs them."""
    if device is not None and not is_device_name(require_type(who, "device", device, str)):
        raise ValueError(f"{who} needs a device to be CPU, GPU or Ascend, but got {device!r}.")


def positions(length: int, axis: int = 0, rank: int = 1) -> Tensor:
    """Return 0 to `length - 1` along one axis of a tensor whose other axes have length one."""
    shape = (1,) * axis + (length,) + (1,) * (rank - axis - 1)
    return apply(_Positions(), shape, axis) if is_free(length) else constant(np.arange(length).reshape(shape))


class _Positions(Primitive):
    differentiable = False

    def kernel(self, shape: tuple[int, ...], axis: int) -> Array:
        return lax.broadcasted_iota(np.int64, shape, axis)


class LengthValue(Primitive):
    """Return a length that an export leaves free as a 0-d tensor."""

    differentiable = False

    def kernel(self, length: FreeLength) -> Array:
        return length.dimension_as_value().astype(length.values.dtype)


def of_free_lengths(data: Any, dtype: dtypes.DType | None) -> Any:
    """Return a number or nested lists with a tensor in place of each free length."""
    if isinstance(data, list | tuple):
        return [of_free_lengths(item, dtype) for item in data]
    if not is_free(data):
        return data
    return as_tensor(apply(LengthValue(), data), dtype or (dtypes.float32 if isinstance(data, float) else None))


class Fills(Primitive):
    """Return `value` everywhere, in the shape and type of `x`."""

    def __call__(self, x: Tensor, value: TensorOrNumber) -> Tensor:
        return _filled(self, require_tensor(self, "x", x).shape, value, x.dtype)


def eps(x: Tensor) -> Tensor:
    """Return, in the shape and type of `x`, the gap between 1 and the next number of that type."""
    return Eps()(x)
