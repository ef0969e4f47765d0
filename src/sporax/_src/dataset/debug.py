"""Hooks that see a row before and after each operation of a `map`."""

from __future__ import annotations

from typing import Any

import numpy as np

__all__ = ["DebugHook", "PrintMetaDataHook", "PrintDataHook"]


class DebugHook:
    """The base of a hook for `config.set_debug_mode`, or for a place among a `map`'s operations. Define `compute`.

    Under `set_debug_mode`, `prev_op_name` names the operation whose input or output it is looking at.
    """

    def __init__(self, prev_op_name: str | None = None) -> None:
        self.prev_op_name = prev_op_name

    def __call__(self, *columns: Any) -> tuple[Any, ...]:
        """Show the columns to `compute`, and return them unchanged."""
        self.compute(columns)
        return columns

    def compute(self, *args: Any) -> Any:
        """Look at `args[0]`, the tuple of a row's columns. The result is not used."""
        raise NotImplementedError(f"{type(self).__name__} needs a compute method.")


class PrintMetaDataHook(DebugHook):
    """Prints the type and the shape of each column."""

    def compute(self, *args: Any) -> Any:
        for place, column in enumerate(map(np.asarray, args[0])):
            print(f"  column {place}: {column.dtype} of shape {column.shape}", flush=True)


class PrintDataHook(DebugHook):
    """Prints each column."""

    def compute(self, *args: Any) -> Any:
        for place, column in enumerate(args[0]):
            print(f"  column {place}: {column}", flush=True)


def show(hooks: tuple[DebugHook, ...], side: str, operation: object, columns: Any) -> None:
    """Run the hooks on an operation's input or output."""
    name = getattr(operation, "__name__", type(operation).__name__)
    print(f"The {side} of {name}:", flush=True)
    for hook in hooks:
        hook.prev_op_name = name
        hook(*columns)
