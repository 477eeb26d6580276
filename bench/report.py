#!/usr/bin/env python3
"""Makes the tables and the plot of docs/performance.md.

    report.py --hilo build/hilo [--programs FILE] [--iree] [--plot FILE.svg]

Runs versus.py, and then the same programs on XLA as it ships, on one thread of hilo, and on IREE.
Each ratio is the other's time over hilo's. Exits 1 if hilo gets a result wrong.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SHIPPED = dict(os.environ)  # versus.py tunes XLA through the environment
from matplotlib import rc_context  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.ticker import FormatStrFormatter, NullFormatter  # noqa: E402
from versus import CAP, ROUNDS, hilo, input_files  # noqa: E402

HERE = Path(__file__).parent
IREE_SECONDS = 20
Row = dict[str, Any]
COLUMNS = {
    "better": "Better XLA",
    "run": "Tuned XLA",
    "stock": "XLA as shipped",
    "iree": "IREE",
    "threads": "Hilo on one thread",
    "compile": "XLA's compile time",
}


def versus(folder: Path, *options: str | Path, **settings: str) -> dict[str, Row]:
    command = [sys.executable, HERE / "versus.py", "--json", folder / "rows.json", *options]
    if subprocess.run(command, stdout=sys.stderr, env=SHIPPED | settings).returncode:
        sys.exit(1)
    rows: dict[str, Row] = json.loads((folder / "rows.json").read_text())
    return rows


def hilo_seconds(binary: str, folder: Path, name: str, threads: int) -> float:
    words: list[str | Path] = [
        folder / f"{name}.mlir",
        *input_files(folder, name),
        "--threads",
        str(threads),
    ]
    return float(json.loads(hilo(binary, "bench", "--json", *words))["run_s"])


def iree_seconds(folder: Path, name: str) -> float | str:
    command: list[str | Path] = [sys.executable, HERE / "on_iree.py", folder, name]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=IREE_SECONDS)
    except subprocess.TimeoutExpired:
        return f"over {IREE_SECONDS} s"
    if done.returncode:
        return "wrong" if "differs from XLA's" in done.stderr else "fails"
    return float(json.loads(done.stdout)["run_s"])


def measure(args: argparse.Namespace, folder: Path) -> dict[str, Row]:
    rows = versus(folder, "--programs", args.programs, "--hilo", args.hilo, "--keep", folder)
    stock = versus(folder, "--programs", args.programs, STOCK_XLA="1")
    for name, row in rows.items():
        row["run_s"] = row["xla_run_s"] / row["run"]
        row["stock"] = stock[name]["xla_run_s"] / row["run_s"]
        row["better"] = min(row["run"], row["stock"])
        if row["kind"] != "loop":
            times = [hilo_seconds(args.hilo, folder, name, 1) for _ in range(ROUNDS)]
            row["threads"] = min(times) / row["run_s"]
        if args.iree:
            seconds = iree_seconds(folder, name)
            row["iree"] = seconds if isinstance(seconds, str) else seconds / row["run_s"]
    return rows


def ratios(rows: list[Row], key: str) -> list[float]:
    found = [row[key] for row in rows if isinstance(row.get(key), float)]
    return found if key == "compile" else [min(ratio, CAP) for ratio in found]


def cell(value: float | str | None) -> str:
    if isinstance(value, float):
        return f"{value:.{2 if value < 10 else 0}f}"
    return value or ""


def print_table(rows: dict[str, Row]) -> None:
    keys = [key for key in COLUMNS if any(key in row for row in rows.values())]
    print(f"| Program | Hilo runs in, ms | {' | '.join(COLUMNS[key] for key in keys)} |")
    print("|---|" + "--:|" * (1 + len(keys)))
    for kind in dict.fromkeys(row["kind"] for row in rows.values()):
        chosen = {name: row for name, row in rows.items() if row["kind"] == kind}
        for name, row in chosen.items():
            cells = " | ".join(cell(row.get(key)) for key in keys)
            print(f"| `{name}` | {row['run_s'] * 1e3:.3g} | {cells} |")
        columns = [ratios(list(chosen.values()), key) for key in keys]
        means = [f"**{statistics.geometric_mean(x):.2f}**" if x else "" for x in columns]
        print(f"| **{kind}: geometric mean** | | {' | '.join(means)} |")
    overall = statistics.geometric_mean(row["compile"] for row in rows.values())
    print(f"\nOver all {len(rows)}, the speed-up in compile time is {overall:.1f}.")


def plot(rows: dict[str, Row], path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for key, marker in [("iree", "^"), ("stock", "x"), ("run", "o")]:
        points = [(row.get(key), y) for y, row in enumerate(rows.values())]
        timed = [point for point in points if isinstance(point[0], float)]
        if timed:
            axes.scatter(*zip(*timed, strict=True), marker=marker, label=COLUMNS[key], zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g×"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(range(len(rows)), [f"{name} ({row['kind']})" for name, row in rows.items()])
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.set_xlabel("The peer's run time over Hilo's: right of the line, Hilo is faster")
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hilo"}):  # small, and repeatable
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hilo", required=True)
    parser.add_argument("--programs", default=HERE / "programs.py")
    parser.add_argument("--iree", action="store_true")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(args, Path(folder))
    print_table(rows)
    if args.plot:
        plot(rows, args.plot)


if __name__ == "__main__":
    main()
