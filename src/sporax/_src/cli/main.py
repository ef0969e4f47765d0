"""The `sporax` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from sporax._src.cli import launch, measure, run
from sporax._src.cli.check import command as check
from sporax._src.version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    parser = argparse.ArgumentParser(prog="sporax", description="Run MindSpore programs unchanged, on XLA.")
    parser.add_argument("--version", action="version", version=f"sporax {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    run.add_command(commands)
    check.add_command(commands)
    launch.add_command(commands)
    measure.add_command(commands)
    arguments = parser.parse_args(argv)
    return arguments.handler(arguments)
