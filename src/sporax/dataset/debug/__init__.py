"""Hooks for looking into a data pipeline."""

from sporax._src.dataset.debug import *
