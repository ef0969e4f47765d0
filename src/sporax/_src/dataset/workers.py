"""Worker processes for users' Python code.

A worker is a fresh interpreter, never a fork, because a fork of a process with XLA threads can deadlock. It gets its
task through cloudpickle. The user's own modules travel by value, so the worker sees settings that were changed after
import and runs no module's top-level code again.
"""

import atexit
import contextlib
import functools
import importlib
import importlib.metadata
import io
import marshal
import mmap
import os
import pickle
import queue
import random
import re
import signal
import site
import subprocess
import sys
import sysconfig
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from sporax._src.core.errors import hide_internal_frames
from sporax._src.dataset.tasks import Chunk, Outcome, Task

_SHARED_FROM_BYTES = 1 << 20
_ALIGNMENT = 64
_SERVE = "import sys; from sporax._src.dataset.workers import serve; serve(int(sys.argv[1]))"
_ALIAS = "import sporax; sporax.alias_mindspore(); "


class CannotSend(Exception):
    """The task cannot be copied to another process."""


class WorkerTraceback(Exception):
    """Where an exception was raised in a worker process."""


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        aliased = getattr(sys.modules.get("mindspore"), "__name__", "") == "sporax"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _ALIAS * aliased + _SERVE, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=_environment() | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # so that Ctrl-C interrupts the training loop alone
            )
        self.is_busy = False

    def send(self, message: Any) -> None:
        self.is_busy = True
        with contextlib.suppress(OSError):  # `receive` reports the death
            self.connection.send(message)

    def receive(self) -> Any:
        """Return the reply, or raise EOFError if the worker died."""
        try:
            # A child of the worker may hold the pipe open, so the end of the pipe alone would not show a death.
            while not self.connection.poll(0.5):
                if self.process.poll() is not None:
                    raise EOFError
            reply = self.connection.recv()
        except (EOFError, OSError):
            code = self.process.wait()
            raise EOFError(f"killed by signal {-code}" if code < 0 else f"exit code {code}") from None
        self.is_busy = False
        return reply

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


_spare: list[_Worker] = []  # kept for the next iterator, since starting one imports Sporax again
_pickling = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


@atexit.register
def _stop_spare_workers() -> None:
    while _spare:
        _spare.pop().stop()


def _spare_or_new_worker() -> _Worker:
    with contextlib.suppress(IndexError):
        while (worker := _spare.pop()).process.poll() is not None:
            pass
        return worker
    return _Worker()


class ProcessPool:
    """Runs chunks of one task. Each call borrows one worker and waits for it, so call it from several threads."""

    def __init__(self, task: Task, size: int) -> None:
        if os.name != "posix":
            raise CannotSend("worker processes need a POSIX system")
        self._task = task
        self._free: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        with tempfile.NamedTemporaryFile(prefix="sporax-data-") as arrays:
            payload = _pack(task, arrays)
            self._workers = [_spare_or_new_worker() for _ in range(size)]
            try:
                self._load((os.getcwd(), sys.path, sys.argv, _environment(), arrays.name, *payload))
            except BaseException:
                self.close()
                raise

    def _load(self, message: tuple[Any, ...]) -> None:
        for worker in self._workers:
            worker.send(message)
            self._free.put(worker)
        try:
            problems = [worker.receive() for worker in self._workers]
        except EOFError as death:
            raise RuntimeError(f"A worker process of {self._task.name} died while starting ({death}).") from None
        if problem := next(filter(None, problems), None):
            raise CannotSend(problem)

    def __call__(self, chunk: Chunk) -> Outcome:
        worker = self._free.get()
        try:
            worker.send(chunk)
            outcome, trace = worker.receive()
        except EOFError as death:
            task = self._task
            indices = chunk.items if task.items_are_indices else [*range(chunk.start, chunk.start + len(chunk.items))]
            message = f"A worker process of {task.name} died ({death}) while it had the {task.unit}s {indices}."
            return Outcome(error=RuntimeError(message))
        finally:
            self._free.put(worker)
        if outcome.error is not None:
            outcome.error.__cause__ = WorkerTraceback("\n" + trace)
        return outcome

    def close(self) -> None:
        """Stop the workers that are still busy, and keep the others for reuse."""
        for worker in self._workers:
            if worker.is_busy:
                worker.stop()
            else:
                worker.send(None)
                worker.is_busy = False
                _spare.append(worker)


def _environment() -> dict[str, str]:
    # The accelerator belongs to the training process.
    return {**os.environ, "JAX_PLATFORMS": "cpu"}


def _users_modules() -> list[ModuleType]:
    libraries = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    own = str(Path(__file__).parents[2]) + os.sep
    found = []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        is_source = isinstance(file, str) and file.endswith(".py") and module.__name__ == name
        if is_source and not str(file).startswith((*libraries, own)) and not _is_library(name, str(file)):
            found.append(module)
    return found


def _is_library(name: str, file: str) -> bool:
    """Tell whether a module outside this environment was installed, as by `pip install --target`, or is the pickler."""
    package = name.partition(".")[0]
    if "site-packages" in file or package == cloudpickle.__name__:
        return True
    folders, depth = Path(file).parents, name.count(".") + (Path(file).name == "__init__.py")
    return depth < len(folders) and package in _installed_in(folders[depth])


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    records = (found.read_text("RECORD") or "" for found in importlib.metadata.distributions(path=[str(folder)]))
    return {re.split(r"[/.]", line)[0] for record in records for line in record.splitlines()}


def _global_generator(is_numpy: bool) -> object:
    function: Any = np.random.rand if is_numpy else random.randint
    return function.__self__


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and type(value) is not ModuleType:  # such as an old path of MindSpore
            return importlib.import_module, (value.__name__,)
        if isinstance(value, CodeType):  # cloudpickle may drop the file name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, random.Random | np.random.RandomState | np.random.Generator):
            is_numpy = not isinstance(value, random.Random)
            if value is _global_generator(is_numpy):  # as after `from random import randint`
                return _global_generator, (is_numpy,)
            raise pickle.PicklingError(
                f"each copy of its {type(value).__name__} would draw the same numbers; "
                "draw from `random` or `numpy.random` instead"
            )
        return super().reducer_override(value)


def _pack(task: Task, arrays: Any) -> tuple[bytes, list[tuple[int, int]]]:
    """Pickle the task. Large arrays go to a file that every worker maps, so they are not copied for each."""
    spans: list[tuple[int, int]] = []

    def keep_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        content = buffer.raw()
        if content.nbytes < _SHARED_FROM_BYTES:
            return True
        arrays.write(bytes(-arrays.tell() % _ALIGNMENT))
        spans.append((arrays.tell(), arrays.tell() + content.nbytes))
        arrays.write(content)
        return False

    with _pickling:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in _users_modules() if module.__name__ not in already]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(payload := io.BytesIO(), protocol=5, buffer_callback=keep_in_pickle).dump(task)
            arrays.flush()
        except Exception as error:
            raise CannotSend(f"{type(error).__name__}: {error}") from None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
    return payload.getvalue(), spans


def _unpack(
    folder: str,
    path: list[str],
    argv: list[str],
    environment: dict[str, str],
    arrays: str,
    payload: bytes,
    spans: list[tuple[int, int]],
) -> Task:
    os.chdir(folder)
    sys.path[:], sys.argv[:] = path, argv
    os.environ.clear()
    os.environ.update(environment)
    buffers = []
    if spans:
        with open(arrays, "rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        buffers = [mapped[start:end] for start, end in spans]
    return pickle.loads(payload, buffers=buffers)


class _Rebuilt:
    """Pickles an exception without calling its constructor, whose parameters often differ from its `args`."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __reduce__(self) -> Any:
        return _rebuild, (type(self.error), self.error.args), vars(self.error)


def _rebuild(kind: type[Exception], args: tuple[Any, ...]) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    return error


def _portable(error: Exception) -> Any:
    """A form of `error` that unpickles with the same message, and with the same type wherever that can be."""
    for candidate in (error, _Rebuilt(error)):
        with contextlib.suppress(Exception):
            if str(pickle.loads(cloudpickle.dumps(candidate))) == str(error):
                return candidate
    return RuntimeError("".join(traceback.format_exception_only(error)).strip())


def _reply(outcome: Outcome) -> bytes:
    trace = ""
    if outcome.error is not None:
        hide_internal_frames(outcome.error)
        trace = "".join(traceback.format_exception(outcome.error)).rstrip()
        outcome.error = _portable(outcome.error)
    return cloudpickle.dumps((outcome, trace), protocol=5)


def serve(descriptor: int) -> None:
    """The worker's main loop. It ends when the training process closes the pipe or dies."""
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may print, although it is not the terminal's foreground job
    connection, task = Connection(descriptor), None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            message = connection.recv()
            if message is None:
                task = None
            elif isinstance(message, Chunk) and task is not None:
                reply = _reply(task(message))
                sys.stdout.flush()
                connection.send_bytes(reply)
            else:
                try:
                    task, problem = _unpack(*message), None
                except Exception as error:
                    problem = f"{type(error).__name__}: {error}"
                connection.send(problem)
