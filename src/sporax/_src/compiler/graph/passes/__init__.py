"""Rewrites of a graph that leave its results as they are. Each is a table of patterns for the rewriter."""

from collections.abc import Callable

from sporax._src.backend.platforms import Platform, current_platform
from sporax._src.compiler.graph.passes.channels_last import to_channels_last
from sporax._src.compiler.graph.passes.epilogues import with_epilogues
from sporax._src.compiler.graph.passes.identities import without_identities
from sporax._src.compiler.graph.passes.spelled_attention import with_fused_attention
from sporax._src.compiler.graph.passes.transposes import with_folded_transposes
from sporax._src.compiler.graph.replay import with_inner_graphs
from sporax._src.core.ir import Graph

PASSES: dict[Platform | None, list[Callable[[Graph], Graph]]] = {
    "CPU": [without_identities, to_channels_last, with_folded_transposes, with_fused_attention, with_epilogues],
    "GPU": [without_identities, with_folded_transposes, with_fused_attention],
}


def optimized(graph: Graph) -> Graph:
    """Return the graph as it should run on the platform in use."""
    for rewrite in PASSES.get(current_platform(), ()):
        graph = _everywhere(rewrite, graph)
    return graph


def _everywhere(rewrite: Callable[[Graph], Graph], graph: Graph) -> Graph:
    return rewrite(with_inner_graphs(graph, lambda inner: _everywhere(rewrite, inner)))
