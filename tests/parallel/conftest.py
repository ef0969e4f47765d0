import pytest

import sporax as ms


@pytest.fixture(autouse=True)
def clean_contexts(graph_mode):
    yield
    ms.reset_auto_parallel_context()
    ms.reset_algo_parameters()
    ms.parallel.reset_cost_model_context()
