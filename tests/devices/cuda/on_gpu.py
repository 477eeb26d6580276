"""The checks that need a GPU. They run from a built checkout, or from the folder of pack.py.

on_gpu.py test [WORD...]     the runtime, conformance, samplers, linear algebra, large ops and JAX
on_gpu.py bench [WORD...]    the benchmarks, against JAX on the same GPU

With words, it runs only the checks whose names hold one of them.
With --stand-in it rehearses a small part of that, on the stand-in driver and JAX's CPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
SKIPPED = 77
SUITES = ["buffer", "client", "custom_call", "dynamic", "executable", "memory", "serialize"]
SUITES += ["donation", "stream", "threads"]
RUNTIME_PROGRAMS = [f"runtime_{suite}_test" for suite in SUITES]
PROGRAMS = [*RUNTIME_PROGRAMS, "devices_cuda_device_test", "devices_cuda_blas_test"]
PARTS = 4  # of a long check, which run side by side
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
    """Returns the command."""
    hilo = build / ("tests/hilo_on_grid" if stand_in else "hilo")
    folders = [build / "tests/stand-in"] * stand_in + [ROOT.parent / "hilo-libraries"]
    folders += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    os.environ.update(
        LD_LIBRARY_PATH=":".join(map(str, folders)),
        HILO=str(hilo),
        HILO_CACHE="off",
        HILO_TEST_GPU="1",
        PYTHONPATH=f"{ROOT}/python:{ROOT}/tests",
        VIRTUAL_ENV=sys.prefix,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    return hilo


def run(*command, is_quiet=True, **variables):
    """Whether it passed, or None if it was skipped. If it is quiet, only a failure prints."""
    output = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT) if is_quiet else {}
    done = subprocess.run(command, env=os.environ | variables, errors="replace", **output)
    if done.returncode and is_quiet:
        print("==", *command, *variables.values(), f"\n{done.stdout}", flush=True)
    return None if done.returncode == SKIPPED else done.returncode == 0


def script(path, *words, **options):
    return partial(run, sys.executable, ROOT / path, *map(str, words), **options)


def in_parts(name, path, *words):
    for part in range(PARTS):
        yield f"{name}, part {part + 1}", script(path, *words, PARTS, part)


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
    return bool(are_distinct and abs(z.mean(0)).max() < 0.16 and abs(z.std(0) - 1).max() < 0.11)


def checks_of_device(hilo, build, device, stand_in):
    if stand_in:
        yield "conformance", script("tests/conformance/testdata.py", device, 97)
    else:
        yield from in_parts("conformance", "tests/conformance/testdata.py", device)
    for name in PROGRAMS if device == "cuda" else RUNTIME_PROGRAMS:
        yield name, partial(run, build / "tests" / name, HILO_TEST_DEVICE=device)
    for kernel in KERNELS:
        sample = partial(samples_well, hilo, [device], kernel)
        if not stand_in:
            yield (
                kernel,
                partial(sample, *((16, 300, 1000) if device == "cuda" else (8, 300, 2000))),
            )
        if device == "cuda":
            chains = 256 if stand_in else 4096
            yield f"{chains} chains of {kernel}", partial(sample, chains, 150, 16384 // chains)


def tests(hilo, build, stand_in):
    """Yields the name of each check, and a function that runs it."""
    devices = ["cuda"]
    if not stand_in:  # `make test` runs the first two on the stand-in
        yield "JAX on cuda", script("tests/python/cuda_test.py")
        yield "linear algebra on cuda", script("tests/devices/cuda/linalg_test.py")
        yield from in_parts("large ops on cuda", "tests/devices/cuda/large_ops_check.py")
        if (
            "pjrt:cuda:0"
            in subprocess.run([hilo, "devices"], capture_output=True, text=True).stdout
        ):
            devices.append("pjrt:cuda")
        else:
            print("Skipped: pjrt:cuda, which needs `pip install 'jax[cuda13]'`.")
    for device in devices:
        for name, check in checks_of_device(hilo, build, device, stand_in):
            yield f"{name} on {device}", check


def benchmarks(hilo, stand_in):
    # XLA must multiply in full precision, as Hilo does.
    os.environ.update(
        JAX_PLATFORMS="cpu" if stand_in else "cuda,cpu",
        JAX_DEFAULT_MATMUL_PRECISION="highest",
        STOCK_XLA="1",
    )

    def benchmark(name, *words):
        return script(
            f"bench/{name}.py", "--hilo", hilo, "--device", "cuda", *words, is_quiet=False
        )

    if stand_in:
        yield "versus", benchmark("versus", "--only", "oscillator_rk4")
        few = "--only eight_schools --chains 256 --warmup 150 --draws 20"
        yield "chains", benchmark("chains", *few.split())
        return
    yield "versus", benchmark("versus", "--rounds", 1)
    large = ROOT / "bench/gpu_programs.py"
    yield "large programs", benchmark("jax_backend", "--programs", large, "--rounds", 1)
    yield "chains", benchmark("chains")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["test", "bench"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--stand-in", action="store_true")
    args, build = parser.parse_args(), ROOT / "build"
    hilo = set_environment(build, args.stand_in)
    if not run(hilo, "devices", "--device", "cuda", is_quiet=False):
        return 1
    is_test = args.what == "test"
    checks = tests(hilo, build, args.stand_in) if is_test else benchmarks(hilo, args.stand_in)

    def report(name, check):
        has_passed = check()
        print({True: "passed", False: "FAILED", None: "skipped"}[has_passed], name, flush=True)
        return has_passed

    with ThreadPoolExecutor(max(1, os.cpu_count() * 3 // 4) if is_test else 1) as pool:
        outcomes = [
            pool.submit(report, name, check)
            for name, check in checks
            if any(word in name for word in args.words or [""])
        ]
    return not outcomes or any(outcome.result() is False for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
