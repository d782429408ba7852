"""Boxes and edges, drawn from left to right as SVG or written as DOT. No program is needed."""

import html
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple

Style = Literal["data", "transformer", "member", "final"]
# The fill and the outline.
_COLOURS = {
    "data": ("#f3f4f6", "#6b7280"),
    "transformer": ("#e3eefc", "#3b73b9"),
    "member": ("#fdf0d9", "#c07f14"),
    "final": ("#e0f3e4", "#35874a"),
}
_INK, _PALE_INK, _LINE = "#1f2937", "#4b5563", "#7b8494"
_NAME_SIZE, _DETAIL_SIZE = 13, 11
_BOX_HEIGHT, _LANE_HEIGHT, _ROW_SPACE, _COLUMN_SPACE, _MARGIN, _ARROW = 44, 4, 14, 56, 12, 8
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Box:
    """Edges refer to it by `key`; it shows `label`, and `detail` in small print."""

    key: str
    label: str
    detail: str = ""
    style: Style = "transformer"


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    label: str = ""


class _Slot(NamedTuple):
    """The place of a box, or of a long edge where it passes a column."""

    left: float
    right: float
    middle: float


def to_dot(nodes: Sequence[Box], edges: Sequence[Edge]) -> str:
    """The graph in Graphviz's language."""
    lines = ["rankdir=LR", 'node [shape=box, style="rounded,filled", fontname="sans-serif"]']
    for node in nodes:
        fill, outline = _COLOURS[node.style]
        label = _quoted("\n".join(filter(None, (node.label, node.detail))))
        lines.append(f'{_quoted(node.key)} [label={label}, fillcolor="{fill}", color="{outline}"]')
    for edge in edges:
        label = f" [label={_quoted(edge.label)}]" if edge.label else ""
        lines.append(f"{_quoted(edge.source)} -> {_quoted(edge.target)}{label}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def to_svg(nodes: Sequence[Box], edges: Sequence[Edge]) -> str:
    """A picture of an acyclic graph. It has no ids or styles that could clash inside a page."""
    columns, routes = _arrange(nodes, edges)
    slots, width, height = _place(columns, {node.key: node for node in nodes}, edges)
    shapes = [_arrow([slots[key] for key in routes[edge]], edge.label) for edge in edges]
    shapes += [_box(node, slots[node.key]) for node in nodes]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:g}" height="{height:g}" '
        f'viewBox="0 0 {width:g} {height:g}" style="max-width:100%;height:auto" '
        'font-family="Helvetica, Arial, DejaVu Sans, sans-serif" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(shapes)}</svg>'
    )


def _arrange(
    nodes: Sequence[Box], edges: Sequence[Edge]
) -> tuple[list[list[Hashable]], dict[Edge, list[Hashable]]]:
    """The keys in each column, and those that each edge visits: it gets a lane past any boxes."""
    parents = {node.key: [e.source for e in edges if e.target == node.key] for node in nodes}
    depth: dict[str, int] = {}
    for key in TopologicalSorter(parents).static_order():
        depth[key] = max((depth[parent] + 1 for parent in parents[key]), default=0)
    columns: list[list[Hashable]] = [[] for _ in range(max(depth.values(), default=0) + 1)]
    for node in nodes:
        columns[depth[node.key]].append(node.key)

    routes: dict[Edge, list[Hashable]] = {}
    before, after = defaultdict(list), defaultdict(list)
    for edge in edges:
        lanes = [(edge, n) for n in range(depth[edge.source] + 1, depth[edge.target])]
        for lane in lanes:
            columns[lane[1]].append(lane)
        routes[edge] = [edge.source, *lanes, edge.target]
        for source, target in pairwise(routes[edge]):
            before[target].append(source)
            after[source].append(target)

    # Sorting each column by where its neighbours stand removes most crossings.
    for sweep, neighbours in ((columns, before), (columns[::-1], after), (columns, before)):
        for settled, column in pairwise(sweep):
            _sort_towards(settled, column, neighbours)
    return columns, routes


def _sort_towards(
    settled: list[Hashable], column: list[Hashable], neighbours: dict[Hashable, list[Hashable]]
) -> None:
    column.sort(key=lambda key: fmean([settled.index(other) for other in neighbours[key]] or [0]))


def _place(
    columns: list[list[Hashable]], boxes: dict[Hashable, Box], edges: Sequence[Edge]
) -> tuple[dict[Hashable, _Slot], float, float]:
    """Every slot, and the width and height of the picture. Columns are centred on one line."""
    # Where there is room, a lane is as high as a box, so that branches run straight.
    max_boxes = max(sum(key in boxes for key in keys) for keys in columns)
    heights = [
        [_BOX_HEIGHT if key in boxes or len(keys) <= max_boxes else _LANE_HEIGHT for key in keys]
        for keys in columns
    ]
    totals = [sum(each) + _ROW_SPACE * (len(each) - 1) for each in heights]
    slots, left, right = {}, _MARGIN, _MARGIN
    for keys, each, total in zip(columns, heights, totals, strict=True):
        right = left + max((_box_width(boxes[key]) for key in keys if key in boxes), default=0)
        top = _MARGIN + (max(totals) - total) / 2
        for key, height in zip(keys, each, strict=True):
            slots[key] = _Slot(left, right, top + height / 2)
            top += height + _ROW_SPACE
        labels = [_label_room(edge.label) for edge in edges if edge.source in keys]
        # Edges that climb far need room, or they would run together.
        left = right + _COLUMN_SPACE + max(totals) // 12 + max(labels, default=0)
    return slots, right + _MARGIN, max(totals) + 2 * _MARGIN


def _arrow(route: list[_Slot], label: str) -> str:
    """The label sits on a straight start, where the edges into one node are still apart."""
    _, x, y = route[0]
    room = _label_room(label)
    text = _text(label, x + room / 2 + 2, y - 5, _DETAIL_SIZE, _INK)
    path, x = f"M{x:g},{y:g}h{room}", x + room
    for slot in route[1:]:
        stop = slot.left - _ARROW
        bend = (x + stop) / 2
        path += f"C{bend:g},{y:g} {bend:g},{slot.middle:g} {stop:g},{slot.middle:g}"
        _, x, y = slot
        path += "" if slot is route[-1] else f"H{x:g}"
    return (
        f'<path d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.3"/>'
        f'<path d="M{route[-1].left:g},{y:g}l-{_ARROW},-4v8z" fill="{_LINE}"/>{text}'
    )


def _label_room(label: str) -> int:
    return _text_width(label, _DETAIL_SIZE) + 12 if label else 0


def _box(node: Box, slot: _Slot) -> str:
    fill, outline = _COLOURS[node.style]
    centre = (slot.left + slot.right) / 2
    baseline = slot.middle + (-3 if node.detail else 4.5)
    return (
        f"<g><title>{_escaped(node.label)}</title>"
        f'<rect x="{slot.left:g}" y="{slot.middle - _BOX_HEIGHT / 2:g}" rx="7" '
        f'width="{slot.right - slot.left:g}" height="{_BOX_HEIGHT}" '
        f'fill="{fill}" stroke="{outline}"/>'
        + _text(node.label, centre, baseline, _NAME_SIZE, _INK, weight="bold")
        + _text(node.detail, centre, slot.middle + 13, _DETAIL_SIZE, _PALE_INK)
        + "</g>"
    )


def _text(text: str, x: float, y: float, size: int, colour: str, weight: str = "normal") -> str:
    style = f'font-size="{size}" font-weight="{weight}" fill="{colour}"'
    return f'<text x="{x:g}" y="{y:g}" {style}>{_escaped(_short(text))}</text>' if text else ""


def _box_width(node: Box) -> int:
    # Bold letters are wider.
    return 24 + max(_text_width(node.label, _NAME_SIZE + 2), _text_width(node.detail, _DETAIL_SIZE))


def _text_width(text: str, size: int) -> int:
    """A generous guess, since the viewer chooses the font."""
    wide = [unicodedata.east_asian_width(c) in "WF" or c in "MWmw" for c in _short(text)]
    return round(size * sum(1.0 if is_wide else 0.58 for is_wide in wide))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _escaped(text: str) -> str:
    # XML has no way to write most control characters.
    return html.escape("".join(c if c.isprintable() else " " for c in text))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
