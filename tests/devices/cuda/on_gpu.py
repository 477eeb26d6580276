"""The checks that need a GPU. They run from a built checkout, or from the folder of pack.py.

on_gpu.py test     the runtime's tests, conformance and the samplers, on cuda and pjrt:cuda
on_gpu.py bench    versus.py and chains.py, against JAX on the same GPU

With --stand-in it rehearses a small part of that, on the stand-in driver and JAX's CPU.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
SKIPPED = 77
SUITES = ["buffer", "client", "custom_call", "dynamic", "executable", "memory", "serialize"]
SUITES += ["stream", "threads"]
PROGRAMS = [f"runtime_{suite}_test" for suite in SUITES] + [
    "devices_cuda_device_test",
    "devices_cuda_blas_test",
]
KERNELS = ["nuts", "hmc", "mala", "slice", "walk"]
MEAN, SD = np.array([1.0, -2.0]), np.array([0.5, 2.0])
MODEL = f"""
func.func @main(%x: tensor<2xf64>) -> tensor<f64> {{
  %mean = stablehlo.constant dense<{MEAN.tolist()}> : tensor<2xf64>
  %weight = stablehlo.constant dense<{(-0.5 / SD**2).tolist()}> : tensor<2xf64>
  %d = stablehlo.subtract %x, %mean : tensor<2xf64>
  %s = stablehlo.multiply %d, %d : tensor<2xf64>
  %r = stablehlo.dot_general %s, %weight, contracting_dims = [0] x [0]
      : (tensor<2xf64>, tensor<2xf64>) -> tensor<f64>
  return %r : tensor<f64>
}}
"""


def set_environment(build, stand_in):
    """Returns the command. The libraries are those of a packed folder, and pip's cuBLAS."""
    hilo = build / ("tests/hilo_on_grid" if stand_in else "hilo")
    folders = [build / "tests/stand-in"] * stand_in + [ROOT.parent / "hilo-libraries"]
    folders += [
        path.parent
        for path in Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcublas.so.*")
    ]
    folders += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    os.environ.update(
        LD_LIBRARY_PATH=":".join(map(str, folders)),
        HILO=str(hilo),
        HILO_CACHE="off",
        HILO_TEST_GPU="1",
        VIRTUAL_ENV=sys.prefix,
    )
    return hilo


def run(*command, **variables):
    """Whether it passed, or None if it was skipped."""
    print("==", *command, *variables.values(), flush=True)
    code = subprocess.run(command, env=os.environ | variables).returncode
    return None if code == SKIPPED else code == 0


def conforms(device, stride):
    return run(sys.executable, ROOT / "tests/conformance/testdata.py", device, str(stride))


def samples_well(hilo, devices, kernel, chains, warmup, draws):
    """The bounds are five standard errors of 1,000 independent draws."""
    with tempfile.TemporaryDirectory() as folder:
        model, output = Path(folder, "normal.mlir"), Path(folder, "draws.npz")
        model.write_text(MODEL)
        options = f"--kernel {kernel} --chains {chains} --warmup {warmup} --draws {draws}".split()
        options += [word for device in devices for word in ("--device", device)]
        if not run(hilo, "sample", model, *options, "-o", output):
            return False
        with np.load(output) as archive:
            (x,) = (array for array in archive.values() if array.shape == (chains, draws, 2))
    z = (x.reshape(-1, 2) - MEAN) / SD
    are_distinct = len(np.unique(x[:, -1, 0])) == chains
    return are_distinct and abs(z.mean(0)).max() < 0.16 and abs(z.std(0) - 1).max() < 0.11


def test(hilo, build, stand_in):
    listed = subprocess.check_output([hilo, "devices"], text=True).split()
    devices = ["cuda"] + ["pjrt:cuda"] * ("pjrt:cuda:0" in listed and not stand_in)
    if len(devices) == 1:
        print("Skipped: pjrt:cuda, which needs a real GPU and `pip install 'jax[cuda13]'`.")
    for device in devices:
        for name in PROGRAMS if device == "cuda" else PROGRAMS[:-1]:
            yield f"{name} on {device}", run(build / "tests" / name, HILO_TEST_DEVICE=device)
        yield f"conformance on {device}", conforms(device, 97 if stand_in else 1)
        for kernel in KERNELS:
            size = (16, 300, 1000) if device == "cuda" and not stand_in else (8, 300, 2000)
            if not stand_in:
                yield f"{kernel} on {device}", samples_well(hilo, [device], kernel, *size)
            if device == "cuda":
                yield (
                    f"4,096 chains of {kernel}",
                    samples_well(hilo, [device], kernel, 4096, 150, 4),
                )


def bench(hilo, build, stand_in):
    # XLA must multiply in full precision, as Hilo does, and leave it some memory.
    os.environ.update(
        JAX_PLATFORMS="cpu" if stand_in else "cuda,cpu",
        JAX_DEFAULT_MATMUL_PRECISION="highest",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        STOCK_XLA="1",
    )
    rehearsals = {
        "versus": "--only oscillator_rk4",
        "chains": "--only eight_schools --chains 2048 --warmup 150 --draws 20",
    }
    for name, few in rehearsals.items():
        options = ["--hilo", hilo, "--device", "cuda", *(few.split() if stand_in else [])]
        yield name, run(sys.executable, ROOT / f"bench/{name}.py", *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["test", "bench"])
    parser.add_argument("--stand-in", action="store_true")
    args, build = parser.parse_args(), ROOT / "build"
    hilo = set_environment(build, args.stand_in)
    if not run(hilo, "devices", "--device", "cuda"):
        return 1
    outcomes = dict((test if args.what == "test" else bench)(hilo, build, args.stand_in))
    for name, has_passed in outcomes.items():
        print({True: "passed", False: "FAILED", None: "skipped"}[has_passed], name)
    return False in outcomes.values()


if __name__ == "__main__":
    sys.exit(main())
