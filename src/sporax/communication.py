"""Groups of processes."""

from sporax._src.parallel.groups import *
