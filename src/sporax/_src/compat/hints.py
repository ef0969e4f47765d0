"""Names that steer MindSpore's own compiler and runtime. What they ask for is automatic here, or changes no result."""

from __future__ import annotations

from typing import Any

from sporax._src.compiler.jit import jit
from sporax._src.core.context import get_context, set_context
from sporax._src.ops.base.creation import ones
from sporax._src.version import __version__


def lazy_inline(fn: Any = None, attrs: object = None, policy: object = None) -> Any:
    """Return a Cell's `__init__` as it is. MindSpore would compile equal Cells once."""
    return lazy_inline if fn is None else fn


def set_memory(
    init_size: str = "2GB",
    increase_size: str = "2GB",
    max_size: str = "1024GB",
    optimize_level: str = "O0",
    huge_page_reserve_size: str = "0GB",
) -> None:
    """Bound a GPU's memory pool by `max_size`. XLA chooses the steps in which it grows."""
    set_context(max_device_memory=max_size)


def launch_blocking() -> None:
    """Run each eager operator when Python reaches it, and wait for each compiled step on a GPU."""
    set_context(pynative_synchronize=True)


def dispatch_threads_num(threads_num: int) -> None:
    """Accept a number of threads that launch kernels."""


def set_cpu_affinity(enable_affinity: bool, *cores: object, **options: object) -> None:
    """Accept the cores for the threads of MindSpore's runtime."""


def set_kernel_launch_group(thread_num: int = 2, kernel_group_num: int = 8) -> None:
    """Accept how kernels are grouped for launch."""


def set_ps_context(enable_ps: bool = False, **options: object) -> None:
    """Accept the settings of a parameter server. There is none: each process keeps all of its Parameters."""
    if enable_ps:
        raise NotImplementedError("Sporax has no parameter server. Use data_parallel or auto_parallel mode instead.")


def run_check() -> None:
    """Compute a small product with XLA, and say that the installation works."""
    if jit(lambda x: (x @ x).sum())(ones((2, 2))) != 8:
        raise RuntimeError("Sporax computed a wrong product, so this installation is broken.")
    print(f"Sporax {__version__} works, on the {get_context('device_target')}.")
