"""Time a JPEG pipeline (decode, crop, flip, normalize, batch) on Sporax and, if given, on MindSpore.

    python benchmarks/pipeline.py [--mindspore PYTHON] [--images 1000] [--rounds 3]

Each measurement is a fresh process running the same MindSpore program, and the frameworks take turns. The last round
reads ten times as many files, to show whether memory grows with the data.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

BATCH = 32
DISTINCT_IMAGES = 50
PIPELINES = ["Decode, RandomResizedCrop", "RandomCropDecodeResize"]


def measure(folder: str, pipeline: str) -> dict[str, float]:
    """Read two epochs, and time the second."""
    import mindspore.dataset as ds
    from mindspore.dataset import vision

    ds.config.set_seed(0)
    if pipeline == "RandomCropDecodeResize":
        decoding = [vision.RandomCropDecodeResize(224)]
    else:
        decoding = [vision.Decode(), vision.RandomResizedCrop(224)]
    normalize = vision.Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4])
    workers = min(8, os.cpu_count() or 1)
    data = ds.ImageFolderDataset(folder, num_parallel_workers=workers)
    operations = [*decoding, vision.RandomHorizontalFlip(), normalize, vision.HWC2CHW()]
    data = data.map(operations, "image", num_parallel_workers=workers).batch(BATCH, drop_remainder=True)
    batches = data.create_tuple_iterator(num_epochs=2)
    for _ in range(2):
        start = time.perf_counter()
        count = sum(images.shape[0] for images, _ in batches)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"rate": count / seconds, "peak": peak}


def photograph_like(generator: np.random.Generator) -> Image.Image:
    """500x375, the commonest size in ImageNet, with detail at every scale."""
    total = np.zeros((375, 500, 3))
    for cells, weight in [(4, 60), (16, 30), (64, 15), (256, 10)]:
        noise = generator.integers(0, 256, (cells, cells, 3), np.uint8)
        total += weight * (np.asarray(Image.fromarray(noise).resize((500, 375))) / 64 - 2)
    return Image.fromarray(np.clip(total + 128, 0, 255).astype(np.uint8))


def make_folder(root: Path, count: int) -> str:
    generator = np.random.default_rng(0)
    paths = [root / f"class{k % 10}" / f"{k}.jpg" for k in range(count)]
    for k, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if k < DISTINCT_IMAGES:
            photograph_like(generator).save(path, quality=92)
        else:
            path.hardlink_to(paths[k % DISTINCT_IMAGES])
    return str(root)


def run(launcher: list[str], folder: str, pipeline: str) -> dict[str, float]:
    command = [*launcher, __file__, "--measure", folder, pipeline]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mindspore", metavar="PYTHON", help="an interpreter that has MindSpore")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(*args.measure)))
        return

    launchers = {"Sporax": [sys.executable, "-m", "sporax", "run"]}
    if args.mindspore:
        launchers["MindSpore"] = [args.mindspore]
    with tempfile.TemporaryDirectory() as scratch:
        small = make_folder(Path(scratch, "small"), args.images)
        large = make_folder(Path(scratch, "large"), 10 * args.images)
        print(f"| Pipeline | Framework | Images/s | Peak MiB, {args.images} files | Peak MiB, {10 * args.images} |")
        print("|---|---|---|---|---|")
        for pipeline in PIPELINES:
            rounds = [{name: run(how, small, pipeline) for name, how in launchers.items()} for _ in range(args.rounds)]
            for name, how in launchers.items():
                rate, peak = (statistics.median(each[name][key] for each in rounds) for key in ("rate", "peak"))
                large_peak = run(how, large, pipeline)["peak"]
                print(f"| {pipeline} | {name} | {rate:.0f} | {peak:.0f} | {large_peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
