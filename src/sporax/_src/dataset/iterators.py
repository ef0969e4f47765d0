"""Iterators: they run a pipeline ahead of the training loop and hand its rows over as Tensors or arrays."""

import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np

from sporax._src.backend.devices import platform
from sporax._src.core import dtypes
from sporax._src.core.checks import require_type
from sporax._src.core.handle import wrap
from sporax._src.core.ir import Value
from sporax._src.dataset import arguments, config, randomness
from sporax._src.dataset.pass_numbers import Passes, passes_over
from sporax._src.dataset.rows import Row, as_array_if_possible, is_text, map_entries, size_in_bytes
from sporax._src.dataset.run import Run, nodes
from sporax._src.parallel.context import is_planned
from sporax._src.tensor.tensor import Tensor

if TYPE_CHECKING:
    from sporax._src.dataset.dataset import Dataset

__all__ = ["DictIterator", "TupleIterator"]

_PREFETCH_BYTES = 64 << 20
_MOST_LEFT_ON_HOST = 1 << 10  # elements: labels are often read there, and cost a step nothing to copy
_SECONDS_TO_STOP = 5


class _Prefetcher:
    """Reads rows in a thread, ahead of the loop that takes them."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self._ready: deque[Row] = deque()
        self._capacity = config.get_prefetch_size()
        self._wake_at = -1
        self._changed = threading.Condition()
        self._ending: BaseException | None = None
        self._thread = threading.Thread(target=self._fill, args=(rows,), name="sporax-prefetch", daemon=True)
        self._thread.start()

    def _fill(self, rows: Iterator[Row]) -> None:
        ending: BaseException = StopIteration()
        try:
            for row in rows:
                room = min(self._capacity, max(2, _PREFETCH_BYTES // (size_in_bytes(row) + 1)))
                with self._changed:
                    self._ready.append(row)
                    self._changed.notify()
                    if len(self._ready) >= room:
                        # Refilling half the queue at a time takes the GIL from the training loop less often.
                        while len(self._ready) > room // 2 and self._ending is None:
                            self._wake_at = room // 2
                            self._changed.wait()
                    if self._ending is not None:
                        return
        except BaseException as error:
            ending = error
        self._end(ending)

    def _end(self, ending: BaseException) -> None:
        with self._changed:
            self._ending = ending
            self._changed.notify_all()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        with self._changed:
            while not self._ready:
                if self._ending is not None:
                    raise self._ending
                self._changed.wait()
            if len(self._ready) - 1 <= self._wake_at:
                self._changed.notify()
            return self._ready.popleft()

    def stop(self) -> None:
        """Wait for the thread, so that the next iterator has the user's source to itself."""
        self._end(StopIteration())
        if self._thread is not threading.current_thread():
            self._thread.join(_SECONDS_TO_STOP)


def _sent(row: Row) -> Any:
    """Start copying a row's larger arrays to the accelerator, while earlier steps still run."""
    return [jax.device_put(x) if _is_worth_sending(x) else x for x in row]


def _is_worth_sending(x: object) -> bool:
    return type(x) is np.ndarray and x.size > _MOST_LEFT_ON_HOST and x.dtype.kind in "biufc" and x.dtype.isnative


def _epoch_rows(dataset: "Dataset", run: Run, epoch: int, skip: int, sends: bool) -> Generator[Row, None, None]:
    """Make the first row here and the rest ahead in a thread, unless that would make a seeded run unrepeatable."""
    foreground = run.foreground
    foreground.is_now, before = True, randomness.global_state()
    rows = islice(dataset.__rows__(run, epoch), skip, None)
    first = list(islice(rows, 1))
    if foreground.borrows_globals:  # the training loop's first step shows whether it draws from them too
        yield from first
        first = []
    foreground.is_needed |= run.is_lockstep or (run.seed is not None and before != randomness.global_state())
    if foreground.is_needed:
        yield from chain(first, rows)
    else:
        foreground.is_now = False
        ahead = _Prefetcher(map(_sent, rows) if sends else rows)
        try:
            yield from chain(first, ahead)
        finally:
            ahead.stop()
    for notifier in run.notifiers.values():
        notifier.end_epoch()


class _Reading:
    """What an iterator must release, kept apart from it so that dropping the iterator can release it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.rows: Generator[Row, None, None] | None = None

    def end_epoch(self) -> None:
        rows, self.rows = self.rows, None
        if rows is not None and not rows.gi_running:  # type: ignore[attr-defined]
            rows.close()

    def close(self) -> None:
        self.end_epoch()
        self.run.close()


class _Iterator:
    __is_training__ = False

    def __init__(self, dataset: "Dataset", num_epochs: int, output_numpy: bool) -> None:
        if num_epochs != -1:
            arguments.integer(self, "num_epochs", num_epochs, 1)
        self.dataset = dataset
        self._num_epochs = num_epochs
        self._convert = _as_array if require_type(self, "output_numpy", output_numpy, bool) else _as_tensor
        self._columns = dataset.get_col_names()
        self._epochs_done = 0
        step = dataset.get_init_step()
        self._first_epoch, self._skip = divmod(step, dataset.get_dataset_size()) if step else (0, 0)
        self._is_resumed = step > 0
        self._passes: Passes | None = None
        self._first_pass = 0
        for node in nodes(dataset):
            node.__restart__(dataset)
        self._reading = _Reading(Run(dataset, config.chosen_seed()))
        weakref.finalize(self, self._reading.close)

    def __iter__(self) -> Self:
        return self

    def _begin_pass(self) -> None:
        if self._passes is None:
            self._passes = passes_over(self.dataset, self.__is_training__)
            self._first_pass = self._passes.begin(self._first_epoch if self._is_resumed else None)
            self._reading.run.iterator = self._passes.dataset, self._first_pass - self._first_epoch
        self._reading.run.begin_pass(self._passes.seed_for(self._first_pass + self._epochs_done))

    def _next_values(self) -> list[Any]:
        reading = self._reading
        if reading.rows is None:
            if self._epochs_done == self._num_epochs:
                raise RuntimeError(f"This iterator was made with num_epochs={self._num_epochs}, and has used them all.")
            self._begin_pass()
            skip = 0 if self._epochs_done else self._skip
            # A planned program splits its batch on the host.
            sends = self._convert is _as_tensor and platform() != "cpu" and not is_planned()
            reading.rows = _epoch_rows(self.dataset, reading.run, self._first_epoch + self._epochs_done, skip, sends)
        try:
            row = next(reading.rows)
        except StopIteration:
            if self._passes is not None:
                self._passes.finish(self._first_pass)
            self._epochs_done += 1
            reading.end_epoch()
            if self._epochs_done == self._num_epochs:
                reading.close()
            raise
        except BaseException:
            reading.close()
            raise
        return [self._convert(value) for value in row]

    def get_col_names(self) -> list[str]:
        """Return the names of the columns, in order."""
        return list(self._columns)

    def stop(self) -> None:
        """Stop reading ahead and release the workers."""
        self._reading.close()

    release = stop


class TupleIterator(_Iterator):
    """Gives each row as a list. Every `for` loop over it is one epoch."""

    def __next__(self) -> list[Any]:
        return self._next_values()


class DictIterator(_Iterator):
    """Gives each row as a dict of its columns. Every `for` loop over it is one epoch."""

    def __next__(self) -> dict[str, Any]:
        return dict(zip(self._columns, self._next_values(), strict=True))


def _as_array(value: Any) -> Any:
    return map_entries(as_array_if_possible, value) if isinstance(value, dict) else np.asarray(value)


def _as_tensor(value: Any) -> Any:
    if isinstance(value, jax.Array):
        return wrap(Value(value, value.shape, dtypes.from_numpy(value.dtype)))
    return map_entries(_entry_as_tensor, value) if isinstance(value, dict) else Tensor.from_numpy(np.asarray(value))


def _entry_as_tensor(entry: Any) -> Any:
    entry = as_array_if_possible(entry)
    return Tensor.from_numpy(entry) if isinstance(entry, np.ndarray) and not is_text(entry) else entry
