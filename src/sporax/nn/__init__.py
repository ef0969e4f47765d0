"""Cells: layers, losses, optimizers and training wrappers."""

from sporax._src.nn.cell import *
from sporax._src.nn.containers import *
from sporax._src.nn.layers.activation import *
from sporax._src.nn.layers.convolution import *
from sporax._src.nn.layers.dense import *
from sporax._src.nn.layers.dropout import *
from sporax._src.nn.layers.embedding import *
from sporax._src.nn.layers.normalization import *
from sporax._src.nn.layers.pooling import *
from sporax._src.nn.layers.recurrent import *
from sporax._src.nn.layers.shape import *
from sporax._src.nn.losses.base import *
from sporax._src.nn.losses.classification import *
from sporax._src.nn.losses.regression import *
from sporax._src.nn.optim.adam import *
from sporax._src.nn.optim.base import *
from sporax._src.nn.optim.momentum import *
from sporax._src.nn.schedules import *
from sporax._src.nn.wrappers.losses import *
from sporax._src.nn.wrappers.steps import *
