"""Rewrites of a graph that leave its results as they are."""

from sporax._src.core.ir import Graph


def optimized(graph: Graph) -> Graph:
    """Return the graph as it should run on the device in use."""
    return graph
