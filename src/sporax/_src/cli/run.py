"""`sporax run`: like `python` or `bash`, with `mindspore` meaning Sporax."""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import runpy
import secrets
import shutil
import signal
import sys
from typing import Any

from sporax._src.compat.imports import STARTUP, alias_mindspore
from sporax._src.compat.old_world import default_variables
from sporax._src.core import errors
from sporax._src.parallel import job, meetings


def add_command(commands: Any) -> None:
    """Declare the subcommand."""
    parser = commands.add_parser(
        "run", help="run a Python script, a module or a shell script, with `mindspore` meaning Sporax"
    )
    parser.usage = "sporax run [-m] PROGRAM [ARGS ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module, as in `python -m`")
    parser.add_argument(
        "command", metavar="PROGRAM [ARGS ...]", nargs=argparse.REMAINDER, help="a script and its arguments"
    )
    parser.set_defaults(handler=_handle)


def _handle(arguments: argparse.Namespace) -> int:
    try:
        return run(arguments.command, arguments.is_module)
    except SystemExit as request:
        meetings.note_exit(request.code)
        raise


def run(command: list[str], is_module: bool) -> int:
    """Run a program in this process, or in its place if it is not Python. Return 2 if it is not there."""
    if not command:
        return _refuse("give a script, or -m and a module")
    program = command[0]
    _prepare_children()
    if not is_module and _is_shell_script(program):
        return _run_shell_script(command)
    if not is_module and not os.path.exists(program) and shutil.which(program):
        return _become(command)
    alias_mindspore()
    default_variables()
    sys.argv[:] = command
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(program))
    sys.path.insert(1, str(STARTUP))  # where `multiprocessing` spawns, as on Windows and macOS, a child gets this path
    sys.excepthook = errors.show_error
    if is_module:
        if not _has_module(program):
            return _refuse(f"no module named '{program}'")
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    elif os.path.isfile(program) or os.path.isfile(os.path.join(program, "__main__.py")):
        runpy.run_path(os.path.abspath(program), run_name="__main__")
    else:
        return _refuse(f"no such script: {program}")
    return 0


def _prepare_children() -> None:
    """Have every Python that this process starts, by whatever name or launcher, run as under `sporax run`."""
    paths: dict[str, list[object]] = {
        "PYTHONPATH": [STARTUP, os.environ.get("PYTHONPATH")],
        "PATH": [STARTUP / "first", os.environ.get("PATH", os.defpath), STARTUP / "last"],
    }
    for name, folders in paths.items():
        os.environ[name] = os.pathsep.join(str(folder) for folder in folders if folder)
    os.environ.update(_SPORAX_PYTHON=sys.executable, _SPORAX_STARTUP=str(STARTUP))


def _first_line(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.readline(1000)


def _is_shell_script(path: str) -> bool:
    if path.endswith(".py") or not os.path.isfile(path):
        return False
    return path.endswith((".sh", ".bash")) or re.match(rb"#!.*\b(ba)?sh\b", _first_line(path)) is not None


def _run_shell_script(command: list[str]) -> int:
    if _first_line(command[0]).endswith(b"\r\n"):
        return _refuse(f"{command[0]} has Windows line endings, which a shell cannot read. Convert it with dos2unix.")
    return _become(["bash", *command])


def _become(command: list[str]) -> int:
    """Replace this process, so that signals and the exit status are the command's own."""
    if os.name != "posix" or not shutil.which(command[0]):
        return _refuse(f"this needs {command[0]} on a POSIX system")
    os.environ.setdefault(job.NAME, secrets.token_hex(8))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the shell's pipes would inherit that
    os.execvp(command[0], command)


def _has_module(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return False


def _refuse(reason: str) -> int:
    print(f"sporax run: {reason}", file=sys.stderr)
    return 2
