"""`grad`, `value_and_grad` and `GradOperation`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sporax._src.autodiff.row_tensor import dense, no_rows, row_tensor
from sporax._src.autodiff.tape import Tape, fitted, or_zeros
from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.compiler.jit import Transformed, in_graph_mode
from sporax._src.compiler.run.mutable import is_mutable
from sporax._src.core import context, tree
from sporax._src.core.checks import describe, is_int, require_type
from sporax._src.core.handle import as_tensor, read, wrap
from sporax._src.core.ir import Value
from sporax._src.core.state import state
from sporax._src.ops.arrays.rows import is_sparse
from sporax._src.ops.base.creation import ones, zeros_like
from sporax._src.ops.base.identity import identity, stop_gradient
from sporax._src.ops.base.tensor_hooks import hooks_of
from sporax._src.ops.sparse.matrices import SparseMatrix
from sporax._src.ops.training.overflow import note_overflow
from sporax._src.parallel.shares import plans_across_processes, uncompiled_gradient
from sporax._src.tensor.parameter import Parameter
from sporax._src.tensor.tensor import Tensor
from sporax._src.transforms.forward_reuse import reusing_forward

__all__ = [
    "grad", "value_and_grad", "get_grad", "GradOperation", "grad_all", "grad_by_list", "grad_all_with_sens",
    "grad_by_list_with_sens",
]  # fmt: skip

Weights: TypeAlias = Parameter | Iterable[Parameter] | None

ONES = object()


def _has_gradient(x: Any) -> bool:
    if (isinstance(x, Tensor) and not x.__is_number__) or isinstance(x, SparseMatrix):
        return True
    return is_mutable(x) or isinstance(x, Tensor) or (isinstance(x, int | float) and context.options["grad_for_scalar"])


def _fresh(x: Any) -> Any:
    """Return an argument with new tensors, so that one tensor passed twice has two gradients."""
    return tree.map_leaves(
        lambda leaf: identity(dense(as_tensor(leaf))) if isinstance(leaf, Tensor | int | float) else leaf, x
    )


def frozen_places(weights: Sequence[Tensor]) -> frozenset[int]:
    """Return the places of the weights that get zeros. As in MindSpore, only eager code heeds `requires_grad`."""
    if state.scope is not None or state.falling_back or in_graph_mode():
        return frozenset()
    return frozenset(place for place, x in enumerate(weights) if isinstance(x, Parameter) and not x.requires_grad)


def _zeros_for(weight: Tensor) -> Tensor:
    return row_tensor(no_rows(weight)) if is_sparse(weight) and state.placer is None else zeros_like(weight)


class Linearized:
    """A call made under a tape, from which gradients of some arguments and weights can be pulled."""

    _holds_graph_values = True

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        positions: Iterable[int],
        weights: Sequence[Parameter],
        frozen: frozenset[int] = frozenset(),
    ) -> None:
        if state.scope is None and plans_across_processes():
            raise uncompiled_gradient()
        chosen = {place: _fresh(args[place]) for place in positions if _has_gradient(args[place])}
        # The function may write into its arguments, so the tape starts from snapshots.
        self._arguments = tree.map_tensors(lambda x: wrap(read(x)), chosen)
        self._weights, self._frozen = weights, frozen | frozen_places(weights)
        trained = [weight for place, weight in enumerate(weights) if place not in self._frozen]
        self._tape = Tape([*tree.tensors(self._arguments), *trained])
        given = [x for place in chosen for x in tree.leaves(args[place]) if isinstance(x, Tensor | int | float)]
        for source, x in zip(self._tape.sources, [*given, *trained], strict=True):
            if isinstance(x, Tensor) and (hooks := hooks_of(x)):
                self._tape.add_hooks(source, hooks)
        with self._tape.active():
            self.output = callee(function)(*[chosen.get(place, x) for place, x in enumerate(args)], **kwargs)
            self._outputs = tree.map_tensors(read, self.output)

    def pull_back(
        self, sens: Any = ONES, *, first_only: bool = False, keep: bool = False
    ) -> tuple[dict[int, Any], list[Tensor]]:
        """Return the gradients of the arguments by position, and those of the weights."""
        outputs = self._outputs[0] if first_only else self._outputs
        inputs = tree.tensors(self._arguments)
        found = self._tape.adjoints(seeds(outputs, sens), keep=keep)
        gradients, of_trained = or_zeros(map(dense, found[: len(inputs)]), inputs), iter(found[len(inputs) :])
        for place, weight in enumerate(self._weights):
            gradient = None if place in self._frozen else next(of_trained)
            gradients.append(_zeros_for(weight) if gradient is None else gradient)
        gradients = list(map(identity, gradients))  # two results may be one tensor, or the caller's `sens`
        note_overflow(gradients)
        if state.placer is not None:
            state.placer.accumulate(self._weights, gradients[len(inputs) :])
        of_arguments = tree.with_tensors(self._arguments, gradients)
        for place, x in self._arguments.items():
            if isinstance(x, SparseMatrix):  # its gradient has entries at the same places
                of_arguments[place] = x.with_values(of_arguments[place].values)
        return of_arguments, gradients[len(inputs) :]


def seeds(output: Any, sens: Any) -> Iterable[tuple[Value, Tensor]]:
    """Pair each Value in a nest of outputs with its gradient. None stands for zeros."""
    items = tree.children(output)
    if sens is None:
        return
    if sens is ONES:
        yield from ((x, ones(x.shape, x.dtype)) for x in tree.leaves(output) if type(x) is Value)
    elif items is not None:
        given = tree.children(sens)
        if given is None and len(items) == 1:
            given = {0: sens}
        if given is None or len(given) != len(items):
            raise (TypeError if given is None else ValueError)(
                f"'sens' needs one gradient for each of the {len(items)} outputs, but got {describe(sens)}."
            )
        for place, (name, item) in enumerate(items.items()):
            yield from seeds(item, given[name if name in given else place])
    elif type(output) is Value:
        if len(tree.tensors(sens)) > 1:
            raise TypeError(f"'sens' needs one gradient for the one output, but got {describe(sens)}.")
        yield output, fitted(sens[0] if isinstance(sens, tuple) and len(sens) == 1 else sens, output, "'sens'")


def as_weights(who: str, weights: Any) -> tuple[Parameter, ...]:
    """Return a Parameter, or a sequence of them, as a tuple."""
    found = () if weights is None else (weights,) if isinstance(weights, Tensor | str) else weights
    found = tuple(found) if isinstance(found, Iterable) else (found,)
    if not all(isinstance(x, Tensor) for x in found):
        raise TypeError(f"{who} needs 'weights' to be a Parameter or a sequence of them, but got {describe(weights)}.")
    return tuple(x if x.__master__ is None else x.__master__ for x in found)


def require_aux(who: str, output: Any) -> None:
    """Check that a function with `has_aux` returned more than one thing."""
    if not isinstance(output, tuple | list) or len(output) < 2:
        raise ValueError(f"{who} with has_aux=True needs a function with several outputs, but got {describe(output)}.")


@dataclass(frozen=True)
class _Request:
    """Which gradients to return, and in what nesting."""

    positions: tuple[int, ...] | None = None
    all_inputs: bool = False
    weights: tuple[Parameter, ...] | None = None
    bare_weight: bool = False
    sens: bool = False
    has_aux: bool = False
    return_ids: bool = False
    with_value: bool = False
    frozen: frozenset[int] = frozenset()


class Grad(Transformed):
    """The gradient of a function."""

    def __init__(self, function: Callable[..., Any], request: _Request) -> None:
        super().__init__(function, request)
        self._request = request

    def _for_this_call(self) -> Transformed:
        # An eager gradient of a compiled function is compiled whole, and has to be told what is frozen now.
        frozen = frozen_places(self._request.weights or ())
        return Grad(self.__wrapped__, replace(self._request, frozen=frozen)) if frozen else self

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        request, sens = self._request, ONES
        if request.sens and "sens" in kwargs:
            sens = kwargs.pop("sens")
        elif request.sens:
            if not args:
                raise TypeError(
                    "A gradient with sens_param=True needs 'sens' as its last argument, but got no argument."
                )
            args, sens = args[:-1], args[-1]
        function, count = self.__wrapped__, len(args)
        if kwargs:  # tensors passed by keyword have gradients too, after the others
            names, inner = list(kwargs), callee(function)
            function = lambda *xs: inner(*xs[:count], **dict(zip(names, xs[count:], strict=True)))  # noqa: E731
            args = (*args, *kwargs.values())
        positions = range(len(args)) if request.all_inputs else self._positions(len(args))
        if not positions:
            function = reusing_forward(function, args, request.weights or ())
        call = Linearized(function, args, {}, positions, request.weights or (), request.frozen)
        if request.has_aux:
            require_aux("grad", call.output)
        gradients = self._nested(positions, *call.pull_back(sens, first_only=request.has_aux))
        output = (call.output[0], *stop_gradient(call.output[1:])) if request.has_aux else call.output
        if request.with_value:
            return output, gradients
        return (gradients, output[1:]) if request.has_aux else gradients

    def _positions(self, count: int) -> tuple[int, ...]:
        positions = self._request.positions or ()
        if positions == (0,) and count == 0:
            return ()
        if positions and max(positions) >= count:
            raise IndexError(f"grad needs 'grad_position' below the {count} arguments, but got {max(positions)}.")
        return positions

    def _nested(self, positions: Sequence[int], by_position: dict[int, Any], of_weights: list[Tensor]) -> Any:
        request, parts = self._request, []

        def labelled(label: Any, gradient: Any) -> Any:
            return (label, gradient) if request.return_ids else gradient

        of_inputs = tuple(labelled(place, by_position[place]) for place in positions if place in by_position)
        if request.all_inputs or request.positions is not None:
            parts.append(of_inputs[0] if not request.all_inputs and len(of_inputs) == 1 else of_inputs)
        if request.weights is not None:
            named = tuple(labelled(getattr(w, "name", ""), g) for w, g in zip(request.weights, of_weights, strict=True))
            parts.append(named[0] if request.bare_weight else named)
        return parts[0] if len(parts) == 1 else tuple(parts)


def as_positions(who: str, grad_position: Any) -> tuple[int, ...]:
    """Return `grad_position` as a tuple."""
    positions = grad_position if isinstance(grad_position, tuple) else (grad_position,)
    if not all(map(is_int, positions)):
        raise TypeError(f"{who} needs 'grad_position' to be an int or a tuple of ints, but got {grad_position!r}.")
    if any(place < 0 for place in positions):
        raise ValueError(f"{who} needs 'grad_position' to be at least 0, but got {grad_position}.")
    return tuple(dict.fromkeys(positions))


def _request(who: str, grad_position: Any, weights: Any, **flags: Any) -> _Request:
    if grad_position is None and weights is None:
        raise ValueError(f"{who} needs 'grad_position' or 'weights', but both are None.")
    for name, flag in flags.items():
        require_type(who, name, flag, bool)
    positions = None if grad_position is None else as_positions(who, grad_position)
    return _Request(
        positions, False, None if weights is None else as_weights(who, weights), isinstance(weights, Tensor), **flags
    )


def grad(
    fn: Callable[..., Any],
    grad_position: int | tuple[int, ...] | None = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """Return a function that takes the arguments of `fn` and gives its gradients.

    If `fn` has several outputs, or one with several elements, the gradient is that of their sum. What the output does
    not depend on gets zeros. The result can be differentiated again.

    Args:
        grad_position: The argument to differentiate for, a tuple of them, or None for `weights` alone.
        weights: A Parameter or a sequence of them. With positions too, the result is a pair: the arguments' gradients,
            then the weights'.
        has_aux: Differentiate only the first output, and return `(gradients, other outputs)`.
        return_ids: Pair each gradient with its position or its Parameter's name; see `get_grad`.
        sens_param: Take the gradient of the output as a last argument, in place of ones.

    Example:
        >>> ms.grad(lambda x: x**3)(Tensor(2.0)).item()
        12.0
        >>> [g.item() for g in ms.grad(lambda x, y: x * y, (0, 1))(Tensor(2.0), Tensor(5.0))]
        [5.0, 2.0]
    """
    return Grad(fn, _request("grad", grad_position, weights, has_aux=has_aux, return_ids=return_ids, sens=sens_param))


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: int | tuple[int, ...] | None = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """Return a function that gives the outputs of `fn` and then its gradients, from one forward pass.

    The arguments are those of `grad`. To train, pass None for `grad_position` and the optimizer's Parameters for
    `weights`. With `has_aux` the result is `((loss, *others), gradients)`.

    Example:
        >>> net = nn.Dense(1, 1, weight_init="ones", has_bias=False)
        >>> optimizer = nn.SGD(net.trainable_params(), learning_rate=0.125)
        >>> loss_and_gradients = ms.value_and_grad(lambda x: net(x).square().sum(), None, optimizer.parameters)
        >>> loss, gradients = loss_and_gradients(Tensor([[2.0]]))
        >>> _ = optimizer(gradients)
        >>> loss.item(), net.weight.item()
        (4.0, 0.0)
    """
    flags = {"has_aux": has_aux, "return_ids": return_ids, "sens": sens_param, "with_value": True}
    return Grad(fn, _request("value_and_grad", grad_position, weights, **flags))


def get_grad(gradients: tuple[Any, ...], identifier: int | Parameter) -> Tensor:
    """Find the gradient of a position or a Parameter in a result made with `return_ids`."""
    label = (
        identifier.name
        if isinstance(identifier, Parameter)
        else require_type("get_grad", "identifier", identifier, int)
    )
    pending = [gradients]
    for item in pending:
        if isinstance(item, tuple) and item and isinstance(item[0], int | str):
            if item[0] == label:
                return item[1]
        elif isinstance(item, tuple):
            pending += item
    raise RuntimeError(f"get_grad found no gradient for {label!r}. Were they made with return_ids=True?")


class GradOperation:
    """Make gradient functions: `GradOperation(...)(fn, weights)` takes the arguments of `fn` and gives its gradients.

    With no flag, that is the gradient of the first argument. With both of the first two, it is a pair of tuples.

    Args:
        get_all: Give a tuple with the gradient of each tensor argument.
        get_by_list: Give a tuple with the gradient of each of `weights`, by default a Cell's trainable Parameters.
        sens_param: Take the gradient of the output as a last argument, in place of ones.
        flags: The three above, by position.

    Example:
        >>> x, y = Tensor(2.0), Tensor(5.0)
        >>> ops.GradOperation()(ops.mul)(x, y).item()
        5.0
        >>> [g.item() for g in ops.GradOperation(get_all=True, sens_param=True)(ops.mul)(x, y, Tensor(10.0))]
        [50.0, 20.0]
    """

    def __init__(
        self,
        *flags: bool | str,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
        name: str = "",
    ) -> None:
        flags = flags[1:] if flags and isinstance(flags[0], str) else flags  # early releases took a name first
        given = (*flags, *(get_all, get_by_list, sens_param)[len(flags) :])
        names = ("get_all", "get_by_list", "sens_param")
        self.get_all, self.get_by_list, self.sens_param = (
            bool(require_type(self, n, x, bool)) for n, x in zip(names, given, strict=True)
        )

    def __call__(self, fn: Callable[..., Any], weights: Weights = None) -> Callable[..., Any]:
        return gradient_function(self, fn, weights, with_value=False)


def gradient_function(
    flags: GradOperation, fn: Callable[..., Any], weights: Any, with_value: bool
) -> Callable[..., Any]:
    """Return what a `GradOperation` makes of `fn`; `with_value`, it gives the outputs too."""
    if flags.get_by_list and weights is None and hasattr(fn, "trainable_params"):
        weights = fn.trainable_params()
    positions = None if flags.get_all or flags.get_by_list else (0,)
    listed = as_weights("GradOperation", weights) if flags.get_by_list else None
    bare = isinstance(weights, Tensor)
    return Grad(fn, _Request(positions, flags.get_all, listed, bare, flags.sens_param, with_value=with_value))


grad_all = GradOperation(get_all=True)
grad_by_list = GradOperation(get_by_list=True)
grad_all_with_sens = GradOperation(get_all=True, sens_param=True)
grad_by_list_with_sens = GradOperation(get_by_list=True, sens_param=True)
