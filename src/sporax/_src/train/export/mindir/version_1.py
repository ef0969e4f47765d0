"""Running the programs in files of version 1: StableHLO, in the envelope of `jax.export`.

Each operation is done by a basic one, so these files need nothing of JAX's own support for old programs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flatbuffers
import jax.numpy as jnp
import numpy as np
from jax import lax

from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Value
from sporax._src.tensor.tensor import Tensor
from sporax._src.train.export.basic import OPERATIONS
from sporax._src.train.export.mindir.bytecode import Block, Module, Operation
from sporax._src.train.export.mindir.program import refuse_inputs
from sporax._src.train.export.mindir.version_1_calls import external_call

_INPUTS, _BYTECODE, _USED_INPUTS = 10, 30, 34  # where the envelope's table lists these fields
_ENVELOPE_TYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128 bfloat16"
)

_RENAMED = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "remainder": "rem", "maximum": "max", "minimum": "min",
    "negate": "neg", "power": "pow", "exponential": "exp", "exponential_minus_one": "expm1", "log_plus_one": "log1p",
    "sine": "sin", "cosine": "cos", "popcnt": "population_count", "count_leading_zeros": "clz",
}  # fmt: skip
_COMPARISONS = ("eq", "ne", "ge", "gt", "le", "lt")
_TOTAL_ORDER = 2
_COMBINING = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "and": "and",
    "or": "or",
    "xor": "xor",
}


class Program:
    """A stored program, ready to run."""

    def __init__(self, envelope: bytes, weights: int) -> None:
        def table_at(place: int) -> Any:
            return flatbuffers.table.Table(envelope, place + int.from_bytes(envelope[place : place + 4], "little"))

        def items(table: Any, field: int) -> range:
            offset = table.Offset(field)
            return range(start := table.Vector(offset), start + 4 * table.VectorLen(offset), 4) if offset else range(0)

        def input_at(place: int) -> Value:
            table = table_at(place)
            kind = envelope[table.Pos + table.Offset(8)] if table.Offset(8) else 0
            shape = tuple([int(table.String(at)) for at in items(table, 6)])
            return Value(None, shape, dtypes.from_numpy(np.dtype(_ENVELOPE_TYPES.split()[kind])))

        root = table_at(0)
        self._inputs = list(map(input_at, items(root, _INPUTS)))[: -weights or None]
        self._used = root.GetVectorAsNumpy(flatbuffers.number_types.Uint16Flags, root.Offset(_USED_INPUTS)).tolist()
        self._module = Module(root.String(root.Pos + root.Offset(_BYTECODE)))

    def lengths_for(self, inputs: Sequence[Tensor]) -> list[int]:
        """Check that the program takes these inputs. It has no free lengths."""
        if [(x.dtype, x.shape) for x in inputs] != [(x.dtype, x.shape) for x in self._inputs]:
            refuse_inputs(self._inputs, inputs)
        return []

    def run(self, *arrays: Array) -> list[Array]:
        """Compute the results from the inputs and the weights."""
        return _run(self._module, self._module.functions["main"], {}, *[arrays[place] for place in self._used])


def _run(module: Module, block: Block, outer: dict[int, Array], *arguments: Array) -> list[Array]:
    values = outer | dict(zip(block.arguments, arguments, strict=True))
    for operation in block.operations[:-1]:
        found = _Step(module, operation, values).result()
        values.update(zip(operation.results, found if isinstance(found, tuple | list) else [found], strict=True))
    return [values[x] for x in block.operations[-1].operands]


def _ints(x: np.ndarray) -> Any:
    return tuple(map(tuple, x.tolist())) if x.ndim > 1 else tuple(x.tolist())


def _total_order(x: Array) -> Array:
    bits = lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


class _Step:
    """One operation with its operands. A method for each takes its attributes, in alphabetical order."""

    def __init__(self, module: Module, operation: Operation, values: dict[int, Array]) -> None:
        self.module, self.operation = module, operation
        self.inputs = [values[x] for x in operation.operands]
        self.bodies: list[Callable[..., Any]] = [functools.partial(_run, module, x, values) for x in operation.blocks]
        self.out: Any = module.type(operation.types[0]) if operation.types else None

    def result(self) -> Any:
        name, inputs = self.operation.name, self.inputs
        if name in ("unrealized_conversion_cast", "sharding_constraint"):
            return inputs
        if method := getattr(self, f"_{name}", None):
            found = self.module.properties(self.operation)
            return method(*[_ints(x) if isinstance(x, np.ndarray) and name != "constant" else x for x in found])
        if name in ("add", "multiply") and inputs[0].dtype == bool:
            name = "or" if name == "add" else "and"
        return OPERATIONS[_RENAMED.get(name, name)](*inputs)

    def _combiner(self, block: int = 0) -> str:
        """Return the name of the one operation in a body, or nothing if it only returns an argument."""
        operations = self.operation.blocks[block].operations
        return operations[-2].name if len(operations) > 1 else ""

    def _constant(self, value: np.ndarray) -> Array:
        return (
            jnp.full(value.shape, value.flat[0], value.dtype)
            if value.size and not any(value.strides)
            else jnp.asarray(value)
        )

    def _call(self, callee: str) -> Any:
        return _run(self.module, self.module.functions[callee], {}, *self.inputs)

    def _composite(self, attributes: Any, decomposition: str, *rest: Any) -> Any:
        return self._call(decomposition)

    def _custom_call(self, version: int, settings: Any, target: str, *rest: Any) -> Any:
        setting = functools.partial(self.module.extras, self.operation)
        return external_call(target, self.inputs, list(map(self.module.type, self.operation.types)), setting)

    def _while(self) -> Any:
        return lax.while_loop(lambda xs: self.bodies[0](*xs)[0], lambda xs: self.bodies[1](*xs), self.inputs)

    def _case(self) -> Any:
        return lax.switch(jnp.where(self.inputs[0] < 0, len(self.bodies) - 1, self.inputs[0]), self.bodies)

    def _if(self) -> Any:
        return lax.cond(self.inputs[0], *self.bodies)

    def _compare(self, kind: int, direction: int) -> Array:
        return OPERATIONS[_COMPARISONS[direction]](
            *(map(_total_order, self.inputs) if kind == _TOTAL_ORDER else self.inputs)
        )

    def _select(self) -> Array:
        return lax.select(*self.inputs)

    def _convert(self) -> Array:
        return lax.convert_element_type(self.inputs[0], self.out.dtype)

    def _bitcast_convert(self) -> Array:
        return lax.bitcast_convert_type(self.inputs[0], self.out.dtype)

    def _reduce_precision(self, exponent_bits: int, mantissa_bits: int) -> Array:
        return lax.reduce_precision(self.inputs[0], exponent_bits, mantissa_bits)

    def _round_nearest_even(self) -> Array:
        return lax.round(self.inputs[0], lax.RoundingMethod.TO_NEAREST_EVEN)

    def _round_nearest_afz(self) -> Array:
        return lax.round(self.inputs[0], lax.RoundingMethod.AWAY_FROM_ZERO)

    def _iota(self, axis: int) -> Array:
        return lax.broadcasted_iota(self.out.dtype, self.out.shape, axis)

    def _reshape(self) -> Array:
        return lax.reshape(self.inputs[0], self.out.shape)

    def _broadcast_in_dim(self, axes: Any) -> Array:
        return lax.broadcast_in_dim(
            lax.transpose(self.inputs[0], np.argsort(axes).tolist()), self.out.shape, sorted(axes)
        )

    def _transpose(self, order: Any) -> Array:
        return lax.transpose(self.inputs[0], order)

    def _reverse(self, axes: Any) -> Array:
        return lax.rev(self.inputs[0], axes)

    def _concatenate(self, axis: int) -> Array:
        return lax.concatenate(self.inputs, axis)

    def _pad(self, after: Any, before: Any, between: Any) -> Array:
        return OPERATIONS["pad"](*self.inputs, padding_config=list(zip(before, after, between, strict=True)))

    def _slice(self, limits: Any, starts: Any, strides: Any) -> Array:
        return lax.slice(self.inputs[0], starts, limits, strides)

    def _dynamic_slice(self, sizes: Any) -> Array:
        return OPERATIONS["dynamic_slice"](*self.inputs, slice_sizes=sizes)

    def _gather(
        self, collapsed: Any, vector: int, _: int, window: Any, batch: Any, sizes: Any, indexed: Any, theirs: Any
    ) -> Array:
        x, indices = self.inputs
        numbers = window, collapsed, indexed, batch, theirs
        indices = indices[..., None] if vector == indices.ndim else indices
        return OPERATIONS["gather"](
            x, indices, dimension_numbers=numbers, slice_sizes=sizes, mode="clip", fill_value=None
        )

    def _scatter(
        self, vector: int, _: int, batch: Any, collapsed: Any, indexed: Any, theirs: Any, __: int, window: Any
    ) -> Array:
        x, indices, updates = self.inputs
        how = {"or": "max", "and": "min"}.get(self._combiner()) or _RENAMED.get(self._combiner(), self._combiner())
        indices = indices[..., None] if vector == indices.ndim else indices
        numbers = window, collapsed, indexed, batch, theirs
        return OPERATIONS[f"scatter-{how}" if how else "scatter"](
            x, indices, updates, dimension_numbers=numbers, mode="fill_or_drop"
        )

    def _reduce(self, axes: Any) -> Any:
        count = len(self.inputs) // 2
        if count == 1 and len(self.operation.blocks[0].operations) == 2 and self._combiner() in _COMBINING:
            reduced = OPERATIONS[f"reduce_{_COMBINING[self._combiner()]}"](self.inputs[0], axes=axes)
            return OPERATIONS[_RENAMED.get(self._combiner(), self._combiner())](reduced, self.inputs[1])
        return lax.reduce(self.inputs[:count], self.inputs[count:], lambda a, b: self.bodies[0](*a, *b), axes)

    def _reduce_window(self, base_gaps: Any, padding: Any, gaps: Any, size: Any, strides: Any) -> Any:
        count = len(self.inputs) // 2
        return lax.reduce_window(
            self.inputs[:count],
            self.inputs[count:],
            lambda a, b: self.bodies[0](*a, *b),
            size,
            strides,
            padding,
            base_gaps,
            gaps,
        )

    def _select_and_scatter(self, padding: Any, size: Any, strides: Any) -> Array:
        direction = self.module.properties(self.operation.blocks[0].operations[-2])[1]
        return OPERATIONS["select_and_scatter_add"](
            self.inputs[1], self.inputs[0], select_prim=_COMPARISONS[direction], window_dimensions=size,
            window_strides=strides, padding=padding,
        )  # fmt: skip

    def _sort(self, axis: int, _: int) -> Any:
        block = self.operation.blocks[0]
        compared = {x for operation in block.operations for x in operation.operands} & set(block.arguments)
        if not any(
            self.module.properties(x)[1] == _COMPARISONS.index("lt") for x in block.operations if x.name == "compare"
        ):
            # The descending order of top_k. Reversing twice keeps equal elements in their order.
            return [jnp.flip(x, axis) for x in lax.sort([jnp.flip(x, axis) for x in self.inputs], axis, True, 1)]
        return lax.sort(self.inputs, axis, True, len(compared) // 2)

    def _dot_general(self, *attributes: Any) -> Array:
        numbers = (attributes[4], attributes[10]), (attributes[2], attributes[8])
        return OPERATIONS["dot_general"](
            *self.inputs, dimension_numbers=numbers, precision=_precision(attributes[7]),
            preferred_element_type=self.out.dtype,
        )  # fmt: skip

    def _convolution(
        self, batch_groups: int, groups: int, x_batch: int, x_channels: int, x_size: Any, ins: int, outs: int,
        taps: Any, x_gaps: Any, batch: int, channels: int, size: Any, padding: Any, precision: Any, gaps: Any, _: Any,
        strides: Any,
    ) -> Array:  # fmt: skip
        return OPERATIONS["conv_general_dilated"](
            *self.inputs, window_strides=strides, padding=padding, lhs_dilation=x_gaps, rhs_dilation=gaps,
            dimension_numbers=((x_batch, x_channels, *x_size), (outs, ins, *taps), (batch, channels, *size)),
            feature_group_count=groups, batch_group_count=batch_groups, precision=_precision(precision),
            preferred_element_type=self.out.dtype,
        )  # fmt: skip

    def _fft(self, lengths: Any, kind: int) -> Array:
        return lax.fft(self.inputs[0], ("FFT", "IFFT", "RFFT", "IRFFT")[kind], lengths)

    def _cholesky(self, lower: int) -> Array:
        return OPERATIONS["cholesky"](*self.inputs)

    def _triangular_solve(self, left: int, lower: int, turned: int, unit: int) -> Array:
        return OPERATIONS["triangular_solve"](
            *self.inputs, left_side=bool(left), lower=bool(lower), transpose_a=turned > 1, conjugate_a=turned == 3,
            unit_diagonal=bool(unit),
        )  # fmt: skip


def _precision(levels: list[int]) -> str | None:
    return (None, "high", "highest")[max(levels, default=0)]
