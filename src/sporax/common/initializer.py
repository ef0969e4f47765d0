"""Ways to fill a new tensor."""

from sporax._src.core.initializer import *
