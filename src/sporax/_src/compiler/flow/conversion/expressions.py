"""Rewriting the expressions that would ask a tensor for its value."""

from __future__ import annotations

import ast
import functools
from typing import Any

from sporax._src.compiler.flow.conversion.templates import expression

_NEED_THEIR_FRAME = frozenset({"super", "locals", "vars", "eval", "exec", "dir"})


def _can_be_deferred(*nodes: ast.expr) -> bool:
    """Tell whether expressions would mean the same inside a lambda."""
    return not any(
        isinstance(x, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or getattr(x, "id", "") in _NEED_THEIR_FRAME
        for node in nodes
        for x in ast.walk(node)
    )


def _exposed(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else expression("RUNTIME.exposed(X)", node, X=node)


class ExpressionRewriter(ast.NodeTransformer):
    """The half of the rewriter that handles expressions."""

    def __init__(self) -> None:
        self.assigned: set[str] = set()  # names whose value may come from a branch
        self.in_class = False  # a lambda there could not see the class's variables

    def test(self, node: ast.expr) -> ast.expr:
        """Rewrite an expression of which only the truth is used, so that its operands need not have one type."""
        if isinstance(node, ast.BoolOp) and not self.in_class and _can_be_deferred(*node.values[1:]):
            return self._chain(node, [expression("RUNTIME.truth(X)", x, X=self.test(x)) for x in node.values])
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return expression("RUNTIME.untruth(X)", node, X=self.test(node.operand))
        return self.visit(node)

    def _chain(self, node: ast.BoolOp, operands: list[ast.expr]) -> ast.expr:
        template = f"RUNTIME.{'and_' if isinstance(node.op, ast.And) else 'or_'}(LEFT, lambda: RIGHT)"
        return functools.reduce(lambda right, left: expression(template, node, LEFT=left, RIGHT=right), operands[::-1])

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if self.in_class or not _can_be_deferred(*node.values[1:]):
            return self.generic_visit(node)
        return self._chain(node, [self.visit(x) for x in node.values])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return expression("RUNTIME.not_(X)", node, X=self.test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if self.in_class or not _can_be_deferred(node.body, node.orelse):
            return self.generic_visit(node)
        holes = {"TEST": self.test(node.test), "THEN": self.visit(node.body), "ELSE": self.visit(node.orelse)}
        return expression("RUNTIME.if_else(TEST, lambda: THEN, lambda: ELSE)", node, **holes)

    def visit_Compare(self, node: ast.Compare) -> Any:
        is_chain = len(node.ops) > 1 and not self.in_class and _can_be_deferred(*node.comparators)
        self.generic_visit(node)
        if not all(isinstance(relation, ast.Is | ast.IsNot) for relation in node.ops):
            node.left, *node.comparators = map(_exposed, [node.left, *node.comparators])
        if not is_chain:
            return node
        call: Any = expression("RUNTIME.compare(LEFT)", node, LEFT=node.left)
        for relation, operand in zip(node.ops, node.comparators, strict=True):
            link: Any = expression("(lambda a, b: a < b, lambda: RIGHT)", node, RIGHT=operand)
            link.elts[0].body.ops = [relation]
            call.args.append(link)
        return call

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if node.args or getattr(node.func, "id", "") not in ("vars", "dir"):  # those need their caller's frame
            node.func = expression("RUNTIME.callee(F)", node.func, F=node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if node.attr == "__dict__":
            node.value = expression("RUNTIME.opened(X)", node, X=node.value)
        if node.attr == "has_key" and isinstance(node.ctx, ast.Load):
            return expression("RUNTIME.has_key_of(X)", node, X=node.value)
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return expression("RUNTIME.generated(X)", node, X=self.generic_visit(node))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        self.generic_visit(node)
        node.value = _exposed(node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        is_plain = isinstance(node.slice, ast.Slice | ast.Tuple | ast.Constant) or not isinstance(node.ctx, ast.Load)
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = expression("RUNTIME.changing(X)", node, X=node.value)
        else:
            node.value = expression("RUNTIME.as_sequence(X)", node, X=node.value)
        return node if is_plain else expression("RUNTIME.subscript(X, KEY)", node, X=node.value, KEY=node.slice)

    def visit_Name(self, node: ast.Name) -> Any:
        if isinstance(node.ctx, ast.Load) and node.id in self.assigned:
            return expression("RUNTIME.load(X)", node, X=node)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        self.generic_visit(node)
        node.body = expression("RUNTIME.load(X)", node.body, X=node.body)  # naming the runtime marks it as converted
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = _exposed(node.subject)
        return node

    def visit_match_case(self, node: ast.match_case) -> Any:
        pattern, node.pattern = node.pattern, ast.MatchAs()  # a pattern only looks like an expression
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_arg(self, node: ast.arg) -> Any:
        return node
