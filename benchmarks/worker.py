"""The part of a benchmark script that runs its steps: alone, or in turns that `run.py` hands out."""

import argparse
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable

from workloads import WORKLOADS

# Marks a reply among whatever else a framework prints.
REPLY = "benchmark-reply "
COMPARED_STEPS = 5
DTYPES = ["float32", "bfloat16"]


def parse_arguments(description: str | None, modes: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--mode", choices=modes, default=modes[0])
    parser.add_argument("--infer", action="store_true", help="time a forward pass on one sample, not a training step")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--dtype", choices=DTYPES, default=DTYPES[0], help="of products and convolutions")
    parser.add_argument("--serve", action="store_true", help="take turns as run.py asks on standard input")
    return parser.parse_args()


def _time_steps(step: Callable[[], float], seconds: float) -> list[float]:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    # The first step of a turn refills the caches that the other frameworks have used.
    return times[1:]


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def reply(**fields: object) -> None:
    print(REPLY + json.dumps(fields), flush=True)


def run(step: Callable[[], float], serve: bool, peak_bytes: Callable[[], int] = peak_bytes) -> None:
    """Drive `step`, which trains on one batch, waits until the weights are updated and returns the loss."""
    losses = [step()]
    if serve:
        reply()
    losses += [step() for _ in range(COMPARED_STEPS - 1)]
    if not serve:
        print("First losses:", *(f"{loss:.6f}" for loss in losses))
        print(f"Step: {statistics.median(_time_steps(step, 3)) * 1e3:.2f} ms")
        return
    reply(losses=losses)
    for seconds in sys.stdin:
        reply(times=_time_steps(step, float(seconds)), peak_bytes=peak_bytes())
