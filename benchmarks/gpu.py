"""Time training steps on the GPU that is present, beside PyTorch's eager and compiled modes. Nothing is installed.

The method is that of run.py, and the memory is the device's. Exits with 1 if a framework fails or the losses differ.
"""

import argparse
import signal
import sys

import run
from worker import DTYPES
from workloads import LARGE, WORKLOADS

FRAMEWORKS = {"sporax": "graph", "sporax-eager": "eager", "torch": "eager", "torch-compile": "compile"}
# Both frameworks allow TF32 in convolutions by default.
LOSS_TOLERANCES = {"float32": 1e-2, "bfloat16": 1e-1}
SHORT_SECONDS = 7 * 60 + 30


def commands(options: argparse.Namespace, dtype: str) -> dict[str, list[str]]:
    sporax = [sys.executable, "-m", "sporax", "run", str(run.HERE / "train_mindspore.py")]
    torch = [options.torch_python, str(run.HERE / "train_torch.py")]
    settings = ["--device", options.device, "--dtype", dtype]
    return {
        name: [*(torch if name.startswith("torch") else sporax), "--mode", mode, *settings]
        for name, mode in FRAMEWORKS.items()
        if name in options.frameworks
    }


def stop(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="three workloads, or those that end within eight minutes")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES[::-1])
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=list(FRAMEWORKS))
    parser.add_argument("--torch-python", type=run.interpreter, default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu", help="the CPU serves to try this script")
    options = parser.parse_args()
    results: dict[str, run.Results] = {dtype: {} for dtype in options.dtypes}
    signal.signal(signal.SIGALRM, stop)
    signal.alarm(SHORT_SECONDS if options.short else 0)
    try:
        for name in options.workloads or (LARGE[:3] if options.short else LARGE):
            for dtype, found in results.items():
                found[name] = run.measure(name, commands(options, dtype), 3 if options.short else 8, 0.6)
    except TimeoutError:
        run.log(f"The time is up, so the tables end before {name} in {dtype}.")
    signal.alarm(0)
    agree = []
    for dtype in filter(results.get, results):
        print(f"## {dtype}\n")
        agree.append(run.report(results[dtype], list(commands(options, dtype)), LOSS_TOLERANCES[dtype]))
    if not agree or not all(agree):
        sys.exit(f"Nothing ended, a framework failed, or the losses differ by more than {LOSS_TOLERANCES}.")


if __name__ == "__main__":
    main()
