"""Running a Python function on tensors without values, to get a Program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.compiler.python.guards import Guard
from sporax._src.compiler.python.items import complete
from sporax._src.compiler.python.objects import tags_of
from sporax._src.compiler.python.reporting import reads_reported
from sporax._src.compiler.python.results import Results
from sporax._src.compiler.python.session import Session
from sporax._src.compiler.python.slots import same
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.program import Fallback, Program
from sporax._src.compiler.run.sharded import ShardedProgram
from sporax._src.compiler.run.spanning import Shares, stays_local
from sporax._src.core import tree
from sporax._src.core.contents import settle
from sporax._src.core.errors import Uncapturable
from sporax._src.core.handle import Handle
from sporax._src.core.ir import Graph, Value
from sporax._src.core.scope import Scope
from sporax._src.core.state import changed
from sporax._src.ops.base import faults
from sporax._src.parallel.context import is_planned, settings
from sporax._src.parallel.planner.annotation import Batching, NodePlacer, Recapture
from sporax._src.parallel.planner.tasks import own_settings
from sporax._src.parallel.shares import plans_across_processes
from sporax._src.tensor.tensor import Tensor


def capture(function: Callable[..., Any], subject: Any, arguments: Arguments) -> Program | Fallback:
    """Capture `function`, which does the work of the Cell or function `subject`. Python state stays as it was."""
    with settings.overridden(own_settings(subject)):
        return _capture(function, subject, arguments)


def _capture(function: Callable[..., Any], subject: Any, arguments: Arguments) -> Program | Fallback:
    unrolled: set[Hashable] = set()
    batching = Batching()
    while True:
        session = Session(callee, unrolled)
        try:
            attempt = functools.partial(_attempt, session, function, subject, batching)
            return _planned(attempt, subject, arguments, batching)
        except Recapture as again:
            batching = again.batching
            continue
        except Uncapturable as failure:
            fallback = Fallback(_guard_without_tensors(session), failure.reason, failure.location, failure.cells)
            fallback.error = failure.__cause__ if isinstance(failure.__cause__, Exception) else None
        if not session.optional_loops:
            return fallback
        unrolled = unrolled | session.optional_loops


def _planned(
    attempt: Callable[[Arguments], Program], subject: Any, arguments: Arguments, batching: Batching
) -> Program:
    if not plans_across_processes():
        return ShardedProgram.of(attempt(arguments), arguments, batching) if is_planned() else attempt(arguments)
    if stays_local(subject):
        return attempt(arguments)
    shares = Shares(subject, arguments)
    return shares.planned(attempt(shares.whole), batching)


def _guard_without_tensors(session: Session) -> Guard:
    return Guard([slot for slot in session.read if slot not in session.written], [], [])


def _attempt(
    session: Session, function: Callable[..., Any], subject: Any, batching: Batching, arguments: Arguments
) -> Program:
    stand_ins, args, kwargs = arguments.stand_ins()
    given = tree.leaves((args, kwargs))
    for x in (subject, *given, *tree.leaves(list(map(tags_of, stand_ins)))):
        session.see(x)
    results = Results(session.known)
    placer = NodePlacer(batching, session.watch) if is_planned() else None
    with reads_reported(), changed(observer=session, in_try=False, placer=placer), Scope() as scope:
        try:
            result = results.recipe(_call(session, scope, function, args, kwargs))
        finally:
            session.written = session.undo()
            session.finish()
        if not same(tuple(given), tuple(tree.leaves((args, kwargs)))):
            raise Uncapturable("the function changes a list or dict that it was given")
        python_writes = {slot: results.recipe(value) for slot, value in session.written.items()}
        outputs = [scope.read(x) for x in results.tensors]
        graph, tensors, state_count, can_fail = _with_state(scope, outputs)
    if placer is not None:
        placer.find_accumulators(tensors)
    places = {id(x): place for place, x in enumerate(stand_ins)}
    outside = [x for x in tensors if id(x) not in places]
    outside += [x for x in scope.pinned.values() if all(x is not other for other in outside)]
    places |= {id(x): len(stand_ins) + place for place, x in enumerate(outside)}
    return Program(
        graph,
        Guard(session.read, outside, scope.pinned.values()),
        [places[id(x)] for x in tensors],
        state_count,
        can_fail,
        result,
        python_writes,
        any(
            session.was_read(slot) and not _only_tensors_change(slot.initial, new)
            for slot, new in session.written.items()
        ),
        writes_in_place=scope.aliases.has_written and state_count > 0,
    )


def _call(session: Session, scope: Scope, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        complete(result := function(*args, **kwargs))
        session.check_merged_lists()
    except Exception as error:
        if scope.failure is None and not session.has_numbers:
            raise
        raise scope.failure or session.suspect(error)  # noqa: B904 (`suspect` sets the cause)
    if scope.failure is not None:
        raise scope.failure
    return result


def _with_state(scope: Scope, outputs: list[Value]) -> tuple[Graph, list[Handle], int, bool]:
    """Close the graph as `Program` describes it, and return it with the tensors that it reads."""
    status = scope.writes.pop(id(faults.status), None)
    outputs = [value for _, value in scope.writes.values()] + outputs + ([status[1]] if status else [])
    draft = Graph([], scope.nodes, outputs).pruned()
    used = {x for node in draft.nodes for x in node.operands} | set(outputs)
    inputs = [scope.inputs[key] for key in scope.writes]
    inputs += [pair for key, pair in scope.inputs.items() if key not in scope.writes and pair[1] in used]
    for tensor, _ in inputs:
        if type(tensor.__storage__) is Value and tensor.__storage__.scope is not None:
            settle(tensor.__storage__, "A tensor that escaped from a branch or an earlier call")
    graph = scope.graph([value for _, value in inputs], outputs)
    return graph, [tensor for tensor, _ in inputs], len(scope.writes), status is not None


def _only_tensors_change(old: Any, new: Any) -> bool:
    def outline(x: Any) -> tuple[Any, ...]:
        return tuple((leaf.shape, leaf.dtype) if type(leaf) is Tensor else leaf for leaf in tree.leaves(x))

    return same(outline(old), outline(new))
