"""Cell."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, Self

from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.compiler.jit import JitConfig, find_program, in_graph_mode, report_fallback, run_compiled
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.program import Fallback
from sporax._src.core import dtypes, errors, tree
from sporax._src.core.checks import require_choice, require_int, require_type
from sporax._src.core.dispatch import end_of_step
from sporax._src.core.state import state
from sporax._src.core.typing import Strategy
from sporax._src.nn.hooks import HookHandle, add_hook, call_with_hooks
from sporax._src.nn.mixed_precision import PRECISION_FLAGS, Precision
from sporax._src.nn.state_dicts import Stateful
from sporax._src.tensor.parameter import Parameter
from sporax._src.tensor.tensor import Tensor
from sporax._src.transforms.custom_gradient import call_with_bprop
from sporax._src.transforms.forward_reuse import call_and_remember
from sporax._src.transforms.recompute import recompute
from sporax._src.transforms.sharding import Boundary, DataParallel, needs_compiling

__all__ = ["Cell"]


class Cell(Stateful):
    """The base of layers and networks. A subclass sets Parameters and Cells as attributes, and defines `construct`.

    Call the Cell to run `construct`: eagerly, or in `GRAPH_MODE` as one compiled program. A new Cell is in inference
    mode, unlike a PyTorch module; see `set_train`. Cells in a plain list are not found, so use a `CellList`. A subclass
    may define `bprop(self, *inputs, out, dout)` to give the gradients of its inputs itself.

    Args:
        auto_prefix: A Cell set as an attribute has the attribute's name put before those of its Parameters. Wrappers
            pass False, so that the keys in a checkpoint stay the same.
        flags: What to pass to `add_flags`.

    Example:
        >>> class Net(nn.Cell):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.hidden = nn.Dense(4, 8)
        ...         self.out = nn.Dense(8, 2, has_bias=False)
        ...
        ...     def construct(self, x):
        ...         return self.out(ops.relu(self.hidden(x)))
        >>> net = Net()
        >>> net(ops.ones((5, 4))).shape
        (5, 2)
        >>> [weight.name for weight in net.trainable_params()]
        ['hidden.weight', 'hidden.bias', 'out.weight']
    """

    # Subclasses may use any name that MindSpore leaves free, so ours are mangled, or special if our layers share them.
    training = False
    requires_grad = False
    phase = "train"
    bprop_debug = False
    param_prefix = ""
    cell_type: str | None = None
    _has_config_recompute = False  # MindSpore's name, by which libraries ask before they call `recompute`
    __precision: Precision | None = None
    __casts_parameters__ = True  # False where `to_float` should convert the inputs alone
    __recomputes = False
    __stage: int | None = None
    __segment = 0
    __boundary: Boundary | None = None
    __dynamic_inputs: tuple[Any, ...] | None = None
    __flags: dict[str, Any] = {}  # noqa: RUF012 (replaced, never changed)

    def __init__(self, auto_prefix: bool = True, flags: dict[str, object] | None = None) -> None:
        super().__init__(auto_prefix)
        if flags:
            self.add_flags(**flags)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Call the Cell, not this."""
        raise AttributeError(f"{type(self).__name__} must define construct(self, ...) to be called.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if state.scope is None and in_graph_mode():
                return self.compile_and_run(*args, **kwargs)
            if state.tapes or kwargs or state.no_grad or (state.scope is None and not self.requires_grad):
                result = self.__run(*args, **kwargs)
                if not state.cells:
                    end_of_step()
                return result
            return call_and_remember(self, self.__run, args)
        except Exception as error:
            errors.point_at_user(error)
            raise

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """Call the Cell as one executable, whatever the mode."""
        return run_compiled(self.__run, self, args, kwargs)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Capture and check the Cell for these inputs, without running it."""
        if any(None in x.shape for x in tree.tensors((args, kwargs))):
            return  # each real shape is captured when it comes
        if isinstance(found := find_program(self.__run, self, Arguments(args, kwargs)), Fallback):
            report_fallback(found)

    def __run(self, *args: Any, **kwargs: Any) -> Any:
        outer = state.cells
        state.cells = (*outer, self)
        try:
            forward = self.__forward__
            if self.__precision is not None:
                forward, args, kwargs = self.__precision.applied(forward, args, kwargs)
            if self.__hooks__ or state.observer is not None:
                return call_with_hooks(self, forward, args, kwargs)
            return forward(*args, **kwargs)
        except Exception as error:
            errors.point_at_user(error)
            raise
        finally:
            state.cells = outer

    def __forward__(self, *args: Any, **kwargs: Any) -> Any:
        construct = callee(self.construct)
        if self.__boundary is not None:
            if needs_compiling():
                return run_compiled(self.__forward__, self.__forward__, args, kwargs)
            construct = functools.wraps(construct)(functools.partial(self.__boundary.around, self, construct))
        if state.observer is not None:
            state.observer.see_attribute(self, "bprop")
        if hasattr(type(self), "bprop") or "bprop" in vars(self):
            bound = inspect.signature(construct).bind(*args, **kwargs)
            forward = functools.partial(construct, **bound.kwargs)
            return call_with_bprop(f"{type(self).__name__}.bprop", forward, getattr(self, "bprop"), bound.args)  # noqa: B009
        if self.__recomputes:
            return recompute(construct, *args, **kwargs)
        return construct(*args, **kwargs)

    def __in_use__(self, parameter: Parameter) -> Tensor:
        if self.__precision is None or not self.__casts_parameters__ or self not in state.cells:
            return parameter
        return self.__precision.in_use(parameter)

    def __set_precision__(self, **types: dtypes.DType) -> None:
        self.__precision = (self.__precision or Precision())._replace(**types)

    def set_train(self, mode: bool = True) -> Self:
        """Put this Cell and all inside it in training mode, or with False in inference mode, and return it.

        Dropout and batch norms depend on the mode; gradients do not. A new Cell is in inference mode. `Model` sets the
        mode itself, but `TrainOneStepCell` does not.

        Example:
            >>> net = nn.SequentialCell(nn.Dense(2, 2), nn.Dropout(p=0.1))
            >>> net[1].training, net.set_train()[1].training
            (False, True)
        """
        for _, cell in self.cells_and_names():
            cell.training, cell.phase = mode, "train" if mode else "predict"
        return self

    @property
    def _phase(self) -> str:
        """Where MindSpore keeps `phase`. Networks read it in `construct`."""
        return self.phase

    @_phase.setter
    def _phase(self, phase: str) -> None:
        self.phase = phase

    def set_grad(self, requires_grad: bool = True) -> Self:
        """In eager mode, keep the last call, so that a gradient of the weights for the same inputs can use it.

        It spares a second forward pass in a step that calls the network for its loss and then `GradOperation` for its
        gradients. It freezes nothing: for that, see `Parameter.requires_grad`.

        Example:
            >>> net, x = nn.Dense(1, 1, has_bias=False).set_grad(), Tensor([[3.0]])
            >>> loss = net(x)
            >>> ops.GradOperation(get_by_list=True)(net, net.trainable_params())(x)[0].item()
            3.0
        """
        self.requires_grad = requires_grad
        return self

    def to_float(self, dst_type: dtypes.DType) -> Self:
        """Compute in float16, bfloat16 or float32, here and in all Cells inside, and return this Cell.

        Floating-point inputs and Parameters are converted at each use. Unlike after PyTorch's `half()`, the Parameters
        keep their own type, and so do their gradients. A later call on an inner Cell overrides this one.

        Example:
            >>> net = nn.Dense(2, 2).to_float(ms.float16)
            >>> net(ops.ones((1, 2))).dtype, net.weight.dtype
            (mindspore.float16, mindspore.float32)
        """
        require_choice("to_float", "dst_type", dst_type, PRECISION_FLAGS.values())
        for _, cell in self.cells_and_names():
            cell.__set_precision__(compute=dst_type)
        return self

    def add_flags(self, **flags: object) -> Self:
        """Set attributes. `fp16`, `bf16` and `fp32` also choose the type that the Cell computes in."""
        self.__flags = self.__flags | flags
        for name, value in flags.items():
            setattr(self, name, value)
            if value and name in PRECISION_FLAGS:
                self.__set_precision__(compute=PRECISION_FLAGS[name])
        return self

    def add_flags_recursive(self, **flags: object) -> Self:
        """Call `add_flags` on this Cell and all inside it."""
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        """Return what `add_flags` was given."""
        return dict(self.__flags)

    def recompute(self, mode: bool = True, **options: object) -> None:
        """Save memory: keep only this Cell's inputs for the backward pass, and compute the rest again there."""
        self.__recomputes = require_type("recompute", "mode", mode, bool)
        for _, cell in self.cells_and_names():
            cell._has_config_recompute = True

    def offload(self, backward_prefetch: str | int = "Auto") -> None:
        """Accept a request to keep saved values on the host, which changes no result."""

    def set_inputs(self, *inputs: Any, **kwargs: Any) -> None:
        """Declare inputs with dynamic axes. Any shapes work without it; each gets an executable of its own."""
        if inputs and kwargs:
            raise ValueError("set_inputs takes the inputs by position or by keyword, but got both.")
        if kwargs:
            names = list(inspect.signature(self.construct).parameters)
            for name in kwargs:
                require_choice("set_inputs", "a keyword", name, names)
            inputs = tuple(map(kwargs.get, names))
        self.__dynamic_inputs = inputs

    def get_inputs(self) -> tuple[Any, ...] | None:
        """Return what `set_inputs` was given."""
        return self.__dynamic_inputs

    def set_jit_config(self, jit_config: JitConfig) -> None:
        """Accept options for MindSpore's compiler, which change no result."""

    def shard(
        self,
        in_strategy: Strategy,
        out_strategy: Strategy = None,
        parameter_plan: dict[str, tuple[int, ...]] | None = None,
        **options: object,
    ) -> Self:
        """Say how the inputs, the outputs and named Parameters are split. The search chooses for what lies between."""
        self.__boundary = Boundary(self, in_strategy, out_strategy, parameter_plan)
        return self

    @property
    def pipeline_stage(self) -> int | None:
        """The stage, from 0, on whose devices this Cell and those inside it run if `pipeline_stages` is above 1."""
        return self.__stage

    @pipeline_stage.setter
    def pipeline_stage(self, stage: int) -> None:
        self.__stage = require_int(self, "pipeline_stage", stage, at_least=0)

    @property
    def pipeline_segment(self) -> int:
        """Which of a stage's visits runs this Cell. It changes nothing: the order of the forward pass tells."""
        return self.__segment

    @pipeline_segment.setter
    def pipeline_segment(self, segment: int) -> None:
        self.__segment = require_int(self, "pipeline_segment", segment, at_least=0)

    def infer_param_pipeline_stage(self) -> list[Parameter]:
        """Return the Parameters for a pipeline's optimizer: all trainable ones, on every rank."""
        return self.trainable_params()

    def set_data_parallel(self) -> Self:
        """Keep the search out of this Cell: each operator in it that has no strategy splits the batch."""
        self.__boundary = DataParallel()
        return self

    def set_auto_parallel(self) -> Self:
        """Set the flag that early releases needed. In the auto-parallel modes every compiled Cell is planned."""
        return self.add_flags(auto_parallel=True)

    def set_broadcast_flag(self, mode: bool = True) -> Self:
        """Mark the Cell's Parameters as those that every process takes from the first."""
        return self.add_flags_recursive(broadcast_flag=mode)

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """Put the trainable Parameters into a numbered bucket, whose gradients are sent together."""
        require_int("set_comm_fusion", "fusion_type", fusion_type, at_least=0)
        for parameter in self.trainable_params(recurse):
            parameter.comm_fusion = fusion_type
        return self

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook_fn(cell, inputs)` before `construct`. A result other than None replaces the inputs.

        `with_kwargs`, the call is `hook_fn(cell, inputs, kwargs)`, and a result is a pair of the two.
        """
        return add_hook(self, "forward_pre", hook_fn, prepend, with_kwargs=bool(with_kwargs))

    def register_forward_hook(
        self,
        hook_fn: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook_fn(cell, inputs, output)` after `construct`. A result other than None replaces the output.

        `with_kwargs`, the keyword arguments come before the output. With `always_call`, it runs after an error too.
        """
        return add_hook(self, "forward", hook_fn, prepend, with_kwargs=bool(with_kwargs), always_call=always_call)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """Call `hook_fn(cell, grad_output)` before the Cell's backward pass. A result replaces `grad_output`."""
        return add_hook(self, "backward_pre", hook_fn)

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """Call `hook_fn(cell, grad_input, grad_output)` after the backward pass. A result replaces `grad_input`."""
        return add_hook(self, "backward", hook_fn)

    def update_cell_prefix(self) -> None:
        """Set `param_prefix` of this Cell and all inside it to their paths of attributes."""
        for path, cell in self.cells_and_names():
            cell.param_prefix = path

    def update_cell_type(self, cell_type: str) -> None:
        """Set `cell_type`."""
        self.cell_type = cell_type

    @property
    def cls_name(self) -> str:
        """The name of the Cell's class."""
        return type(self).__name__

    def extend_repr(self) -> str:
        """Return the settings to show when the Cell is printed."""
        return ""

    def __repr__(self) -> str:
        lines = [self.extend_repr(), *(f"({name}): {cell!r}" for name, cell in self._cells.items())]
        if not self._cells:
            return f"{self.cls_name}({lines[0]})"
        body = textwrap.indent("\n".join(filter(None, lines)), "  ")
        return f"{self.cls_name}(\n{body}\n)"
