"""Conversions, copies and writes of a whole tensor as methods."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sporax._src.core import dtypes
from sporax._src.core.checks import require_tensor, require_type
from sporax._src.core.contents import own_storage
from sporax._src.core.dtypes import DType
from sporax._src.core.errors import Uncapturable
from sporax._src.core.handle import as_tensor, is_tensor, read, write
from sporax._src.core.state import state
from sporax._src.core.typing import DTypeLike, ShapeLike, TensorLike, TensorOrNumber
from sporax._src.core.views import rebind
from sporax._src.ops.base import creation, identity, introspection
from sporax._src.ops.base.assignment import assign, overwrite
from sporax._src.ops.base.shape import broadcast_to, unpacked
from sporax._src.ops.base.tensor_hooks import Hook, hooks_of, register_hook

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor


def _cast_to(dtype: dtypes.DType) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        """Convert to the element type of this name."""
        return identity.cast(self, dtype)

    return method


def replace(x: Tensor, contents: Tensor) -> None:
    """Make `x` hold `contents`, of any shape and type. What shared its elements keeps the old ones."""
    if state.scope is None:
        rebind(x, own_storage(contents) if x.__is_parameter__ else read(identity.identity(contents)))
    elif contents.shape == x.shape and contents.dtype is x.dtype:
        (assign if x.__is_parameter__ else write)(x, identity.identity(contents))
    else:
        raise Uncapturable("a tensor is given another shape or type in place")


def _to(
    x: Tensor, device: str | None = None, dtype: DTypeLike | None = None, non_blocking: bool = False, copy: bool = False
) -> Tensor:
    creation.require_device("to", device)
    require_type("to", "non_blocking", non_blocking, bool)
    if require_type("to", "copy", copy, bool):
        return identity.converted(x, None if dtype is None else dtypes.as_dtype(dtype))
    return x if dtype is None else identity.cast(x, dtype)


def _to_like(x: Tensor, other: Tensor, non_blocking: bool = False, copy: bool = False) -> Tensor:
    return _to(x, None, other.dtype, non_blocking, copy)


def _new(like: Tensor, value: int, lengths: tuple[Any, ...], size: ShapeLike | None, dtype: DTypeLike | None) -> Tensor:
    if len(lengths) == 2 and (lengths[1] is None or isinstance(lengths[1], dtypes.Type)):
        size, dtype = lengths
    return creation.full(unpacked(lengths) if size is None else size, value, dtype=dtype or like.dtype)


class ConversionMethods:
    """See `Tensor`."""

    is_floating_point = introspection.is_floating_point
    is_complex = introspection.is_complex
    register_hook = register_hook

    def hooks(self: Tensor) -> list[Hook]:
        """Return the hooks that were registered outside any gradient computation."""
        return list(hooks_of(self))

    def requires_grad_(self: Tensor, requires_grad: builtins.bool = True) -> Tensor:
        """Return the tensor. Which tensors get gradients is for `grad` to say; but see `Parameter.requires_grad`."""
        require_type("requires_grad_", "requires_grad", requires_grad, builtins.bool)
        return self

    def set_const_arg(self: Tensor, const_arg: builtins.bool = True) -> Tensor:
        """Set `const_arg`."""
        self.const_arg = require_type("set_const_arg", "const_arg", const_arg, builtins.bool)
        return self

    def astype(self: Tensor, dtype: DTypeLike, copy: builtins.bool = True) -> Tensor:
        """Convert to a type. Floats become integers by rounding toward zero.

        Args:
            dtype: A type such as `float32`, NumPy's or Python's type, or its name.
            copy: Changes nothing. Unlike in NumPy, a tensor that already has the type is not copied, so in eager mode
                a write to the result changes this tensor too. `copy()` parts them.

        Example:
            >>> Tensor([1.9, -1.9]).astype(ms.int32).tolist(), Tensor([1]).astype("float16").dtype
            ([1, -1], mindspore.float16)
        """
        return identity.cast(self, dtype)

    def to(self: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        """Convert to a type, for `(dtype)`, `(device, dtype=None)` or `(other)`; `non_blocking` and `copy` may follow.

        A device changes nothing. Unless the type changes or `copy` is set, the result shares this tensor's elements.

        Example:
            >>> Tensor([1.5]).to("CPU", ms.float16, non_blocking=True).dtype
            mindspore.float16
        """
        first = arguments[0] if arguments else keywords.get("other")
        if isinstance(first, dtypes.DType) and len(arguments) + len(keywords) == 1:
            return identity.cast(self, first)
        if is_tensor(first):
            return _to_like(self, *arguments, **keywords)
        if arguments and (first is None or creation.is_device_name(first)):
            return _to(self, *arguments, **keywords)
        return _to(self, keywords.pop("device", None), *arguments, **keywords)

    def type(self: Tensor, dtype: DTypeLike | None = None) -> Tensor | str:
        """Convert to a type, or without one, return the name of the present type."""
        return str(self.dtype) if dtype is None else identity.cast(self, dtype)

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        """Convert to the type of another tensor."""
        return identity.cast(self, require_tensor("type_as", "other", other).dtype)

    def is_signed(self: Tensor) -> builtins.bool:
        """Tell whether the element type has negative numbers."""
        return self.dtype.kind in "ifc"

    def copy(self: Tensor) -> Tensor:
        """Return a tensor with the same values, which writes to this one leave alone. Gradients flow through it.

        Example:
            >>> x = Tensor([1, 2])
            >>> kept = x.copy()
            >>> x[0] = 7
            >>> kept.tolist()
            [1, 2]
        """
        return identity.identity(self)

    clone = value = copy

    @property
    def data(self: Tensor) -> Tensor:
        """A view of the whole tensor, through which no gradient flows. Setting it does `assign_value`."""
        return identity.stop_gradient(self)

    @data.setter
    def data(self: Tensor, value: Tensor) -> None:
        self.assign_value(value)

    def new_zeros(
        self: Tensor, *lengths: ShapeLike | DType, size: ShapeLike | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Return zeros of this tensor's type, or of `dtype`."""
        return _new(self, 0, lengths, size, dtype)

    def new_ones(
        self: Tensor, *lengths: ShapeLike | DType, size: ShapeLike | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Return ones of this tensor's type, or of `dtype`."""
        return _new(self, 1, lengths, size, dtype)

    def new_empty(
        self: Tensor,
        *lengths: ShapeLike | DType,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        device: str | None = None,
    ) -> Tensor:
        """Return a tensor that is to be written before it is read. Here it holds zeros."""
        creation.require_device("new_empty", device)
        return _new(self, 0, lengths, size, dtype)

    def new_full(
        self: Tensor, size: ShapeLike, fill_value: TensorOrNumber, *, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Return `fill_value` everywhere, in this tensor's type."""
        return creation.full(size, fill_value, dtype=dtype or self.dtype)

    def fill(self: Tensor, value: TensorOrNumber) -> Tensor:
        """Return a new tensor like this one with `value` everywhere."""
        return creation.full_like(self, value)

    fills = fill

    def assign_value(self: Tensor, value: TensorLike) -> Tensor:
        """Take on the elements, the shape and the type of another tensor."""
        replace(self, as_tensor(value))
        return self

    assign_value_cpp = assign_value

    def set_dtype(self: Tensor, dtype: DTypeLike) -> dtypes.DType:
        """Convert the tensor itself to another type."""
        replace(self, as_tensor(self, dtypes.as_dtype(dtype)))
        return self.dtype

    def copy_(self: Tensor, src: TensorLike, non_blocking: builtins.bool = False) -> Tensor:
        """Write `src` into this tensor, which keeps its shape and type."""
        return overwrite(self, broadcast_to(as_tensor(src, self.dtype), self.shape))

    def fill_(self: Tensor, value: TensorOrNumber) -> Tensor:
        """Write `value` everywhere."""
        return overwrite(self, self.fill(value))

    def zero_(self: Tensor) -> Tensor:
        """Write zeros everywhere."""
        return self.fill_(0)

    bool = _cast_to(dtypes.bool_)
    byte = _cast_to(dtypes.uint8)
    short = _cast_to(dtypes.int16)
    int = _cast_to(dtypes.int32)
    long = _cast_to(dtypes.int64)
    half = _cast_to(dtypes.float16)
    bfloat16 = _cast_to(dtypes.bfloat16)
    float = _cast_to(dtypes.float32)
    double = _cast_to(dtypes.float64)
