#!/usr/bin/python3
"""Draws docs/overhead.svg from the first table of docs/performance.md."""

from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"Afterwards": "#b9bec7", "Collecting": "#2e8b57", "Resident": "#e08a1e"}
WIDTH, ZERO, PIXELS_PER_POINT, BAR, GAP = 820, 290, 11, 13, 12


def read_table() -> Iterator[dict[str, str]]:
    text = (DOCS / "performance.md").read_text()
    table = text[text.index("| Workload") :].split("\n\n")[0]
    head, _, *rows = ([cell.strip() for cell in row.split("|")] for row in table.splitlines())
    return (dict(zip(head, row)) for row in rows if "±" in "".join(row))


def bar(cell: str, colour: str, top: int) -> str:
    value, error = (float(part.replace("−", "-")) for part in cell.strip("*").split("±"))
    low, end, high = (ZERO + max(value + by, 0) * PIXELS_PER_POINT for by in (-error, 0, error))
    return (
        f'<rect x="{ZERO}" y="{top}" width="{end - ZERO:.1f}" height="{BAR - 1}" fill="{colour}"/>'
        f'<path d="M{low:.1f} {top + BAR // 2}H{high:.1f}" stroke="#222"/>'
        f'<text x="{high + 5:.1f}" y="{top + BAR - 3}">{value:g}%</text>'
    )


def main() -> None:
    elements = ['<text x="8" y="19">Slower than bare on an H200, with 95% intervals</text>']
    for number, (mode, colour) in enumerate(COLOURS.items()):
        left = ZERO + 110 + 100 * number
        elements += [
            f'<rect x="{left}" y="9" width="12" height="12" fill="{colour}"/>',
            f'<text x="{left + 17}" y="19">{mode}</text>',
        ]
    top = 36
    for row in read_table():
        elements.append(f'<text x="8" y="{top + 2 * BAR - 3}">{row["Workload"]}</text>')
        for mode, colour in COLOURS.items():
            if row[mode]:
                elements.append(bar(row[mode], colour, top))
            top += BAR
        top += GAP
    (DOCS / "overhead.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
        f'viewBox="0 0 {WIDTH} {top}" font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(elements) + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
