"""Cells: layers, losses, optimizers and training wrappers."""

from sporax._src.nn.cell import *
from sporax._src.nn.containers import *
from sporax._src.nn.optim.adam import *
from sporax._src.nn.optim.base import *
from sporax._src.nn.optim.momentum import *
from sporax._src.nn.schedules import *
from sporax._src.nn.wrappers.losses import *
from sporax._src.nn.wrappers.steps import *
