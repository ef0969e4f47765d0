"""Which device work goes to. A choice is only noted: the device is opened when work or a question first needs it."""

from __future__ import annotations

import importlib.util
from typing import Literal, cast

import jax

from sporax._src.core.errors import warn_once

Kind = Literal["cpu", "gpu", "tpu"]

_target: str | None = None  # as MindSpore names it; None is the best there is
_kind: Kind | None = None  # None until the choice has been carried out


def platform() -> Kind:
    """Return the kind of device that work goes to. Where there can be nothing but a CPU, this starts no backend."""
    return _kind or _carry_out()


def choose_target(target: str) -> None:
    """Send work to a kind of device, or to the best there is."""
    global _target, _kind
    _target, _kind = target, None
    jax.config.update("jax_default_device", "cpu" if target == "CPU" else None)
    if not _has_plugins():
        _carry_out()


def _has_plugins() -> bool:
    return any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))


def _carry_out() -> Kind:
    global _kind
    _kind = kind = cast(Kind, jax.default_backend()) if _target != "CPU" and _has_plugins() else "cpu"
    if _target not in (None, kind.upper()):
        warn_once(f"There is no {_target} device here, so Sporax runs on the {kind.upper()}.")
    return kind
