"""Connectionist temporal classification (Graves et al., 2006)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import widened
from sporax._src.core.checks import (
    INTEGER,
    as_ints,
    name_of,
    require_choice,
    require_int,
    require_number,
    require_type,
)
from sporax._src.core.contents import contents
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor, constant, is_tensor
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Gradient, Primitive
from sporax._src.ops.base.arithmetic import maximum
from sporax._src.ops.base.comparison import masked
from sporax._src.ops.base.faults import fail_if, require_in_range
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn.cross_entropy import reduced

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["CTCLoss", "CTCLossV2", "CTCGreedyDecoder", "ctc_loss", "ctc_greedy_decoder"]

_IMPOSSIBLE = -1e30  # a log-probability; minus infinity would make the gradient NaN


def _forward_pass(
    logs: Array, labels: Array, steps: Array, lengths: Array, blank: int, merge: bool
) -> tuple[Array, Array]:
    """Return each sequence's loss, and the log-probability of each state at each step.

    `logs` is (time, batch, classes). The states are a sequence's labels with blanks around each.
    """
    batch, count = labels.shape[0], 2 * labels.shape[1] + 1
    states = jnp.full((batch, count), blank).at[:, 1::2].set(labels.astype(int))
    is_label = np.arange(count) % 2 == 1
    may_skip = is_label & (states != jnp.roll(states, 2, 1)) if merge else is_label
    may_stay = ~is_label | merge
    used = np.arange(count) <= 2 * lengths[:, None]

    def step(alpha: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        time, scores = inputs
        earlier = jnp.pad(alpha, [(0, 0), (2, 0)], constant_values=_IMPOSSIBLE)
        stay, skip = jnp.where(may_stay, alpha, _IMPOSSIBLE), jnp.where(may_skip, earlier[:, :-2], _IMPOSSIBLE)
        ways = jax.nn.logsumexp(jnp.stack([stay, earlier[:, 1:-1], skip]), 0)
        alpha = jnp.where(
            (time < steps)[:, None], jnp.where(used, jnp.maximum(ways + scores, _IMPOSSIBLE), _IMPOSSIBLE), alpha
        )
        return alpha, alpha

    start = jnp.full((batch, count), _IMPOSSIBLE, logs.dtype).at[:, 0].set(0)
    scores = jnp.take_along_axis(logs, states[None], 2, mode="clip")
    alpha, history = jax.lax.scan(step, start, (jnp.arange(len(logs)), scores))
    final = used & (np.arange(count) >= 2 * lengths[:, None] - 1)
    total = jax.nn.logsumexp(jnp.where(final, alpha, _IMPOSSIBLE), 1)
    reached = (history > _IMPOSSIBLE / 2) & (jnp.arange(len(logs))[:, None] < steps)[..., None]
    return jnp.where(total > _IMPOSSIBLE / 2, -total, np.inf), jnp.where(reached, history, -np.inf)


def _lengths(who: object, name: str, lengths: Any, batch: int, longest: int) -> Tensor:
    lengths = lengths if is_tensor(lengths) else as_tensor(list(as_ints(who, name, lengths)))
    if require_image(who, name, lengths, kinds=INTEGER).shape != (batch,):
        raise ValueError(f"{name_of(who)} needs '{name}' for each of {batch} sequences, but got shape {lengths.shape}.")
    require_in_range(who, name, lengths, 0, longest + 1)
    return lengths


@dataclass(eq=False, repr=False)
class CTCLoss(Primitive):
    """Return each sequence's loss and its gradient, for (time, batch, classes) logits whose last class is the blank.

    The labels are a sparse matrix: (sequence, position) pairs in order, and their values. Blanks in it are padding.
    """

    preprocess_collapse_repeated: bool = False
    ctc_merge_repeated: bool = True
    ignore_longer_outputs_than_inputs: bool = False

    def __post_init__(self) -> None:
        for name, flag in self.attrs.items():
            require_type(self, name, flag, bool)

    def __call__(
        self, x: Tensor, labels_indices: Tensor, labels_values: Tensor, sequence_length: Tensor
    ) -> tuple[Tensor, Tensor]:
        time, batch, classes = require_image(self, "x", x, 3).shape
        count = len(require_image(self, "labels_values", labels_values, 1, kinds=INTEGER))
        if require_image(self, "labels_indices", labels_indices, kinds=INTEGER).shape != (count, 2):
            raise ValueError(f"CTCLoss needs 'labels_indices' of shape ({count}, 2), but got {labels_indices.shape}.")
        owners, steps = labels_indices[:, 0], _lengths(self, "sequence_length", sequence_length, batch, time)
        require_in_range(self, "labels_indices", owners, 0, batch)
        require_in_range(self, "labels_values", labels_values, 0, classes)
        fail_if(owners[1:] < owners[:-1], ValueError("CTCLoss needs 'labels_indices' in the order of the sequences."))
        loss, gradient, too_long = apply(self, x, owners, labels_values, steps)
        if not self.ignore_longer_outputs_than_inputs:
            fail_if(
                too_long, RuntimeError("CTCLoss needs no more labels than steps, or ignore_longer_outputs_than_inputs.")
            )
        return loss, stop_gradient(gradient)

    def kernel(self, x: Array, owners: Array, values: Array, steps: Array) -> tuple[Array, Array, Array]:
        time, batch, classes = x.shape
        kept = values != classes - 1
        if self.preprocess_collapse_repeated:
            kept = kept.at[1:].set(kept[1:] & ((values[1:] != values[:-1]) | (owners[1:] != owners[:-1])))
        lengths = jnp.zeros(batch, int).at[owners].add(kept.astype(int))
        places = jnp.where(kept, kept.cumsum() - 1 - (lengths.cumsum() - lengths)[owners], time)
        labels = jnp.zeros((batch, min(time, len(values))), values.dtype).at[owners, places].set(values, mode="drop")

        def losses(logits: Array) -> Array:
            found = _forward_pass(
                jax.nn.log_softmax(logits), labels, steps, lengths, classes - 1, self.ctc_merge_repeated
            )
            return jnp.where(lengths > steps, 0, found[0])

        loss, pull_back = jax.vjp(losses, widened(x))
        return loss.astype(x.dtype), pull_back(jnp.ones_like(loss))[0].astype(x.dtype), lengths > steps

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        return NotImplemented if douts[1] is not None else (outputs[1] * douts[0].expand_dims(1),)


@dataclass(eq=False, repr=False)
class CTCLossV2(Primitive):
    """Return each sequence's loss and its forward variables, for (time, batch, classes) log-probabilities.

    `targets` is (batch, longest). With `zero_infinity`, a sequence too short for its targets has a loss of zero.
    """

    blank: int = 0
    reduction: str = "none"
    zero_infinity: bool = False

    def __post_init__(self) -> None:
        require_int(self, "blank", self.blank, 0)
        require_choice(self, "reduction", self.reduction, ("none",))
        require_type(self, "zero_infinity", self.zero_infinity, bool)

    def __call__(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Sequence[int] | Tensor,
        target_lengths: Sequence[int] | Tensor,
    ) -> tuple[Tensor, Tensor]:
        time, batch, classes = require_image(self, "log_probs", log_probs, 3).shape
        if len(require_image(self, "targets", targets, 2, kinds=INTEGER)) != batch:
            raise ValueError(f"CTCLossV2 needs 'targets' for each of {batch} sequences, but got shape {targets.shape}.")
        require_number(self, "blank", self.blank, 0, classes, "[)")
        steps = _lengths(self, "input_lengths", input_lengths, batch, time)
        lengths = _lengths(self, "target_lengths", target_lengths, batch, targets.shape[1])
        targets = masked(targets, constant(np.arange(targets.shape[1])) < lengths.expand_dims(1))
        require_in_range(self, "targets", targets, 0, classes)
        return apply(self, log_probs, targets, steps, lengths)

    def kernel(self, logs: Array, targets: Array, steps: Array, lengths: Array) -> tuple[Array, Array]:
        loss, alphas = _forward_pass(widened(logs), targets, steps, lengths, self.blank, True)
        loss = jnp.where(loss == np.inf, 0, loss) if self.zero_infinity else loss
        return loss.astype(logs.dtype), alphas.swapaxes(0, 1).astype(logs.dtype)


@dataclass(eq=False, repr=False)
class CTCGreedyDecoder(Primitive):
    """Take the best class at each step, and drop repeats and blanks; the last class is the blank.

    Return the indices, values and shape of a sparse matrix of labels, and minus the sum of the best scores.
    """

    merge_repeated: bool = True

    def __call__(self, inputs: Tensor, sequence_length: Tensor) -> tuple[Tensor, ...]:
        time, batch, classes = require_image(self, "inputs", inputs, 3).shape
        steps = contents(_lengths(self, "sequence_length", sequence_length, batch, time), self.name)
        scores = contents(inputs, self.name).swapaxes(0, 1)
        best, running = scores.argmax(2), np.arange(time) < steps[:, None]
        kept = running & (best != classes - 1)
        if self.merge_repeated:
            kept[:, 1:] &= best[:, 1:] != best[:, :-1]
        indices = np.stack([np.nonzero(kept)[0], kept.cumsum(1)[kept] - 1], 1)
        totals = -np.where(running, scores.max(2), 0).sum(1, keepdims=True).astype(scores.dtype)
        return tuple(map(constant, (indices, best[kept], np.array([batch, kept.sum(1).max(initial=0)]), totals)))


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Sequence[int] | Tensor,
    target_lengths: Sequence[int] | Tensor,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the loss and the forward variables; see `CTCLossV2`. "mean" first divides each by its target's length."""
    loss, alphas = CTCLossV2(blank, "none", zero_infinity)(log_probs, targets, input_lengths, target_lengths)
    if reduction == "mean":
        loss = loss / maximum(as_tensor(target_lengths), 1).reshape(-1).astype(loss.dtype)
    return reduced("ctc_loss", loss, reduction), alphas


def ctc_greedy_decoder(inputs: Tensor, sequence_length: Tensor, merge_repeated: bool = True) -> tuple[Tensor, ...]:
    """Take the best class at each step, and drop repeats and blanks; see `CTCGreedyDecoder`."""
    return CTCGreedyDecoder(merge_repeated)(inputs, sequence_length)
