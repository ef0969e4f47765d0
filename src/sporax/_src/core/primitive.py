"""The base class of operators."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from sporax._src.core.checks import require_strategy
from sporax._src.core.dispatch import apply
from sporax._src.core.dtypes import as_dtype, get_py_obj_dtype
from sporax._src.core.ir import Value
from sporax._src.core.keys import freeze
from sporax._src.core.shields import free_names, is_ours, private_names
from sporax._src.core.signatures import Signature, broadcasting
from sporax._src.core.state import state
from sporax._src.core.typing import Strategy

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

# One input's gradient: None for zero, or a function if it is worth skipping when nobody needs it.
Gradient: TypeAlias = "Tensor | Callable[[], Tensor | None] | None"


# What our own operators define. MindSpore leaves these names free, so in a user's subclass they are the user's.
_HOOKS = (
    "tier", "differentiable", "elementwise", "vjp", "key", "has_effects", "suits_numpy", "bulk", "infer",
    "dimension_signature", "backward", "reads_part", "takes_half",
)  # fmt: skip


class Tier(enum.Enum):
    """Where a kernel can run outside a graph."""

    XLA = enum.auto()  # written with JAX
    EITHER = enum.auto()  # written against `namespace(x)`, or with `backend/kernels`: it needs no compiling on a CPU
    DIRECT = enum.auto()  # called at once and as it is, on any kind of array: it has effects, or compiles by itself
    RENAME = enum.auto()  # returns some of its inputs untouched, so it need not wait for their data


def declared(shapes: Any, types: Any) -> Any:
    """Return an empty Value for a shape and a type, or a tuple of them for several."""
    if isinstance(types, tuple | list):
        return tuple(map(declared, shapes, types))
    return Value(None, tuple(shapes), as_dtype(types))


class Primitive:
    """An operator: attributes, a kernel on arrays, and a gradient on tensors.

    A subclass defines `kernel(self, *inputs)`, which checks and computes; inputs that are not tensors, such as an
    axis, reach it as they are. It may define `vjp(self, *inputs, out, dout)`, which returns a `Gradient` for each of
    the leading inputs; a gradient is then summed to its input's shape and cast to its type. Without `vjp`, the kernel
    is differentiated.
    """

    name = "Primitive"
    tier: ClassVar[Tier] = Tier.XLA
    differentiable: ClassVar[bool] = True
    elementwise: ClassVar[bool] = False  # each output element needs only the broadcast inputs at its own position
    reads_part: ClassVar[bool] = False  # it takes elements from its first input, and looks at no others
    takes_half: ClassVar[bool] = False  # for `Tier.EITHER`: NumPy's half precision does the kernel no harm
    kernel: Callable[..., Any]
    vjp: Callable[..., Any]

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            self.name = name

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        if not is_ours(cls.__module__):
            free_names(cls, (*_HOOKS, *private_names(cls)))

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if keywords:
            raise TypeError(f"{self.name} takes its inputs by position, but got {', '.join(map(repr, keywords))}.")
        return apply(self, *inputs)

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{attributes}>" if attributes else "")

    @property
    def attrs(self) -> dict[str, Any]:
        """The operator's attributes by name."""
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name != "name"}

    @property
    def key(self) -> Any:
        """Equal for two operators only if they compute the same function."""
        attributes = vars(self)
        return (type(self), freeze(attributes)) if attributes else type(self)

    @property
    def has_effects(self) -> bool:
        """Whether the kernel must run even if nobody uses its result."""
        return False

    def suits_numpy(self, *inputs: Any) -> bool:
        """For `Tier.EITHER`: whether NumPy gives what XLA would for these arrays, and not far more slowly."""
        return True

    def bulk(self, *inputs: Any) -> int | None:
        """Return the work, in elements, if the size of the largest input is no measure of it."""
        return None

    def infer(self, *inputs: Any) -> Any:
        """Return each output's shape and type as an empty `Value`, or None to have the kernel traced for them.

        A user's operator says the same in `infer_shape` and `infer_dtype`.
        """
        infer_shape, infer_dtype = (
            getattr(self, "infer_shape", None),
            getattr(self, "infer_dtype", lambda first, *_: first),
        )
        if infer_shape is None:
            return None
        shapes = infer_shape(*[list(x.shape) if type(x) is Value else [] for x in inputs])
        return declared(shapes, infer_dtype(*[x.dtype if type(x) is Value else get_py_obj_dtype(x) for x in inputs]))

    def dimension_signature(self, *inputs: Any) -> Signature | None:
        """Return how the work on these inputs of the kernel can be split. With None, every device does all of it."""
        return broadcasting(*inputs) if self.elementwise else None

    def get_bprop(self) -> Callable[..., Any] | None:
        """A user's operator returns here a function from `(*inputs, out, dout)` to the inputs' gradients."""
        return None

    def backward(
        self, inputs: Sequence[Any], outputs: Sequence[Tensor], douts: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> Sequence[Gradient]:
        """Like `vjp`, for an operator that gains from knowing which gradients are zero and which are wanted."""
        return NotImplemented

    def add_prim_attr(self, name: str, value: object) -> Self:
        """Set an attribute."""
        is_hook = name in (*_HOOKS, "kernel") and is_ours(type(self).__module__)
        vars(self)[f"{name}_" if is_hook else name] = value
        if name in ("in_strategy", "out_strategy"):
            require_strategy(self.name, name, value)
            _heed_strategies(type(self))
        return self

    def del_prim_attr(self, name: str) -> Self:
        """Remove an attribute."""
        vars(self).pop(name, None)
        return self

    def init_prim_io_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Name the inputs and outputs."""
        self.input_names, self.output_names = inputs, outputs

    def set_prim_instance_name(self, instance_name: str) -> Self:
        """Name this use of the operator."""
        return self.add_prim_attr("instance_name", instance_name)

    def shard(self, in_strategy: Strategy = None, out_strategy: Strategy = None) -> Self:
        """Say into how many parts each axis of each input and output is split, in the auto-parallel modes."""
        self.in_strategy = require_strategy(self.name, "in_strategy", in_strategy)
        self.out_strategy = require_strategy(self.name, "out_strategy", out_strategy)
        _heed_strategies(type(self))
        return self

    def set_strategy(self, strategy: Strategy) -> Self:
        """The earlier name of `shard`."""
        return self.shard(strategy)

    def set_device(self, device_target: str) -> Self:
        """Accept a placement hint, which changes no result."""
        return self

    def recompute(self, mode: bool = True) -> Self:
        """Accept a hint to recompute one output, which XLA decides by itself; see `Cell.recompute`."""
        return self


def _heed_strategies(kind: type[Primitive]) -> None:
    """Have calls of a class of operators tell the Placer of their strategies, whichever nodes they turn into.

    Most operators define their own `__call__`, and many are made of others, so `apply` cannot see where a call begins
    and ends. The method is wrapped when a strategy is first set, so that no other program pays for the check.
    """
    call = kind.__call__
    if hasattr(call, "_heeds_strategies"):
        return

    @functools.wraps(call)
    def heeding(op: Any, *args: Any, **kwargs: Any) -> Any:
        run = call if state.observer is None else state.observer.converted(call)
        strategies = getattr(op, "in_strategy", None), getattr(op, "out_strategy", None)
        is_outermost = type(op).__call__ is heeding
        if strategies == (None, None) or state.placer is None or state.scope is None or not is_outermost:
            return run(op, *args, **kwargs)
        return state.placer.call(op, lambda: run(op, *args, **kwargs), (args, kwargs), *strategies)

    vars(heeding)["_heeds_strategies"] = True
    kind.__call__ = heeding  # type: ignore[method-assign,assignment]
