"""Operators, as classes and as functions."""

from sporax._src.core.primitive import Primitive
from sporax._src.ops.arithmetic import *
from sporax._src.ops.assignment import *
from sporax._src.ops.comparison import *
from sporax._src.ops.creation import *
from sporax._src.ops.elementary import *
from sporax._src.ops.gather import *
from sporax._src.ops.identity import *
from sporax._src.ops.joining import *
from sporax._src.ops.matmul import *
from sporax._src.ops.reduction import *
from sporax._src.ops.shape import *
from sporax._src.ops.updates import *
from sporax._src.transforms.custom_gradient import *
from sporax._src.transforms.gradients import *
