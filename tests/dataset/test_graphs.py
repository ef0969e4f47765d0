"""GraphData, on a graph of three users (type 0) and three items (type 1)."""

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.mindrecord import FileWriter

EDGES = {0: (1, 11), 1: (1, 12), 2: (2, 13), 3: (11, 1), 4: (1, 2)}


def write(path):
    schema = {name: {"type": "int64"} for name in ("first_id", "second_id", "third_id")}
    schema |= {"type": {"type": "int32"}, "weight": {"type": "float32"}, "attribute": {"type": "string"}}
    arrays = {"node_feature_index": "int32", "edge_feature_index": "int32", "node_feature_1": "float32"}
    arrays |= {"node_feature_2": "int64", "edge_feature_1": "int32"}
    schema |= {name: {"type": kind, "shape": [-1]} for name, kind in arrays.items()}

    def row(attribute, key, kind, ends=(0, 0), **given):
        plain = {"first_id": key, "second_id": ends[0], "third_id": ends[1], "type": kind, "weight": 1.0}
        return plain | {"attribute": attribute} | {x: np.array(given.get(x, [-1]), arrays[x]) for x in arrays}

    rows = [row("n", n, 0, node_feature_index=[1, 2], node_feature_1=[n, -n], node_feature_2=[n]) for n in (1, 2, 3)]
    rows += [row("n", n, 1) for n in (11, 12, 13)]
    rows += [row("e", n, 0, ends, edge_feature_index=[1], edge_feature_1=[n * 10]) for n, ends in EDGES.items()]
    writer = FileWriter(path)
    writer.add_schema(schema, "graph")
    writer.write_raw_data(rows)
    writer.commit()
    return path


@pytest.fixture
def graph(tmp_path):
    return ds.GraphData(write(str(tmp_path / "graph")))


def test_structure(graph):
    assert graph.graph_info() == {
        "node_type": [0, 1], "node_num": {0: 3, 1: 3}, "node_feature_type": [1, 2],
        "edge_type": [0], "edge_num": {0: 5}, "edge_feature_type": [1], "graph_feature_type": [],
    }  # fmt: skip
    assert graph.get_all_nodes(1).tolist() == [11, 12, 13]
    assert graph.get_nodes_from_edges(graph.get_all_edges(0)).tolist() == list(map(list, EDGES.values()))
    assert graph.get_all_neighbors([1, 2, 3], 1).tolist() == [[1, 11, 12], [2, 13, -1], [3, -1, -1]]


def test_features(graph):
    pairs, labels = graph.get_node_feature([2, 11, -1], [1, 2])
    assert (pairs.tolist(), pairs.dtype, labels.tolist()) == ([[2, -2], [0, 0], [0, 0]], np.float32, [2, 0, 0])
    assert graph.get_edge_feature([[1, 2], [3, 4]], [1])[0].tolist() == [[10, 20], [30, 40]]


def test_samples_use_every_candidate_before_one_repeats(graph):
    assert sorted(graph.get_sampled_neighbors([1], [4], [1])[1:]) == [11, 11, 12, 12]
    assert graph.get_sampled_neighbors([11, 3], [1, 2], [0, 0]).tolist() == [[11, 1, 2, 2], [3, -1, -1, -1]]
    assert graph.get_neg_sampled_neighbors([1], 2, 1).tolist() == [1, 13, 13]
    assert graph.get_neg_sampled_neighbors([1], 2, 0).tolist() == [1, 3, 3]


def test_what_the_graph_lacks_is_refused(graph):
    with pytest.raises(RuntimeError, match="no node with the id 7"):
        graph.get_all_neighbors([7], 0)
    with pytest.raises(RuntimeError, match="no node type 2"):
        graph.get_sampled_neighbors([1], [1], [2])
    with pytest.raises(RuntimeError, match="no edge feature 2"):
        graph.get_edge_feature([0], [2])
    with pytest.raises(TypeError, match="integers"):
        graph.get_node_feature([1.5], [1])
