"""Learning rates as lists, with one rate for each step. A rate changes only from one epoch to the next."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sporax._src.core.checks import require_int, require_number, require_type
from sporax._src.nn.schedules import require_non_negative, require_positive

__all__ = [
    "piecewise_constant_lr", "exponential_decay_lr", "natural_exp_decay_lr", "inverse_decay_lr", "cosine_decay_lr",
    "polynomial_decay_lr", "warmup_lr",
]  # fmt: skip


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Return `learning_rates[i]` for each step from the milestone before up to `milestone[i]`."""
    who = "piecewise_constant_lr"
    require_type(who, "milestone", milestone, list, tuple)
    if len(require_type(who, "learning_rates", learning_rates, list, tuple)) != len(milestone):
        raise ValueError(f"{who} needs a rate for each of {len(milestone)} milestones, but got {len(learning_rates)}.")
    rates: list[float] = []
    for end, rate in zip(milestone, learning_rates, strict=True):
        count = require_int(who, "milestone", end, at_least=max(len(rates), 1)) - len(rates)
        rates += [require_type(who, "learning_rates", rate, float)] * count
    return rates


def _epochs(who: str, total_step: int, step_per_epoch: int, **lengths: int) -> list[int]:
    for name, count in {"total_step": total_step, "step_per_epoch": step_per_epoch, **lengths}.items():
        require_int(who, name, count, at_least=1)
    return [step // step_per_epoch for step in range(total_step)]


def _periods(
    who: str, rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int, is_stair: bool
) -> list[float]:
    require_positive(who, "learning_rate", rate)
    require_positive(who, "decay_rate", decay_rate)
    require_type(who, "is_stair", is_stair, bool)
    epochs = _epochs(who, total_step, step_per_epoch, decay_epoch=decay_epoch)
    return [epoch // decay_epoch if is_stair else epoch / decay_epoch for epoch in epochs]


def exponential_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:  # fmt: skip
    """`learning_rate * decay_rate ** p`, where `p` is `epoch / decay_epoch`, rounded down if `is_stair`."""
    options = learning_rate, decay_rate, total_step, step_per_epoch, decay_epoch, is_stair
    return [learning_rate * decay_rate**p for p in _periods("exponential_decay_lr", *options)]


def natural_exp_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:  # fmt: skip
    """`learning_rate * exp(-decay_rate * epoch)`. With `is_stair` the epoch moves in multiples of `decay_epoch`."""
    options = learning_rate, decay_rate, total_step, step_per_epoch, decay_epoch, is_stair
    return [learning_rate * math.exp(-decay_rate * p * decay_epoch) for p in _periods("natural_exp_decay_lr", *options)]


def inverse_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:  # fmt: skip
    """`learning_rate / (1 + decay_rate * p)`, where `p` is `epoch / decay_epoch`, rounded down if `is_stair`."""
    options = learning_rate, decay_rate, total_step, step_per_epoch, decay_epoch, is_stair
    return [learning_rate / (1 + decay_rate * p) for p in _periods("inverse_decay_lr", *options)]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """Half a cosine from `max_lr` down to `min_lr`, which is reached at `decay_epoch` and then kept."""
    who = "cosine_decay_lr"
    require_number(who, "max_lr", max_lr, require_non_negative(who, "min_lr", min_lr), math.inf, "()")
    return [
        min_lr + 0.5 * (max_lr - min_lr) * (1 + math.cos(math.pi * min(epoch, decay_epoch) / decay_epoch))
        for epoch in _epochs(who, total_step, step_per_epoch, decay_epoch=decay_epoch)
    ]


def polynomial_decay_lr(
    learning_rate: float, end_learning_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    power: float, update_decay_epoch: bool = False,
) -> list[float]:  # fmt: skip
    """Fall to `end_learning_rate` as `(1 - epoch / decay_epoch) ** power`; see `PolynomialDecayLR`."""
    who = "polynomial_decay_lr"
    span = require_positive(who, "learning_rate", learning_rate) - require_non_negative(
        who, "end_learning_rate", end_learning_rate
    )
    require_positive(who, "power", power)
    require_type(who, "update_decay_epoch", update_decay_epoch, bool)

    def left(epoch: int) -> float:
        horizon = decay_epoch * max(math.ceil(epoch / decay_epoch), 1) if update_decay_epoch else decay_epoch
        return max(1 - epoch / horizon, 0)

    epochs = _epochs(who, total_step, step_per_epoch, decay_epoch=decay_epoch)
    return [span * left(epoch) ** power + end_learning_rate for epoch in epochs]


def warmup_lr(learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int) -> list[float]:
    """Rise in a line from 0 to `learning_rate`, which is reached at `warmup_epoch` and then kept."""
    require_non_negative("warmup_lr", "learning_rate", learning_rate)
    epochs = _epochs("warmup_lr", total_step, step_per_epoch, warmup_epoch=warmup_epoch)
    return [learning_rate * min(epoch, warmup_epoch) / warmup_epoch for epoch in epochs]
