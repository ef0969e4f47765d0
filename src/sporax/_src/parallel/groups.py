"""Groups of processes. A program runs as one process, so every group has one member, of rank 0."""

from __future__ import annotations

import os

from sporax._src.core.checks import name_of, require_choice, require_int, require_type
from sporax._src.parallel.context import reduces_gradients, settings

__all__ = [
    "GlobalComm", "HCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP", "MCCL_WORLD_COMM_GROUP", "init", "release",
    "get_rank", "get_group_size", "get_local_rank", "get_local_rank_size", "create_group", "destroy_group",
    "get_process_group_ranks", "get_world_rank_from_group_rank", "get_group_rank_from_world_rank",
]  # fmt: skip

HCCL_WORLD_COMM_GROUP = "hccl_world_group"
NCCL_WORLD_COMM_GROUP = "nccl_world_group"
MCCL_WORLD_COMM_GROUP = "mccl_world_group"
WORLD = HCCL_WORLD_COMM_GROUP

_WORLD_NAMES = (HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP, MCCL_WORLD_COMM_GROUP)
_JOB_SIZE_VARIABLES = ("RANK_SIZE", "MS_WORKER_NUM", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_created: dict[str, list[int]] = {}


class GlobalComm:
    """The state of communication: the backend's name, the group of all processes, and whether `init` was called."""

    BACKEND = "hccl"
    WORLD_COMM_GROUP = WORLD
    INITED = False
    CHECK_ENVS = True


def members(who: object, group: str | None = None) -> list[int]:
    """Return the world ranks in a group."""
    for variable in _JOB_SIZE_VARIABLES:
        if (size := os.environ.get(variable, "").strip()).isdigit() and int(size) > 1:
            raise RuntimeError(
                f"{name_of(who)} cannot join a job of {size} processes ({variable}={size}): Sporax runs a program as "
                f"one process. Start it once, without {variable}."
            )
    if group is None or require_type(who, "group", group, str) in _WORLD_NAMES:
        return [0]
    if group not in _created:
        raise ValueError(f"{name_of(who)} knows no group '{group}'. Make it with create_group first.")
    return list(_created[group])


def require_all_processes(who: object) -> None:
    """Check that there are as many processes as the parallel context expects gradients from."""
    if reduces_gradients() and (wanted := settings["device_num"]) != (size := len(members(who))):
        raise RuntimeError(
            f"{name_of(who)} needs {wanted} processes for {settings['parallel_mode']} with device_num={wanted}, "
            f"but the job has {size}. Set device_num=get_group_size()."
        )


def init(backend_name: str | None = None) -> None:
    """Join the job. MindSpore's three backends all mean the same here."""
    if backend_name is not None:
        require_type("init", "backend_name", backend_name, str)
        require_choice("init", "backend_name", backend_name, ("hccl", "nccl", "mccl"))
    members("init")
    GlobalComm.BACKEND = backend_name or "mccl"
    GlobalComm.WORLD_COMM_GROUP, GlobalComm.INITED = f"{GlobalComm.BACKEND}_world_group", True


def release() -> None:
    """Leave the job and forget its groups."""
    _created.clear()
    GlobalComm.INITED = False


def get_rank(group: str | None = WORLD) -> int:
    """Return this process's place in a group."""
    return members("get_rank", group).index(0)


def get_group_size(group: str | None = WORLD) -> int:
    """Return the number of processes in a group."""
    return len(members("get_group_size", group))


def get_local_rank(group: str | None = WORLD) -> int:
    """Return this process's place among those of a group that share its machine."""
    return get_rank(group)


def get_local_rank_size(group: str | None = WORLD) -> int:
    """Return the number of processes of a group on this machine."""
    return get_group_size(group)


def get_process_group_ranks(group: str | None = WORLD) -> list[int]:
    """Return the world ranks in a group."""
    return members("get_process_group_ranks", group)


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    """Return the world rank of a member of a group."""
    who = "get_world_rank_from_group_rank"
    ranks = members(who, group)
    return ranks[require_choice(who, "group_rank_id", group_rank_id, range(len(ranks)))]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    """Return the place in a group of the process with a world rank."""
    who = "get_group_rank_from_world_rank"
    ranks = members(who, group)
    return ranks.index(require_choice(who, "world_rank_id", world_rank_id, ranks))


def create_group(group: str, rank_ids: list[int], options: object = None) -> None:
    """Name a group of world ranks."""
    require_type("create_group", "group", group, str)
    require_type("create_group", "rank_ids", rank_ids, list)
    ranks, world = [require_int("create_group", "rank_ids", rank) for rank in rank_ids], members("create_group")
    if not ranks or len(set(ranks)) < len(ranks) or not set(ranks) <= set(world):
        raise ValueError(f"create_group needs distinct ranks out of the job's {world}, but got {rank_ids}.")
    _created[group] = ranks


def destroy_group(group: str) -> None:
    """Forget a group that `create_group` made."""
    if _created.pop(require_type("destroy_group", "group", group, str), None) is None:
        raise ValueError(f"destroy_group needs a group that create_group made, but got '{group}'.")


def barrier(group: str | None = WORLD) -> None:
    """Return once every process of the group has called it."""
    members("barrier", group)
