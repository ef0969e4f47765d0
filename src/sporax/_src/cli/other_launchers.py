"""`msrun` and `mpirun`, as shell scripts call them under `sporax run`. Both start ranks as `sporax launch` does."""

from __future__ import annotations

import argparse
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from sporax._src.cli.launch import Rank, places_on_node, run_ranks
from sporax._src.parallel import job

# They place processes on cores or tune the launcher's own transport, and change no result.
_IGNORED_BY_MPIRUN = {
    0: ("allow-run-as-root", "oversubscribe", "report-bindings", "use-hwthread-cpus"),
    1: ("map-by", "bind-to", "rank-by", "cpus-per-rank", "cpus-per-proc"),
    2: ("mca",),
}
_IGNORED_BY_MSRUN = ("--bind_core", "--bind_numa", "--rank_table_file")


def msrun(arguments: list[str]) -> int:
    """Start this machine's workers. Without `--join=True`, return at once and leave them running."""
    parser = argparse.ArgumentParser(prog="msrun", description="Start the ranks of a job, in the way of MindSpore.")
    add = parser.add_argument
    add("--worker_num", type=int, default=8, help="the number of processes on all machines")
    add("--local_worker_num", type=int, help="the number on this machine")
    add("--master_addr", default=job.LOOPBACK, help="where rank 0 listens")
    add("--master_port", type=int, help="its port (default: a free one, or 8118 for several machines)")
    add("--node_rank", type=int, default=-1, help="which of the machines this is, from 0")
    add("--log_dir", type=Path, default=Path(), help="the folder for each worker's output")
    add("--worker_log_name", default="worker", help="how the names of those files begin")
    add("--join", choices=("True", "False"), default="False", help="wait for the workers, and show their output")
    add("--tail_worker_log", default="-1", help="show only these ranks' output, such as 0,1")
    add("--cluster_time_out", help="how many seconds a rank waits for the others, if more than the default")
    for name in _IGNORED_BY_MSRUN:
        add(name, help="ignored")
    add("command", nargs=argparse.REMAINDER, help="a script or a program, and its arguments")
    options = parser.parse_args(arguments)

    size = options.worker_num
    count = min(8, size) if options.local_worker_num is None else min(options.local_worker_num, size)
    if not options.command or count < 1 or size % count:
        raise ValueError("it needs a script, and a --worker_num that is a positive multiple of --local_worker_num")
    if size > count and options.node_rank < 0:
        raise ValueError(f"{count} of the {size} workers run here, so it needs --node_rank")
    port = options.master_port or (8118 if size > count else 0)
    places = places_on_node(count, size // count, max(options.node_rank, 0), options.master_addr, port)
    if options.join == "False":
        flags = arguments[: -len(options.command)]
        again = [sys.executable, "-P", "-m", __spec__.name, "msrun", *flags, "--join=True", "--tail_worker_log="]
        subprocess.Popen([*again, *options.command], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        print(f"msrun: the output of {count} workers goes to {options.log_dir.absolute()}", file=sys.stderr)
        return 0

    shared = {"MS_WORKER_NUM": str(size), "MS_ROLE": "MS_WORKER"}
    shared |= {"MS_SCHED_HOST": places[0].host, "MS_SCHED_PORT": str(places[0].port)}
    if options.cluster_time_out:  # in MindSpore it limits the start alone, so it must not shorten other waits
        seconds = job.parse_seconds("--cluster_time_out", options.cluster_time_out)
        shared["SPORAX_TIMEOUT"] = str(max(seconds, job.timeout()))
    stem = options.worker_log_name.replace("{hostname}", socket.gethostname()).replace("{ip}", options.master_addr)
    shown = options.tail_worker_log.split(",")
    ranks = []
    for place in places:
        log = options.log_dir / f"{stem}_{place.rank}.log"
        is_shown = shown == ["-1"] or str(place.rank) in shown
        ranks.append(Rank(place, shared | {"MS_NODE_ID": str(place.rank)}, logs=(log, log), is_shown=is_shown))
    return run_ranks("msrun", [sys.executable, "-m", "sporax", "run", *options.command], ranks)


def mpirun(arguments: list[str]) -> int:
    """Run a program as several ranks on this machine, with the options and variables of Open MPI."""
    parser = argparse.ArgumentParser(prog="mpirun", description="Start ranks on this machine.", allow_abbrev=False)
    add = parser.add_argument
    add("-n", "-c", *_spellings("np"), dest="count", type=int, required=True, help="the number of processes")
    add("-x", dest="exports", action="append", default=[], metavar="NAME[=VALUE]", help="a variable to pass on")
    add(*_spellings("output-filename"), dest="folder", type=Path, help="a folder for each rank's output")
    add(*_spellings("merge-stderr-to-stdout"), dest="merges", action="store_true", help="keep both in one file")
    add(*_spellings("tag-output"), dest="tags", action="store_true", help="begin each line with its rank")
    add("-H", *_spellings("host"), *_spellings("hostfile"), dest="hosts", help="needs Open MPI itself")
    for count, names in _IGNORED_BY_MPIRUN.items():
        for name in names:
            add(*_spellings(name), help="ignored", **{"nargs": count} if count else {"action": "store_true"})
    add("command", nargs=argparse.REMAINDER, help="a program and its arguments")
    options = parser.parse_args(arguments)

    if options.hosts:
        raise ValueError("Sporax's stand-in runs on one machine. For several, install Open MPI or use `sporax launch`")
    if not options.command or not shutil.which(options.command[0]):
        raise ValueError(f"it needs a program that can be run, but got '{' '.join(options.command[:1])}'")
    exported = dict(text.split("=", 1) for text in options.exports if "=" in text)
    ranks = []
    for place in places_on_node(options.count, 1, 0, job.LOOPBACK, 0):
        numbers = {"SIZE": place.size, "LOCAL_SIZE": place.size, "RANK": place.rank, "LOCAL_RANK": place.rank}
        variables = exported | {f"OMPI_COMM_WORLD_{name}": str(number) for name, number in numbers.items()}
        logs = None
        if options.folder:
            folder = options.folder / "1" / f"rank.{place.rank:0{len(str(place.size))}}"
            logs = folder / "stdout", folder / ("stdout" if options.merges else "stderr")
        ranks.append(Rank(place, variables, f"[1,{place.rank}] " * options.tags, logs))
    return run_ranks("mpirun", options.command, ranks)


def _spellings(option: str) -> tuple[str, str]:
    return f"--{option}", f"-{option}"


def main(name: str, *arguments: str) -> int:
    """Act as the launcher of this name, and return its exit status."""
    try:
        return (msrun if name == "msrun" else mpirun)(list(arguments))
    except (ValueError, OSError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
