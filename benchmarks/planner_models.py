"""The networks of the planner's benchmark. Their weights are lazy, so that the large ones take no memory."""

import numpy as np

import sporax as ms
from sporax import nn, ops


def split_pair(first: nn.Dense, second: nn.Dense, data: int, model: int) -> None:
    """Split two layers as Megatron-LM does: the first by its outputs, the second by its inputs."""
    first.matmul.shard(((data, 1), (model, 1)))
    second.matmul.shard(((data, model), (1, model)))


class MLP(nn.Cell):
    """Pairs of wide layers, for regression."""

    def __init__(self, width: int, pairs: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.CellList([nn.Dense(width, width) for _ in range(2 * pairs)])

    def construct(self, x: ms.Tensor, target: ms.Tensor) -> ms.Tensor:
        for layer in self.layers:
            x = ops.relu(layer(x))
        return ops.square(x - target).mean()

    def inputs(self, batch: int) -> list[ms.Tensor]:
        return [ms.Tensor(np.zeros((batch, self.width), np.float32)) for _ in range(2)]

    def megatron(self, data: int, model: int) -> None:
        layers = list(self.layers)
        for first, second in zip(layers[::2], layers[1::2], strict=True):
            split_pair(first, second, data, model)


class EncoderLayer(nn.Cell):
    """Self-attention and a feed-forward block, each with dropout, a residual and a norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.query, self.key, self.value, self.merge = (nn.Dense(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)
        self.score, self.mix = ops.BatchMatMul(transpose_b=True), ops.BatchMatMul()
        self.first_norm, self.second_norm = nn.LayerNorm((width,)), nn.LayerNorm((width,))
        self.dropout = nn.Dropout(p=0.1)

    def construct(self, x: ms.Tensor, mask: ms.Tensor) -> ms.Tensor:
        batch, length, _ = x.shape
        query, key, value = (
            layer(x).reshape(batch, length, self.heads, -1).transpose(0, 2, 1, 3)
            for layer in (self.query, self.key, self.value)
        )
        weights = self.dropout(ops.softmax(self.score(query, key) * self.scale + mask))
        mixed = self.mix(weights, value).transpose(0, 2, 1, 3).reshape(x.shape)
        x = self.first_norm(x + self.dropout(self.merge(mixed)))
        return self.second_norm(x + self.dropout(self.narrow(ops.gelu(self.widen(x)))))

    def megatron(self, data: int, model: int) -> None:
        for layer in (self.query, self.key, self.value):
            split_pair(layer, self.merge, data, model)
        split_pair(self.widen, self.narrow, data, model)
        for product in (self.score, self.mix):
            product.shard(((data, model, 1, 1),) * 2)
        for norm in (self.first_norm, self.second_norm):
            norm.shard(((data, 1, 1),))


class Bert(nn.Cell):
    """An encoder that predicts each token. All layers share the mask."""

    def __init__(self, layers: int, width: int, heads: int, length: int, vocabulary: int) -> None:
        super().__init__()
        self.length, self.vocabulary = length, vocabulary
        self.words = nn.Embedding(vocabulary, width)
        self.places = ms.Parameter(ms.common.initializer.initializer("normal", (length, width)))
        self.layers = nn.CellList([EncoderLayer(width, heads) for _ in range(layers)])
        self.head = nn.Dense(width, vocabulary)

    def construct(self, tokens: ms.Tensor, present: ms.Tensor, labels: ms.Tensor) -> ms.Tensor:
        x, mask = self.words(tokens) + self.places, (present[:, None, None, :] - 1) * 1e4
        for layer in self.layers:
            x = layer(x, mask)
        return ops.cross_entropy(self.head(x).reshape(-1, self.vocabulary), labels.reshape(-1))

    def inputs(self, batch: int) -> list[ms.Tensor]:
        return [ms.Tensor(np.ones((batch, self.length), dtype)) for dtype in (np.int32, np.float32, np.int32)]

    def megatron(self, data: int, model: int) -> None:
        self.words.shard(None, parameter_plan={"embedding_table": (model, 1)})
        self.head.matmul.shard(((data, 1), (model, 1)))
        for layer in self.layers:
            layer.megatron(data, model)


class Recommender(nn.Cell):
    """One large table for all fields, and a small network that predicts a click."""

    def __init__(self, rows: int, width: int, fields: int, hidden: int) -> None:
        super().__init__()
        self.fields = fields
        self.table = nn.Embedding(rows, width)
        self.first, self.second = nn.Dense(fields * width, hidden), nn.Dense(hidden, hidden)
        self.click = nn.Dense(hidden, 1)

    def construct(self, items: ms.Tensor, clicked: ms.Tensor) -> ms.Tensor:
        x = ops.relu(self.second(ops.relu(self.first(self.table(items).reshape(len(items), -1)))))
        return ops.binary_cross_entropy_with_logits(self.click(x), clicked)

    def inputs(self, batch: int) -> list[ms.Tensor]:
        return [ms.Tensor(np.ones((batch, self.fields), np.int32)), ms.Tensor(np.ones((batch, 1), np.float32))]

    def megatron(self, data: int, model: int) -> None:
        self.table.shard(None, parameter_plan={"embedding_table": (model, 1)})
        split_pair(self.first, self.second, data, model)
