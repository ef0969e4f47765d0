"""Time the planner on BERT-large, and set its plans beside data parallelism and Megatron-style plans by hand.

Nothing is run: the plans are compiled for virtual devices, and XLA reports their collectives and memory.
Exits with 1 if planning is too slow, a searched plan is the worst, or a prediction of bytes is too far off.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from planner_models import MLP, Bert, Recommender

import sporax as ms
from sporax import nn

SECONDS_ALLOWED = {16: 2.0, 64: 5.0}
FACTOR_ALLOWED = 1.5
DATA, MODEL = 4, 4  # how the plans by hand share the 16 devices
COMPARED: dict[str, tuple[Callable[[], Any], int]] = {
    "MLP": (lambda: MLP(width=8192, pairs=2), 512),
    "Transformer": (lambda: Bert(layers=2, width=2048, heads=16, length=128, vocabulary=8192), 16),
    "Recommender": (lambda: Recommender(rows=4_000_000, width=64, fields=26, hidden=1024), 4096),
}
MIB = 2**20


def explain(network: Any, batch: int, mode: str, devices: int) -> Any:
    """Capture and plan one training step with Adam."""
    ms.set_auto_parallel_context(parallel_mode=mode, device_num=devices)
    step = nn.TrainOneStepCell(network, nn.Adam(network.trainable_params())).set_train()
    return ms.explain(step, *network.inputs(batch))


def time_planning() -> Iterator[str]:
    """Print how long BERT-large takes, and yield what is too slow."""
    print(
        "| BERT-large | Forward operators | Capture, s | Planning, s | Exact | Predicted step, ms | Data parallel, ms |"
    )
    print("|---|--:|--:|--:|---|--:|--:|")
    for devices, allowed in SECONDS_ALLOWED.items():
        network = Bert(layers=24, width=1024, heads=16, length=512, vocabulary=30522)
        start = time.perf_counter()
        plan = explain(network, 64, "auto_parallel", devices)._plan
        total, seconds = time.perf_counter() - start, plan.seconds_spent
        exact = "no" if plan.solution.pinned or plan.solution.gap else "yes"
        print(
            f"| {devices} devices | {len(plan.steps)} | {total - seconds:.2f} | {seconds:.2f} | {exact} "
            f"| {plan.seconds * 1e3:.1f} | {plan.data_parallel.seconds * 1e3:.1f} |"
        )
        if seconds > allowed:
            yield f"planning for {devices} devices took {seconds:.2f} s"
    print(f"\nPeak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB\n")


def compare_plans(names: list[str]) -> Iterator[str]:
    """Print three plans for each network, and yield where the search or its predictions fall short."""
    print("| Network | Plan | Predicted, ms | Collectives predicted, MiB | XLA | Memory predicted, MiB | XLA |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in names:
        (build, batch), figures = COMPARED[name], {}
        for plan in ("searched", "data parallel", "Megatron"):
            network = build()
            if plan == "Megatron":  # the search fills in the operators between those that are set
                network.megatron(DATA, MODEL)
            mode = "semi_auto_parallel" if plan == "data parallel" else "auto_parallel"
            report = explain(network, batch, mode, DATA * MODEL)
            predicted = report.predicted
            pairs = {
                "collective bytes": (predicted["collective_bytes"], report.collective_bytes),
                "memory": (predicted["bytes_per_device"], report.bytes_per_device),
            }
            figures[plan] = predicted["seconds"], report.collective_bytes, report.bytes_per_device
            sizes = " | ".join(f"{size / MIB:.1f}" for pair in pairs.values() for size in pair)
            print(f"| {name} | {plan} | {predicted['seconds'] * 1e3:.2f} | {sizes} |", flush=True)
            for what, pair in pairs.items():
                if max(pair) > FACTOR_ALLOWED * min(pair):
                    yield f"{name}, {plan}: {what} predicted {pair[0]}, but XLA has {pair[1]}"
        for what, (searched, *others) in zip(
            ("time", "collective bytes", "memory"), zip(*figures.values(), strict=True), strict=True
        ):
            if searched > max(others):
                yield f"{name}: the searched plan has the worst {what}"


def main() -> None:
    """Run the chosen parts."""
    parts = ["BERT-large", *COMPARED]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().only
    misses = list(time_planning()) if "BERT-large" in chosen else []
    if names := [name for name in chosen if name in COMPARED]:
        misses += compare_plans(names)
    sys.exit("\n".join(f"Missed: {miss}" for miss in misses) or 0)


if __name__ == "__main__":
    main()
