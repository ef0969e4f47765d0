"""Logging."""

from sporax._src.core.log import *
