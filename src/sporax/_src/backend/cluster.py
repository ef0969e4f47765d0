"""Joining processes into one JAX runtime. JAX has no public way to choose Gloo's address or to reach its store."""

from __future__ import annotations

import math
import os
import socket

import jax
import jax.extend.backend
from jax._src import array, distributed, xla_bridge
from jax._src.lib import _jax

from sporax._src.core import hardware

# A rank that is done waits for the rest, however long they work on: rank 0 often evaluates alone.
_UNTIL_ALL_ARE_DONE = 365 * 24 * 3600


def own_address(host: str, port: int) -> str:
    """Return the address of this machine on its route to another. Nothing is sent."""
    family, kind, _, _, target = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))  # IPv4 first
    with socket.socket(family, kind) as probe:
        probe.connect(target)
        return probe.getsockname()[0]


def join(host: str, port: int, rank: int, size: int, local_rank: int, *, timeout: float, silence: float) -> None:
    """Wait up to `timeout` for all processes; from then on, JAX aborts all if one is not heard from for `silence`."""
    gpu = hardware.settle_for_job(local_rank)
    if xla_bridge.backends_are_initialized():
        jax.extend.backend.clear_backends()  # arrays that exist stay usable
    coordinator = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    os.environ["no_grpc_proxy"] = host  # noqa: SIM112 (gRPC's spelling)
    jax.config.update("jax_num_cpu_devices", 1)
    jax.config.update("jax_check_proxy_envs", False)
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    # Ranks hang in a shared program that differs between them, even if only in its source locations.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.distributed.initialize(
        coordinator,
        size,
        rank,
        local_device_ids=[gpu],
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,  # the default is every interface
        initialization_timeout=math.ceil(timeout),
        heartbeat_timeout_seconds=math.ceil(silence),
        shutdown_timeout_seconds=_UNTIL_ALL_ARE_DONE,
    )
    gloo = _jax.make_gloo_tcp_collectives(_client(), hostname=own_address(host, port))
    jax.extend.backend.register_backend_factory("cpu", lambda: xla_bridge.make_cpu_client(gloo), fail_quietly=False)
    jax.devices()  # starting a backend takes all processes, so it cannot wait for a first use


def uncommitted(x: array.ArrayImpl) -> jax.Array:
    """Return a local array as one that is tied to no device, like all of ours. JAX compiles anew for the other kind."""
    return array.ArrayImpl(x.aval, x.sharding, [x], committed=False)


def _client() -> _jax.DistributedRuntimeClient:
    client = distributed.global_state.client
    assert client is not None
    return client


def post(folder: str, rank: int, text: str) -> None:
    """Leave a rank's note in a folder of the store that rank 0 keeps."""
    _client().key_value_set(f"sporax/{folder}/{rank}", text, allow_overwrite=True)


def notes(folder: str) -> dict[int, str]:
    """Return the notes in a folder, by rank."""
    return {int(key.rpartition("/")[2]): text for key, text in _client().key_value_dir_get(f"sporax/{folder}/")}


def await_note(folder: str, rank: int, seconds: float) -> str | None:
    """Return a rank's note as soon as it is there, or None after some time."""
    try:
        return _client().blocking_key_value_get(f"sporax/{folder}/{rank}", math.ceil(seconds * 1000))
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" not in str(error):
            raise
        return None


def discard(folder: str) -> None:
    """Delete a folder of notes."""
    _client().key_value_delete(f"sporax/{folder}/")
