"""Reading and writing MindRecord files."""

from sporax._src.dataset.converters import *
from sporax._src.dataset.records.reader import *
from sporax._src.dataset.records.writer import *
