"""Making a converted function that shares the globals and the closure of the original."""

from __future__ import annotations
import __future__

import ast
import copy
import types
import warnings
from typing import Any

from sporax._src.compiler.flow.conversion.source import definition_of, nested_code
from sporax._src.compiler.flow.conversion.statements import Rewriter
from sporax._src.compiler.flow.conversion.templates import bound_names, own_nodes, statements
from sporax._src.compiler.python.slots import closure_of
from sporax._src.compiler.python.watcher import RUNTIME

_NAME = f"{RUNTIME}function"
_codes: dict[tuple[types.CodeType, str], types.CodeType | None] = {}


def converted(function: types.FunctionType, runtime: Any) -> types.FunctionType:
    """Return a function that does the same on Python values, or `function` itself if it has no source."""
    original = function.__code__
    if RUNTIME in original.co_freevars:
        return function
    key = original, original.co_filename  # equal code can come from two files
    if key not in _codes:
        _codes[key] = _converted_code(original, function.__globals__)
    if (code := _codes[key]) is None:
        return function
    cells = dict(closure_of(function)) | {RUNTIME: types.CellType(runtime)}
    closure = tuple(cells[name] if name in cells else types.CellType() for name in code.co_freevars)
    twin = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin


def _converted_code(original: types.CodeType, module_globals: dict[str, Any]) -> types.CodeType | None:
    found = definition_of(original, module_globals)
    if found is None:
        return None
    definition, owner = copy.deepcopy(found[0]), found[1]
    # Defaults and decorators have been evaluated already. A new name keeps a recursive call meaning what it did.
    definition.args.defaults, definition.args.kw_defaults = [], [None] * len(definition.args.kwonlyargs)
    function: Any = ast.copy_location(ast.parse(f"def {_NAME}(): pass").body[0], definition)
    function.args, function.body = definition.args, definition.body
    if isinstance(definition, ast.Lambda):
        function.body = [ast.copy_location(ast.Return(definition.body), definition.body)]
    for name in _updated_first(function) & module_globals.keys() & {*original.co_varnames, *original.co_cellvars}:
        function.body[:0] = statements(f"{name} = RUNTIME.global_named({name!r})", function.body[0])
    # The class gives private names their prefix, and the function inside it gives the closure its variables.
    variables = ", ".join([RUNTIME, *original.co_freevars])
    enclosing: Any = ast.parse(f"class {owner or '_'}:\n  def outer({variables}): pass")
    enclosing.body[0].body[0].body = [Rewriter().visit(function)]
    flags = original.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(
                ast.fix_missing_locations(enclosing), original.co_filename, "exec", flags, dont_inherit=True
            )
    except (SyntaxError, RecursionError):  # Python allows only 20 nested blocks, and each `if` has become one
        return None
    code = next(code for code in nested_code(module) if code.co_name == _NAME)
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _updated_first(function: ast.FunctionDef) -> set[str]:
    """Return the variables whose first assignment reads them, as `x += 1` and `x = x + 1` do."""
    bound: set[str] = set()
    found: set[str] = set()
    for node in own_nodes(function):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found |= {node.target.id} - bound
        elif isinstance(node, ast.Assign):
            read = {x.id for x in ast.walk(node.value) if isinstance(x, ast.Name)}
            found |= ({x.id for x in node.targets if isinstance(x, ast.Name)} & read) - bound
        bound.update(bound_names(node))
    return found
