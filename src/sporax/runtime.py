"""Waiting for the device, and settings of its memory."""

from sporax._src.compat.hints import set_memory, synchronize

__all__ = ["set_memory", "synchronize"]
