"""Packs all that on_gpu.py needs into build/hilo-gpu.tar.xz, for a machine that has Python, JAX,
NumPyro, libstdc++ and a glibc as new as this one's, but no compiler, no LLVM and no network.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from on_gpu import PROGRAMS, ROOT

LIMIT = 64 << 20
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
TOOLS = [*PROGRAMS, "hilo_on_grid", "libcustom_call_library.so"]
STAND_INS = ["stand-in/libcuda.so.1", "stand-in/libcublas.so.13", "stand-in/libcusolver.so.12"]
BINARIES = ["build/hilo", *(f"build/tests/{name}" for name in TOOLS + STAND_INS)]
BINARIES += ["build/libhilo.so", "build/libhilo_pjrt.so"]
SOURCES = ["bench/*.py", "python/**/*.py", "tests/conformance/*.*", "tests/devices/cuda/*.py"]
SOURCES += ["tests/python/*.*", "tests/support/*.py", "tests/cli/harness.py"]
SOURCES += ["tests/compile/gpu/large_ops.py"]
DATA = ["conformance/testdata", "conformance/interpret", "conformance/math", "posteriors"]


def libraries():
    """LLVM, and all that it and the programs link to, by name."""
    installed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    llvm = re.search(r"(libLLVM\.so\.19\.1) .* => (\S+)", installed)
    if not llvm:
        sys.exit("LLVM 19 is not installed")
    linked = subprocess.check_output(["ldd", llvm[2], *BINARIES[:2]], cwd=ROOT, text=True)
    found = [llvm.groups(), *re.findall(r"(\S+) => (/\S+)", linked)]
    return {name: path for name, path in found if not SYSTEM.match(name)}


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, target)


def copy_project(folder):
    for name in BINARIES:
        subprocess.run(["strip", copy(ROOT / name, folder / name)], check=True)
    for path in (path for pattern in SOURCES for path in ROOT.glob(pattern)):
        copy(path, folder / path.relative_to(ROOT))


def main():
    archive = ROOT / "build/hilo-gpu.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, "hilo-gpu")
        copy_project(top / "hilo")
        for name in DATA:
            copy(ROOT.parent / "shared" / name, top / "shared" / name)
        for name, path in libraries().items():
            copy(path, top / "hilo-libraries" / name)
        subprocess.run(
            ["tar", "-I", "xz -6 -T0", "-cf", archive, top.name], cwd=scratch, check=True
        )
    size = archive.stat().st_size
    print(f"{archive} has {size / 2**20:.1f} MiB. Unpack it, and then:")
    print("  python3 hilo-gpu/hilo/tests/devices/cuda/on_gpu.py test    # or bench")
    return "That is more than 64 MiB." if size > LIMIT else 0


if __name__ == "__main__":
    sys.exit(main())
