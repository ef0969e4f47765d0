"""`sporax measure`: describe the present devices and their links to the planner."""

from __future__ import annotations

import argparse
from typing import Any

from sporax._src.parallel import groups
from sporax._src.parallel.planner.measuring import measure


def add_command(commands: Any) -> None:
    """Declare the subcommand."""
    parser = commands.add_parser("measure", help="measure this machine or cluster for the planner's cost model")
    parser.epilog = "For the links of a job: sporax launch -n N [OPTIONS] -m sporax measure"
    kinds = ("float32", "bfloat16", "float16")
    parser.add_argument("--dtype", choices=kinds, default=kinds[0], help="of the products (default: %(default)s)")
    parser.set_defaults(handler=_handle)


def _handle(arguments: argparse.Namespace) -> int:
    groups.init()
    figures = measure(arguments.dtype)
    if groups.own_rank() == 0:
        lines = [f"    {name}={number:.3g}," for name, number in figures.items()]
        print("sporax.parallel.set_cost_model_context(", *lines, ")", sep="\n")
    return 0
