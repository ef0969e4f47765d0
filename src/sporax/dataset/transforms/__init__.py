"""Transforms for any column."""

from sporax._src.dataset.transforms.base import *
from sporax._src.dataset.transforms.columns import *
