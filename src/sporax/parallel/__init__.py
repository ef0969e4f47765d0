"""Parallel training."""

from sporax._src.nn.wrappers.parallel import AutoPipeline
from sporax._src.parallel.context import (
    get_algo_parameters,
    get_cost_model_context,
    reset_algo_parameters,
    reset_cost_model_context,
    set_algo_parameters,
    set_cost_model_context,
)
from sporax._src.parallel.layout import Layout
