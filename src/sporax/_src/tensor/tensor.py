"""Tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from sporax._src.core import dtypes, tree
from sporax._src.core.checks import describe, require_type
from sporax._src.core.contents import contents
from sporax._src.core.handle import Handle, constant, read, wrap
from sporax._src.core.ir import Value
from sporax._src.core.lengths import holds_free
from sporax._src.core.shields import Patchable
from sporax._src.core.state import state
from sporax._src.core.storage import Lazy, Shared
from sporax._src.core.typing import InitializerLike, TensorLike
from sporax._src.core.views import View
from sporax._src.ops.base.creation import of_free_lengths
from sporax._src.ops.base.identity import converted
from sporax._src.ops.base.joining import stacked
from sporax._src.tensor.initializer import Initializer, initializer
from sporax._src.tensor.methods.array import ArrayMethods
from sporax._src.tensor.methods.math import MathMethods

__all__ = ["Tensor", "tensor", "from_numpy", "Symbol"]


class Symbol:
    """A dynamic length in the `shape` of a Tensor for `Cell.set_inputs`, like None. Its bounds are only hints."""

    def __init__(self, max: int = 0, min: int = 1, divisor: int = 1, remainder: int = 0, unique: bool = False) -> None:
        self.max, self.min, self.divisor, self.remainder, self.unique = max, min, divisor, remainder, unique


class Tensor(Handle, MathMethods, ArrayMethods, metaclass=Patchable):
    """An array of one element type.

    Args:
        input_data: A number, nested lists, a NumPy array or a Tensor. It is copied; `from_numpy` shares instead.
        dtype: The type to convert to. Without it, Python floats become float32 and Python ints int64. An array keeps
            its own, so one of float64, NumPy's default, stays float64.
        shape, init: Instead of `input_data`: an initializer fills the tensor when it is first read. Without `init`, a
            None in the shape describes an axis of any length, for `Cell.set_inputs`.
        internal, const_arg, device: These change no result.

    Example:
        >>> x = Tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> x.shape, x.dtype
        ((2, 2), mindspore.float32)
        >>> (x @ x + 1)[0].tolist()
        [8.0, 11.0]
        >>> Tensor(np.zeros(3)).dtype
        mindspore.float64
    """

    init: Initializer | None = None
    grad: Tensor | None = None  # for libraries that keep a gradient with its tensor; Sporax never sets it
    const_arg = False  # only a hint: a compiled function treats such an argument like any other
    __array_priority__ = 100  # so that `array + tensor` is a Tensor too, and keeps its gradient

    def __init__(
        self,
        input_data: TensorLike | None = None,
        dtype: dtypes.Type | None = None,
        shape: Sequence[int | Symbol | None] | int | None = None,
        init: InitializerLike | None = None,
        internal: bool = False,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        if dtype is not None and not isinstance(dtype, dtypes.Type):
            raise TypeError(f"Tensor needs 'dtype' to be a type such as mindspore.float32, but got {dtype!r}.")
        dtype = None if dtype is None else dtypes.as_dtype(dtype)
        if input_data is not None and (init is not None or shape is not None):
            raise ValueError("Tensor takes either 'input_data' or 'shape' and 'init', but got both.")
        if input_data is None and shape is None and init is None and dtype is not None:
            shape = [None]  # stands for any number of axes in `Cell.set_inputs`
        if state.scope is not None and isinstance(input_data, int | float | list | tuple) and holds_free(input_data):
            input_data = of_free_lengths(input_data, dtype)
        if input_data is None and shape is not None:
            self.__storage__, self.init = _unfilled(shape, dtype or dtypes.float32, init)
        elif isinstance(input_data, Tensor):
            self.__storage__ = read(converted(input_data, dtype))
        elif isinstance(input_data, list | tuple) and _holds_tensors(input_data):
            self.__storage__ = read(stacked(input_data, dtype))
        else:
            self.__storage__ = constant(_host_array(input_data, dtype)).__storage__

    @staticmethod
    def from_numpy(array: np.ndarray) -> Tensor:
        """Return a Tensor that shares its memory with `array`."""
        require_type("from_numpy", "array", array, np.ndarray)
        return wrap(Shared(array)) if state.scope is None else Tensor(array)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis."""
        return tuple(math.prod(self.shape[axis + 1 :]) * self.itemsize for axis in range(self.ndim))

    @property
    def has_init(self) -> bool:
        """Whether an initializer has yet to fill the tensor."""
        return isinstance(self.__storage__, Lazy) and self.__storage__.value is None

    def dim(self) -> int:
        """Return the number of axes."""
        return self.ndim

    def numel(self) -> int:
        """Return the number of elements."""
        return self.size

    ndimension, nelement = dim, numel

    def init_data(self, *args: object, **kwargs: object) -> Self:
        """Return the tensor. Its initializer runs by itself, at the first read."""
        return self

    to_tensor = init_data

    def asnumpy(self) -> np.ndarray:
        """Return the elements as a NumPy array, once they have been computed. No gradient flows through it.

        Writing to the array changes the tensor, unless that is a part of another. Compiled code that calls this on a
        computed value runs eagerly instead.

        Example:
            >>> x = Tensor([1, 2])
            >>> x.asnumpy()[0] = 7
            >>> x.asnumpy()
            array([7, 2])
        """
        storage = self.__storage__
        if state.scope is None and isinstance(storage, View) and storage.is_whole:
            return storage.memory.base.asnumpy()
        if state.scope is not None or isinstance(storage, View):
            return np.array(contents(self, "asnumpy()"))
        if isinstance(storage, Shared) and storage.buffer is not None:
            return storage.buffer
        array = np.array(contents(self, "asnumpy()"), order="C")
        self.__storage__ = Shared(array, storage.read())
        return array

    numpy = asnumpy

    def item(self, index: int | tuple[int, ...] | None = None) -> Any:
        """Return the only element, or the one at `index`, as a Python number.

        Args:
            index: A position in the flattened tensor, or a tuple with one for each axis.

        Example:
            >>> Tensor([2.5]).item(), Tensor([[1, 2], [3, 4]]).item((1, 0))
            (2.5, 3)
        """
        return _only(self, "item()") if index is None else contents(self, "item()").item(index)

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers. A tensor without axes gives its one number.

        Example:
            >>> Tensor([[1, 2], [3, 4]]).tolist()
            [[1, 2], [3, 4]]
        """
        return contents(self, "tolist()").tolist()

    def __bool__(self) -> bool:
        return bool(_only(self, "A truth test"))

    def __int__(self) -> int:
        return int(_only(self, "int()"))

    def __float__(self) -> float:
        return float(_only(self, "float()"))

    def __complex__(self) -> complex:
        return complex(_only(self, "complex()"))

    def __index__(self) -> int:
        if self.size != 1 or self.dtype.kind not in "biu":
            raise TypeError(f"An index needs a Tensor with one integer, but got {describe(self)}.")
        return int(_only(self, "A Python index"))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(contents(self, "NumPy"), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() needs a Tensor with an axis, but got a 0-d one.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, element: TensorLike) -> bool:
        return bool(np.any(contents(self, "'in'") == np.asarray(element)))

    __hash__ = object.__hash__

    def __getstate__(self) -> dict[str, Any]:
        storage, attributes = self.__storage__, vars(self) | {"__memory__": None, "__hooks__": ()}
        if isinstance(storage, Lazy) and storage.value is None:
            return attributes | {"__storage__": Lazy(storage.shape, storage.dtype, storage.make)}
        return attributes | {"__storage__": Value.of(contents(self, "Copying"))}

    def __str__(self) -> str:
        return repr(self) if _is_shape_only(self) else str(contents(self, "str()"))

    def __format__(self, format_spec: str) -> str:
        return format(_only(self, "A number format"), format_spec) if format_spec else str(self)

    def __repr__(self) -> str:
        if _is_shape_only(self):
            shape = [-1 if size is None else size for size in self.shape]
            return f"Tensor(shape={shape}, dtype={self.dtype}, value= )"
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={_show(contents(self, 'repr()'))})"


Handle.__tensor_class__ = Tensor


def _only(x: Tensor, who: str) -> Any:
    if x.size != 1:
        raise ValueError(f"{who} needs a Tensor with one element, but got shape {x.shape}.")
    return contents(x, who).item()


def _is_shape_only(x: Tensor) -> bool:
    return None in x.shape


def _show(array: np.ndarray) -> str:
    if array.ndim == 0:
        return f" {float(array):g}" if dtypes.from_numpy(array.dtype).kind == "f" else f" {array}"
    text = np.array2string(array, 120, separator=", ", formatter={"float_kind": lambda x: f"{x: .8e}"})
    return ("\n" if array.ndim > 1 else " ") + (text if array.size else "")


def _unfilled(shape: Any, dtype: dtypes.DType, init: InitializerLike | None) -> tuple[Any, Initializer | None]:
    if isinstance(shape, list | tuple):
        shape = [None if isinstance(length, Symbol) else length for length in shape]
    if init is None and isinstance(shape, list) and None in shape:
        return Value(None, tuple(shape), dtype), None  # describes an input with dynamic axes; see `Cell.set_inputs`
    filled = initializer("zeros" if init is None else init, shape, dtype)
    return filled.__storage__, filled.init


def _holds_tensors(items: list[Any] | tuple[Any, ...]) -> bool:
    return state.scope is not None and bool(tree.tensors(items))


def _host_array(data: Any, dtype: dtypes.DType | None) -> np.ndarray:
    if not (isinstance(data, bool | int | float | complex | list | tuple | range) or hasattr(data, "__array__")):
        raise TypeError(f"Tensor needs an array, a number or a list of numbers, but got {describe(data)}.")
    try:
        array = np.array(data, order="C")
    except ValueError:
        raise TypeError("Tensor needs lists of equal length at each depth, but got ragged ones.") from None
    if array.dtype.kind in "US" and not hasattr(data, "__array__"):
        raise TypeError("Tensor needs a list to hold numbers, but got a string in it. Text goes in as a NumPy array.")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if dtype is None and array.dtype == np.float64 and not hasattr(data, "__array__"):
        dtype = dtypes.float32
    if dtype is None or array.dtype == object:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, copy=False)


def tensor(
    input_data: TensorLike | None = None,
    dtype: dtypes.Type | None = None,
    shape: Sequence[int | Symbol | None] | int | None = None,
    init: InitializerLike | None = None,
    **options: Any,
) -> Tensor:
    """Return a new `Tensor`."""
    return Tensor(input_data, dtype, shape, init, **options)


from_numpy = Tensor.from_numpy
