"""The `map` stage. Consecutive maps of built-in transforms run as one task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporax._src.core.checks import require_type
from sporax._src.dataset import arguments, randomness
from sporax._src.dataset.base import BaseDataset, Columns
from sporax._src.dataset.callbacks import DSCallback, Notifier
from sporax._src.dataset.config import debug_hooks
from sporax._src.dataset.debug import DebugHook, show
from sporax._src.dataset.rows import Rewiring, Row, as_value, size_in_bytes
from sporax._src.dataset.run import Parallelism, Run
from sporax._src.dataset.tasks import Task
from sporax._src.dataset.transforms.base import Compose, is_built_in, through

_STACK_UP_TO_BYTES = 16 << 10  # for each row; above that NumPy's cost for each call no longer matters


@dataclass
class _Step:
    chain: Compose
    rewiring: Rewiring
    is_built_in: bool
    hooks: tuple[DebugHook, ...]

    def __call__(self, row: Row) -> Row:
        inputs = [row[k] for k in self.rewiring.inputs]
        results = self._watched(inputs) if self.hooks else through(self.chain.transforms, inputs)
        if self.is_built_in:
            return self.rewiring.merge(row, [r if isinstance(r, np.ndarray) else as_value(r) for r in results])
        return self.rewiring.merge(row, [as_value(result) for result in results])

    def _watched(self, values: Sequence[Any]) -> Sequence[Any]:
        show(self.hooks, "input", self.chain.transforms[0], values)
        for operation in self.chain.transforms:
            values = through([operation], values)
            show(self.hooks, "output", operation, values)
        return values


@dataclass
class _Steps:
    steps: list[_Step]
    is_seeded: bool

    def __call__(self, row: Row) -> Row:
        for step in self.steps:
            if self.is_seeded and randomness.current.streams is not None:
                randomness.current.streams.restart()  # each map draws as if it ran alone
            row = step(row)
        return row

    def stacked(self, rows: list[Row]) -> list[Row] | None:
        """Transform many small rows with one NumPy call for each operation, or return None if that cannot be done."""
        if len(rows) < 4 or size_in_bytes(rows[0]) > _STACK_UP_TO_BYTES:
            return None
        columns: list[Any] = list(zip(*rows, strict=True))
        for step in self.steps:
            (k,) = step.rewiring.inputs
            if isinstance(columns[k], tuple):
                if any(type(value) is not np.ndarray for value in columns[k]):
                    return None
                if len({(value.shape, value.dtype) for value in columns[k]}) > 1:
                    return None
                columns[k] = np.array(columns[k])
            for operation in step.chain.transforms:
                if columns[k].ndim <= operation.__stacks_from_rank__:
                    return None
                try:
                    columns[k] = operation(columns[k])
                except RuntimeError:  # it fails again row by row, where the row can be named
                    return None
        return list(zip(*map(_unstacked, columns), strict=True))


def _unstacked(column: Any) -> Sequence[Any]:
    # Copies, because a view would keep the whole stack alive in a shuffle buffer.
    return column if isinstance(column, tuple) else [np.array(value) for value in column]


def _can_stack(step: _Step) -> bool:
    one_to_one = len(step.rewiring.inputs) == len(step.rewiring.outputs) == 1 and not step.hooks
    return one_to_one and step.is_built_in and all(op.__stacks_from_rank__ is not None for op in step.chain.transforms)


class MapStage(BaseDataset):
    """The work of `Dataset.map`."""

    def __init__(
        self,
        source: BaseDataset,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Columns | None,
        output_columns: Columns | None,
        parallelism: Parallelism,
        callbacks: DSCallback | Sequence[DSCallback] | None,
    ) -> None:
        super().__init__([source])
        self.operations = [arguments.function("map", "operations", operation) for operation in _listed(operations)]
        self.input_columns = arguments.optional_column_names("map", "input_columns", input_columns or None)
        self.output_columns = arguments.optional_column_names("map", "output_columns", output_columns or None)
        self.callbacks = [require_type("map", "callbacks", each, DSCallback) for each in _listed(callbacks or [])]
        self.__parallelism, self.__follows_training__ = parallelism, bool(self.callbacks)
        self.__chain = Compose(self.operations)

    def __rewiring(self) -> Rewiring:
        columns = self.children[0].get_col_names()
        return Rewiring("map", columns, self.input_columns or columns[:1], self.output_columns)

    @property
    def __can_fuse(self) -> bool:
        return is_built_in(self.__chain) and not self.callbacks

    def __rows__(self, run: Run, epoch: int) -> Iterator[Row]:
        maps = [self]
        while self.__can_fuse and isinstance(before := maps[0].children[0], MapStage) and before.__can_fuse:
            maps.insert(0, before)
        hooks = () if run.is_probe else debug_hooks()
        each = [_Step(m.__chain, m.__rewiring(), is_built_in(m.__chain), hooks) for m in maps]
        steps = _Steps(each, run.seed is not None)
        stacked = steps.stacked if all(map(_can_stack, steps.steps)) else None
        task = Task("map", steps, runs_user_code=not is_built_in(self.__chain), make_rows=stacked, has_streams=True)
        asked = [m.__parallelism.workers for m in maps]
        parallelism = Parallelism(None if None in asked else max(filter(None, asked)), self.__parallelism.processes)
        if not self.callbacks or run.is_probe:
            return run.apply(self, task, parallelism, maps[0].children[0].__rows__(run, epoch), epoch)
        if id(self) not in run.notifiers:
            run.notifiers[id(self)] = Notifier(self.callbacks)
        notifier = run.notifiers[id(self)]
        rows = notifier.before_each(self.children[0].__rows__(run, epoch))
        return notifier.after_each(run.apply(self, task, parallelism, rows, epoch))

    def __size__(self) -> int:
        return self.children[0].get_dataset_size()

    def get_col_names(self) -> list[str]:
        return self.__rewiring().columns


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
