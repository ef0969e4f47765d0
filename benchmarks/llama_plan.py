"""Capture and plan a training step of a Llama of 70 billion parameters for 64 machines of 8 devices.

Nothing is run and no weight takes memory: all figures but the planner's own time and memory are predictions.
Exits with 1 if the search takes too long or too much memory, or is predicted to lose to a Megatron-style plan by hand.
"""

import argparse
import resource
import sys
import time
from typing import Any, NamedTuple

import numpy as np

import sporax as ms
from sporax import nn, ops

SECONDS_ALLOWED, BYTES_ALLOWED = 60, 4e9
DEVICES, BATCH, LENGTH = 512, 1024, 4096
LAYERS, WIDTH, HIDDEN, HEADS, GROUPS, VOCABULARY = 80, 8192, 28672, 64, 8, 32000
# Round figures for a machine of eight H100s, each with a network card of 400 Gbit/s.
HARDWARE = {
    "device_flops": 600e12,
    "device_memory_capacity": 80e9,
    "memory_bandwidth": 3e12,
    "devices_per_machine": 8,
    "link_bandwidth": 400e9,
    "link_latency": 10e-6,
    "network_bandwidth": 50e9,
    "network_latency": 20e-6,
}


class Megatron(NamedTuple):
    """Tensor parallelism in a machine, equal stages, and one sequence for each copy in a micro-batch."""

    stages: int
    model: int = 8

    @property
    def data(self) -> int:
        return DEVICES // self.stages // self.model


BY_HAND = [Megatron(4), Megatron(8), Megatron(16), Megatron(8, model=4), Megatron(16, model=4)]


class Linear(nn.Cell):
    """A product in bfloat16, with a weight in float32."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = ms.Parameter(ms.common.initializer.initializer("normal", (outputs, inputs)))
        self.matmul = ops.MatMul(transpose_b=True)

    def construct(self, x: ms.Tensor) -> ms.Tensor:
        return self.matmul(x, self.weight.astype(x.dtype))


class Norm(nn.Cell):
    """RMSNorm, computed in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = ms.Parameter(ops.ones(WIDTH))

    def construct(self, x: ms.Tensor) -> ms.Tensor:
        wide = x.float()
        return (wide * ops.rsqrt(wide.square().mean(-1, keep_dims=True) + 1e-5) * self.gain).astype(x.dtype)


def rotated(x: ms.Tensor, cos: ms.Tensor, sin: ms.Tensor) -> ms.Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + ops.concat([-second, first], -1) * sin


class Layer(nn.Cell):
    """Grouped-query attention and a gated feed-forward block, on a matrix with a row for each token."""

    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = Norm(), Norm()
        self.query, self.merge = Linear(WIDTH, WIDTH), Linear(WIDTH, WIDTH)
        self.key, self.value = (Linear(WIDTH, WIDTH // HEADS * GROUPS) for _ in range(2))
        self.gate, self.widen, self.narrow = Linear(WIDTH, HIDDEN), Linear(WIDTH, HIDDEN), Linear(HIDDEN, WIDTH)

    def construct(self, x: ms.Tensor, cos: ms.Tensor, sin: ms.Tensor) -> ms.Tensor:
        normed = self.first_norm(x)
        query, key, value = (
            layer(normed).reshape(len(x) // LENGTH, LENGTH, -1, WIDTH // HEADS).transpose(0, 2, 1, 3)
            for layer in (self.query, self.key, self.value)
        )
        query, key = rotated(query, cos, sin), rotated(key, cos, sin)
        mixed = ops.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        x = x + self.merge(mixed.transpose(0, 2, 1, 3).reshape(x.shape))
        normed = self.second_norm(x)
        return x + self.narrow(ops.silu(self.gate(normed)) * self.widen(normed))


class Llama(nn.Cell):
    """The shape of Llama 2 70B, with its loss."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.CellList([Layer() for _ in range(LAYERS)])
        self.norm, self.head = Norm(), Linear(WIDTH, VOCABULARY)
        angles = np.tile(np.outer(np.arange(LENGTH), 1e4 ** -np.linspace(0, 1, WIDTH // HEADS // 2, False)), 2)
        self.cos, self.sin = (ms.Tensor(f(angles), ms.bfloat16) for f in (np.cos, np.sin))

    def construct(self, tokens: ms.Tensor, labels: ms.Tensor) -> ms.Tensor:
        x = self.words(tokens.reshape(-1)).astype(ms.bfloat16)
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        return ops.cross_entropy(self.head(self.norm(x)).float(), labels.reshape(-1))

    def split(self, plan: Megatron) -> None:
        """Set the stages and the strategies of the products. The search fills in the operators between."""
        data, model = plan.data, plan.model
        self.words.pipeline_stage = 0
        self.norm.pipeline_stage = self.head.pipeline_stage = plan.stages - 1
        self.head.matmul.shard(((data, 1), (model, 1)))
        for number, layer in enumerate(self.layers):
            layer.pipeline_stage = number * plan.stages // LAYERS
            for linear in (layer.query, layer.key, layer.value, layer.gate, layer.widen):
                linear.matmul.shard(((data, 1), (model, 1)))
            for linear in (layer.merge, layer.narrow):
                linear.matmul.shard(((data, model), (1, model)))


def explain(by_hand: Megatron | None) -> Any:
    """Capture and plan one step of Adam, whose state is split among the copies of a weight."""
    ms.set_auto_parallel_context(
        parallel_mode="auto_parallel",
        device_num=DEVICES,
        enable_parallel_optimizer=True,
        pipeline_stages=by_hand.stages if by_hand else 1,
    )
    ms.parallel.set_cost_model_context(**HARDWARE)
    llama = Llama()
    if by_hand:
        llama.split(by_hand)
    network = nn.PipelineCell(llama, BATCH // by_hand.data) if by_hand else ms.parallel.AutoPipeline(llama)
    step = nn.TrainOneStepCell(network, nn.Adam(llama.trainable_params())).set_train()
    tokens, labels = (ms.Tensor(np.zeros((BATCH, LENGTH), np.int32)) for _ in range(2))
    return ms.explain(step, tokens, labels)


def row(name: str, report: Any) -> float:
    """Print a plan, and return its predicted seconds."""
    seconds, memory = report.predicted["seconds"], report.predicted["bytes_per_device"]
    print(
        f"| {name} | {len(report.stages)} | {report.micro_batches} | {seconds:.2f} | {memory / 1e9:.1f} |", flush=True
    )
    return seconds


def main() -> None:
    """Search, and then plan by hand."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--page", help="write the searched plan's page to this file")
    page = parser.parse_args().page
    start = time.perf_counter()
    searched = explain(None)
    spent, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"Capture and search: {spent:.1f} s ({time.process_time():.1f} s of CPU so far), {peak / 1e9:.2f} GB\n")
    if page:
        searched.save(page)
    print("| Plan | Stages | Micro-batches | Predicted step, s | Predicted memory, GB |\n|---|--:|--:|--:|--:|")
    seconds = row("Searched", searched)
    rivals = [row(f"By hand: {plan.data} copies x {plan.model} parts", explain(plan)) for plan in BY_HAND]
    misses = {
        f"the search took {spent:.0f} s": spent > SECONDS_ALLOWED,
        f"the search took {peak / 1e9:.1f} GB": peak > BYTES_ALLOWED,
        "a plan by hand is predicted to be faster": seconds > min(rivals),
    }
    sys.exit("\n".join(f"Missed: {miss}" for miss, holds in misses.items() if holds) or 0)


if __name__ == "__main__":
    main()
