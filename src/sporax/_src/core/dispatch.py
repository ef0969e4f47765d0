"""`apply`: the one place where an operator meets its data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from sporax._src.core import errors
from sporax._src.core.handle import Handle, wrap
from sporax._src.core.ir import Node, Value
from sporax._src.core.state import state
from sporax._src.core.storage import Shared

if TYPE_CHECKING:
    from sporax._src.core.primitive import Primitive


class Backend(Protocol):
    """What runs operators, as `apply` sees it. An input is a Value or a plain Python value."""

    def run(self, op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
        """Check an operator's inputs and return its outputs, which have their data or a promise of it."""

    def run_on_loan(self, op: Primitive, inputs: Sequence[Any]) -> Value:
        """Like `run`, for a first input whose array may change as soon as this returns."""

    def flush(self) -> None:
        """Start on the operators that this thread has deferred."""

    def infer(self, op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
        """Check an operator's inputs and return its outputs without data."""


backend: Backend


def use_backend(chosen: Backend) -> None:
    """Choose what runs operators."""
    global backend
    backend = chosen


def apply(op: Primitive, *arguments: Any) -> Any:
    """Run an operator, or add it to the graph being captured, and note it on the active tapes."""
    scope, tapes = state.scope, state.tapes
    inputs: list[Any] = []
    run = backend.run if scope is None else backend.infer
    for x in arguments:
        if isinstance(x, Handle):
            if x.__rows__ is not None:
                return x.__apply__(op, arguments)  # type: ignore[attr-defined]
            if scope is not None:
                x = scope.read(x)
            elif type(x := x.__storage__) is not Value:
                if type(x) is Shared and op.reads_part and not inputs and x.can_lend():
                    x, run = Value.of(x.buffer), backend.run_on_loan
                else:
                    x = x.read()
        inputs.append(x)
    try:
        result = run(op, inputs)
    except Exception as error:
        refusal = _refusal(op, inputs, error)
        if refusal is error:
            raise
        raise refusal from (error if errors.shows_all_frames() else None)
    if scope is not None or tapes:
        node = Node(op, inputs, result, True) if isinstance(result, tuple) else Node(op, inputs, (result,))
        if scope is not None:
            scope.add(node)
        for tape in tapes:
            tape.record(node)
    return tuple(map(wrap, result)) if isinstance(result, tuple) else wrap(result)


def end_of_step() -> None:
    """Say that a model's call or a gradient has ended. What has been deferred up to here is likely to come again."""
    if state.scope is None and not state.tapes:
        backend.flush()


def _refusal(op: Primitive, inputs: Sequence[Any], error: Exception) -> Exception:
    """Return the error to raise for a kernel's: it names the operator and all of its inputs."""
    given = ", ".join(repr(x) for x in inputs[:8]) + (", ..." if len(inputs) > 8 else "")
    raiser = errors.raised_in(error)
    package = raiser.f_globals.get("__name__", "").partition(".")[0]
    if not errors.is_internal(raiser) and package != "numpy":
        return error  # from a kernel that the user wrote
    if package == "sporax" and op.name in str(error):
        errors.add_line(error, f"The inputs of {op.name} were: {given}.")
        return error
    if not isinstance(error, TypeError | ValueError | IndexError | AttributeError | ZeroDivisionError):
        return error
    # JAX calls a mismatch of shapes a TypeError, where MindSpore and NumPy call it a ValueError.
    reason = str(error).strip().partition("\n")[0]
    about_types = isinstance(error, AttributeError) or (isinstance(error, TypeError) and "type" in reason.lower())
    return (TypeError if about_types else ValueError)(f"{op.name} cannot take the inputs {given}: {reason}")
