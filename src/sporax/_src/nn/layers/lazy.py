"""Building layers without filling their weights."""

from contextlib import AbstractContextManager, nullcontext

__all__ = ["no_init_parameters"]


def no_init_parameters() -> AbstractContextManager[None]:
    """Skip the initializers of Parameters that a checkpoint will replace.

    That needs no switch here: an initializer runs only if its Parameter is read before it is set.
    """
    return nullcontext()
