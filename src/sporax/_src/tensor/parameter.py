"""Parameter and ParameterTuple."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.checks import describe, require_type
from sporax._src.core.contents import own_storage
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Value
from sporax._src.core.state import state
from sporax._src.core.typing import InitializerLike, TensorLike
from sporax._src.core.views import rebind
from sporax._src.ops.base.assignment import assign
from sporax._src.ops.base.identity import identity, stop_gradient
from sporax._src.tensor.initializer import initializer
from sporax._src.tensor.tensor import Tensor

__all__ = ["Parameter", "ParameterTuple"]

_numbers = itertools.count()
_UNNAMED = "Parameter#"


class Parameter(Tensor):
    """A tensor that a Cell owns, an optimizer updates and a checkpoint saves. Set it as an attribute of the Cell.

    Args:
        default_input: The first contents: a Tensor, what `initializer` returns, an array, a list or a number. A Python
            int becomes int32.
        name: The key in a checkpoint, by default the attribute's name. Once the Cell is put inside another, the path of
            attributes replaces it.
        requires_grad: Whether `trainable_params` lists it. Use False for state such as a running mean.
        layerwise_parallel: Each process has its own values, so they are not broadcast, nor their gradients combined.
        parallel_optimizer: Whether `enable_parallel_optimizer` may split its optimizer's state among devices.
        storage_format, device: These change no result.

    Example:
        >>> net = nn.Cell()
        >>> net.scale = Parameter(ops.ones(3))
        >>> net.trainable_params()
        [Parameter (name=scale, shape=(3,), dtype=Float32, requires_grad=True)]
    """

    __is_parameter__ = True
    comm_fusion = 0
    cache_enable = False  # programs ask whether a parameter server holds the values, before they save them

    def __init__(
        self,
        default_input: TensorLike,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
        storage_format: str = "",
        device: str | None = None,
    ) -> None:
        if not isinstance(default_input, Tensor | np.ndarray | np.generic | int | float | list):
            raise TypeError(
                f"Parameter needs a Tensor, an array, a number or a list, but got {describe(default_input)}."
            )
        source = as_tensor(default_input, dtypes.int32 if type(default_input) is int else None)
        self.__storage__, self.init = own_storage(source), source.init
        self.name = name
        self.requires_grad = requires_grad
        self.layerwise_parallel = require_type(self, "layerwise_parallel", layerwise_parallel, bool)
        self.parallel_optimizer = require_type(self, "parallel_optimizer", parallel_optimizer, bool)

    @property
    def name(self) -> str:
        """The key in a checkpoint. A Cell that takes the Parameter as an attribute puts its path here."""
        if state.observer is not None:
            state.observer.see_attribute(self, "_Parameter__name")
        return self.__name

    @name.setter
    def name(self, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise ValueError(f"Parameter needs 'name' to be a string or None, but got {describe(name)}.")
        self.__name = (name or "").strip() or f"{_UNNAMED}{next(_numbers)}"

    @property
    def requires_grad(self) -> bool:
        """Whether `trainable_params` lists it."""
        if state.observer is not None:
            state.observer.see_attribute(self, "_Parameter__requires_grad")
        return self.__requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.__requires_grad = require_type("Parameter", "requires_grad", value, bool)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`."""
        self.requires_grad = requires_grad
        return self

    @property
    def data(self) -> Tensor:
        """A view of the contents, through which no gradient flows. Setting it does `assign_value`."""
        data: Any = stop_gradient(self)
        data.__class__, data.__owner__ = _ParameterData, self
        return data

    @data.setter
    def data(self, value: Tensor) -> None:
        self.assign_value(value)

    @property
    def default_input(self) -> Self:
        """The Parameter itself, as early releases called its contents."""
        return self

    @default_input.setter
    def default_input(self, data: TensorLike) -> None:
        """Change nothing, as in later releases: programs that assign are tuned for the weights that they keep."""

    def __store__(self, value: Value) -> None:
        self.__storage__ = value  # an array from `asnumpy` keeps the weights as they were

    def value(self) -> Tensor:
        """Return the present contents, which later writes leave alone."""
        return identity(self)

    def set_data(self, data: TensorLike, slice_shape: bool = False) -> Self:
        """Replace the contents, and return the Parameter. The Cells and optimizers that hold it see the new values.

        Args:
            data: A Tensor, an array or a list of the same shape, or a number for every element. It is converted to the
                Parameter's type, but floats are refused for integers.
            slice_shape: Allow another shape.

        Example:
            >>> Parameter(ops.zeros(2), name="w").set_data(Tensor([1, 2])).tolist()
            [1.0, 2.0]
        """
        if not isinstance(data, Tensor | np.ndarray | np.generic | int | float | list):
            raise TypeError(f"set_data needs a Tensor or a number for '{self.name}', but got {describe(data)}.")
        source = as_tensor(data)
        if source.dtype.kind in "fc" and self.dtype.kind in "biu":
            raise TypeError(f"set_data cannot put {source.dtype} values into the {self.dtype} Parameter '{self.name}'.")
        if isinstance(data, int | float):
            source = as_tensor(data, self.dtype).broadcast_to(self.shape)
        if source.shape != self.shape and not slice_shape:
            raise ValueError(f"set_data needs shape {self.shape} for '{self.name}', but got {source.shape}.")
        source = as_tensor(source, self.dtype)
        if state.scope is None:
            rebind(self, own_storage(source))
        else:
            assign(self, source)
        return self

    def clone(self, init: InitializerLike = "same") -> Parameter:
        """Return a new Parameter like this one, with the same contents or those of an initializer."""
        twin = object.__new__(type(self))
        same = isinstance(init, str) and init == "same"
        source = self if same else initializer(init, self.shape, self.dtype)
        vars(twin).update(vars(self), __storage__=own_storage(source), __memory__=None, __hooks__=(), init=source.init)
        return twin

    def copy(self) -> Parameter:
        """Return a new Parameter with the same contents."""
        return self.clone()

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, requires_grad={self.requires_grad})"
        )

    __str__ = __repr__


class _ParameterData(Tensor):
    """What `Parameter.data` gives. That was the Parameter itself in earlier releases, so it has its members too."""

    __owner__: Parameter

    def assign_value(self, value: Any) -> Tensor:
        return self.__owner__.assign_value(value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"A Parameter's data has no attribute '{name}'.")
        return getattr(self.__owner__, name)


def is_generated(name: str) -> bool:
    """Tell whether a Parameter's name is only the number that it was made with."""
    return name.startswith(_UNNAMED)


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters. A Cell finds those in one among its attributes, as it does not in a plain tuple or list.

    Example:
        >>> weights = ms.ParameterTuple(nn.Dense(2, 3).trainable_params())
        >>> [x.name for x in weights.clone("average", init="zeros")]
        ['average.weight', 'average.bias']
    """

    def __new__(cls, iterable: Iterable[Parameter]) -> Self:
        items = tuple(iterable)
        for item in items:
            if not isinstance(item, Parameter):
                raise TypeError(f"ParameterTuple holds only Parameters, but got {describe(item)}.")
        return super().__new__(cls, items)

    def clone(self, prefix: str, init: InitializerLike = "same") -> ParameterTuple:
        """Clone each Parameter, and put `prefix` before its name."""
        require_type("ParameterTuple.clone", "prefix", prefix, str)
        twins = [parameter.clone(init) for parameter in self]
        for twin in twins:
            twin.name = f"{prefix}.{twin.name}"
        return ParameterTuple(twins)
