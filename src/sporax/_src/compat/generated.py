"""The classes that only `ops.auto_generate` has: the operators behind `mint`'s functions, and a few beside them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sporax import mint
from sporax._src.core import dtypes
from sporax._src.core.checks import require_number, require_tensor
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.primitive import Primitive
from sporax._src.ops.base.comparison import masked
from sporax._src.ops.base.random_bits import NextKey, RandomUniform, next_key
from sporax._src.tensor.tensor import Tensor
from sporax.mint.nn import functional
from sporax.ops import OneHot, assign, one_hot, tensor_scatter_elements


def _operator(name: str, function: Callable[..., Any], **spellings: str) -> type[Primitive]:
    """Return a class that calls a function. It takes by position even what the function takes only by keyword."""
    names = list(inspect.signature(function).parameters)

    def call(self: Primitive, *inputs: Any, **keywords: Any) -> Any:
        if len(inputs) > len(names):
            raise TypeError(f"{name} takes at most {len(names)} inputs, but got {len(inputs)}.")
        named = {spellings.get(keyword, keyword): x for keyword, x in keywords.items()}
        return function(**dict(zip(names, inputs, strict=False)), **named)

    return type(name, (Primitive,), {"__call__": call, "__module__": __name__, "__doc__": function.__doc__})


AcosExt = _operator("AcosExt", mint.acos)
AcoshExt = _operator("AcoshExt", mint.acosh)
AddExt = _operator("AddExt", mint.add)
ArgMaxExt = _operator("ArgMaxExt", mint.argmax)
ArgMinExt = _operator("ArgMinExt", mint.argmin)
AsinExt = _operator("AsinExt", mint.asin)
AsinhExt = _operator("AsinhExt", mint.asinh)
Atan2Ext = _operator("Atan2Ext", mint.atan2)
AtanExt = _operator("AtanExt", mint.atan)
BatchMatMulExt = _operator("BatchMatMulExt", mint.bmm)
CumminExt = _operator("CumminExt", mint.cummin)
CumsumExt = _operator("CumsumExt", mint.cumsum)
FlattenExt = _operator("FlattenExt", mint.flatten)
FmodScalar = _operator("FmodScalar", mint.fmod)
IndexAddExt = _operator("IndexAddExt", mint.index_add)
IndexSelect = _operator("IndexSelect", mint.index_select)
MatMulExt = _operator("MatMulExt", mint.matmul)
MeanExt = _operator("MeanExt", mint.mean)
OnesLikeExt = _operator("OnesLikeExt", mint.ones_like)
Outer = _operator("Outer", mint.outer)
ProdExt = _operator("ProdExt", mint.prod)
ScatterAddExt = _operator("ScatterAddExt", mint.scatter_add)
SelectView = _operator("SelectView", mint.select)
SortExt = _operator("SortExt", mint.sort)
SplitWithSize = _operator("SplitWithSize", mint.split, split_size="split_size_or_sections")
SubExt = _operator("SubExt", mint.sub)
SumExt = _operator("SumExt", mint.sum)
TopkExt = _operator("TopkExt", mint.topk)
TransposeExtView = _operator("TransposeExtView", mint.transpose)
TransposeView = _operator("TransposeView", mint.permute, input_perm="dims")
TrilExt = _operator("TrilExt", mint.tril)
ZerosLikeExt = _operator("ZerosLikeExt", mint.zeros_like)
GeluExt = _operator("GeluExt", functional.gelu)
LeakyReLUExt = _operator("LeakyReLUExt", functional.leaky_relu)
LogSoftmaxExt = _operator("LogSoftmaxExt", functional.log_softmax)
SoftplusExt = _operator("SoftplusExt", functional.softplus)
Embedding = _operator("Embedding", functional.embedding)

embedding_op, index_add_ext_op = Embedding(), IndexAddExt()


@dataclass(eq=False, repr=False)
class StackExt(Primitive):
    """Join tensors along a new axis."""

    dim: int = 0

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        return mint.stack(tensors, self.dim)


class OneHotExt(OneHot):
    """`OneHot`, where -1 classes means one more than the largest index."""

    def __call__(self, tensor: Tensor, num_classes: int, on_value: Tensor, off_value: Tensor) -> Tensor:  # type: ignore[override]
        depth = int(tensor.max()) + 1 if num_classes == -1 else num_classes
        return one_hot(tensor, depth, on_value, off_value, self.axis)


class Scatter(Primitive):
    """Put `src` at `index` along an axis, or add it there, or multiply by it."""

    def __call__(self, input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str = "none") -> Tensor:
        return tensor_scatter_elements(input, index, src, dim, "mul" if reduce == "multiply" else reduce)


class InplaceCopy(Primitive):
    """Overwrite `input` with `src`, and return it."""

    def __call__(self, input: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
        return require_tensor(self, "input", input).copy_(src)


def _uniform_like(op: Primitive, x: Tensor, seed: Tensor, offset: Tensor) -> Tensor:
    place = mint.stack([as_tensor(number, dtypes.uint64).reshape(()) for number in (seed, offset)])
    key = next_key() if op.attrs.get("side_effect_hidden") else apply(NextKey(), place)[0]
    return apply(RandomUniform(), key, require_tensor(op, "input", x).shape)


class UniformExt(Primitive):
    """Draw numbers from `[a, b)` in the shape and type of `tensor`. `seed` and `offset` are as for `DropoutExt`."""

    def __call__(self, tensor: Tensor, a: float, b: float, seed: Tensor, offset: Tensor) -> Tensor:
        return as_tensor(a + (b - a) * _uniform_like(self, tensor, seed, offset), tensor.dtype)


class DropoutExt(Primitive):
    """Zero elements with probability `p` and scale the rest. Return the result, and a uint8 for each kept element.

    `seed` and `offset` fix the draw, unless the attribute `side_effect_hidden` says that each call must differ.
    """

    def __call__(self, input: Tensor, p: float, seed: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        require_number(self, "p", p, 0, 1)
        kept = _uniform_like(self, input, seed, offset) >= p
        return as_tensor(masked(input * (1 / (1 - p) if p < 1 else 0), kept), input.dtype), kept.astype(dtypes.uint8)


class AdamW(Primitive):
    """Step in place, as Adam with decoupled decay. `step` counts the earlier steps. Return `var`, `m` and `v`."""

    def __call__(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        max_v: Tensor,
        gradient: Tensor,
        step: Tensor,
        lr: float,
        beta1: float,
        beta2: float,
        decay: float,
        eps: float,
        amsgrad: bool = False,
        maximize: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor]:
        gradient, count = (-gradient if maximize else gradient).astype(m.dtype), step.reshape(()) + 1.0
        assign(m, beta1 * m + (1 - beta1) * gradient)
        assign(v, beta2 * v + (1 - beta2) * gradient * gradient)
        if amsgrad:
            assign(max_v, mint.maximum(max_v, v))
        spread = ((max_v if amsgrad else v) / (1 - beta2**count)).sqrt() + eps
        assign(var, (var.astype(m.dtype) * (1 - lr * decay) - lr / (1 - beta1**count) * m / spread).astype(var.dtype))
        return var, m, v


class TensorToScalar(Primitive):
    """Return the one element of a tensor as a Python number."""

    def __call__(self, x: Tensor) -> Any:
        return require_tensor(self, "x", x).item()
