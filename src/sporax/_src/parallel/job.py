"""A process's place in a job, as a launcher states it in the environment."""

from __future__ import annotations

import json
import math
import os
import socket
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"
REGISTER = "_SPORAX_REGISTER"  # the variable that names the folder for `sign_in`
NAME = "_SPORAX_JOB"  # the variable that tells one run of a shell script from another
DEFAULT_TIMEOUT = 1800.0
_LONGEST_SILENCE = 30.0

# The variables for the size, the rank and the rank on this machine. Open MPI's come before MindSpore's, because scripts
# often export RANK_SIZE and then call mpirun.
_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("RANK_SIZE", "RANK_ID", "DEVICE_ID"),
)
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "RANK_SIZE", "MS_WORKER_NUM", "PMI_SIZE")


@dataclass(frozen=True)
class Place:
    """One rank of a job of several, whose rank 0 listens at `host` and `port`."""

    rank: int
    size: int
    local_rank: int
    host: str
    port: int

    def variables(self) -> dict[str, str]:
        """Return the environment that gives a process this place."""
        numbers = {
            "RANK_SIZE": self.size,
            "DEVICE_NUM": self.size,
            "RANK_ID": self.rank,
            "DEVICE_ID": self.local_rank,
        }
        return {name: str(n) for name, n in numbers.items()} | {"SPORAX_COORDINATOR": f"{self.host}:{self.port}"}


def _number(variable: str, default: int = 0) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else default


def announced() -> str | None:
    """Return the setting, such as "RANK_SIZE=8", which says that this process is not alone."""
    return next((f"{name}={_number(name)}" for name in _SIZE_VARIABLES if _number(name) > 1), None)


def find_place() -> Place | None:
    """Return this process's place, or None if it is alone."""
    if (setting := announced()) is None:
        return None
    named = os.environ.get("SPORAX_COORDINATOR")
    address = named or _address_under_mpirun() or _address_of_scheduler() or _address_by_rank_table()
    for size, rank, local_rank in _VARIABLES:
        if address and _number(size) > 1 and 0 <= _number(rank, -1) < _number(size):
            host, port = parse_address("SPORAX_COORDINATOR", address)
            return Place(_number(rank), _number(size), _number(local_rank), host, port)
    raise RuntimeError(
        f"init cannot find the other processes of its job ({setting}). Start the program with `sporax launch`, or "
        "its shell script with `sporax run`; or give each process SPORAX_COORDINATOR=HOST:PORT, an address of rank 0's "
        "machine, and start them with mpirun or with RANK_SIZE and a RANK_ID below it."
    )


def place_at(name: str, address: str, rank: int, size: int) -> Place:
    """Return the place that a program gives itself, with rank 0 at "HOST:PORT"."""
    return Place(rank, size, _number("DEVICE_ID"), *parse_address(name, address))


def _address_under_mpirun() -> str | None:
    if not 1 < _number("OMPI_COMM_WORLD_SIZE") == _number("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return None
    return _address_by_name(os.environ.get("PMIX_NAMESPACE", ""))


def _address_of_scheduler() -> str | None:
    """Rank 0 takes the place of the scheduler of MindSpore's dynamic cluster."""
    host, port = os.environ.get("MS_SCHED_HOST"), os.environ.get("MS_SCHED_PORT")
    return f"{host}:{port}" if host and port and os.environ.get("MS_ROLE") == "MS_WORKER" else None


def end_if_scheduler() -> None:
    """End the extra process that a script starts as MindSpore's scheduler, before it can train as a rank."""
    if os.environ.get("MS_ROLE") == "MS_SCHED":
        print("Rank 0 does the scheduler's work in Sporax, so this process ends.", file=sys.stderr)
        sys.exit(0)


def _address_by_rank_table() -> str | None:
    """A table describes Ascend cards, so all that counts is whether it has one machine. Any other file has."""
    table = os.environ.get("RANK_TABLE_FILE") or os.environ.get("MINDSPORE_HCCL_CONFIG_PATH")
    if not table or "OMPI_COMM_WORLD_SIZE" in os.environ:
        return None
    try:
        machines = len(json.loads(Path(table).read_bytes())["server_list"])
    except (OSError, ValueError, LookupError, TypeError):
        machines = 1
    # Only the file's name, because each rank may have a copy in a folder of its own.
    return _address_by_name(f"{os.environ.get(NAME, Path.home())} {Path(table).name}") if machines <= 1 else None


def _address_by_name(name: str) -> str:
    """On one machine, ranks agree on a port by the name of their job. It is below those that the system hands out."""
    return f"{LOOPBACK}:{20000 + zlib.crc32(os.fsencode(name)) % 12000}"


def free_port(host: str, port: int) -> int:
    """Check that rank 0 can listen. gRPC would share a port with another job, and the two would mix."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise ValueError(f"Rank 0 cannot listen at {host}:{port}: {error.strerror}.") from None


def sign_in(rank: int) -> None:
    """Tell `sporax launch` that a rank has called `init`. JAX does not say which rank it has waited for in vain."""
    if folder := os.environ.get(REGISTER):
        Path(folder, str(rank)).touch()


def parse_address(name: str, text: str) -> tuple[str, int]:
    """Return the host and the port in "HOST:PORT"."""
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f"{name} needs the form HOST:PORT, such as 10.0.0.1:29500, but got '{text}'.")
    return host.strip("[]"), int(port)


def parse_seconds(name: str, text: str) -> float:
    """Return a positive, finite time."""
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e9:
        raise ValueError(f"{name} needs a positive number of seconds, but got '{text}'.")
    return seconds


def timeout() -> float:
    """Return the seconds for which a rank waits for the others, in `init` or at a collective."""
    return parse_seconds("SPORAX_TIMEOUT", os.environ.get("SPORAX_TIMEOUT") or str(DEFAULT_TIMEOUT))


def longest_silence() -> float:
    """Return the seconds without a heartbeat after which a rank counts as dead."""
    return min(timeout(), _LONGEST_SILENCE)
