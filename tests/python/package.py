"""Puts the checkout's Python package on the path. Import this before hilo and jax."""

import ctypes
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HILO = Path(os.environ["HILO"])

if HILO.resolve().parent != ROOT / "build":
    print("skipped: the package loads build/, since Python cannot load a sanitized library")
    sys.exit(77)
sys.path.insert(0, str(ROOT / "python"))
os.environ["PYTHONPATH"] = str(ROOT / "python")

BACKEND = "hilo"  # of the tests that are written for either of Hilo's back ends


def use_cuda():
    """Makes that `hilo_cuda`, on the mock driver unless HILO_TEST_GPU asks for the real one."""
    global BACKEND
    BACKEND = "hilo_cuda"
    if not os.environ.get("HILO_TEST_GPU"):
        from hilo import _library

        for path in (ROOT / "build/tests/stand-in").glob("lib*.so.*"):
            ctypes.CDLL(path)
        _library.path_of = (ROOT / "build/tests/on-grid").joinpath
