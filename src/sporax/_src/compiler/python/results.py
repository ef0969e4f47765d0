"""What a captured function returned or stored, as a recipe for building it again from each run's outputs."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from sporax._src.autodiff.row_tensor import row_tensor, rows_of
from sporax._src.compiler.python.items import DICT_VIEWS, Items, as_sequence
from sporax._src.compiler.python.kinds import Reporting, has_state
from sporax._src.compiler.python.watcher import RUNTIME
from sporax._src.core import dtypes, tree
from sporax._src.core.contents import contents
from sporax._src.core.errors import Uncapturable
from sporax._src.ops.arrays.rows import Rows
from sporax._src.tensor.tensor import Tensor

Recipe: TypeAlias = Callable[[Sequence[Tensor]], Any]


class Results:
    """Makes recipes, and lists the tensors that they need."""

    def __init__(self, older: dict[int, Any]) -> None:
        self.tensors: list[Tensor] = []
        self._older = older  # objects from before the capture, which are returned as they are
        self._places: dict[int, int] = {}
        self._visiting: set[int] = set()

    def recipe(self, x: Any) -> Recipe:
        """Return a function that rebuilds `x` from new values of `self.tensors`."""
        if isinstance(x, Tensor) and x.dtype is dtypes.string:  # XLA has no such type, and no operator makes one
            text = contents(x, "A tensor of strings")
            return lambda _: Tensor(text)
        if (rows := rows_of(x)) is not None:
            indices, values = self.recipe(rows.indices), self.recipe(rows.values)
            height, aligned = rows.height, rows.aligned
            return lambda outputs: row_tensor(Rows(indices(outputs), values(outputs), height, aligned))
        if isinstance(x, Tensor) and not x.__is_parameter__:
            place = self._places.setdefault(id(x), len(self.tensors))
            if place == len(self.tensors):
                self.tensors.append(x)
            return (lambda outputs: outputs[place].item()) if x.__is_number__ else (lambda outputs: outputs[place])
        if id(x) in self._older and not isinstance(x, tuple):
            return lambda _: x
        if isinstance(x, Items) and x.is_complete:
            return self.recipe(x.sequence())
        if isinstance(x, DICT_VIEWS):
            return self.recipe(as_sequence(x))
        if isinstance(x, range):
            return lambda _: tuple(x)
        if isinstance(x, np.ndarray | set):
            return lambda _: x.copy()
        if (items := tree.children(x)) is not None:
            parts, like = self._recipes(x, items), tree.rebuild(x, dict.fromkeys(items))
            return lambda outputs: tree.rebuild(like, {name: part(outputs) for name, part in parts.items()})
        if _holds_graph_values(x):
            raise Uncapturable(f"a {type(x).__name__} made during capture outlives it")
        if has_state(x) and hasattr(x, "__dict__") and not isinstance(x, type | types.ModuleType | Reporting | Tensor):
            return self._object_recipe(x)
        return lambda _: x

    def _recipes(self, owner: Any, items: dict[Any, Any]) -> dict[Any, Recipe]:
        if id(owner) in self._visiting:
            raise Uncapturable("a result refers to itself")
        self._visiting.add(id(owner))
        parts = {name: self.recipe(item) for name, item in items.items()}
        self._visiting.remove(id(owner))
        return parts

    def _object_recipe(self, x: Any) -> Recipe:
        parts = self._recipes(x, vars(x))

        def build(outputs: Sequence[Tensor]) -> Any:
            twin = copy.copy(x)
            vars(twin).update({name: part(outputs) for name, part in parts.items()})
            return twin

        return build


def _holds_graph_values(x: Any) -> bool:
    if isinstance(x, types.FunctionType):
        return bool(set(x.__code__.co_freevars) - {RUNTIME})
    return isinstance(x, Iterator) or getattr(type(x), "_holds_graph_values", False)
