"""Scores that are gathered batch by batch."""

from sporax._src.train.metrics.base import *
from sporax._src.train.metrics.classification import *
from sporax._src.train.metrics.confusion import *
from sporax._src.train.metrics.curves import *
from sporax._src.train.metrics.images import *
from sporax._src.train.metrics.language import *
from sporax._src.train.metrics.registry import *
from sporax._src.train.metrics.regression import *
