"""Time ordinary programs at one size and at ten times that, and the first step of a long Python loop in graph mode."""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
import worker
from run import interpreter, peer_python

TURNS, BATCH, WIDTH = 300, 8, 128


def ones(*shape):
    import mindspore as ms

    return ms.Tensor(np.ones(shape, np.float32))


def decoder_turns(turns):
    """The first step, with its gradient, of a decoder that attends and then runs an LSTM cell."""
    import mindspore as ms
    from mindspore import nn, ops

    class Decoder(nn.Cell):
        def __init__(self):
            super().__init__()
            self.query, self.score = nn.Dense(WIDTH, WIDTH), nn.Dense(WIDTH, 1)
            self.cell, self.project = nn.LSTMCell(2 * WIDTH, WIDTH), nn.Dense(WIDTH, WIDTH)

        def construct(self, memory, frames):
            h = c = ops.zeros((BATCH, WIDTH), ms.float32)
            outputs = ()
            for turn in range(turns):
                weights = ops.softmax(self.score(ops.tanh(memory + self.query(h).expand_dims(1))), 1)
                h, c = self.cell(ops.concat((frames[turn], (weights * memory).sum(1)), 1), (h, c))
                outputs += (self.project(h),)
            return ops.square(ops.stack(outputs) - frames).mean()

    ms.set_context(mode=ms.GRAPH_MODE, max_call_depth=100 * turns)
    net = Decoder()
    step = nn.TrainOneStepCell(net, nn.Adam(net.trainable_params()))
    return lambda: float(step(ones(BATCH, 40, WIDTH), ones(turns, BATCH, WIDTH)))


def _training(mode, layers):
    import mindspore as ms
    from mindspore import nn

    ms.set_context(mode=getattr(ms, mode))
    net = nn.SequentialCell([nn.Dense(WIDTH, WIDTH, activation="tanh") for _ in range(layers)])
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
    return lambda length: float(step(ones(BATCH, length, WIDTH), ones(BATCH, length, WIDTH)))


def parameters(mode):
    def program(count):
        step = _training(mode, count // 2)
        return lambda: [step(8) for _ in range(10)]

    return program


def shapes(mode):
    def program(count):
        step = _training(mode, 4)
        return lambda: [step(length) for length in np.linspace(20, 320, count, dtype=int).tolist()]

    return program


def slice_gradients(count):
    """The gradient of products of pairs of slices, as in a factorization machine."""
    import mindspore as ms
    from mindspore import ops

    def loss(x):
        return ops.stack([x[:, k] * x[:, -1 - k] for k in range(count // 2)]).square().sum()

    gradient, x = ms.jit(ms.grad(loss)), ones(1000, count, 8)
    return lambda: [gradient(x).asnumpy()[0, 0, 0] for _ in range(10)]


def replay_buffer(count):
    """Rows are written into a tensor of 51 MB, and batches are sliced from it."""
    buffer, row = ones(50_000, 256), ones(256)

    def run():
        for k in range(count):
            buffer[k] = row * k
            float(buffer[k : k + 32].sum())

    return run


PROGRAMS = {
    "Turns of a decoder, graph mode": (decoder_turns, TURNS // 10),
    "Parameters, graph mode": (parameters("GRAPH_MODE"), 40),
    "Parameters, eager": (parameters("PYNATIVE_MODE"), 40),
    "Distinct shapes, graph mode": (shapes("GRAPH_MODE"), 30),
    "Distinct shapes, eager": (shapes("PYNATIVE_MODE"), 30),
    "Slices with a gradient": (slice_gradients, 66),
    "Writes and slices of a buffer": (replay_buffer, 2000),
}


def serve(name, size):
    run = PROGRAMS[name][0](int(size))
    started = time.perf_counter()
    run()
    print(json.dumps([time.perf_counter() - started, worker.peak_bytes() / 2**20]))


def ask(python, name, size):
    command = [*python, os.path.abspath(__file__), "--serve", name, str(size)]
    output = subprocess.check_output(command, env={**os.environ, "SPORAX_CACHE": "off"}, text=True)
    return np.array(json.loads(output.splitlines()[-1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mindspore-python", type=interpreter, help="use this Python instead of .venv-mindspore")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--alone", action="store_true", help="leave out MindSpore, which takes minutes")
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
        return
    ours = [sys.executable, "-m", "sporax", "run"]
    print("| Program | Sizes | Seconds | Growth | Peak memory, MiB | Growth |\n|---|--:|--:|--:|--:|--:|")
    for name, (_, size) in PROGRAMS.items():
        (short, small), (long, large) = ask(ours, name, size), ask(ours, name, 10 * size)
        print(
            f"| {name} | {size}, {10 * size} | {short:.2f}, {long:.2f} | {long / short:.1f}x |",
            f"{small:.0f}, {large:.0f} | {large / small:.1f}x |",
            flush=True,
        )
    if options.alone:
        return
    theirs = [options.mindspore_python or peer_python("mindspore")]
    first, second = (ask(python, next(iter(PROGRAMS)), TURNS)[0] for python in (ours, theirs))
    print(f"\nFirst step of {TURNS} turns: Sporax {first:.1f} s, MindSpore {second:.1f} s")


if __name__ == "__main__":
    main()
