"""A pipeline in words, and drawn for the plan's page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape

from sporax._src.parallel.pipeline.layers import Chain, Layer
from sporax._src.parallel.pipeline.plan import Pipeline
from sporax._src.parallel.planner import page, report
from sporax._src.parallel.planner.plan import readable
from sporax._src.parallel.planner.report import duration

_WIDTH, _MARGIN, _ROW = 1100, 60, 22  # pixels
_COLOURS = {False: ("#1769b3", "#6fa8dc"), True: ("#2e7d4f", "#7fbf9a")}  # forward and backward, by the lap's parity


def _extent(chain: Chain, layers: Sequence[Layer]) -> str:
    """Name the first and the last Cell whose results depend on weights, each down to its number in a list."""
    nodes = [node for layer in layers for node in layer if not chain.from_weights.isdisjoint(node.outputs)]
    cells = [node.origin.cell for node in nodes if node.origin and node.origin.cell]
    leaves = [x for x in dict.fromkeys(cells) if not any(other.startswith(f"{x}.") for other in set(cells))] or [""]
    ends = [re.sub(r"(\.\d+)\..*", r"\1", x) for x in (leaves[0], leaves[-1])]
    return " to ".join(dict.fromkeys(ends))


def _stages(pipeline: Pipeline) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("Stage", "Devices", "Cells", "Recomputed", "Forward", "Backward", "Once", "Memory")]
    size = pipeline.plan.task.devices
    for stage, span, cost in zip(pipeline.schedule.stages, pipeline.spans, pipeline.visits, strict=True):
        again = span.kept_from - span.start
        rows.append(
            (
                str(stage),
                f"{stage * size} to {(stage + 1) * size - 1}" if size > 1 else str(stage),
                _extent(pipeline.chain, pipeline.layers[span.start : span.stop]),
                f"{again} of {span.stop - span.start} layers" if again else "",
                *map(duration, (cost.forward, cost.backward, cost.once)),
                readable(pipeline.memory[stage]),
            )
        )
    return rows


def _remarks(pipeline: Pipeline) -> list[str]:
    schedule, task = pipeline.schedule, pipeline.plan.task
    busy = sum((x.forward + x.backward) * schedule.count + x.once for x in pipeline.visits)
    kind = f"{'interleaved ' * any(schedule.laps)}{'GPipe' if schedule.drains else '1F1B'}"
    found = [
        f"One call is predicted to take {duration(pipeline.seconds)}, of which stages idle for "
        f"{1 - busy / (pipeline.width * pipeline.seconds or 1):.0%}. The schedule is {kind}.",
        f"The cuts were {'searched' if pipeline.is_searched else 'set by hand'}. Forward and backward times, and the "
        "operators' figures, are for one micro-batch.",
    ]
    if max(pipeline.memory) > task.hardware.device_memory_capacity:
        found.append("This plan is predicted not to fit in memory.")
    return found + report.remarks(pipeline.plan)


def _title(pipeline: Pipeline) -> str:
    width, size = pipeline.width, pipeline.plan.task.devices
    return f"{width * size} devices: {width} stages of {size}, and {pipeline.schedule.count} micro-batches"


def describe(pipeline: Pipeline, name: str) -> str:
    """Return each operator's strategy, then the stages."""
    return report.text(
        f"{name} is planned for {_title(pipeline)}.", pipeline.plan, _stages(pipeline), _remarks(pipeline)
    )


def _schedule(pipeline: Pipeline) -> Iterator[str]:
    scale = (_WIDTH - _MARGIN) / (pipeline.seconds or 1)

    def box(stage: int, start: float, end: float, colour: str, hint: str, label: str = "") -> str:
        x, y, width = _MARGIN + start * scale, stage * _ROW, (end - start) * scale
        text = f'<text x="{x + width / 2:.1f}" y="{y + 14}" fill="#fff" text-anchor="middle">{label}</text>'
        return (
            f'<rect x="{x:.1f}" y="{y}" width="{max(width - 0.6, width / 2):.2f}" height="{_ROW - 2}" fill="{colour}">'
            f"<title>{escape(hint)}, {duration(end - start)}</title></rect>{text * (width > 7 * len(label) > 0)}"
        )

    yield f'<svg class="schedule" viewBox="0 0 {_WIDTH} {pipeline.width * _ROW}" font-size="11">'
    for (visit, is_backward, number), times in pipeline.timeline.items():
        colour = _COLOURS[is_backward][pipeline.schedule.laps[visit] % 2]
        hint = f"{'Backward' if is_backward else 'Forward'} pass of micro-batch {number}"
        yield box(pipeline.schedule.stages[visit], *times, colour, hint, str(number))
    for stage, times in enumerate(pipeline.updates):
        yield f'<text y="{stage * _ROW + 14}">Stage {stage}</text>{box(stage, *times, "#6b7385", "Once a step")}'
    yield "</svg><p><small>The predicted schedule: forward in blue, backward in green, the update in grey.</small></p>"


def html(pipeline: Pipeline, name: str) -> str:
    """Return the page, with the stages and their schedule above the operators."""
    figure = "\n".join(_schedule(pipeline))
    return page.html(f"{name} on {_title(pipeline)}", pipeline.plan, _stages(pipeline), _remarks(pipeline), figure)
