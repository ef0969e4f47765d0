"""Parallel training."""

from sporax._src.parallel.context import get_algo_parameters, reset_algo_parameters, set_algo_parameters
