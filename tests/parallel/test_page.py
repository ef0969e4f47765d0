"""The plan in words, and as a web page."""

import html.parser

import pytest
from parallel.planning import Stack, by_hand, trainer, zeros

import sporax as ms
from sporax import nn


class Page(html.parser.HTMLParser):
    def __init__(self, report, folder):
        super().__init__()
        self.tags, self.texts = [], []
        report.save(folder / "plan.html")
        self.feed((folder / "plan.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_text_sets_the_plan_beside_data_parallelism():
    by_hand()
    network = Stack()
    network.layers[1].matmul.shard(((1, 8), (1, 8)))
    lines = str(ms.explain(trainer(network), zeros(32, 16))).splitlines()
    (line,) = [line for line in lines if line.startswith("network.layers.1/MatMul")]
    assert "((1, 8), (1, 8))" in line
    assert "1 all-reduce (2 KiB), 2 all-to-all (512 B)" in line
    assert any(line.split() == ["Predicted", "This", "plan", "Data", "parallel"] for line in lines)


def test_repeated_layers_are_folded_and_others_get_their_own_colour(tmp_path):
    by_hand()
    network = Stack(depth=7)
    network.layers[6].matmul.shard(((1, 1), (8, 1)))
    page = Page(ms.explain(trainer(network), zeros(32, 16)), tmp_path)
    assert "Repeated 6 times: network.layers.0 to network.layers.5" in page.texts
    products = [attributes["class"] for _, attributes in page.tags if "MatMul" in attributes.get("title", "")]
    assert products == ["batch folded", "model"]


@pytest.mark.parametrize("planned", [True, False])
def test_names_are_escaped_and_the_page_needs_nothing_else(tmp_path, planned):
    name = '"><script src=x><&'
    network = type(name, (nn.SequentialCell,), {})()
    network.insert_child_to_cell(name, nn.Dense(8, 8))
    if planned:
        by_hand()
    page = Page(ms.explain(network, zeros(8, 8)), tmp_path)
    assert sum(text.count(name) for text in page.texts) >= 2
    assert not [tag for tag, attributes in page.tags if tag in ("script", "link") or {"src", "href"} & set(attributes)]
