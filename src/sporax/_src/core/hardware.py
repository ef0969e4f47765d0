"""Which device work goes to. A choice is only noted: the device is opened when work or a question first needs it.

So a program may give the target, the GPU's number and the bound of its memory in any order, and before `init()`.
"""

from __future__ import annotations

import importlib.util
import os
from typing import Literal, NamedTuple, cast

import jax
import jax.extend.backend

from sporax._src.core.errors import warn_once

Kind = Literal["cpu", "gpu", "tpu"]

MAY_HAVE_ACCELERATOR = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
_USERS_PLATFORMS = jax.config.jax_platforms  # type: ignore[attr-defined]
_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_FRACTION = 0.95  # JAX's 0.75 would stay a limit when memory is taken on demand

if MAY_HAVE_ACCELERATOR:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


class _Client(NamedTuple):
    """What XLA reads once, when it opens the GPUs."""

    gpu: int | None = None  # None opens them all, and works on the first
    most_bytes: int | None = None


_target: str | None = None  # as MindSpore names it; None is the best there is
_wanted = _Client()
_opened: _Client | None = _Client()  # None if XLA may have started without its accelerators
_has_accelerator = False  # one has been opened, and may hold tensors
_kind: Kind | None = None  # None until the choices have been carried out
_is_in_job = False


def platform() -> Kind:
    """Return the kind of device that work goes to. Where there can be nothing but a CPU, this starts no backend."""
    return _kind or _carry_out()


def choose_target(target: str) -> None:
    """Send work to a kind of device, or to the best there is."""
    global _target, _kind, _opened
    if _is_in_job and MAY_HAVE_ACCELERATOR:
        if target != platform().upper():
            warn_once(f"init() has joined the job on the {platform().upper()}, so Sporax stays there.")
        return
    _target, _kind = target, None
    if not MAY_HAVE_ACCELERATOR:
        _carry_out()
        return
    jax.config.update("jax_default_device", "cpu" if target == "CPU" else None)
    if not _has_accelerator:
        jax.config.update("jax_platforms", "cpu" if target == "CPU" else _USERS_PLATFORMS)
        _opened = None if target == "CPU" else _opened


def choose_gpu(number: int) -> None:
    """Open only this GPU. In a job, each rank keeps its own."""
    _want(_wanted._replace(gpu=visible_number(number)))


def bound_memory(most_bytes: int) -> None:
    """Let the GPU's memory pool grow to this size at most."""
    _want(_wanted._replace(most_bytes=most_bytes))


def _want(client: _Client) -> None:
    global _wanted, _kind
    if not _is_in_job:
        _wanted, _kind = client, None


def visible_number(gpu: int) -> int:
    """Return CUDA's number for a GPU. A process that is shown only one, as by Slurm, knows it as 0."""
    shown = os.environ.get("CUDA_VISIBLE_DEVICES")
    return 0 if shown and "," not in shown else gpu


def settle_for_job(local_rank: int) -> int:
    """Give a rank its own GPU for good, as opening another would take all ranks. Return CUDA's number for it."""
    global _is_in_job
    choose_gpu(local_rank)
    platform()
    _is_in_job = True
    return visible_number(local_rank)


def _carry_out() -> Kind:
    global _kind
    _kind = kind = _open() if MAY_HAVE_ACCELERATOR and _target != "CPU" else "cpu"
    if _target not in (None, kind.upper()):
        warn_once(f"There is no {_target} device here, so Sporax runs on the {kind.upper()}.")
    return kind


def _open() -> Kind:
    global _opened, _has_accelerator
    if not any(name in os.environ for name in _FRACTIONS):
        os.environ[_FRACTIONS[1]] = str(_FRACTION)
    wanted = _wanted if _wanted.gpu is not None else _wanted._replace(gpu=_launchers_gpu())
    if wanted != _opened and not (_has_accelerator and jax.live_arrays()):
        _restart(wanted)
        _opened = wanted
    elif _opened is not None and (wanted.gpu or 0, wanted.most_bytes) != (_opened.gpu or 0, _opened.most_bytes):
        warn_once("Tensors are on the device already, so its number and the bound of its memory stay as they are.")
    kind = cast(Kind, jax.default_backend())
    _has_accelerator = kind != "cpu"
    return kind


def _launchers_gpu() -> int | None:
    """A rank may ask for its device before it calls `init()`, and must not open those of the others."""
    numbers = (os.environ.get(name, "") for name in ("OMPI_COMM_WORLD_LOCAL_RANK", "DEVICE_ID"))
    return next((visible_number(int(number)) for number in numbers if number.isdecimal()), None)


def _restart(client: _Client) -> None:
    try:
        _start(client.gpu)
    except RuntimeError:
        if not client.gpu:
            raise
        _start(0)
        warn_once(f"GPU {client.gpu} cannot be opened, so Sporax runs on GPU 0.")
    if client.most_bytes is not None and jax.default_backend() == "gpu":
        # XLA takes the bound as a share of the memory, whose size only an open device tells.
        limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
        if client.most_bytes < limit:
            share = next(float(os.environ[name]) for name in _FRACTIONS if name in os.environ)
            jax.extend.backend.clear_backends()
            jax.config.update("jax_pjrt_client_create_options", {"memory_fraction": share * client.most_bytes / limit})


def _start(gpu: int | None) -> None:
    jax.extend.backend.clear_backends()
    if _opened is not None and _opened.most_bytes is not None:
        jax.config.update("jax_pjrt_client_create_options", None)
    if gpu is not None:
        jax.config.update("jax_cuda_visible_devices", str(gpu))
    jax.default_backend()
