"""Cells: layers, losses, optimizers and training wrappers."""

from sporax._src.nn.cell import *
from sporax._src.nn.containers import *
