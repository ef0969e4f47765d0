"""Operators that users define."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.core import dtypes
from sporax._src.core.checks import describe, require_choice, require_tensor
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier, declared
from sporax._src.core.state import state
from sporax._src.transforms.compiled_functions import CFunction
from sporax._src.transforms.custom_gradient import call_with_bprop

__all__ = ["PrimitiveWithInfer", "PrimitiveWithCheck", "Custom", "Morph", "prim_attr_register", "prim_arg_register"]


class PrimitiveWithInfer(Primitive):
    """The base of an operator declared by `infer_shape`, `infer_dtype` and `get_bprop`.

    Without a `kernel(self, *arrays)` it can be compiled and differentiated, but not run.
    """


class PrimitiveWithCheck(Primitive):
    """The base of an operator that checks its inputs in `check_shape` and `check_dtype`; see `PrimitiveWithInfer`."""

    def infer(self, *inputs: Any) -> Any:
        values = [x for x in inputs if type(x) is Value]
        getattr(self, "check_shape", lambda *_: None)(*[list(x.shape) for x in values])
        getattr(self, "check_dtype", lambda *_: None)(*[x.dtype for x in values])
        return super().infer(*inputs)


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Decorate an operator's `__init__`, so that each of its arguments becomes an attribute."""

    @functools.wraps(fn)
    def construct(op: Primitive, *args: Any, **kwargs: Any) -> None:
        bound = inspect.signature(fn).bind(op, *args, **kwargs)
        bound.apply_defaults()
        vars(op).update(list(bound.arguments.items())[1:])
        fn(op, *args, **kwargs)

    return construct


class Custom(Primitive):
    """An operator that calls a Python function on NumPy arrays, from compiled code too.

    `out_shape` and `out_dtype` are values, or functions of the inputs' shapes and types. Without them, the output is
    like the first input. `bprop(*inputs, out, dout)` returns the gradients. With `func_type="aot"`, `func` is
    "LIBRARY:NAME", a C function for the CPU with MindSpore's seven arguments.
    """

    tier = Tier.DIRECT
    has_effects = True

    def __init__(
        self,
        func: Callable[..., Any] | str,
        out_shape: Any = None,
        out_dtype: Any = None,
        func_type: str = "pyfunc",
        bprop: Callable[..., Any] | None = None,
        reg_info: object = None,
    ) -> None:
        require_choice(self, "func_type", func_type, ["pyfunc", "aot"])
        if func_type == "pyfunc" and not callable(func):
            raise TypeError(f"Custom needs 'func' to be a Python function, but got {describe(func)}.")
        self.func: Any = CFunction(func) if func_type == "aot" else func
        self.out_shape, self.out_dtype, self.bprop = out_shape, out_dtype, bprop

    def __call__(self, *inputs: Any) -> Any:
        return super().__call__(*[require_tensor(self, "inputs", x) for x in inputs])

    def get_bprop(self) -> Callable[..., Any] | None:
        return self.bprop

    def infer(self, *inputs: Any) -> Any:
        def chosen(rule: Any, given: list[Any]) -> Any:
            return rule(*given) if callable(rule) else given[0] if rule is None else rule

        shapes = chosen(self.out_shape, [list(x.shape) for x in inputs])
        return declared(shapes, chosen(self.out_dtype, [dtypes.as_dtype(x.dtype) for x in inputs]))

    def kernel(self, *arrays: Array) -> Any:
        types = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype.numpy), self.infer(*arrays))

        def checked(like: Any, result: Any) -> np.ndarray:
            if np.shape(result) != like.shape:
                raise ValueError(
                    f"Custom needs a result of shape {like.shape} from 'func', but got {np.shape(result)}."
                )
            return np.array(result, like.dtype)

        def call(*given: Array) -> Any:
            if isinstance(self.func, CFunction):
                outputs = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), types)
                self.func.fill([np.array(x, order="C") for x in given], jax.tree.leaves(outputs))
                return outputs
            results = self.func(*map(np.array, given))
            if not isinstance(types, tuple):
                return checked(types, results)
            return tuple(checked(like, result) for like, result in zip(types, results, strict=True))

        if any(isinstance(x, jax.core.Tracer) for x in arrays):
            return jax.pure_callback(call, types, *arrays, vmap_method="sequential")
        return call(*arrays)


class Morph(Primitive):
    """An operator that stands for a function of other operators, which is called in its place.

    `bprop_fn(*inputs, out, dout)` replaces the function's own gradient.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        infer_shape: Callable[..., Any],
        infer_dtype: Callable[..., Any],
        bprop_fn: Callable[..., Any] | None = None,
    ) -> None:
        self.fn, self.bprop_fn = fn, bprop_fn

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if state.placer is not None and self.attrs.get("self_define_shard"):
            raise NotImplementedError("Morph cannot give its function one device's part, as self_define_shard asks.")
        function = functools.partial(callee(self.fn), **keywords)
        return function(*inputs) if self.bprop_fn is None else call_with_bprop("Morph", function, self.bprop_fn, inputs)


def prim_arg_register(fn: Callable[..., None]) -> Callable[..., None]:
    """`prim_attr_register`, under its other name."""
    return prim_attr_register(fn)
