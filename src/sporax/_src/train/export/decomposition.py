"""Taking operators apart into the basic operations of `basic.py`, by having JAX trace their kernels."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import core as jaxprs

from sporax._src.backend import lowering
from sporax._src.backend.platforms import without_native_rules
from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Graph, Node, Value
from sporax._src.core.keys import freeze
from sporax._src.core.lengths import is_free
from sporax._src.core.primitive import Primitive
from sporax._src.core.state import outside_capture
from sporax._src.train.export.basic import OPERATIONS

_RENAMED = {"add_any": "add"}
_IDENTITIES = ("copy", "copy_p", "stop_gradient", "sharding_constraint", "device_put", "name")
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")


def with_bodies(keyword: Any, body: Callable[[Graph], Any]) -> Any:
    """Return a keyword's value with each graph in it replaced."""
    if isinstance(keyword, tuple):
        return tuple([with_bodies(item, body) for item in keyword])
    return body(keyword) if isinstance(keyword, Graph) else keyword


@dataclass(eq=False, repr=False)
class Basic(Primitive):
    """One basic operation. It always gives a tuple."""

    operation: str
    keywords: dict[str, Any]
    used_by: str  # the path of the Cell and the operator whose kernel it comes from

    @property
    def key(self) -> Any:
        keywords = with_bodies(tuple(self.keywords.values()), lambda graph: graph.key)
        return self.operation, freeze(keywords)

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        def runner(graph: Graph) -> Callable[..., list[Array]]:
            return lambda *inputs: lowering.evaluate(graph, inputs)

        found = OPERATIONS[self.operation](
            *arrays, **{name: with_bodies(x, runner) for name, x in self.keywords.items()}
        )
        return tuple(found) if isinstance(found, tuple | list) else (found,)


def decomposed(function: Callable[..., Sequence[Array]], inputs: Sequence[Value]) -> Graph:
    """Return a function of arrays as a graph of `Basic` nodes. One may be of an operation that the table lacks."""
    with outside_capture(), without_native_rules():
        traced = jax.jit(function).trace(*[jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in inputs])
        return _graph(traced.lojax.jaxpr, "")  # in JAX's low primitives, into which it expands the others


def _empty(variable: Any) -> Value:
    is_key = jax.dtypes.issubdtype(variable.aval.dtype, jax.dtypes.prng_key)
    return Value(None, variable.aval.shape, dtypes.uint32 if is_key else dtypes.from_numpy(variable.aval.dtype))


def _graph(closed: Any, scope: str) -> Graph:
    inputs, nodes = list(map(_empty, closed.jaxpr.invars)), list[Node]()
    outputs = _inline(closed, inputs, nodes, scope)
    return Graph(inputs, nodes, outputs).pruned()


def _inline(closed: Any, inputs: Sequence[Value], nodes: list[Node], scope: str) -> list[Value]:
    """Add the equations of a jaxpr to `nodes`, and return its results."""
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {x: Value.of(np.asarray(data, x.aval.dtype)) for x, data in zip(jaxpr.constvars, constants, strict=True)}

    def value(x: Any) -> Value:
        return Value.of(np.asarray(x.val, _empty(x).dtype.numpy)) if isinstance(x, jaxprs.Literal) else known[x]

    for equation in jaxpr.eqns:
        used_by = scope or str(equation.source_info.name_stack)
        known.update(
            zip(equation.outvars, _added(equation, list(map(value, equation.invars)), nodes, used_by), strict=True)
        )
    return list(map(value, jaxpr.outvars))


def _added(equation: Any, inputs: list[Value], nodes: list[Node], used_by: str) -> Sequence[Value]:
    name, given = _RENAMED.get(equation.primitive.name, equation.primitive.name), equation.params
    outputs = tuple(map(_empty, equation.outvars))
    if name in _IDENTITIES or (name == "convert_element_type" and inputs[0].dtype is outputs[0].dtype):
        return inputs
    if name in _CALLS:
        return _inline(given.get("jaxpr") or given["call_jaxpr"], inputs, nodes, used_by)
    if name == "cond" and (platforms := given.get("branches_platforms")):
        return _inline(given["branches"][platforms.index(None)], inputs[1:], nodes, used_by)  # the one for any device
    if name == "custom_linear_solve":
        counts = given["const_lengths"]
        own = inputs[counts.matvec + counts.vecmat :][: counts.solve]
        return _inline(given["jaxprs"].solve, own + inputs[sum(counts) :], nodes, used_by)
    if name == "scan" and "ft_in" in given:  # later releases of JAX give the counts as trees
        consts, carried, _ = given["ft_in"].unpack()
        given = {**given, "num_consts": len(consts), "num_carry": len(carried)}
    keywords = {keyword: _plain(given[keyword], used_by) for keyword in keywords_of(name)}
    nodes.append(Node(Basic(name, keywords, used_by), inputs, outputs, returns_tuple=True))
    return outputs


@functools.cache
def keywords_of(operation: str) -> list[str]:
    """Return the names of the keywords that a basic operation takes."""
    parameters = inspect.signature(OPERATIONS[operation]).parameters if operation in OPERATIONS else {}
    return [name for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY]


def _plain(x: Any, used_by: str) -> Any:
    """Return a parameter of an equation without JAX's or NumPy's classes."""
    if is_free(x):
        return x
    if isinstance(x, jaxprs.ClosedJaxpr):
        return _graph(x, used_by)
    if isinstance(x, tuple | list):
        return tuple([_plain(item, used_by) for item in x])
    if isinstance(x, enum.Enum):
        return x.name.lower()
    if isinstance(x, np.dtype | jaxprs.Primitive):
        return x.name
    return x.item() if isinstance(x, np.generic | np.ndarray) else x
