"""The execution mode and the device."""

from sporax._src.compat.hints import set_ps_context
from sporax._src.core.context import *
from sporax._src.parallel.context import *
