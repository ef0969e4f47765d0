"""The ways into compiled code: `jit`, graph mode, and transformed functions."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, overload

import jax

from sporax._src.backend.platforms import current_platform
from sporax._src.compiler.cache import name_of, programs_of
from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.compiler.graph.replay import GraphOperator, pull_back
from sporax._src.compiler.python.session import current_session
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.inlining import is_better_inlined, run_inlined
from sporax._src.compiler.run.program import Fallback, Program
from sporax._src.core import context, errors
from sporax._src.core.aliases import Aliases
from sporax._src.core.checks import describe, require_choice, require_type
from sporax._src.core.dispatch import apply, end_of_step
from sporax._src.core.ir import Array
from sporax._src.core.keys import freeze
from sporax._src.core.primitive import Gradient, Tier
from sporax._src.core.state import changed, state
from sporax._src.core.views import share_memory
from sporax._src.tensor.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_LEVELS = ("", "O0", "O1", "O2", "O3")


def in_graph_mode() -> bool:
    """Tell whether `set_context` chose GRAPH_MODE."""
    return context.options["mode"] == context.GRAPH_MODE


class Transformed:
    """A function made from another, such as its gradient.

    Users make these anew at each step, so programs are kept on the function inside, under the transforms' options.
    """

    def __init__(self, function: Callable[..., Any], *options: Any) -> None:
        if not callable(function):
            raise TypeError(f"{type(self).__name__.lower()} needs a function or a Cell, but got {describe(function)}.")
        self.__wrapped__ = function
        self._options = options

    @property
    def _transforms(self) -> Any:
        return type(self), freeze(self._options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            function = self._for_this_call()
            if state.scope is None and (in_graph_mode() or _asks_for_compiling(self)):
                return run_compiled(function._run, function, args, kwargs)
            result = function._run(*args, **kwargs)
            end_of_step()
            return result
        except Exception as error:
            errors.point_at_user(error)
            raise

    def _for_this_call(self) -> Transformed:
        return self

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


def _unwrapped(function: Any) -> tuple[Any, Hashable]:
    """Return the user's function inside transforms, and what was done to it."""
    transforms = []
    while isinstance(function, Transformed):
        transforms.append(function._transforms)
        function = function.__wrapped__
    return function, tuple(transforms)


def _asks_for_compiling(function: Any) -> bool:
    if getattr(getattr(function, "construct", function), "__is_jit__", False):
        return True
    return isinstance(function, Transformed) and _asks_for_compiling(function.__wrapped__)


def find_program(function: Callable[..., Any], subject: Any, arguments: Arguments) -> Program | Fallback:
    """Return the program for a call of `function`, which does the work of the Cell or function `subject`."""
    inner, transforms = _unwrapped(subject)
    programs, role = programs_of(inner, arguments.args)
    return programs.find((role, transforms, context.capture_key(), current_platform()), function, inner, arguments)


def program_for(function: Any, arguments: Arguments) -> Program | Fallback:
    """Return the program that a compiled call of a Cell or a function would run."""
    is_jit = isinstance(function, types.FunctionType) and "__is_jit__" in vars(function)
    subject = function.__wrapped__ if is_jit else function
    return find_program(lambda *args, **kwargs: callee(subject)(*args, **kwargs), subject, arguments)


def run_compiled(
    function: Callable[..., Any], subject: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *, whole: bool = False
) -> Any:
    """Call `function` as one executable. If it cannot be captured, run it eagerly, or with `whole` refuse."""
    if state.uncapturable and not whole and any(cell is _unwrapped(subject)[0] for cell in state.uncapturable):
        return function(*args, **kwargs)
    arguments = Arguments(args, kwargs)
    program = find_program(function, subject, arguments)
    if isinstance(program, Program) and program.writes_in_place and share_memory(program.inputs(arguments)):
        program = Fallback(program.guard, "a write in place among views of one tensor", errors.user_location())
    if isinstance(program, Fallback):
        if whole:
            raise RuntimeError(
                f"jit(fullgraph=True) needs all of {name_of(subject)} in one graph, but cannot compile {program}."
            ) from program.error
        return _fall_back(program, lambda: function(*args, **kwargs))
    with program.exclusive():
        if is_better_inlined(program, arguments):
            return run_inlined(program, arguments)
        return _run_on_tape(program, arguments) if state.tapes else program.run(arguments)


def report_fallback(fallback: Fallback) -> None:
    """Warn once of a fallback, or raise if the user has forbidden them."""
    if os.environ.get("SPORAX_FALLBACK") != "error":
        errors.warn_once(f"Running eagerly, because Sporax cannot compile {fallback}.", fallback.location)
        return
    raise fallback.error or RuntimeError(
        f"Sporax cannot compile {fallback}. SPORAX_FALLBACK=error forbids running it eagerly."
    )


def _fall_back(fallback: Fallback, call: Callable[[], Any]) -> Any:
    if fallback.error is None or os.environ.get("SPORAX_FALLBACK") == "error":
        report_fallback(fallback)
    with changed(falling_back=True, uncapturable=fallback.cells, aliases=state.aliases or Aliases()):
        result = call()
    report_fallback(fallback)  # only now is it known that an error during capture was not the user's own
    return result


class Call(GraphOperator):
    """A whole executable as one operator on an eager tape. Its gradient is compiled too, and recomputes it."""

    tier = Tier.DIRECT

    def __init__(self, program: Program) -> None:
        super().__init__(program.graph)
        self._executable = program.stateless_executable()
        self._pull_back = functools.partial(pull_back, program.graph)

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        outputs = self._executable([], list(arrays))
        if self.has_effects:
            jax.effects_barrier()
        return tuple(outputs)

    def backward(self, inputs: Sequence[Tensor], outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        if state.scope is not None:
            return self._pull_back(inputs, douts, wanted)
        return run_compiled(self._pull_back, self._pull_back, (inputs, douts, wanted), {})


def _run_on_tape(program: Program, arguments: Arguments) -> Any:
    program.differentiable_form = program.differentiable_form or Call(program)
    inputs = program.inputs(arguments)
    return program.finish_with_state(inputs, apply(program.differentiable_form, *inputs))


@overload
def jit(function: F, **options: Any) -> F: ...
@overload
def jit(function: None = None, **options: Any) -> Callable[[F], F]: ...
def jit(
    function: Any = None,
    *,
    capture_mode: str = "ast",
    jit_level: str = "O0",
    dynamic: int = 0,
    fullgraph: bool = False,
    backend: str = "",
    **options: Any,
) -> Any:
    """Compile a function, a method or a Cell into one executable, in either mode.

    Args:
        capture_mode: With "ast" and "trace", `np.random`, `random` and `time` give their values once, at capture.
            With "bytecode" they stay fresh, so a function that calls them runs eagerly.
        fullgraph: Raise a RuntimeError where the function would otherwise run eagerly.
        jit_level, dynamic, backend, options: These tune MindSpore's own compilers, and change no result.

    Example:
        >>> ms.jit(lambda x: x * 2, fullgraph=True)(Tensor(3)).item()
        6
    """
    function = options.pop("fn", function)
    if options.pop("mode", None) == "PIJit":  # its name before release 2.6
        capture_mode = "bytecode"
    require_choice("jit", "capture_mode", capture_mode, ("ast", "bytecode", "trace"))
    require_choice("jit", "jit_level", jit_level, _LEVELS)
    require_choice("jit", "dynamic", dynamic, (0, 1))
    require_type("jit", "fullgraph", fullgraph, bool)
    if function is None:
        return functools.partial(jit, capture_mode=capture_mode, fullgraph=fullgraph)
    if not callable(function):
        raise TypeError(f"jit needs a function or a Cell, but got {describe(function)}.")
    subject = _with_fresh_chance(function) if capture_mode == "bytecode" else function

    def run(*args: Any, **kwargs: Any) -> Any:
        return callee(subject)(*args, **kwargs)

    @functools.wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        try:
            if state.scope is not None:
                return run(*args, **kwargs)
            return run_compiled(run, subject, args, kwargs, whole=fullgraph)
        except Exception as error:
            errors.point_at_user(error)
            raise

    vars(compiled)["__is_jit__"] = True
    return compiled


ms_function = jit


def _with_fresh_chance(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        if state.observer is not None and not in_graph_mode():  # there MindSpore ignores the capture mode
            current_session().freezes_chance = False
        return callee(function)(*args, **kwargs)

    return run


class JitConfig:
    """Options for MindSpore's own compilers, for `jit` and `Cell.set_jit_config`. None of them changes a result."""

    def __init__(self, jit_level: str = "", exc_mode: str = "auto", **options: object) -> None:
        require_choice(self, "jit_level", jit_level, _LEVELS)
        self.jit_config_dict = {"jit_level": jit_level, "exc_mode": exc_mode, **options}


def jit_class(cls: F) -> F:
    """Return the class as it is: captured code can use any class."""
    if not isinstance(cls, type):
        raise TypeError(f"jit_class needs a class, but got {describe(cls)}.")
    return cls


ms_class = jit_class
