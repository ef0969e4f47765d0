"""Time a training step of each workload on Sporax, MindSpore and PyTorch, and print Markdown tables.

Each framework has a process of its own. They start one after another and then take turns, so that a change in the
machine's load falls on all of them. Exits with 1 if a framework fails, or if the first losses differ.
"""

import argparse
import contextlib
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chart
from worker import COMPARED_STEPS, REPLY
from workloads import MULTIPLICATIONS, NETWORKS, STANDARD, WORKLOADS

HERE = Path(__file__).resolve().parent
FRAMEWORKS = {
    "sporax": "Sporax",
    "sporax-warm": "Sporax, warm cache",
    "sporax-graph": "Sporax, graph mode",
    "sporax-eager": "Sporax, eager mode",
    "mindspore": "MindSpore",
    "torch": "PyTorch",
    "torch-compile": "torch.compile",
    "onnxruntime": "onnxruntime",
}
REQUIREMENTS = {
    "mindspore": ["mindspore==2.10.0", "numpy<2"],
    "torch": ["torch==2.13.0", "numpy", "transformers==4.57.1"],
}
LOSS_TOLERANCE = 1e-3
# After a step, a framework's threads spin for a while before they sleep.
SETTLE_SECONDS = 0.2


@dataclass
class Result:
    first_step_seconds: float
    losses: list[float]
    times: list[float] = field(default_factory=list)
    peak_bytes: int = 0


Results = dict[str, dict[str, Result]]  # by workload, then by framework


class WorkerError(RuntimeError):
    pass


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def peer_python(peer: str) -> str:
    """The interpreter of a peer's own venv, which is made at first use."""
    home = HERE.parent / f".venv-{peer}"
    python, installed = home / "bin" / "python", home / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[peer])
    if not installed.exists() or installed.read_text() != wanted:
        log(f"Installing {' '.join(REQUIREMENTS[peer])} in {home}")
        venv.create(home, with_pip=True, symlinks=True)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]]).returncode:
            sys.exit(f"Could not install {peer}. Name a Python that has it with --{peer}-python.")
        installed.write_text(wanted)
    return str(python)


def command(framework: str, options: argparse.Namespace) -> list[str]:
    task = ["--infer"] if options.infer else []
    mode = {"onnxruntime": "onnx", "sporax-graph": "graph", "sporax-eager": "eager"}.get(framework, options.mode)
    script = [str(HERE / "train_mindspore.py"), *task, "--mode", mode]
    if framework.startswith(("sporax", "onnx")):
        return [sys.executable, "-m", "sporax", "run", *script]
    if framework == "mindspore":
        return [options.mindspore_python or peer_python("mindspore"), *script]
    mode = "compile" if framework == "torch-compile" else "eager"
    return [options.torch_python or peer_python("torch"), str(HERE / "train_torch.py"), *task, "--mode", mode]


def environment(framework: str, workload: str, cache: str) -> dict[str, str]:
    # With AVX-512, MindSpore 2.10's oneDNN picks its reference convolution, and a ResNet step takes over a minute.
    # Beating that would say nothing, so the image workloads run on MindSpore's much faster AVX2 kernels.
    if framework == "mindspore" and len(WORKLOADS[workload].shape) == 4:
        return {"ONEDNN_MAX_CPU_ISA": "AVX2", **os.environ}
    return {**os.environ, "SPORAX_CACHE": cache}


@contextlib.contextmanager
def start(arguments: list[str], env: dict[str, str]) -> Iterator[Callable[..., dict[str, Any]]]:
    """Start a worker, and yield a function that gives it a turn of some seconds, if any, and awaits its reply."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        pipe = subprocess.PIPE
        process = subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=errors, cwd=folder, env=env, text=True)

        def ask(seconds: float | None = None) -> dict[str, Any]:
            if seconds is not None:
                with contextlib.suppress(BrokenPipeError):
                    print(seconds, file=process.stdin, flush=True)
            for line in process.stdout:
                if REPLY in line:
                    return json.loads(line.partition(REPLY)[2])
            status = process.wait()
            errors.seek(0)
            raise WorkerError(f"{' '.join(arguments)} exited with {status}:\n{''.join(errors.readlines()[-20:])}")

        try:
            yield ask
        finally:
            process.kill()
            process.communicate()


def measure(workload: str, commands: dict[str, list[str]], rounds: int, seconds: float) -> dict[str, Result]:
    """The results of the frameworks that got through this workload."""
    results, workers = {}, {}
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())  # empty for "sporax", which fills it
        for framework, arguments in commands.items():
            log(f"{workload}: starting {FRAMEWORKS[framework]}")
            started = time.perf_counter()
            worker = start([*arguments, "--serve", workload], environment(framework, workload, cache))
            ask = workers[framework] = stack.enter_context(worker)
            try:
                ask()
                results[framework] = Result(time.perf_counter() - started, ask()["losses"])
            except WorkerError as error:
                log(str(error))
        for _ in range(rounds):
            for framework, result in list(results.items()):
                time.sleep(SETTLE_SECONDS)
                try:
                    reply = workers[framework](seconds)
                except WorkerError as error:
                    log(str(error))
                    del results[framework]
                else:
                    result.times += reply["times"]
                    result.peak_bytes = reply["peak_bytes"]
    return results


def compare(title: str, commands: dict[str, list[str]]) -> None:
    """Time two workers in turns, check that they compute the same number, and print one line."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    with contextlib.ExitStack() as stack:
        workers, values = {}, []
        for name, arguments in commands.items():
            workers[name] = ask = stack.enter_context(start(arguments, dict(os.environ)))
            ask()
            values.append(ask()["losses"][-1])
        for _ in range(10):
            for name, ask in workers.items():
                time.sleep(SETTLE_SECONDS)
                times[name] += ask(0.4)["times"]
    first, second = medians = [statistics.median(found) * 1e3 for found in times.values()]
    print(f"{title}:", *(f"{name} {median:.2f} ms," for name, median in zip(times, medians, strict=True)), end=" ")
    print(f"ratio {second / first:.2f}")
    if not math.isclose(*values, rel_tol=LOSS_TOLERANCE):
        sys.exit(f"The results differ: {values}")


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"### {title}\n")
    for row in [["Workload", *header], ["---", *["---:"] * len(header)], *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def cell(value: float, style: str) -> str:
    return "failed" if math.isnan(value) else style.format(value)


def print_measure(title: str, style: str, read: Callable[[Result], float], results: Results, names: list[str]) -> None:
    """One column for each framework, then each one's ratio to the first, with geometric means."""
    rows, all_ratios = [], []
    for workload, found in results.items():
        values = [read(found[name]) if name in found else math.nan for name in names]
        ratios = [value / values[0] for value in values[1:]]
        all_ratios.append(ratios)
        rows.append(
            [WORKLOADS[workload].title, *(cell(v, style) for v in values), *(cell(r, "{:.2f}") for r in ratios)]
        )
    means = [math.prod(column) ** (1 / len(column)) for column in zip(*all_ratios, strict=True)]
    if means:
        rows.append(["Geometric mean", *[""] * len(names), *(cell(mean, "**{:.2f}**") for mean in means)])
    first, *others = (FRAMEWORKS[name] for name in names)
    print_table(title, [first, *others, *(f"{other} / {first}" for other in others)], rows)


def loss_difference(found: dict[str, Result], name: str, reference: str) -> float:
    if name not in found or reference not in found:
        return math.nan
    pairs = zip(found[name].losses, found[reference].losses, strict=True)
    differences = [abs(loss - expected) / abs(expected) for loss, expected in pairs]
    return max(differences) if all(map(math.isfinite, differences)) else math.inf


def report(results: Results, names: list[str], tolerance: float = LOSS_TOLERANCE) -> bool:
    """Print the tables; return whether every framework ran and agreed with the first peer."""
    print_measure("Median step (ms)", "{:.1f}", lambda result: statistics.median(result.times) * 1e3, results, names)
    print_measure("Process start to first step (s)", "{:.1f}", lambda result: result.first_step_seconds, results, names)
    print_measure("Peak memory (MiB)", "{:.0f}", lambda result: result.peak_bytes / 2**20, results, names)
    reference = next((name for name in names if not name.startswith("sporax")), names[0])
    others = [name for name in names if name != reference]
    differences = {
        workload: [loss_difference(found, name, reference) for name in others] for workload, found in results.items()
    }
    if others:
        print_table(
            f"Largest relative difference of the first {COMPARED_STEPS} losses from {FRAMEWORKS[reference]}'s",
            [FRAMEWORKS[name] for name in others],
            [[WORKLOADS[workload].title, *(cell(d, "{:.1e}") for d in row)] for workload, row in differences.items()],
        )
    complete = all(len(found) == len(names) for found in results.values())
    return complete and all(difference <= tolerance for row in differences.values() for difference in row)


def fma_peak() -> float:
    """The rate, in operations a second, of this machine's multiply-adds on float32."""
    from sporax._src.backend.cpu.native import building

    flags = ["-std=c++17", "-O2", "-ffp-contract=fast", "-pthread", f"-I{building.SOURCE}"]
    flags += building.INSTRUCTION_SETS[building.this_instruction_set()]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*building.find_compiler(), *flags, HERE / "peak.cc", "-o", f"{folder}/peak"], check=True)
        return float(subprocess.check_output([f"{folder}/peak"]))


def print_share_of_peak(results: Results, names: list[str]) -> None:
    """A step counts as three forward passes of the plain algorithm, so Winograd's savings can take it above 100%."""
    peak, rows = fma_peak(), []
    for workload, found in results.items():
        operations = 6 * WORKLOADS[workload].shape[0] * MULTIPLICATIONS[workload]
        shares = [operations / statistics.median(found[name].times) / peak for name in names]
        rows.append([WORKLOADS[workload].title, f"{operations / 1e9:.2f}", *(f"{share:.0%}" for share in shares)])
    print_table(f"Share of the FMA peak, {peak / 1e9:.0f} GFLOP/s", ["GFLOP", *map(FRAMEWORKS.get, names)], rows)


def draw(results: Results, names: list[str], path: Path) -> None:
    peers = [name for name in names if not name.startswith("sporax")]
    rows = {}
    for workload, found in results.items():
        medians = {name: statistics.median(result.times) for name, result in found.items()}
        rows[WORKLOADS[workload].title] = [medians[peer] / medians["sporax"] for peer in peers]
    rows["Geometric mean"] = list(map(statistics.geometric_mean, zip(*rows.values(), strict=True)))
    path.write_text(chart.speed_ups([FRAMEWORKS[peer] for peer in peers], rows))


def interpreter(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise argparse.ArgumentTypeError(f"{name} is not an executable")
    return str(Path(path).absolute())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=STANDARD)
    parser.add_argument(
        "--networks", action="store_const", dest="workloads", const=NETWORKS, help="those of networks.py"
    )
    parser.add_argument("--infer", action="store_true", help="time a forward pass on one sample")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=["sporax", "mindspore", "torch"])
    parser.add_argument("--mode", choices=["graph", "eager"], default="graph", help="of Sporax and MindSpore")
    parser.add_argument("--rounds", type=int, default=8, help="turns for each framework (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.6, help="least length of a turn (default: %(default)s)")
    parser.add_argument("--chart", type=Path, help="write the ratios of step times to this SVG file")
    for peer in REQUIREMENTS:
        parser.add_argument(f"--{peer}-python", type=interpreter, help=f"use this Python instead of .venv-{peer}")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "sporax" not in options.frameworks and (options.chart or "sporax-warm" in options.frameworks):
        parser.error("--chart and sporax-warm need sporax among the frameworks")
    if "onnxruntime" in options.frameworks and not options.infer:
        parser.error("onnxruntime needs --infer")
    commands = {name: command(name, options) for name in FRAMEWORKS if name in options.frameworks}
    results = {name: measure(name, commands, options.rounds, options.seconds) for name in options.workloads}
    if not report(results, list(commands)):
        sys.exit(f"A framework failed, or the losses differ by more than {LOSS_TOLERANCE}.")
    if not options.infer and set(results) <= set(STANDARD):
        print_share_of_peak(results, list(commands))
    if options.chart:
        draw(results, list(commands), options.chart)


if __name__ == "__main__":
    main()
