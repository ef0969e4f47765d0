"""The tree of Cells and Parameters, and the names in it."""

from __future__ import annotations

import functools
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, ValuesView
from typing import TYPE_CHECKING, Any, Self, cast

from sporax._src.compiler.python.kinds import Reporting
from sporax._src.core.checks import describe, require_type
from sporax._src.core.errors import suggestion
from sporax._src.core.state import state
from sporax._src.ops.base.assignment import assign
from sporax._src.tensor.parameter import Parameter, ParameterTuple, is_generated
from sporax._src.tensor.tensor import Tensor

if TYPE_CHECKING:
    from sporax._src.nn.cell import Cell
    from sporax._src.nn.hooks import Hook


class Members(Reporting):
    """The part of `Cell` that registers attributes. Programs reach into `_cells` and `_params`, so those names stay."""

    _cells: OrderedDict[str, Any]
    _params: OrderedDict[str, Any]
    _auto_prefix: bool
    __buffers__: dict[str, bool]  # the attributes that are buffers, and whether each is part of `state_dict`
    __hooks__: tuple[Hook, ...] = ()

    def __init__(self, auto_prefix: bool) -> None:
        if state.observer is not None:
            state.observer.see_creation(self)
        vars(self).update(_cells=OrderedDict(), _params=OrderedDict(), __buffers__={}, _auto_prefix=auto_prefix)

    def __in_use__(self, parameter: Parameter) -> Tensor:
        """Return what reading a Parameter as an attribute gives."""
        return parameter

    if not TYPE_CHECKING:  # a type checker would take these to allow any attribute at all

        def __getattr__(self, name):
            return member(self, name)

        def __setattr__(self, name, value):
            set_member(self, name, value)

    def __delattr__(self, name: str) -> None:
        if state.observer is not None:
            state.observer.see_attribute(self, name, read=False)
        if not any(name in table for table in (vars(self), self._params, self._cells)):
            raise AttributeError(f"{type(self).__name__} has no attribute '{name}'.")
        forget(self, name)
        self.__buffers__.pop(name, None)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._cells, *(name for name in self._params if name.isidentifier())})

    def insert_child_to_cell(self, child_name: str, child_cell: Cell | None) -> None:
        """Add a Cell under a name, leaving the names of its Parameters as they are."""
        require_member_name(self, child_name)
        if not isinstance(child_cell, Members | None):
            raise TypeError(f"insert_child_to_cell needs a Cell, but got {describe(child_cell)}.")
        forget(self, child_name, keep=self._cells)
        self._cells[child_name] = child_cell

    def insert_param_to_cell(
        self, param_name: str, param: Parameter | None, check_name_contain_dot: bool = True
    ) -> None:
        """Add a Parameter under a name."""
        require_member_name(self, param_name, dots=not check_name_contain_dot)
        forget(self, param_name, keep=self._params)
        _add_parameter(self, param_name, require_type("insert_param_to_cell", "param", param, Parameter, type(None)))

    def name_cells(self) -> OrderedDict[str, Cell]:
        """Return the Cells directly inside, by name. One with several names is listed once."""
        first_names = {id(cell): name for name, cell in reversed(self._cells.items()) if cell is not None}
        return OrderedDict((name, cell) for name, cell in self._cells.items() if first_names.get(id(cell)) == name)

    def cells(self) -> ValuesView[Cell]:
        """Return the Cells directly inside."""
        return self.name_cells().values()

    def cells_and_names(self, cells: set[Cell] | None = None, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """Yield this Cell and all inside it, each once, after its path of attributes.

        Args:
            cells: Cells to leave out. Those that are yielded are added to it.
            name_prefix: The path of this Cell.

        Example:
            >>> net = nn.SequentialCell(nn.Dense(2, 3), nn.ReLU())
            >>> [(path, cell.cls_name) for path, cell in net.cells_and_names()]
            [('', 'SequentialCell'), ('0', 'Dense'), ('1', 'ReLU')]
        """
        seen = set() if cells is None else cells
        if (this := _as_cell(self)) not in seen:
            seen.add(this)
            yield name_prefix, this
            for name, cell in list(self._cells.items()):
                if cell is not None:
                    yield from cell.cells_and_names(seen, f"{name_prefix}.{name}" if name_prefix else name)

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Yield each Parameter once, after its path of attributes, which need not be the Parameter's own `name`.

        Args:
            name_prefix: What to put before each path.
            expand: Include the Parameters of the Cells inside.

        Example:
            >>> {path: x.shape for path, x in nn.Dense(2, 3).parameters_and_names("head")}
            {'head.weight': (3, 2), 'head.bias': (3,)}
        """
        seen = set()
        for path, cell in self.cells_and_names(None, name_prefix) if expand else [(name_prefix, self)]:
            for name, parameter in list(cell._params.items()):
                if parameter is not None and id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{path}.{name}" if path else name, parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Yield each Parameter once, trainable or not: this Cell's own, then with `expand` those of inner Cells.

        Example:
            >>> [x.name for x in nn.SequentialCell(nn.BatchNorm2d(3)).get_parameters()]
            ['0.moving_mean', '0.moving_variance', '0.gamma', '0.beta']
        """
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """Return a list of the Parameters that require a gradient, which is what an optimizer takes.

        Args:
            recurse: Include those of the Cells inside.

        Example:
            >>> net = nn.Dense(2, 3)
            >>> net.bias.requires_grad = False
            >>> [x.name for x in net.trainable_params()]
            ['weight']
        """
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """Return the Parameters that require no gradient."""
        return [parameter for parameter in self.get_parameters(recurse) if not parameter.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        """Return the Parameters by their own names, which are their keys in a checkpoint.

        Example:
            >>> list(nn.SequentialCell(nn.Dense(2, 3)).parameters_dict())
            ['0.weight', '0.bias']
        """
        return OrderedDict((parameter.name, parameter) for parameter in self.get_parameters(recurse))

    def parameters_broadcast_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter] | None:
        """Return by their names the Parameters that are equal in all processes, or None if there are none."""
        return (
            OrderedDict(item for item in self.parameters_dict(recurse).items() if not item[1].layerwise_parallel)
            or None
        )

    def check_names(self) -> None:
        """Refuse two Parameters of one name."""
        if repeated := _repeated_names(self):
            raise ValueError(f"{type(self).__name__} needs a name for each Parameter, but several are '{repeated[0]}'.")

    def check_names_and_refresh_name(self) -> None:
        """If two Parameters have one name, name all by their paths of attributes."""
        if _repeated_names(self):
            self.update_parameters_name()

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Map each Parameter to itself. Initializers run by themselves, at the first read."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each Parameter by `prefix` and its path of attributes."""
        require_type("update_parameters_name", "prefix", prefix, str)
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path

    def get_sub_cell(self, target: str) -> Cell:
        """Return the Cell at a path of attributes."""
        return functools.reduce(getattr, filter(None, target.split(".")), _as_cell(self))

    def apply(self, fn: Callable[[Cell], object]) -> Self:
        """Call `fn` on every Cell inside, innermost first, and then on this one."""
        for cell in self.cells():
            cell.apply(fn)
        fn(_as_cell(self))
        return self


def _as_cell(members: Members) -> Cell:
    return cast("Cell", members)  # its only subclass


def _repeated_names(cell: Members) -> list[str]:
    return [name for name, count in Counter(parameter.name for parameter in cell.get_parameters()).items() if count > 1]


def member(cell: Members, name: str) -> Any:
    """Return the Parameter or Cell that is registered under a name."""
    if "_params" not in vars(cell):
        raise AttributeError(f"{type(cell).__name__} has no attribute '{name}'. Call super().__init__() first.")
    if name in cell._params:
        return None if (parameter := cell._params[name]) is None else cell.__in_use__(parameter)
    if name in cell._cells:
        return cell._cells[name]
    if isinstance(found := getattr(type(cell), name, None), property):
        return found.__get__(cell)  # raises the property's own AttributeError again
    hint = "" if name.startswith("_") else suggestion(name, [*vars(cell), *cell._params, *cell._cells])
    raise AttributeError(f"{type(cell).__name__} has no attribute '{name}'.{hint}")


def set_member(cell: Members, name: str, value: Any) -> None:
    """Set an attribute, and register it if it is a Parameter or a Cell."""
    state.cell_edits += 1
    if state.observer is not None:
        state.observer.see_attribute(cell, name, read=False)
    if "_params" not in vars(cell):
        if isinstance(value, Members | Parameter | ParameterTuple):
            raise AttributeError(f"{type(cell).__name__} must call super().__init__() before it sets '{name}'.")
        object.__setattr__(cell, name, value)
    elif isinstance(getattr(type(cell), name, None), property):
        object.__setattr__(cell, name, value)
    elif isinstance(value, Parameter):
        forget(cell, name, keep=cell._params)
        cell.__buffers__.pop(name, None)
        _add_parameter(cell, name, value)
    elif isinstance(value, Members):
        forget(cell, name, keep=cell._cells)
        cell._cells[name] = value
        if cell._auto_prefix:
            value.update_parameters_name(f"{name}.")
    elif cell._params.get(name) is not None and isinstance(value, Tensor | int | float):
        (assign if state.cells or state.scope else Parameter.set_data)(cell._params[name], value)
    else:
        forget(cell, name)
        object.__setattr__(cell, name, value)
        if isinstance(value, ParameterTuple):
            _add_tuple(cell, name, value)


def forget(cell: Members, name: str, keep: object = None) -> None:
    """Remove whatever has a name, except in the table to `keep`."""
    for table in (vars(cell), cell._params, cell._cells):
        if table is not keep:
            table.pop(name, None)


def _add_parameter(cell: Members, key: str, parameter: Parameter | None) -> None:
    if parameter is not None and is_generated(parameter.name):
        parameter.name = key
    cell._params[key] = parameter


def _add_tuple(cell: Members, name: str, parameters: ParameterTuple) -> None:
    listed = set(map(id, cell._params.values()))
    for place, parameter in enumerate(parameters):
        if id(parameter) not in listed:
            listed.add(id(parameter))
            key = f"{name}.{place}" if is_generated(parameter.name) else parameter.name
            _add_parameter(cell, f"{key}_{len(cell._params)}" if key in cell._params else key, parameter)


def require_member_name(cell: Members, name: str, dots: bool = False) -> None:
    """Refuse a name that could not be a step of a path of attributes."""
    if not require_type(cell, "name", name, str) or ("." in name and not dots):
        raise KeyError(f"{type(cell).__name__} needs a name that is not empty and has no dot, but got {name!r}.")
