"""Time eager mode's overheads on Sporax and MindSpore: small operators, decoding, and a read in a graph."""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np
import worker
from run import compare, interpreter, peer_python

OPERATORS = 300
STEPS, WIDTH, HEADS, VOCABULARY = 200, 256, 4, 1000


def small_operators(taped):
    import mindspore as ms
    from mindspore import ops

    def chain(x, y):
        for _ in range(OPERATORS // 3):
            x = ops.tanh(x * y + y)
        return x

    x, y = (ms.Tensor(np.random.default_rng(seed).normal(size=(8, 8)), ms.float32) for seed in (0, 1))
    function = ms.grad(chain, 1) if taped else chain
    return lambda: float(function(x, y).asnumpy().sum())


def read_at_once():
    import mindspore as ms

    x = ms.Tensor(np.ones((8, 8), np.float32))
    return lambda: sum(float((x * x).asnumpy()[0, 0]) for _ in range(OPERATORS))


def training_step(reads):
    """A step of ResNet in graph mode. With `reads`, Python looks at a value halfway through the network."""
    import mindspore as ms
    from mindspore import nn
    from train_mindspore import resnet
    from workloads import WORKLOADS

    class Look(nn.Cell):
        def construct(self, x):
            if reads and not np.isfinite(x.max().asnumpy()):
                raise ValueError("diverged")
            return x

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(0)
    net = resnet()
    half = len(net.body) // 2
    net.body = nn.SequentialCell([*net.body[:half], Look(), *net.body[half:]])
    loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
    train = nn.TrainOneStepCell(loss, nn.Momentum(net.trainable_params(), 1e-4, 0.9)).set_train()
    inputs, labels = map(ms.Tensor, WORKLOADS["resnet"].batch())
    return lambda: float(train(inputs, labels) + 0 * net.head.bias.asnumpy()[0])


STEADY = {
    "plain": lambda: small_operators(taped=False),
    "taped": lambda: small_operators(taped=True),
    "read": read_at_once,
    "whole": lambda: training_step(reads=False),
    "broken": lambda: training_step(reads=True),
}


def decoder(cached):
    """A two-layer transformer that picks tokens greedily, from a cache of keys and values or from the whole prefix."""
    import mindspore as ms
    from mindspore import nn, ops

    class Layer(nn.Cell):
        def __init__(self):
            super().__init__()
            self.norms = nn.CellList([nn.LayerNorm((WIDTH,)) for _ in range(2)])
            self.project, self.merge = nn.Dense(WIDTH, 3 * WIDTH), nn.Dense(WIDTH, WIDTH)
            self.feed_forward = nn.SequentialCell(nn.Dense(WIDTH, 4 * WIDTH), nn.GELU(), nn.Dense(4 * WIDTH, WIDTH))

        def construct(self, x, past):
            heads = self.project(self.norms[0](x)).reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
            memory = heads[1:] if past is None else ops.concat([past, heads[1:]], 2)
            scores = ops.matmul(heads[0], memory[0].transpose(0, 2, 1)) * (WIDTH // HEADS) ** -0.5
            if len(x) > 1:
                scores = scores - ms.Tensor(1e4 * np.triu(np.ones(scores.shape[1:], np.float32), 1))
            x = x + self.merge(ops.matmul(ops.softmax(scores, -1), memory[1]).transpose(1, 0, 2).reshape(x.shape))
            return x + self.feed_forward(self.norms[1](x)), memory

    embedding, layers, head = nn.Embedding(VOCABULARY, WIDTH), [Layer(), Layer()], nn.Dense(WIDTH, VOCABULARY)
    for cell in (embedding, *layers, head):
        for weight in cell.trainable_params():
            weight.init_data().asnumpy()

    def decode():
        tokens, pasts = [0], [None] * len(layers)
        for _ in range(STEPS):
            x = embedding(ms.Tensor(tokens[-1:] if cached else tokens, ms.int32))
            for place, layer in enumerate(layers):
                x, memory = layer(x, pasts[place])
                pasts[place] = memory if cached else None
            tokens.append(int(head(x[-1:]).argmax(-1).asnumpy()[0]))

    return decode


def serve(task):
    import mindspore as ms

    ms.set_context(mode=ms.PYNATIVE_MODE)
    if task in STEADY:
        worker.run(STEADY[task](), serve=True)
        return
    decode = decoder(task == "cached")
    started = time.perf_counter()
    decode()
    print(time.perf_counter() - started)


def compare_first_runs(title, commands, rounds=3):
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            output = subprocess.check_output(command, env={**os.environ, "SPORAX_CACHE": "off"}, text=True)
            times[name].append(float(output.split()[-1]))
    ours, theirs = map(statistics.median, times.values())
    print(f"{title}: Sporax {ours:.2f} s, MindSpore {theirs:.2f} s, ratio {theirs / ours:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mindspore-python", type=interpreter, help="use this Python instead of .venv-mindspore")
    parser.add_argument("--serve", choices=[*STEADY, "cached", "prefix"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return
    pythons = {
        "Sporax": [sys.executable, "-m", "sporax", "run"],
        "MindSpore": [options.mindspore_python or peer_python("mindspore")],
    }

    def commands(task):
        return {name: [*python, os.path.abspath(__file__), "--serve", task] for name, python in pythons.items()}

    compare(f"{OPERATORS} operators on 8x8 tensors", commands("plain"))
    compare("The same on a tape, with the backward pass", commands("taped"))
    compare(f"{OPERATORS} operators whose values are read at once", commands("read"))
    compare("A compiled step with one read", {task: commands(task)["Sporax"] for task in ("whole", "broken")})
    compare_first_runs(f"Decoding {STEPS} tokens with a cache", commands("cached"))
    compare_first_runs(f"Decoding {STEPS} tokens from the whole prefix", commands("prefix"))


if __name__ == "__main__":
    main()
