"""NVIDIA's assembler must accept Hilo's PTX, for sm_90, and spill few registers.

ptx_test.py        a sample: the demo, three samplers, and some of StableHLO's test programs
ptx_test.py all    all of those, the benchmarks and their samplers, and the C tests' kernels
"""

import math
import os
import re
import shutil
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exports import CHAINS, ROOT, export_benchmarks, export_posteriors, output_of

HILO = Path(os.environ["HILO"])
TOOLS = HILO.parent / "tests"
PROGRAMS = ROOT.parent / "shared/conformance/testdata"
SKIPPED = 77
SPILL_LIMITS = {"eight_schools": 256, "garch": 256}  # bytes, of stores and of loads
FORBIDDEN = re.compile(r"\.extern \.func|\.approx|\.ftz|div\.full|\s(add|sub|mul)\.f(32|64)")
NORMAL = """
func.func @main(%x: tensor<20xf64>) -> tensor<f64> {
  %r = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0]
      : (tensor<20xf64>, tensor<20xf64>) -> tensor<f64>
  %n = stablehlo.negate %r : tensor<f64>
  return %n : tensor<f64>
}
"""


def find_ptxas():
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas")
    return shutil.which("ptxas") or next(wheels, None)


def assemble(path):
    """Takes PTX or a program, and returns the PTX and the bytes that its kernels spill."""
    ptx = path.read_text() if path.suffix == ".ptx" else output_of(HILO, "print", "--ptx", path)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"{path.stem}.ptx")
        source.write_text(ptx)
        command = [find_ptxas(), "-v", "--warning-as-error", "-arch=sm_90", source]
        report = output_of(*command, cwd=folder, with_errors=True)
    if found := FORBIDDEN.search(ptx):
        raise RuntimeError(f"{path} calls a library, or lets ptxas round loosely: {found[0]}")
    return ptx, max(map(int, re.findall(r"(\d+) bytes spill", report)), default=0)


def assemble_sampler(model):
    program = model.with_suffix(".batched.mlir")
    program.write_text(output_of(TOOLS / "print_batched_nuts", model, str(CHAINS)))
    ptx, spilled = assemble(program)
    if spilled >= SPILL_LIMITS.get(model.stem, math.inf):
        raise RuntimeError(f"the chains of {model.stem} spill {spilled} bytes of registers")
    if len(re.findall(r"\.entry", ptx)) != 1:
        raise RuntimeError(f"the chains of {model.stem} do not run in one kernel")


def main(everything):
    if not find_ptxas():
        print("Skipped: this needs ptxas, which `make developer` installs.")
        return SKIPPED
    if not PROGRAMS.is_dir():
        print(
            "Skipped: the test programs of openxla/stablehlo, as ../shared/conformance is absent."
        )
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder = Path(name)
        (folder / "normal.mlir").write_text(NORMAL)
        groups = {
            "demos": [ROOT / "examples/demo/pendulum.mlir"],
            "samplers": [folder / "normal.mlir", *export_posteriors(folder, SPILL_LIMITS)],
            "test programs": sorted(PROGRAMS.glob("*.mlir"))[:: 1 if everything else 131],
        }
        if everything:
            groups["benchmarks"] = list(export_benchmarks(folder))
            groups["samplers"] = list(export_posteriors(folder))
            for test in ("compile_gpu_host_test", "compile_gpu_steps_test", "random_gpu_test"):
                output_of(TOOLS / test, env={**os.environ, "GRID_KEEP_PTX": name})
            groups["modules of the C tests"] = sorted(folder.glob("*.ptx"))
        for kind, paths in reversed(groups.items()):
            list(pool.map(assemble_sampler if kind == "samplers" else assemble, paths))
            print(f"{len(paths)} {kind} assemble", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] == ["all"]))
