"""The chart, from the results alone: a panel for each suite and pass, and a bar for each peer."""

import math
from html import escape
from statistics import geometric_mean

from .report import FASTEST, Group, groups
from .results import PEERS, SHAPEJIT, Results

NAMES = {SHAPEJIT: "shapejit", FASTEST: "fastest peer of each case", **PEERS}
COLOURS = {SHAPEJIT: "#0969da", FASTEST: "#57606a"}
PANEL_WIDTH, NAME_WIDTH, FULL_BAR, LINE, TOP = 450, 170, 170, 20, 56


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bars(group: Group) -> tuple[str, list[tuple[str, float, int]]]:
    """What the bars measure, and each one's peer, length and number of cases."""
    peers = group.peers()
    peers = [SHAPEJIT, FASTEST, *peers] if len(peers) > 1 else [SHAPEJIT, *peers]
    if group.shares(SHAPEJIT):
        unit, values = "share of the roof", {peer: group.shares(peer) for peer in peers}
    else:
        unit = "speed, with shapejit at 100%"
        values = {peer: [1 / each for each in group.speedups(peer)] for peer in peers}
    return unit, [(peer, geometric_mean(each), len(each)) for peer, each in values.items() if each]


def _panel(group: Group, left: int, top: int) -> list[str]:
    unit, found = bars(group)
    scale = FULL_BAR / max([1, *(value for _, value, _ in found)])
    start, bottom = left + NAME_WIDTH, top + 8 + LINE * len(found)
    parts = [
        _text(left, top, f"{group.name}: {unit}", 'font-weight="bold"'),
        f'<path d="M{start + scale:.0f} {top + 6}V{bottom}" stroke="#d0d7de"/>',
    ]
    for line, (peer, value, count) in enumerate(found):
        y = top + 10 + LINE * line
        some = "" if count == len(group.cases) else f" ({count} of {len(group.cases)})"
        parts += [
            _text(start - 8, y + 11, NAMES[peer], 'text-anchor="end"'),
            f'<rect x="{start}" y="{y}" width="{value * scale:.1f}" height="14" '
            f'fill="{COLOURS.get(peer, "#afb8c1")}"/>',
            _text(start + value * scale + 5, y + 11, f"{value:.0%}{some}"),
        ]
    return parts


def draw(results: Results) -> str:
    # A suite's two usual passes then stand side by side.
    found = sorted(groups(results), key=lambda g: not g.name.endswith((" forward", " train")))
    devices = ", ".join(dict.fromkeys(run.device for run in results.runs_in_use()))
    title = f"{devices}: geometric means. The roof is a plain copy of the same bytes."
    parts, top = [_text(16, 24, title, 'font-size="14"')], TOP
    for line in range(math.ceil(len(found) / 2)):
        pair = found[2 * line : 2 * line + 2]
        for column, group in enumerate(pair):
            parts += _panel(group, 16 + column * PANEL_WIDTH, top)
        top += 40 + LINE * max(len(bars(group)[1]) for group in pair)
    width, height = 2 * PANEL_WIDTH, top - 16
    size = f'width="{width}" height="{height}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">',
        f'<title>{escape(title)}</title><rect {size} fill="white"/>',
        *parts,
        "</svg>\n",
    ])  # fmt: skip
