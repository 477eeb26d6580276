"""Installs the last commit with pip, from a git URL and from a wheel, and uses each from elsewhere.

It builds Hilo and fetches packages, so `make test-pip` runs it and `make test` does not.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMIT = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
URL = f"git+file://{ROOT}@{COMMIT}"  # pip builds a named commit only once
PROGRAM = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = stablehlo.multiply %x, %x : tensor<f32>
  return %y : tensor<f32>
}"""
WITHOUT_JAX = "import hilo; print(hilo.load('square.mlir').grad().compile()(7))"
WITH_JAX = """import jax
y = jax.jit(jax.numpy.square)(jax.device_put(7, jax.devices('hilo')[0]))
print(jax.default_backend(), y, y.device)"""
WITH_ARVIZ = """import arviz, hilo
hilo.sample(lambda x: -x * x, position=0.0, progress=False).to_netcdf('draws.nc')
print(arviz.from_netcdf('draws.nc').posterior['position'].shape)"""


def check(folder):
    unset = "PYTHONPATH", "VIRTUAL_ENV", "JAX_PLATFORMS"
    environment = {name: value for name, value in os.environ.items() if name not in unset}

    def run(*words):
        print(*words, flush=True)
        return subprocess.check_output(words, cwd=folder, env=environment, text=True).strip()

    def expect(wanted, *words):
        if wanted not in (printed := run(*words)):
            sys.exit(f"wanted {wanted!r}, got {printed!r}")

    (folder / "square.mlir").write_text(PROGRAM)
    for name in "git", "wheel":
        run(sys.executable, "-m", "venv", name)
    run("git/bin/pip", "install", "--quiet", "--cache-dir=cache", URL)
    run("git/bin/pip", "wheel", "--quiet", "--cache-dir=cache", "--no-deps", URL)
    (wheel,) = folder.glob("hilo-*-py3-none-linux_*.whl")
    run("wheel/bin/pip", "install", "--quiet", f"{wheel}[sample]")
    for name in "git", "wheel":
        expect("49", f"{name}/bin/hilo", "run", "square.mlir", "7")
        expect("14.0", f"{name}/bin/python", "-c", WITHOUT_JAX)
    expect("cpu 49 hilo:0", "wheel/bin/python", "-c", WITH_JAX)
    expect("(4, 1000)", "wheel/bin/python", "-c", WITH_ARVIZ)
    print(f"Both work. The wheel has {wheel.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
