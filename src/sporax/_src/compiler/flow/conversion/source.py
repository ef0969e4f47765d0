"""Finding the syntax tree of a function."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any

from sporax._src.core.notebook import magic_bodies

Definition = ast.FunctionDef | ast.Lambda


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> tuple[dict[int, list[tuple[Definition, str | None]]], types.CodeType] | None:
    """Return a file's definitions by first line, each with the class around it, and the file's code."""
    try:
        module = ast.parse(source)
        with warnings.catch_warnings(action="ignore"):
            code = compile(module, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    found: dict[int, list[tuple[Definition, str | None]]] = {}
    pending: list[tuple[ast.AST, str | None]] = [(module, None)]
    for node, owner in pending:
        if isinstance(node, Definition):
            line = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(line, []).append((node, owner))
        inner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]
    return found, code


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a code object and all inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _outline(code: types.CodeType) -> list[Any]:
    """Return what an edit would change in a function, and how it was compiled would not."""
    steps = [step for inner in nested_code(code) for step in dis.get_instructions(inner)]
    return [
        step.opname if "JUMP" in step.opname else repr(step.argval) if step.arg is not None else step.opname
        for step in steps
        if step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP") and not isinstance(step.argval, types.CodeType)
    ]


def _spans(node: Definition, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    body = node.body
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return code.co_name == "<lambda>" and bool(places) and all(start <= place <= end for place in places)


def definition_of(code: types.CodeType, module_globals: dict[str, Any]) -> tuple[Definition, str | None] | None:
    """Return a function's definition and the name of the class around it, unless its source is gone or has changed."""
    lines = linecache.getlines(code.co_filename, module_globals)
    sources = ["".join(lines)] if lines else magic_bodies()
    return next(filter(None, (_definition_in(source, code) for source in sources)), None)


def _definition_in(source: str, code: types.CodeType) -> tuple[Definition, str | None] | None:
    if (parsed := _parse(source)) is None:
        return None
    definitions, file_code = parsed
    twins = [x for x in nested_code(file_code) if (x.co_name, x.co_firstlineno) == (code.co_name, code.co_firstlineno)]
    rewritten_by_pytest = any("@pytest_ar" in inner.co_names for inner in nested_code(code))
    if not rewritten_by_pytest and _outline(code) not in map(_outline, twins):
        return None
    candidates = [found for found in definitions.get(code.co_firstlineno, ()) if _spans(found[0], code)]
    return candidates[-1] if candidates else None  # of lambdas that span it, the innermost
