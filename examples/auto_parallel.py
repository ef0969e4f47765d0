"""Train a small transformer to reverse sequences, on 8 devices: virtual ones, if there is only a CPU.

sporax run examples/auto_parallel.py [--steps 150] [--page plan.html]
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn, ops

import sporax

SYMBOLS, LENGTH, WIDTH, HEADS, LAYERS, BATCH = 16, 8, 64, 4, 2, 32


class Block(nn.Cell):
    """Self-attention, then a feed-forward network."""

    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm((WIDTH,)), nn.LayerNorm((WIDTH,))
        self.query, self.key, self.value, self.merge = (nn.Dense(WIDTH, WIDTH, has_bias=False) for _ in range(4))
        self.widen, self.narrow = nn.Dense(WIDTH, 4 * WIDTH, activation="gelu"), nn.Dense(4 * WIDTH, WIDTH)
        # One strategy by hand: 2 parts of the batch times 4 parts of the weight. The search chooses all the others.
        self.widen.matmul.shard(((2, 1), (4, 1)))

    def construct(self, x: ms.Tensor) -> ms.Tensor:
        normal = self.first_norm(x)
        query, key, value = (
            layer(normal).reshape(-1, LENGTH, HEADS, WIDTH // HEADS).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        weights = ops.softmax(query @ key.swapaxes(2, 3) * (WIDTH // HEADS) ** -0.5)
        x = x + self.merge((weights @ value).swapaxes(1, 2).reshape(x.shape))
        return x + self.narrow(self.widen(self.second_norm(x)))


class Reverser(nn.Cell):
    """Score each symbol for each place of the answer."""

    def __init__(self) -> None:
        super().__init__()
        self.symbols = nn.Embedding(SYMBOLS, WIDTH)
        self.places = ms.Parameter(ops.randn(LENGTH, WIDTH) * 0.1)
        self.blocks = nn.SequentialCell([Block() for _ in range(LAYERS)])
        self.head = nn.Dense(WIDTH, SYMBOLS)

    def construct(self, tokens: ms.Tensor) -> ms.Tensor:
        return self.head(self.blocks(self.symbols(tokens) + self.places)).reshape(-1, SYMBOLS)


def batch(rng: np.random.Generator) -> tuple[ms.Tensor, ms.Tensor]:
    """Return some sequences, and the symbols of their reverses."""
    tokens = rng.integers(SYMBOLS, size=(BATCH, LENGTH), dtype=np.int32)
    return ms.Tensor(tokens), ms.Tensor(tokens[:, ::-1].ravel())


def main() -> None:
    """Show the plan, train, and test."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--page", help="draw the plan in this HTML file")
    options = parser.parse_args()

    ms.set_seed(0)
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=8)
    # On the default hardware, a network this small is best left whole. These devices are slower, and closer.
    sporax.parallel.set_cost_model_context(device_flops=1e10, memory_bandwidth=1e10, link_bandwidth=1e9)

    network, rng = Reverser(), np.random.default_rng(0)
    optimizer = nn.Adam(network.trainable_params(), 3e-3)
    step = nn.TrainOneStepCell(nn.WithLossCell(network, nn.CrossEntropyLoss()), optimizer).set_train()
    report = sporax.explain(step, *batch(rng))
    print(report, f"\nXLA compiled {report.collectives}.\n")
    if options.page:
        report.save(options.page)

    for number in range(1, options.steps + 1):
        loss = step(*batch(rng))
        if number == 1 or number % 25 == 0:
            print(f"step {number}: loss {float(loss):.4f}")
    tokens, answers = batch(rng)
    print(f"accuracy on new sequences: {float((network(tokens).argmax(1) == answers).float().mean()):.1%}")


if __name__ == "__main__":
    main()
