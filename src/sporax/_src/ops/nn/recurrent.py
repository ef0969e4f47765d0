"""Recurrent networks. One direction of one layer is a matrix product and a scan over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.kernels import recurrent as kernels
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    INTEGER,
    name_of,
    require_choice,
    require_int,
    require_number,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.ops.arrays.gather import gather
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.creation import positions, zeros, zeros_like
from sporax._src.ops.base.elementary import tanh
from sporax._src.ops.base.faults import require_in_range
from sporax._src.ops.base.joining import Cut, concat, stack
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn.activation import sigmoid
from sporax._src.ops.nn.dense import dense
from sporax._src.ops.random.dropout import dropout

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["LSTM", "DynamicRNN", "DynamicGRUV2"]

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


class LSTMScan(Primitive):
    """Every step's hidden state, cell state and gates, from the (steps, batch, 4 * hidden) projected inputs."""

    tier = Tier.EITHER

    def kernel(self, projected: Array, h0: Array, c0: Array, w_hh: Array) -> tuple[Array, ...]:
        return kernels.lstm(projected, h0, c0, w_hh)

    def infer(self, projected: Value, h0: Value, c0: Value, w_hh: Value) -> tuple[Value, ...]:
        states = (projected.shape[0], *h0.shape)
        return tuple([Value(None, shape, h0.dtype) for shape in (states, states, projected.shape)])

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        if douts[2] is not None:
            return NotImplemented
        dstates = [zeros_like(outputs[0]) if dout is None else dout for dout in douts[:2]]
        return apply(LSTMScanGrad(), *inputs[1:], *outputs, *dstates)


class LSTMScanGrad(Primitive):
    """The gradients of `LSTMScan`'s states for its four inputs."""

    tier = Tier.EITHER

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        return kernels.lstm_gradient(*arrays)

    def infer(
        self, h0: Value, c0: Value, w_hh: Value, hs: Value, cs: Value, gates: Value, *_: Value
    ) -> tuple[Value, ...]:
        return tuple([Value(None, like.shape, like.dtype) for like in (gates, h0, c0, w_hh)])


class GRUScan(Primitive):
    """Every step's hidden state, and side by side its reset, update and new gates and the new one's recurrent part."""

    tier = Tier.EITHER

    def kernel(self, projected: Array, h0: Array, w_hh: Array, b_hh: Array) -> tuple[Array, ...]:
        return kernels.gru(projected, h0, w_hh, b_hh)

    def infer(self, projected: Value, h0: Value, w_hh: Value, b_hh: Value) -> tuple[Value, ...]:
        return tuple([Value(None, (*projected.shape[:2], parts * h0.shape[1]), h0.dtype) for parts in (1, 4)])

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        return NotImplemented if douts[1] is not None else apply(GRUScanGrad(), *inputs[1:3], *outputs, douts[0])


class GRUScanGrad(Primitive):
    """The gradients of `GRUScan`'s states for its four inputs."""

    tier = Tier.EITHER

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        return kernels.gru_gradient(*arrays)

    def infer(self, h0: Value, w_hh: Value, hs: Value, *_: Value) -> tuple[Value, ...]:
        shapes = (*hs.shape[:2], w_hh.shape[0]), h0.shape, w_hh.shape, w_hh.shape[:1]
        return tuple([Value(None, shape, h0.dtype) for shape in shapes])


class RNNScan(Primitive):
    """Every step's hidden state of an Elman network."""

    def kernel(self, projected: Array, h0: Array, w_hh: Array, mode: str) -> Array:
        def step(h: Array, inputs: Array) -> tuple[Array, Array]:
            h = (jnp.tanh if mode == "RNN_TANH" else jax.nn.relu)(inputs + h @ w_hh.T)
            return h, h

        return jax.lax.scan(step, h0, projected)[1]


def scan(
    mode: str,
    x: Tensor,
    state: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return each part of the state at every step of the (steps, batch, features) input."""
    if mode == "GRU":
        bias = zeros(len(w_hh), x.dtype) if b_hh is None else b_hh
        return apply(GRUScan(), dense(x, w_ih, b_ih), *state, w_hh, bias)[:1]
    projected = dense(x, w_ih, b_ih if b_ih is None or b_hh is None else b_ih + b_hh)
    if mode == "LSTM":
        return apply(LSTMScan(), projected, *state, w_hh)[:2]
    return (apply(RNNScan(), projected, *state, w_hh, mode),)


def _at_steps(x: Tensor, steps: Tensor) -> Tensor:
    """Return `x[steps[t, b], b]` for each t and b."""
    batch = x.shape[1]
    return gather(x.reshape(x.shape[0] * batch, x.shape[2]), steps * batch + positions(batch), 0)


def _step_numbers(x: Tensor) -> Tensor:
    return positions(x.shape[0], 0, 2)


def _reversed(x: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return x[::-1]
    steps = _step_numbers(x)
    return _at_steps(x, select(steps < lengths, lengths - 1 - steps, steps))


def _within(x: Tensor, lengths: Tensor | None) -> Tensor:
    return x if lengths is None else masked(x, (_step_numbers(x) < lengths).expand_dims(2))


def _last(first: Tensor, states: Tensor, lengths: Tensor | None) -> Tensor:
    return states[-1] if lengths is None else _at_steps(concat([first.expand_dims(0), states]), lengths)


def as_lengths(who: object, lengths: Tensor | None, x: Tensor) -> Tensor | None:
    """Check the lengths of the sequences in a (steps, batch, features) input."""
    if lengths is None:
        return None
    if require_image(who, "seq_length", lengths, 1, kinds=INTEGER).shape != x.shape[1:2]:
        raise ValueError(
            f"{name_of(who)} needs a 'seq_length' for each of {x.shape[1]} sequences, but got shape {lengths.shape}."
        )
    require_in_range(who, "seq_length", lengths, 0, x.shape[0] + 1)
    return as_tensor(lengths, dtypes.int64)


def run_layers(
    mode: str,
    x: Tensor,
    state: Sequence[Tensor],
    weights: Sequence[Sequence[Tensor]],
    directions: int,
    drop: float,
    lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return the last layer's outputs and each part of the final state. `weights` has a row for each direction."""
    finals = []
    for layer in range(0, len(weights), directions):
        x = dropout(x, drop) if layer else x
        outputs = []
        for place in range(layer, layer + directions):
            first, backward = [part[place] for part in state], place > layer
            states = scan(mode, _reversed(x, lengths) if backward else x, first, *weights[place])
            outputs.append(_within(_reversed(states[0], lengths) if backward else states[0], lengths))
            finals.append([_last(*pair, lengths) for pair in zip(first, states, strict=True)])
        x = concat(outputs, 2) if directions > 1 else outputs[0]
    return x, *map(stack, zip(*finals, strict=True))


def require_shape(who: object, name: str, x: Tensor, shape: Shape) -> Tensor:
    """Return `x` if it is a tensor of this shape."""
    if require_tensor(who, name, x).shape != shape:
        raise ValueError(f"{name_of(who)} needs '{name}' of shape {shape}, but got {x.shape}.")
    return x


@dataclass(eq=False, repr=False)
class LSTM(Primitive):
    """An LSTM with all of its weights in one tensor, whose size tells which of MindSpore's two layouts it has.

    For a CPU: every direction's input matrix, then every recurrent matrix, then one bias for each direction. For a GPU:
    each direction's two matrices in turn, then two biases for each.

    The results are the output, the final hidden and cell states, and two placeholders for workspaces.
    """

    input_size: int
    hidden_size: int
    num_layers: int
    has_bias: bool
    bidirectional: bool
    dropout: float
    proj_size: int = 0

    def __post_init__(self) -> None:
        for name in ("input_size", "hidden_size", "num_layers"):
            require_int(self, name, getattr(self, name), 1)
        require_type(self, "has_bias", self.has_bias, bool)
        require_type(self, "bidirectional", self.bidirectional, bool)
        require_number(self, "dropout", self.dropout, 0, 1)
        require_choice(self, "proj_size", self.proj_size, (0,))

    def __call__(self, input: Tensor, h: Tensor, c: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        steps, batch, _ = require_image(self, "input", input, 3).shape
        directions = 1 + self.bidirectional
        require_shape(self, "input", input, (steps, batch, self.input_size))
        shape = (self.num_layers * directions, batch, self.hidden_size)
        state = require_shape(self, "h", h, shape), require_shape(self, "c", c, shape)
        weights = self._unpacked(require_tensor(self, "w", w), directions, 4)
        return *run_layers("LSTM", input, state, weights, directions, self.dropout), zeros((1, 1)), zeros((1, 1))

    def _unpacked(self, w: Tensor, directions: int, chunks: int, for_gpu: bool = False) -> list[list[Tensor]]:
        gates, count = chunks * self.hidden_size, self.num_layers * directions
        widths = [self.input_size if place < directions else directions * self.hidden_size for place in range(count)]
        matrices = [*enumerate(widths), *enumerate([self.hidden_size] * count)]
        total = gates * sum(width for _, width in matrices)
        sizes = {total + n * count * gates: n for n in ((1, 2)[for_gpu:] if self.has_bias else (0,))}
        if w.size not in sizes:
            wanted = " or ".join(map(str, sizes))
            raise ValueError(f"{self.name} needs 'w' to hold {wanted} values, but got shape {w.shape}.")
        each = sizes[w.size]
        if each == 2 or for_gpu:
            matrices.sort(key=lambda matrix: matrix[0])
        pieces = apply(Cut(0), w.reshape(-1), (*[gates * width for _, width in matrices], *[gates] * (each * count)))
        rows: list[list[Tensor]] = [[] for _ in range(count)]
        for (place, width), piece in zip(matrices, pieces, strict=False):
            rows[place].append(piece.reshape(gates, width))
        for number, bias in enumerate(pieces[2 * count :]):
            rows[number // each] += [bias] if each == 2 else [bias, zeros_like(bias)]
        return rows


class CudnnGRU(LSTM):
    """A GRU with all of its weights in one tensor, laid out as `LSTM` has them for a GPU."""

    def __call__(self, input: Tensor, h: Tensor, w: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        steps, batch, _ = require_image(self, "input", input, 3).shape
        directions = 1 + self.bidirectional
        require_shape(self, "input", input, (steps, batch, self.input_size))
        require_shape(self, "h", h, (self.num_layers * directions, batch, self.hidden_size))
        weights = self._unpacked(require_tensor(self, "w", w), directions, 3, for_gpu=True)
        return *run_layers("GRU", input, [h], weights, directions, self.dropout), zeros((1, 1)), zeros((1, 1))


def _require_defaults(op: Primitive, **defaults: Any) -> None:
    for name, default in defaults.items():
        require_choice(op, name, getattr(op, name), (default,))


def _regrouped(x: Tensor, order: Sequence[int]) -> Tensor:
    """Put the gates along the last axis in another order."""
    gates = apply(Cut(-1), x, (x.shape[-1] // len(order),) * len(order))
    return concat([gates[place] for place in order], -1)


@dataclass(eq=False, repr=False)
class DynamicRNN(Primitive):
    """One LSTM layer. `w` is (input + hidden, 4 * hidden), with the gates in the order input, cell, forget, output.

    The results, each for every step, are the output, the hidden state, the cell state, the four gates and the tanh of
    the cell state.
    """

    cell_type: str = "LSTM"
    direction: str = "UNIDIRECTIONAL"
    cell_depth: int = 1
    use_peephole: bool = False
    keep_prob: float = 1.0
    cell_clip: float = -1.0
    num_proj: int = 0
    time_major: bool = True
    activation: str = "tanh"
    forget_bias: float = 0.0
    is_training: bool = True

    def __post_init__(self) -> None:
        _require_defaults(
            self, cell_type="LSTM", direction="UNIDIRECTIONAL", cell_depth=1, use_peephole=False, keep_prob=1
        )
        _require_defaults(self, cell_clip=-1, num_proj=0, time_major=True, activation="tanh")
        require_number(self, "forget_bias", self.forget_bias)

    def __call__(
        self, x: Tensor, w: Tensor, b: Tensor, seq_length: Tensor | None, init_h: Tensor, init_c: Tensor
    ) -> tuple[Tensor, ...]:
        _, batch, features = require_image(self, "x", x, 3).shape
        hidden = require_image(self, "w", w, 2).shape[1] // 4
        w = _regrouped(require_shape(self, "w", w, (features + hidden, 4 * hidden)), (0, 2, 1, 3)).astype(x.dtype).T
        b = _regrouped(require_shape(self, "b", b, (4 * hidden,)), (0, 2, 1, 3)).astype(x.dtype)
        b = b + as_tensor(np.repeat([0, self.forget_bias, 0, 0], hidden), x.dtype)
        state = [
            require_shape(self, name, part, (1, batch, hidden))[0].astype(x.dtype)
            for name, part in (("init_h", init_h), ("init_c", init_c))
        ]
        hs, cs, gates = apply(LSTMScan(), dense(x, w[:, :features], b), *state, w[:, features:])
        i, f, j, o = apply(Cut(-1), gates, (hidden,) * 4)
        y = _within(hs, as_lengths(self, seq_length, x))
        return y, hs, cs, sigmoid(i), tanh(j), sigmoid(f), sigmoid(o), tanh(cs)


@dataclass(eq=False, repr=False)
class DynamicGRUV2(Primitive):
    """One GRU layer, with weights of shape (input, 3 * hidden) and (hidden, 3 * hidden).

    The results, each for every step, are the output, the hidden state, the update, reset and new gates, and the
    recurrent part of the new gate.
    """

    direction: str = "UNIDIRECTIONAL"
    cell_depth: int = 1
    keep_prob: float = 1.0
    cell_clip: float = -1.0
    num_proj: int = 0
    time_major: bool = True
    activation: str = "tanh"
    gate_order: str = "rzh"
    reset_after: bool = True
    is_training: bool = True

    def __post_init__(self) -> None:
        _require_defaults(self, direction="UNIDIRECTIONAL", cell_depth=1, keep_prob=1, cell_clip=-1, num_proj=0)
        _require_defaults(self, time_major=True, activation="tanh", reset_after=True)
        require_choice(self, "gate_order", self.gate_order, ("rzh", "zrh"))

    def __call__(
        self,
        x: Tensor,
        weight_input: Tensor,
        weight_hidden: Tensor,
        bias_input: Tensor | None,
        bias_hidden: Tensor | None,
        seq_length: Tensor | None,
        init_h: Tensor,
    ) -> tuple[Tensor, ...]:
        _, batch, features = require_image(self, "x", x, 3).shape
        hidden = len(require_image(self, "weight_hidden", weight_hidden, 2))

        def prepared(name: str, weight: Tensor | None, *rows: int) -> Tensor:
            shape = (*rows, 3 * hidden)
            weight = (
                zeros(shape)
                if weight is None and not rows
                else require_shape(self, name, require_tensor(self, name, weight), shape)
            )
            return (weight if self.gate_order == "rzh" else _regrouped(weight, (1, 0, 2))).astype(x.dtype).T

        projected = dense(x, prepared("weight_input", weight_input, features), prepared("bias_input", bias_input))
        h0 = require_shape(self, "init_h", init_h, (batch, hidden)).astype(x.dtype)
        recurrent = prepared("weight_hidden", weight_hidden, hidden), prepared("bias_hidden", bias_hidden)
        hs, gates = apply(GRUScan(), projected, h0, *recurrent)
        reset, update, new, hidden_new = apply(Cut(2), gates, (hidden,) * 4)
        results = _within(hs, as_lengths(self, seq_length, x)), hs, update, reset, new, hidden_new
        dtype = (init_h if bias_input is None else bias_input).dtype
        return tuple([as_tensor(result, dtype) for result in results])
