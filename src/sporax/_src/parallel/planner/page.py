"""A plan as one web page that needs no other file and runs no script."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from html import escape

from sporax._src.core.ir import Node
from sporax._src.parallel.planner.drawing import Row, rows_of
from sporax._src.parallel.planner.plan import Plan
from sporax._src.parallel.planner.report import comparison, duration, remarks, tally

_LANE, _HEIGHT = 16, 26  # pixels
_KINDS = {
    (True, False): ("batch", "splits the batch"),
    (False, True): ("model", "splits other axes"),
    (True, True): ("mixed", "splits both"),
    (False, False): ("copies", "replicated"),
}
_STYLE = f"""
body {{ font: 14px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff; margin: 24px auto; padding: 0 24px;
       max-width: 1120px }}
h1 {{ font-size: 22px; margin: 0 0 12px; overflow-wrap: anywhere }}
table {{ border-collapse: collapse }}
th {{ text-align: left; font-weight: 600 }}
td, th {{ padding: 0 16px 0 0 }}
ul, small {{ color: #566074 }}
ul {{ padding-left: 18px }}
.totals td, .totals th {{ padding: 3px 28px 3px 0; border-bottom: 1px solid #e2e6ee }}
.graph {{ width: 100%; white-space: nowrap; font-size: 13px }}
.graph td {{ height: {_HEIGHT}px; line-height: 1 }}
.graph td:first-child {{ width: 1px }}
.long {{ width: 100%; min-width: 200px; max-width: 0; overflow: hidden; text-overflow: ellipsis }}
.totals td:first-child {{ white-space: nowrap }}
.folded {{ background: #f2f4f9 }}
svg {{ display: block }}
path {{ fill: none; stroke: #8791a5; stroke-width: 1.5 }}
circle {{ fill: var(--colour); stroke: #fff }}
.chip {{ background: var(--colour); color: #fff; border-radius: 4px; padding: 2px 8px }}
.bar {{ display: inline-block; height: 9px; margin-right: 6px; background: var(--colour) }}
.batch {{ --colour: #1769b3 }} .model {{ --colour: #bf5200 }} .mixed {{ --colour: #7b45b8 }}
.copies {{ --colour: #6b7385 }}
"""


def _x(lane: int) -> int:
    return lane * _LANE + _LANE // 2 + 4


def _svg(width: int, passing: Sequence[int], marks: str = "") -> str:
    lines = "".join(f'<path d="M{_x(lane)} 0V{_HEIGHT}"/>' for lane in passing)
    return f'<td><svg width="{width}" height="{_HEIGHT}">{lines}{marks}</svg></td>'


def _junction(row: Row) -> str:
    x, y = _x(row.lane), _HEIGHT // 2
    paths = [f"M{_x(lane)} 0Q{_x(lane)} {y} {x} {y}" for lane in row.arriving] + [f"M{x} {y}V{_HEIGHT}"] * row.is_read
    return "".join(f'<path d="{path}"/>' for path in paths) + f'<circle cx="{x}" cy="{y}" r="6"/>'


def _cell_of(node: Node) -> str:
    return node.origin.cell if node.origin else ""


def _fold_title(row: Row) -> str:
    first, last = (_cell_of(node).split(".") for node in (row.nodes[0], row.nodes[-1]))
    depth = next((place for place, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)) + 1
    span = f": {'.'.join(first[:depth])} to {'.'.join(last[:depth])}" * (first != last)
    return f"Repeated {len(row.nodes)} times{span}"


def _graph(plan: Plan) -> Iterator[str]:
    rows = rows_of(plan)
    width = _x(max((row.lane for row in rows), default=0) + 1)
    seconds = {row: sum(map(plan.seconds_of, row.nodes)) for row in rows}
    longest = max(seconds.values(), default=0) or 1
    yield '<table class="graph"><tr><th><th>Operator<th>Cell<th>Strategy<th>Time, in all<th>Collectives, each time'
    for row in rows:
        node, step = row.nodes[0], plan.steps[row.nodes[0]]
        if row.opens_fold:
            lanes = _svg(width, sorted({*row.passing, *row.arriving}))
            yield f'<tr class="folded">{lanes}<th colspan="5">{escape(_fold_title(row))}'
        place = f"{os.path.basename(node.origin.file)}:{node.origin.line}" if node.origin else ""
        hint = escape(f"{step.name}{tuple(node.operands)} {place}")
        collectives = tally(plan.transfers.get(node, ()))
        strategy = " ".join("&times;".join(map(str, counts)).join("()") for counts in step.strategy if counts)
        yield (
            f'<tr class="{_KINDS[plan.splits(node)][0]}{" folded" * (len(row.nodes) > 1)}" title="{hint}">'
            f'{_svg(width, row.passing, _junction(row))}<td><span class="chip">{escape(node.op.name)}</span>'
            f"<td><small>{escape(_cell_of(node))}</small><td>{strategy}"
            f'<td><span class="bar" style="width:{70 * seconds[row] / longest:.0f}px"></span>{duration(seconds[row])}'
            f'<td class="long" title="{collectives}">{collectives}'
        )
    yield "</table>"


def page(plan: Plan, name: str) -> str:
    """Return the page of a plan without stages."""
    return html(f"{name} on {plan.task.devices} devices", plan, comparison(plan), remarks(plan))


def html(title: str, plan: Plan, table: Sequence[Sequence[str]], notes: Sequence[str], figure: str = "") -> str:
    """Return a page with a table of totals, some notes and a figure above the plan's graph."""
    title, (head, *totals) = escape(title), [list(map(escape, row)) for row in table]
    lines = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>',
        f'<h1>{title}</h1><table class="totals"><tr><th>{"<th>".join(head)}',
        *(f"<tr><td>{'<td>'.join(row)}" for row in totals),
        f"</table><ul>{''.join(f'<li>{escape(remark)}' for remark in notes)}</ul>{figure}<p>",
        *(f'<span class="chip {kind}">{meaning}</span>' for kind, meaning in _KINDS.values()),
        "<small>Parts for each axis of each input. Costs include gradients. Minor operators are hidden.</small></p>",
        *_graph(plan),
    ]
    return "\n".join(lines) + "\n"
