"""Following a module's source, to check each name and call that is plainly Sporax's."""

from __future__ import annotations

import ast
import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from sporax._src.cli.check import api
from sporax._src.cli.check.api import Instance, Meaning, Named, Refusal
from sporax._src.cli.check.findings import Finding

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Variables = dict[str, Meaning]
_SUPER = "super()"  # among the variables of a method, like "self.conv"


def read(module: ast.Module) -> set[Finding]:
    """Return what a module asks of Sporax, NumPy, SciPy and Pillow, and would not get."""
    stores = collections.Counter(
        node.attr for node in ast.walk(module) if isinstance(node, ast.Attribute) and type(node.ctx) is ast.Store
    )
    scope = _Scope({}, stores)
    scope.read(module.body)
    return scope.findings


def catches(statement: ast.Try, *errors: str) -> bool:
    """Tell whether a `try` names one of some exceptions. A bare `except` counts as "Exception"."""
    named = [node for handler in statement.handlers for node in ast.walk(handler.type or ast.Name("Exception"))]
    return any(isinstance(node, ast.Name) and node.id in errors for node in named)


def probes_imports(statement: ast.Try) -> bool:
    """Tell whether a `try` is there to find out if an import works."""
    is_import = any(isinstance(node, ast.Import | ast.ImportFrom) for node in statement.body)
    return is_import and catches(statement, "ImportError", "ModuleNotFoundError", "Exception", "BaseException")


def _own_attribute(node: ast.expr) -> str | None:
    is_own = isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self"
    return f"self.{node.attr}" if is_own else None  # type: ignore[attr-defined]


def _merged(paths: Sequence[Variables]) -> Variables:
    """Keep an object's class only if all paths agree on it. A module stays one, as after `if x: import y`."""
    merged: Variables = {name: x for path in paths for name, x in path.items() if isinstance(x, Named)}
    return merged | {name: x for name, x in paths[0].items() if all(path.get(name) == x for path in paths[1:])}


class _Scope(ast.NodeVisitor):
    """Follows the variables of one scope, in the order of the source. Visiting an expression returns its Meaning."""

    def __init__(self, outer: Variables, stores: collections.Counter[str]) -> None:
        self.variables, self.findings = dict(outer), set[Finding]()
        self._stores = stores  # how often the module assigns each attribute, on any object
        self._functions: list[tuple[Function, Variables]] = []  # each with what the methods of its class share

    def read(self, body: Sequence[ast.AST]) -> None:
        self._visit_all(body)
        # Bodies run later, and so see the imports below them too. A constructor runs before the other methods.
        for function, shared in sorted(self._functions, key=lambda pair: getattr(pair[0], "name", "") != "__init__"):
            arguments = [x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)]
            inner = _Scope(self.variables | shared | dict.fromkeys(arguments), self._stores)
            inner.read([function.body] if isinstance(function, ast.Lambda) else function.body)
            self.findings |= inner.findings
            shared |= {name: x for name, x in inner.variables.items() if name.startswith("self.")}

    def _visit_all(self, nodes: Sequence[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)

    @contextlib.contextmanager
    def _reporting(self, line: int) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.findings.add(refusal.at(line))

    def visit_Name(self, node: ast.Name) -> Meaning:
        if not isinstance(node.ctx, ast.Load):
            self.variables[node.id] = None
        return self.variables.get(node.id)

    def visit_Attribute(self, node: ast.Attribute, is_called: bool = False) -> Meaning:
        if own := _own_attribute(node):
            return self.variables.get(own)
        owner = self.visit(node.value)
        if isinstance(node.ctx, ast.Load) and not (node.attr in self._stores and isinstance(owner, Instance)):
            with self._reporting(node.end_lineno or node.lineno):
                return api.member(owner, node.attr, is_called)
        return None

    def visit_Call(self, node: ast.Call) -> Meaning:
        function = node.func
        if isinstance(function, ast.Name) and function.id == "super":
            return self.variables.get(_SUPER)
        callee = self.visit_Attribute(function, True) if isinstance(function, ast.Attribute) else self.visit(function)
        self._visit_all([*node.args, *node.keywords])
        count = None if any(isinstance(x, ast.Starred) for x in node.args) else len(node.args)
        keywords = [x.arg for x in node.keywords if x.arg]
        with self._reporting(node.lineno):
            return api.called(callee, count, keywords, len(keywords) == len(node.keywords))
        return None

    def visit_Assign(self, node: ast.Assign) -> None:
        meaning = self.visit(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.variables[target.id] = meaning
            elif own := _own_attribute(target):
                self.variables[own] = meaning if own in self.variables else None
            else:
                self.visit(target)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top, found = alias.name.partition(".")[0], self._imported(alias.name, alias.lineno)
            self.variables[alias.asname or top] = found if alias.asname else self._imported(top, alias.lineno)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = None if node.level else self._imported(node.module or "", node.lineno)
        for alias in node.names:
            if alias.name != "*":
                self.variables[alias.asname or alias.name] = None
                with self._reporting(alias.lineno):
                    self.variables[alias.asname or alias.name] = api.member(module, alias.name)
            elif isinstance(module, Named):
                offered = getattr(module.target, "__all__", None) or [x for x in dir(module.target) if x[0] != "_"]
                self.variables |= {x: Named(getattr(module.target, x, None), f"{module.name}.{x}") for x in offered}

    def _imported(self, name: str, line: int) -> Meaning:
        with self._reporting(line):
            return api.imported(name) if name.partition(".")[0] in api.LIBRARIES else None
        return None

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._visit_all([*node.decorator_list, node.args, node.returns])
        self.variables[node.name] = None
        self._functions.append((node, {}))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.visit(node.args)
        self._functions.append((node, {}))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        bases, first = list(map(self.visit, node.bases)), len(self._functions)
        self._path([*node.decorator_list, *node.keywords, *node.body])
        stored = (_own_attribute(x) for x in ast.walk(node) if type(getattr(x, "ctx", None)) is ast.Store)  # type: ignore[arg-type]
        shared: Variables = {name: None for name, count in collections.Counter(stored).items() if name and count == 1}
        shared[_SUPER] = api.as_base(bases[0]) if len(bases) == 1 else None
        self._functions[first:] = [(function, shared) for function, _ in self._functions[first:]]
        self.variables[node.name] = None

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        loops = [part for loop in node.generators for part in (loop.iter, loop.target, *loop.ifs)]
        self._path([*loops, *([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])])

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def _path(self, nodes: Sequence[Any]) -> Variables:
        """Visit code that may not run, or whose variables are its own, and return those as it leaves them."""
        before = self.variables
        self.variables = dict(before)
        self._visit_all(nodes)
        after, self.variables = self.variables, before
        return after

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        self.variables = _merged([self._path(node.body), self._path(node.orelse)])

    def visit_For(self, node: ast.For | ast.While) -> None:
        head = [node.iter, node.target] if isinstance(node, ast.For) else [node.test]
        self.variables = _merged([self.variables, self._path([*head, *node.body, *node.orelse])])

    visit_While = visit_For

    def visit_Try(self, node: ast.Try) -> None:
        """Where a program tries one spelling and then another, only the one that it comes to must work."""
        is_probe, earlier = probes_imports(node) or catches(node, "AttributeError"), self.findings
        self.findings = set()
        paths = [self._path([*node.body, *node.orelse])]
        in_body, self.findings = self.findings, set()
        paths += [self._path([handler]) for handler in node.handlers]
        self.findings = earlier | ((self.findings if in_body else set()) if is_probe else self.findings | in_body)
        self.variables = _merged(paths[::-1] if not in_body else paths)
        self._visit_all(node.finalbody)
