"""GPU code must use most of each sector that it touches, and spread large work over the GPU.

sectors_test.py                   a quick sample
sectors_test.py all               bench/programs.py, NUTS on each posterior, and large_ops.py
sectors_test.py GROUP [NAME...]   `posteriors`, `large_ops`, or a module of programs in bench/
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import exports
import large_ops

COUNT_SECTORS = Path(os.environ["HILO"]).parent / "tests/count_sectors"
MOST_RATIO = 2
LARGE = 65_536
SAMPLE = {
    "programs": ["hmc_logistic", "layer_norm_gradient", "nbody_forces", "residual_convolutions"],
    "posteriors": ["eight_schools", "garch"],
    "large_ops": [
        "complex_sum_long",
        "reduce_largest_magnitude_wide",
        "cumlogsumexp_long",
        "scatter_max_bfloat16",
        "scatter_add_complex64",
        "scatter_with_a_region",
        "cholesky_one",
        "solve_vector_one",
        "search_that_marks_a_copy",
    ],
}


def export(folder, group, names):
    if group == "posteriors":
        return exports.export_posteriors(folder, names)
    if group != "large_ops":
        return exports.export_benchmarks(folder, group, names)
    cases = ((name, *large_ops.CASES[name]) for name in names or large_ops.CASES)
    return (exports.export(folder, name, f, large_ops.inputs_of(x)) for name, f, x in cases)


def count_sectors(*arguments):
    """Returns the table's rows, and the ratio of all sectors to the ideal count."""
    heading, *lines, total = exports.output_of(COUNT_SECTORS, *arguments).splitlines()
    columns = heading.split()
    rows = [
        dict(zip(columns, line.split(maxsplit=len(columns) - 1), strict=False)) for line in lines
    ]
    return rows, float(total.split()[-1])


def is_large(group, row):
    """Small steps in a row share a kernel, and the table gives only the size of the first. In a
    benchmark they may be a long loop. In large_ops.py, only a large step can do so much work."""
    return int(row["size"]) > LARGE or (
        group == "large_ops" and int(row["in-block"]) >= large_ops.N
    )


def lack_of_spread(row):
    """Says how a kernel leaves large work to one block or one thread, if it does."""
    if float(row["share"]) > 0.5 and int(row["in-block"]) > LARGE:
        return f"one block accesses {row['in-block']} elements"
    if int(row["trips"]) > LARGE and "vmap" not in row["step"]:  # each element has its own loops
        return f"one thread takes {row['trips']} trips"
    return None


def check(group, path):
    """Returns the ratio, and a line for each failure."""
    inputs = path.with_suffix(".npz")
    arguments = [f"--chains={exports.CHAINS}", path] if group == "posteriors" else [path, inputs]
    try:
        rows, ratio = count_sectors(*arguments)
    except RuntimeError as error:
        return 0, [str(error).splitlines()[-1]]
    finally:
        inputs.unlink()
    failures = [
        (row, reason) for row in rows if is_large(group, row) and (reason := lack_of_spread(row))
    ]
    if ratio > MOST_RATIO and group != "large_ops":  # some of those have random addresses
        worst = max(rows, key=lambda row: int(row["sectors"]) - int(row["ideal"]))
        failures.append(
            (worst, f"{ratio} times the ideal sectors, and {worst['ratio']} times here")
        )
    return ratio, [f"{row['kernel']} ({row['step']}): {reason}" for row, reason in failures]


def check_group(group, names):
    """Returns whether all pass."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        paths = export(Path(folder), group, names)
        checks = {path.stem: pool.submit(check, group, path) for path in paths}
        results = {name: future.result() for name, future in checks.items()}
    if not results:
        return True
    for name, (_, failures) in results.items():
        for failure in failures:
            print(f"FAILED {name}: {failure}")
    passed = sum(not failures for _, failures in results.values())
    ratio, name = max((ratio, name) for name, (ratio, _) in results.items())
    print(
        f"{group}: {passed} of {len(results)} pass; the highest ratio is {ratio}, in {name}",
        flush=True,
    )
    return passed == len(results)


def main(words):
    groups = {words[0]: words[1:]} if words else dict(SAMPLE)
    if words == ["all"]:
        groups = dict.fromkeys(["programs", "posteriors", "large_ops"])
    return int(not all([check_group(group, names) for group, names in groups.items()]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
