"""Groups of processes. A process that no launcher started is a job of one."""

from __future__ import annotations

from sporax._src.core import context
from sporax._src.core.checks import name_of, require_choice, require_int, require_type
from sporax._src.parallel import job, meetings
from sporax._src.parallel.context import is_planned, reduces_gradients, settings
from sporax._src.parallel.meetings import Ranks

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
_created: dict[str, Ranks] = {}


class GlobalComm:
    """The state of communication: the backend's name, the group of all processes, and whether `init` was called."""

    BACKEND = "hccl"
    WORLD_COMM_GROUP = WORLD
    INITED = False
    CHECK_ENVS = True


def own_rank() -> int:
    """Return this process's world rank, which is 0 until it has joined a job."""
    return meetings.attendee.rank if meetings.attendee else 0


def world_size() -> int:
    """Return the number of processes in the job, which is 1 until this one has joined it."""
    return meetings.attendee.size if meetings.attendee else 1


def _ranks_of(who: object, group: str | None) -> Ranks:
    if meetings.attendee is None and (setting := job.announced()):
        raise RuntimeError(f"{name_of(who)} needs communication.init() first in a job of many processes ({setting}).")
    if group is None or require_type(who, "group", group, str) in _WORLD_NAMES:
        return tuple(range(world_size()))
    if group not in _created:
        raise ValueError(f"{name_of(who)} knows no group '{group}'. Make it with create_group first.")
    return _created[group]


def members(who: object, group: str | None = None) -> Ranks:
    """Return the world ranks in a group that this process belongs to."""
    ranks = _ranks_of(who, group)
    if own_rank() not in ranks:
        raise RuntimeError(f"{name_of(who)} needs a member of '{group}', {list(ranks)}, but this is rank {own_rank()}.")
    return ranks


def _stands_for_all() -> bool:
    return world_size() == 1 and is_planned() and settings["full_batch"]


def _neighbours(who: object, group: str | None) -> list[int]:
    return [rank for rank in members(who, group) if not meetings.attendee or rank in meetings.attendee.neighbours]


def _forget(*groups: str) -> None:
    for group in groups:
        del _created[group]
        context.note_parallel_settings("groups", object())  # compiled code knows a group by its ranks


def require_all_processes(who: object) -> None:
    """Check that there are as many processes as the parallel context expects gradients from."""
    if reduces_gradients() and (wanted := settings["device_num"]) != (size := len(members(who))):
        raise RuntimeError(
            f"{name_of(who)} needs {wanted} processes for {settings['parallel_mode']} with device_num={wanted}, "
            f"but the job has {size}. Set device_num=get_group_size()."
        )


def join(place: job.Place) -> None:
    """Take a place in a job, unless this process has one already, or is alone."""
    if meetings.attendee is None and place.size > 1:
        meetings.attendee = meetings.Attendee(place)
        settings.change_defaults(device_num=place.size, global_rank=place.rank)


def init(backend_name: str | None = None) -> None:
    """Join the other processes of the job, and return once all have called this.

    `sporax launch` starts such a job. A program that was started alone is a job of one process.

    Args:
        backend_name: "hccl", "nccl" or "mccl". Any of them means Gloo on CPUs and NCCL on GPUs.

    Example:
        >>> from sporax.communication import get_group_size, get_rank, init
        >>> init()
        >>> get_rank(), get_group_size()
        (0, 1)
    """
    if backend_name is not None:
        require_type("init", "backend_name", backend_name, str)
        require_choice("init", "backend_name", backend_name, ("hccl", "nccl", "mccl"))
    job.end_if_scheduler()
    if meetings.attendee is None and (place := job.find_place()):
        join(place)
    GlobalComm.BACKEND = backend_name or "mccl"
    GlobalComm.WORLD_COMM_GROUP, GlobalComm.INITED = f"{GlobalComm.BACKEND}_world_group", True


def release() -> None:
    """Forget the job's groups. The process stays in the job until it exits."""
    _forget(*_created)
    GlobalComm.INITED = False


def get_rank(group: str | None = WORLD) -> int:
    """Return this process's place in a group, from 0. The default group is the whole job that `init` joined.

    Example:
        >>> ms.communication.init()
        >>> if ms.communication.get_rank() == 0:
        ...     print("Only the first process reports.")
        Only the first process reports.
    """
    return members("get_rank", group).index(own_rank())


def get_group_size(group: str | None = WORLD) -> int:
    """Return the number of processes in a group. The default group is the whole job that `init` joined.

    One process that plans with `full_batch` stands for all `device_num` ranks. Without it, the answer stays 1, so that
    a dataset that is sharded by it stays whole.

    Example:
        >>> from sporax.communication import get_group_size, get_rank, init
        >>> init()
        >>> len(ds.NumpySlicesDataset([1, 2, 3, 4], num_shards=get_group_size(), shard_id=get_rank()))
        4
    """
    size = len(_ranks_of("get_group_size", group))
    return settings["device_num"] if _stands_for_all() and group not in _created else size


def get_local_rank(group: str | None = WORLD) -> int:
    """Return this process's place among those of a group that share its machine."""
    return _neighbours("get_local_rank", group).index(own_rank())


def get_local_rank_size(group: str | None = WORLD) -> int:
    """Return the number of processes of a group on this machine."""
    return len(_neighbours("get_local_rank_size", group))


def get_process_group_ranks(group: str | None = WORLD) -> list[int]:
    """Return the world ranks in a group."""
    return list(_ranks_of("get_process_group_ranks", group))


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    """Return the world rank of a member of a group."""
    who = "get_world_rank_from_group_rank"
    ranks = _ranks_of(who, group)
    return ranks[require_choice(who, "group_rank_id", group_rank_id, range(len(ranks)))]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    """Return the place in a group of the process with a world rank."""
    who = "get_group_rank_from_world_rank"
    ranks = _ranks_of(who, group)
    return ranks.index(require_choice(who, "world_rank_id", world_rank_id, ranks))


def create_group(group: str, rank_ids: list[int], options: object = None) -> None:
    """Name a group of world ranks, in the order of their places in it. Only its members need to."""
    require_type("create_group", "group", group, str)
    require_type("create_group", "rank_ids", rank_ids, list)
    ranks, world = [require_int("create_group", "rank_ids", rank) for rank in rank_ids], members("create_group")
    world = tuple(range(settings["device_num"])) if _stands_for_all() else world
    if not ranks or len(set(ranks)) < len(ranks) or not set(ranks) <= set(world):
        raise ValueError(f"create_group needs distinct ranks out of the job's {list(world)}, but got {rank_ids}.")
    if group in _WORLD_NAMES:
        raise ValueError(f"create_group needs a name of its own, but '{group}' is the group of all processes.")
    if _created.get(group, tuple(ranks)) != tuple(ranks):
        _forget(group)
    _created[group] = tuple(ranks)


def destroy_group(group: str) -> None:
    """Forget a group that `create_group` made."""
    if require_type("destroy_group", "group", group, str) not in _created:
        raise ValueError(f"destroy_group needs a group that create_group made, but got '{group}'.")
    _forget(group)


def barrier(group: str | None = WORLD) -> None:
    """Return once every process of the group has called it."""
    if len(ranks := members("barrier", group)) > 1:
        meetings.meet(ranks, "barrier")
