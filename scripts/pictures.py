#!/usr/bin/python3
"""Draws the pictures of docs/streams.md from tests/data/streams: scripts/pictures.py [GPUTAP]"""

import json
import re
import string
import subprocess
import sys
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent

WIDTH, LEFT, RIGHT = 760, 110, 10
PLOT = WIDTH - LEFT - RIGHT
ROW, THIN_ROW, MOST_NAMED_ROWS = 16, 3, 8
CALLS, STREAM = 1, 2  # enum track_kind
DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
COLOURS = {
    "kernel": "#2e8b57",
    "copy": "#e08a1e",
    "launch": "#3b74c4",
    "synchronize": "#b9bec7",
}


class Picture(NamedTuple):
    milliseconds: float  # how much of each run it shows
    shows_host: bool = False
    position: float = 0.4  # where that starts, as a share of the run


PICTURES = {
    "hardware-queues": Picture(500, position=0),
    "default-stream": Picture(3),
    "over-synchronization": Picture(0.3, shows_host=True),
    "pageable-copy": Picture(3),
    "no-copy-overlap": Picture(3),
    "launch-bound": Picture(0.15),
    "saturated": Picture(4),
    "priority": Picture(8, shows_host=True, position=0.05),
}


class Slice(NamedTuple):
    row: tuple[int, int]  # the kind of track, and the thread's or stream's number
    start: int
    end: int
    category: str


def unpack(packed: str) -> list[int]:
    """Base64 VLQ, as collector/views/page/tracks.js describes it."""
    numbers, bits, shift = [], 0, 0
    for digit in map(DIGITS.index, packed):
        bits, shift = bits | (digit & 31) << shift, shift + 5
        if digit < 32:
            numbers.append(-(bits >> 1) if bits & 1 else bits >> 1)
            bits = shift = 0
    return numbers


def read_slices(gputap: str, recording: Path) -> list[Slice]:
    """The HTML report carries them as JSON, for its own timeline."""
    command = [gputap, "report", str(recording), "--format", "html"]
    page = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    data = json.loads(re.findall(r'<script id="slices"[^>]*>(.*?)</script>', page, re.S)[0])
    slices = []
    for track in data["tracks"]:
        row, numbers = (track["kind"], track["number"]), unpack(track["packed"])
        for start, length, look in zip(accumulate(numbers[::5]), numbers[1::5], numbers[2::5]):
            slices.append(Slice(row, start, start + length, data["looks"][look]["category"]))
    return slices


def visible(slices: list[Slice], picture: Picture) -> list[Slice]:
    """Those in the picture, timed from its left edge, which is the start of a kernel."""
    starts = sorted(each.start for each in slices if each.category == "kernel")
    left = next(
        at for at in starts if at >= starts[0] + picture.position * (starts[-1] - starts[0])
    )
    right = min(left + round(picture.milliseconds * 1e6), end_of_kernels(slices))
    kinds = (CALLS, STREAM) if picture.shows_host else (STREAM,)
    return [
        each._replace(start=max(each.start, left) - left, end=min(each.end, right) - left)
        for each in slices
        if each.row[0] in kinds and each.category in COLOURS
        if each.end > left and each.start < right
    ]


def end_of_kernels(slices: list[Slice]) -> int:
    return max(each.end for each in slices if each.category == "kernel")


def bars(slices: list[Slice], scale: float) -> list[tuple[float, float]]:
    """In pixels. Wide slices are set apart by a hairline, and narrow ones run together."""
    found: list[tuple[float, float]] = []
    for each in sorted(slices):
        start, end = each.start * scale, each.end * scale
        end = end - 0.6 if end - start > 3 else max(end, start + 0.7)
        if found and start - found[-1][1] < 0.3:
            start = found.pop()[0]
        found.append((start, end))
    return found


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{style}>{words}</text>'


def panel(title: str, slices: list[Slice], scale: float, top: int) -> tuple[list[str], int]:
    """One run's elements, and where they end."""
    rows = sorted({each.row for each in slices})
    is_named = len(rows) <= MOST_NAMED_ROWS
    pitch, height = (ROW, ROW - 3) if is_named else (THIN_ROW, THIN_ROW - 1)
    elements = [text(8, top + 12, title, ' font-weight="bold"')]
    top += 18
    groups = defaultdict(list)
    for each in slices:
        groups[each.row, each.category].append(each)
    for (row, category), group in sorted(groups.items(), reverse=True):
        y = top + rows.index(row) * pitch + height / 2
        steps = "".join(f"M{LEFT + a:.1f} {y:g}h{b - a:.1f}" for a, b in bars(group, scale))
        elements.append(f'<path stroke="{COLOURS[category]}" stroke-width="{height}" d="{steps}"/>')
    names = [f"stream {number}" if kind == STREAM else "host" for kind, number in rows]
    for index, name in enumerate(names if is_named else [f"{len(rows)} streams"]):
        elements.append(text(LEFT - 8, top + index * ROW + 11, name, ' text-anchor="end"'))
    return elements, top + len(rows) * pitch + 4


def footer(categories: set[str], picture: Picture, top: int) -> list[str]:
    elements = [
        f'<path fill="none" stroke="#555" d="M{LEFT} {top}v4h{PLOT}v-4"/>',
        text(LEFT + PLOT, top + 19, f"{picture.milliseconds:g} ms", ' text-anchor="end"'),
    ]
    for index, category in enumerate(each for each in COLOURS if each in categories):
        x = LEFT + 80 * index
        elements.append(f'<path fill="{COLOURS[category]}" d="M{x} {top + 10}h10v10h-10z"/>')
        elements.append(text(x + 14, top + 19, category))
    return elements


def draw(gputap: str, name: str, picture: Picture) -> str:
    elements: list[str] = []
    categories: set[str] = set()
    top = 4
    for variant in "slow", "fixed":
        recording = ROOT / f"tests/data/streams/{name}-{variant}.gputap"
        slices = visible(read_slices(gputap, recording), picture)
        categories |= {each.category for each in slices}
        drawn, top = panel(variant, slices, PLOT / (picture.milliseconds * 1e6), top)
        elements += drawn
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 28}" '
            f'viewBox="0 0 {WIDTH} {top + 28}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *elements,
            *footer(categories, picture, top),
            "</svg>\n",
        ]
    )


def main() -> None:
    gputap = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "build/gputap")
    for name, picture in PICTURES.items():
        (ROOT / f"docs/streams-{name}.svg").write_text(draw(gputap, name, picture))


if __name__ == "__main__":
    main()
