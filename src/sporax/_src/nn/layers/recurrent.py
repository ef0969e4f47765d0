"""Recurrent layers, and their single steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    describe,
    name_of,
    require_choice,
    require_int,
    require_number,
    require_type,
)
from sporax._src.core.dtypes import DType
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Shape
from sporax._src.core.typing import Pair
from sporax._src.nn.cell import Cell
from sporax._src.nn.layers.dense import uniform_parameter
from sporax._src.ops.base.creation import zeros
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn.recurrent import GATES, as_lengths, require_shape, run_layers, scan
from sporax._src.tensor.parameter import ParameterTuple
from sporax._src.tensor.tensor import Tensor

__all__ = ["LSTM", "GRU", "RNN", "LSTMCell", "GRUCell", "RNNCell"]


def _state_parts(who: Any, mode: str, hx: Any, shape: Shape, dtype: DType) -> list[Tensor]:
    if mode == "LSTM" and not (isinstance(hx, tuple | list) and len(hx) == 2):
        raise TypeError(f"{name_of(who)} needs 'hx' to be a pair of Tensors (h, c), but got {describe(hx)}.")
    parts = hx if mode == "LSTM" else [hx]
    return [as_tensor(require_shape(who, "hx", require_image(who, "hx", part), shape), dtype) for part in parts]


def _elman_mode(who: Any, nonlinearity: str) -> str:
    return "RNN_" + require_choice(who, "nonlinearity", nonlinearity, ("tanh", "relu")).upper()


class _Recurrent(Cell):
    __mode__: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: DType = dtypes.float32,
    ) -> None:
        super().__init__()
        self.input_size = require_int(self, "input_size", input_size, 1)
        self.hidden_size = require_int(self, "hidden_size", hidden_size, 1)
        self.num_layers = require_int(self, "num_layers", num_layers, 1)
        self.has_bias = require_type(self, "has_bias", has_bias, bool)
        self.batch_first = require_type(self, "batch_first", batch_first, bool)
        self.dropout = require_number(self, "dropout", dropout, 0, 1, "[)")
        self.bidirectional = require_type(self, "bidirectional", bidirectional, bool)
        suffixes = ("", "_reverse") if bidirectional else ("",)

        def parameters(kind: str, columns: Callable[[int], Shape]) -> ParameterTuple:
            rows = GATES[self.__mode__] * hidden_size
            return ParameterTuple(
                uniform_parameter(f"{kind}_l{layer}{suffix}", None, (rows, *columns(layer)), hidden_size, dtype)
                for layer in range(num_layers if has_bias or kind.startswith("weight") else 0)
                for suffix in suffixes
            )

        self.w_ih_list = parameters("weight_ih", lambda layer: (len(suffixes) * hidden_size if layer else input_size,))
        self.w_hh_list = parameters("weight_hh", lambda _: (hidden_size,))
        self.b_ih_list = parameters("bias_ih", lambda _: ())
        self.b_hh_list = parameters("bias_hh", lambda _: ())

    def construct(
        self, x: Tensor, hx: Tensor | Pair | None = None, seq_length: Tensor | None = None
    ) -> tuple[Tensor, Tensor | tuple[Tensor, ...]]:
        require_shape(self, "x", require_image(self, "x", x, 3), (*x.shape[:2], self.input_size))
        x = x.transpose(1, 0, 2) if self.batch_first else x
        directions = 1 + self.bidirectional
        shape = (self.num_layers * directions, x.shape[1], self.hidden_size)
        if hx is None:
            state = [zeros(shape, x.dtype)] * (2 if self.__mode__ == "LSTM" else 1)
        else:
            state = _state_parts(self, self.__mode__, hx, shape, x.dtype)
        lists = [self.w_ih_list, self.w_hh_list, *([self.b_ih_list, self.b_hh_list] if self.has_bias else [])]
        weights = [[as_tensor(weight, x.dtype) for weight in row] for row in zip(*lists, strict=True)]
        drop = self.dropout if self.training else 0.0
        out, *final = run_layers(self.__mode__, x, state, weights, directions, drop, as_lengths(self, seq_length, x))
        return out.transpose(1, 0, 2) if self.batch_first else out, tuple(final) if self.__mode__ == "LSTM" else final[
            0
        ]

    def extend_repr(self) -> str:
        names = ("input_size", "hidden_size", "num_layers", "batch_first", "bidirectional")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class LSTM(_Recurrent):
    """Run layers of long short-term memory over sequences.

    Call it as `lstm(x, hx=None, seq_length=None)`. It returns the last layer's output at every step, and the final
    `(h, c)`. `hx` is the first `(h, c)`, by default zeros. With `seq_length`, each sequence stops at its own length,
    and its later outputs are zero.

    Args:
        batch_first: `x` and the output have the batch before the steps. The state never has.
        dropout: In training, the probability of dropping an element between two layers.
        bidirectional: Also run backward, and join both outputs along the last axis.

    Shape:
        `(steps, N, input_size)` to `(steps, N, directions * hidden_size)`. `h` and `c` are
        `(num_layers * directions, N, hidden_size)`.

    Example:
        >>> out, (h, c) = nn.LSTM(3, 4, batch_first=True)(ops.ones((2, 5, 3)))
        >>> out.shape, h.shape
        ((2, 5, 4), (1, 2, 4))
    """

    __mode__ = "LSTM"


class GRU(_Recurrent):
    """Gated recurrent layers. Return every step's output, and the final state."""

    __mode__ = "GRU"


class RNN(_Recurrent):
    """Elman layers, with the `nonlinearity` "tanh" or "relu". Return every step's output, and the final state."""

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        self.__mode__ = _elman_mode(self, nonlinearity)
        super().__init__(*args, **kwargs)


def one_step(mode: str, x: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, *biases: Tensor | None, who: Any = None) -> Any:
    """Return the state of a recurrent layer after one more input."""
    state = _state_parts(who or mode, mode, hx, (x.shape[0], w_hh.shape[1]), x.dtype)
    weights = [as_tensor(w, x.dtype) for w in (w_ih, w_hh, *biases) if w is not None]
    states = scan(mode, x.expand_dims(0), state, *weights)
    return (states[0].squeeze(0), states[1].squeeze(0)) if mode == "LSTM" else states[0].squeeze(0)


class RNNCellBase(Cell):
    """The weights of one recurrent step with `num_chunks` gates."""

    __mode__: str

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool, num_chunks: int, dtype: DType = dtypes.float32
    ) -> None:
        super().__init__()
        self.input_size = require_int(self, "input_size", input_size, 1)
        self.hidden_size = require_int(self, "hidden_size", hidden_size, 1)
        self.has_bias = require_type(self, "has_bias", has_bias, bool)
        rows = num_chunks * hidden_size
        self.weight_ih = uniform_parameter("weight_ih", None, (rows, input_size), hidden_size, dtype)
        self.weight_hh = uniform_parameter("weight_hh", None, (rows, hidden_size), hidden_size, dtype)
        self.bias_ih = uniform_parameter("bias_ih", None, (rows,), hidden_size, dtype) if has_bias else None
        self.bias_hh = uniform_parameter("bias_hh", None, (rows,), hidden_size, dtype) if has_bias else None

    def construct(self, x: Tensor, hx: Tensor | Pair) -> Tensor | Pair:
        require_shape(self, "x", require_image(self, "x", x, 2), (x.shape[0], self.input_size))
        return one_step(self.__mode__, x, hx, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, who=self)

    def extend_repr(self) -> str:
        return f"input_size={self.input_size}, hidden_size={self.hidden_size}"


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`: from an input and `(h, c)` to the next `(h, c)`."""

    __mode__ = "LSTM"

    def __init__(self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: DType = dtypes.float32) -> None:
        super().__init__(input_size, hidden_size, has_bias, 4, dtype)


class GRUCell(RNNCellBase):
    """One step of a `GRU`: from an input and a state to the next state."""

    __mode__ = "GRU"

    def __init__(self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: DType = dtypes.float32) -> None:
        super().__init__(input_size, hidden_size, has_bias, 3, dtype)


class RNNCell(RNNCellBase):
    """One step of an `RNN`: from an input and a state to the next state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: DType = dtypes.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, 1, dtype)
        self.nonlinearity, self.__mode__ = nonlinearity, _elman_mode(self, nonlinearity)
