#!/usr/bin/env python3
"""Follows the modelling tutorial, and prints the parts of its report that it discusses as one SVG.

    make && .venv/bin/python tools/report_picture.py > docs/tutorials/report.svg

The words, plots and colours are the report's own; only the layout is made here.
"""

import re
import runpy
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WIDTH, MARGIN = 1120, 20
STYLE = """svg{font-family:system-ui,sans-serif}
text.words,text.heading{font-size:15px;fill:#1f2933;text-anchor:start}
text.heading{font-size:17px;font-weight:700}"""


def report() -> str:
    follow = runpy.run_path(str(ROOT / "tests/docs/tutorials.py"))["follow"]
    with tempfile.TemporaryDirectory() as folder:
        follow(ROOT / "docs/tutorials/modelling.md", folder)
        return Path(folder, "report.html").read_text()


def words(y: int, content: str, kind: str = "words", x: int = MARGIN) -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{content}</text>'


def row(page: str, label: str, y: int) -> tuple[str, int]:
    """The plots whose labels match, side by side from `y` down; and where they end."""
    plots = re.findall(
        rf'<svg viewBox="0 0 (\d+) (\d+)" role="img" aria-label="{label}">(.*?)</svg>', page, re.S
    )
    assert plots, f"the report has no plot named {label}"
    scale = (WIDTH - 2 * MARGIN) / sum(int(width) for width, _, _ in plots)
    x, groups = float(MARGIN), []
    for width, _, content in plots:
        groups.append(f'<g transform="translate({x:.0f} {y}) scale({scale:.3f})">{content}</g>')
        x += scale * int(width)
    return "\n".join(groups), y + round(scale * int(plots[0][1]))


def picture(page: str) -> str:
    style = re.findall(r"<style>.*?(text\{.*)</style>", page, re.S)[0]
    warning = textwrap.wrap(re.findall(r'<p class="warning">(.*?)</p>', page)[0], 130)
    height = 16 + 22 * len(warning)
    box = f'x="{MARGIN}" y="{MARGIN}" height="{height}"'
    parts = [
        f'<rect {box} width="{WIDTH - 2 * MARGIN}" fill="#fef6e7"/>',
        f'<rect {box} width="4" fill="#d97706"/>',
        *(words(MARGIN + 24 + 22 * i, line, x=MARGIN + 16) for i, line in enumerate(warning)),
    ]
    y = MARGIN + height
    for heading, label in [
        ("Traces, densities and ranks: spread", r"\w+ of spread"),
        ("Pairs", r'[^"]*log spread[^"]*'),
    ]:
        parts.append(words(y + 34, heading, "heading"))
        plots, y = row(page, label, y + 44)
        parts.append(plots)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + MARGIN}">',
            f"<style>{style}{STYLE}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(picture(report()))
