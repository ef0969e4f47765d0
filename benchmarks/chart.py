"""A bar chart of speed-ups, as SVG."""

import math
from html import escape

COLOURS = ["#c2410c", "#2563eb", "#0f766e"]
LEFT, WIDTH, BAR, GAP, TOP = 330, 420, 15, 12, 44
LOWEST, HIGHEST = 0.5, 16


def position(ratio: float) -> float:
    return LEFT + WIDTH * math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST, HIGHEST / LOWEST)


def text(x: float, y: float, content: str, anchor: str = "start", colour: str = "#111") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(content)}</text>'


def speed_ups(peers: list[str], rows: dict[str, list[float]]) -> str:
    """Draw, on a logarithmic axis, how many times as fast as each peer Sporax is. Bars start at 1."""
    pitch = BAR * len(peers) + GAP
    bottom = TOP + pitch * len(rows)
    parts = [text(LEFT - 12, 22, "Sporax's speed, as a multiple of that of", "end")]
    parts += [text(LEFT + 130 * place, 22, f"■ {peer}", colour=COLOURS[place]) for place, peer in enumerate(peers)]
    for tick in (0.5, 1, 2, 4, 8, 16):
        parts.append(f'<path d="M{position(tick):.0f} {TOP - 8}V{bottom}" stroke="{"#111" if tick == 1 else "#ddd"}"/>')
        parts.append(text(position(tick), bottom + 16, f"{tick}x", "middle"))
    for number, (title, ratios) in enumerate(rows.items()):
        top = TOP + pitch * number
        parts.append(text(LEFT - 12, top + (pitch - GAP) / 2 + 4, title, "end"))
        for place, ratio in enumerate(ratios):
            y, (low, high) = top + BAR * place, sorted([position(1), position(ratio)])
            size = f'width="{high - low:.0f}" height="{BAR - 2}"'
            parts.append(f'<rect x="{low:.0f}" y="{y}" {size} fill="{COLOURS[place]}"/>')
            parts.append(text(high + 4, y + BAR - 4, f"{ratio:.2f}", colour=COLOURS[place]))
    frame = f'viewBox="0 0 {LEFT + WIDTH + 50} {bottom + 26}" font-family="sans-serif" font-size="12"'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *parts, "</svg>\n"])
