"""Look for cliffs in Sporax: ten times the layers, ten times the batch, and memory over 3,000 steps."""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np
import worker
from workloads import CLASSES, MOMENTUM, VOCABULARY, WIDTH

STEPS = 3000


def training_step(family, layers, batch):
    import mindspore as ms
    from mindspore import nn
    from train_mindspore import Classifier, EncoderLayer, Residual, conv_norm

    if family == "transformer":
        model = Classifier([nn.Embedding(VOCABULARY, WIDTH), *(EncoderLayer() for _ in range(layers))], WIDTH, 1)
        inputs = np.random.randint(VOCABULARY, size=(batch, 64), dtype=np.int32)
    else:
        model = Classifier([*conv_norm(3, 64, 3), *(Residual(64, 64, 1) for _ in range(layers))], 64, (2, 3))
        inputs = np.random.rand(batch, 3, 16, 16).astype(np.float32)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    train = nn.TrainOneStepCell(nn.WithLossCell(model, loss), nn.Momentum(model.trainable_params(), 1e-4, MOMENTUM))
    return train.set_train(), lambda: (ms.Tensor(inputs), ms.Tensor(np.arange(batch) % CLASSES, ms.int32))


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def serve(task, family, layers, batch):
    import mindspore as ms

    ms.set_context(mode=ms.PYNATIVE_MODE if task == "eager" else ms.GRAPH_MODE)
    train, inputs = training_step(family, int(layers), int(batch))

    def step():
        return float(train(*inputs()))

    if task == "times":
        capture = seconds(lambda: train.compile(*inputs()))
        first, later = seconds(step), float(np.median([seconds(step) for _ in range(15)]))
        print(json.dumps([capture, first - later, later]))
        return
    peaks = []
    for count in (STEPS // 10, STEPS - STEPS // 10):
        for _ in range(count):
            step()
        peaks.append(worker.peak_bytes() / 2**20)
    print(json.dumps(peaks))


def ask(*arguments):
    command = [sys.executable, "-m", "sporax", "run", os.path.abspath(__file__), "--serve", *map(str, arguments)]
    return np.array(json.loads(subprocess.check_output(command, env={**os.environ, "SPORAX_CACHE": "off"})))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", nargs=4, help=argparse.SUPPRESS)
    if arguments := parser.parse_args().serve:
        serve(*arguments)
        return
    print("| Network | Change | Capture | Compile | Step |\n|---|---|--:|--:|--:|")
    for family in ("transformer", "resnet"):
        base = ask("times", family, 2, 8)
        print(f"| {family} | 2 blocks, batch 8 | {base[0]:.2f} s | {base[1]:.2f} s | {base[2] * 1e3:.1f} ms |")
        for change, size in [("20 blocks", (20, 8)), ("batch 80", (2, 80))]:
            print(f"| | {change} |", *(f"{ratio:.1f}x |" for ratio in ask("times", family, *size) / base))
    for mode in ("graph", "eager"):
        for family in ("transformer", "resnet"):
            early, late = ask(mode, family, 1, 4)
            print(f"Peak memory, {family}, {mode}: {early:.0f} MiB at step {STEPS // 10}, {late:.0f} MiB at {STEPS}")


if __name__ == "__main__":
    main()
