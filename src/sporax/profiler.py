"""Timing a program."""

from sporax._src.train.profiler import *
