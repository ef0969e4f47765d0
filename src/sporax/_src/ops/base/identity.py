"""Operators that leave the numbers as they are, or only change their type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import jax
import numpy as np

from sporax._src.backend.arrays import is_integral
from sporax._src.core import dtypes, tree
from sporax._src.core.checks import T, require_tensor, require_type
from sporax._src.core.dispatch import apply
from sporax._src.core.dtypes import DType
from sporax._src.core.handle import as_tensor, is_tensor
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature, broadcasting
from sporax._src.core.typing import DTypeLike, Nest, TensorLike
from sporax._src.core.views import Whole, view

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Identity", "MoveTo", "StopGradient", "Depend", "Cast", "identity", "stop_gradient", "depend", "cast", "IdentityN",
    "deepcopy",
]  # fmt: skip


class Identity(Primitive):
    """Return the same value as a new tensor."""

    tier = Tier.RENAME
    elementwise = True

    @overload
    def __call__(self, input_x: Tensor) -> Tensor: ...
    @overload
    def __call__(self, input_x: T) -> T: ...
    def __call__(self, input_x: Nest) -> Nest:
        return apply(self, input_x) if is_tensor(input_x) else input_x

    def kernel(self, x: Array) -> Array:
        return x

    def infer(self, x: Value) -> Value:
        return Value(None, x.shape, x.dtype)

    def dimension_signature(self, x: Value) -> Signature:
        return broadcasting(x, is_view=True)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout


class MoveTo(Primitive):
    """Return the same value. MindSpore would keep it in the memory of "CPU" or "Ascend"; here XLA places it."""

    def __call__(self, input: Tensor, to: str = "CPU", blocking: bool = True) -> Tensor:
        return identity(input)


class StopGradient(Identity):
    """Return the same values, through which no gradient flows."""

    differentiable = False

    @overload
    def __call__(self, x: Tensor) -> Tensor: ...
    @overload
    def __call__(self, x: T) -> T: ...
    def __call__(self, x: Nest) -> Nest:
        return tree.map_tensors(lambda tensor: view(tensor, _Detached(), apply(self, tensor)), x)


class Replace(Primitive):
    """Return `new` as the next value of a variable.

    In MindSpore a variable's gradient is the sum over all its reads, and none flows into what was assigned.
    """

    tier = Tier.RENAME

    def kernel(self, old: Array, new: Array) -> Array:
        return new

    def infer(self, old: Value, new: Value) -> Value:
        return Value(None, new.shape, new.dtype)

    def dimension_signature(self, old: Value, new: Value) -> Signature:
        return broadcasting(old, new, is_view=True)

    def vjp(self, old: Tensor, new: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout


class _Same(Whole):
    def take(self, whole: Tensor) -> Tensor:
        return identity(whole)

    def put(self, whole: Tensor, part: Tensor) -> Tensor:
        return part


class _Detached(Whole):
    def take(self, whole: Tensor) -> Tensor:
        return apply(StopGradient(), whole)

    def put(self, whole: Tensor, part: Tensor) -> Tensor:
        return apply(Replace(), whole, part)


class Depend(Primitive):
    """Return `value`. Effects happen in program order here, so nothing has to be tied to `expr`."""

    def __call__(self, value: T, expr: object) -> T:
        return value


class AfterAll(Primitive):
    """Return the inputs, each as if it depended on all: XLA must not start early on them, nor reuse earlier work."""

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        return jax.lax.optimization_barrier(arrays)

    def vjp(self, *arguments: Any) -> tuple[Tensor, ...]:
        return arguments[-1]


class Cast(Primitive):
    """Convert a tensor or a number to the type given in the call; see `cast`.

    Example:
        >>> ops.Cast()(Tensor([1, 2]), ms.float16).dtype
        mindspore.float16
    """

    tier = Tier.EITHER
    elementwise = takes_half = True

    def __call__(self, input_x: TensorLike, dtype: DTypeLike) -> Tensor:
        dtype = dtypes.as_dtype(dtype)
        if not is_tensor(input_x):
            return as_tensor(input_x, dtype)
        if input_x.dtype is dtype:
            return view(input_x, _Same(), identity(input_x))
        return apply(self, input_x, dtype)

    def suits_numpy(self, x: Array, dtype: DType) -> bool:
        if is_integral(x) or dtype.kind not in "iu":
            return True
        limits = np.iinfo(dtype.numpy)  # the two disagree on floats that do not fit
        return x.dtype.kind == "f" and limits.min <= float(x.min(initial=0)) and float(x.max(initial=0)) < limits.max

    def kernel(self, x: Array, dtype: DType) -> Array:
        return (x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x).astype(dtype.numpy)

    def vjp(self, x: Tensor, dtype: DType, out: Tensor, dout: Tensor) -> Tensor:
        return dout


@overload
def identity() -> Identity: ...
@overload
def identity(input: Tensor) -> Tensor: ...
@overload
def identity(input: T) -> T: ...
def identity(input: Any = ...) -> Any:
    """Return the same value as a new tensor. Without one, return the operator, whose class once had this name."""
    return Identity() if input is ... else Identity()(input)


@overload
def stop_gradient(value: Tensor) -> Tensor: ...
@overload
def stop_gradient(value: T) -> T: ...
def stop_gradient(value: Nest) -> Nest:
    """Return a tensor, or a nest of them, through which no gradient flows, like PyTorch's `detach`.

    Example:
        >>> ms.grad(lambda x: x * ops.stop_gradient(x))(Tensor(3.0)).item()
        3.0
    """
    return StopGradient()(value)


def depend(value: T, expr: object) -> T:
    """Return `value`.

    MindSpore programs write this to have `expr`, often an optimizer's step, run before `value` is used. Here effects
    always happen in program order, so new code does not need it.

    Example:
        >>> steps = Parameter(Tensor(0))
        >>> loss = ops.depend(Tensor(0.5), ops.assign_add(steps, 1))
        >>> loss.item(), steps.item()
        (0.5, 1)
    """
    return Depend()(value, expr)


def cast(input: TensorLike, dtype: DTypeLike) -> Tensor:
    """Convert a tensor or a number to a type.

    Floats become integers by rounding toward zero, and complex numbers become real by losing their imaginary part.
    A tensor that already has the type is not copied.

    Args:
        dtype: A type such as `float32`, NumPy's or Python's type, or its name.

    Example:
        >>> ops.cast(Tensor([1.9, -1.9]), ms.int32).tolist()
        [1, -1]
    """
    return Cast()(input, dtype)


def converted(x: Tensor, dtype: DType | None) -> Tensor:
    """Return a new tensor that is no view of `x`, of its type unless another is given."""
    return identity(x) if dtype is None or dtype is x.dtype else cast(x, dtype)


class IdentityN(Primitive):
    """Return each of several values as a new tensor."""

    def __call__(self, x: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(map(deepcopy, require_type(self, "x", x, tuple, list)))


def deepcopy(input_x: Tensor) -> Tensor:
    """Return the same value as a new tensor."""
    return Identity()(require_tensor("deepcopy", "input_x", input_x))
