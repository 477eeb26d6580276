"""Runs `hilo check` on StableHLO's public test programs. The failures must be the known ones.

testdata.py DEVICE STRIDE [FIRST]    runs every STRIDEth program, with the command that HILO names
"""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
PROGRAMS = HERE.parents[2] / "shared/conformance"
SKIPPED = 77
XLA_CHATTER = re.compile(r"^(WARNING: All log messages|I\d{4}) .*\n", re.MULTILINE)


def known_failures(device):
    lines = (HERE / "known_failures.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    is_own = not device.startswith("pjrt:")
    return {name for name, *devices in rows if device in devices or (is_own and not devices)}


def count_cases(path):
    sections = re.split(rb"(?m)^ *// -----\s*$", path.read_bytes())
    return sum(b"func.func" in section for section in sections)


def main(device, stride, first=0):
    if not PROGRAMS.is_dir():
        print(
            "Skipped: the test programs of openxla/stablehlo, as ../shared/conformance is absent."
        )
        return SKIPPED
    opened = subprocess.run(
        [os.environ["HILO"], "devices", "--device", device], capture_output=True
    )
    if b"there is no plugin" in opened.stderr:
        print("Skipped:", opened.stderr.decode())
        return SKIPPED
    folders = ["testdata"] if device.startswith("pjrt:") else ["testdata", "interpret", "math"]
    paths = [path for folder in folders for path in sorted(PROGRAMS.glob(f"{folder}/*.mlir"))]
    paths = paths[int(first) :: int(stride)]
    if device in ("cpu", "reference"):
        paths += sorted(PROGRAMS.glob("replicas/*.mlir"))
    names = [str(path.relative_to(PROGRAMS)) for path in paths]
    if platform.machine() == "x86_64":  # which sums miss a tolerance depends on the vectors' width
        os.environ.setdefault("HILO_CPU", "x86-64-v3")
        os.environ.setdefault("XLA_FLAGS", "--xla_cpu_max_isa=AVX2")
    command = [os.environ["HILO"], "check", "--device", device, *names]
    done = subprocess.run(command, cwd=PROGRAMS, capture_output=True, text=True, errors="replace")
    failures = dict(re.findall(r"^FAIL (\S+?)(?::1)?\n((?:  .*\n)*)", done.stdout, re.MULTILINE))
    known = {name for name in known_failures(device) if name.partition(":")[0] in names}
    known |= known_failures(f"{device}?") & failures.keys()

    problems = [f"{name} fails:\n{failures[name]}" for name in sorted(failures.keys() - known)]
    problems += [f"{name} is listed, but did not fail" for name in sorted(known - failures.keys())]
    cases = sum(count_cases(PROGRAMS / name) for name in names)
    summary = f"{cases - len(failures)} passed, {len(failures)} failed\n"
    complaints = XLA_CHATTER.sub("", done.stderr)
    if complaints or done.returncode != bool(failures) or not done.stdout.endswith(summary):
        problems.append(f"hilo did not finish cleanly (status {done.returncode}):\n{done.stderr}")
    print("\n".join(problems) or summary)
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
