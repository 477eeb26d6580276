"""Bundles: their files against the safetensors package, and runs by name."""

import json
import os
import re
import tempfile
import unittest
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from safetensors import deserialize
from safetensors.numpy import load_file, save_file
from support.building import DEVICES, DTYPES, Builder, bundle_of, hilo, made, to_array


def contents(bundle):
    names = takewhile(bool, (hilo.bundle_name(bundle, i) for i in count()))
    return {name.decode(): to_array(hilo.bundle_get(bundle, name)) for name in names}


def described(arrays):
    return {name: (x.dtype, x.shape, x.tobytes()) for name, x in arrays.items()}


class BundleTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = str(self.folder / "w.safetensors")

    def test_files_come_back_the_same(self):
        every = {f"a.{t}": np.arange(3).astype(t) for t in DTYPES[1:-1]}
        for arrays in ({}, every | {'é"\n': np.array(1.5), "empty": np.zeros((2, 0))}):
            hilo.bundle_save(bundle_of(arrays), self.path)
            self.assertEqual(described(load_file(self.path)), described(arrays))
            loaded = contents(made(hilo.bundle_load, self.path))
            self.assertEqual(described(loaded), described(arrays))
        np.savez(self.folder / "w.npz", x=[1, 2])
        self.assertEqual(
            list(contents(made(hilo.bundle_load, f"{self.folder}/w.npz"))["x"]), [1, 2]
        )

    def test_large_arrays_run_where_they_lie_in_the_file(self):
        x = np.random.default_rng(0).integers(-9, 9, (160, 160)).astype("f4")
        b = Builder()
        w = b.argument("w", np.float32, x.shape)
        module = made(b.builder_finish, [b.named("y", b.matmul(w, w))], 1)
        entry = {"dtype": "F32", "shape": x.shape, "data_offsets": [0, x.nbytes]}
        for offset in (128, 136, 131):
            header = json.dumps({"w": entry}).encode().ljust(offset - 8)
            path = self.folder / f"{offset}.safetensors"
            path.write_bytes(len(header).to_bytes(8, "little") + header + x.tobytes())
            weights = made(hilo.bundle_load, str(path))
            self.assertIn(str(path), Path("/proc/self/maps").read_text())
            hilo.bundle_save(weights, str(path))
            for device in DEVICES.values():
                data = bundle_of({})
                hilo.bundle_run(made(hilo.executable_compile, device, module, None), weights, data)
                np.testing.assert_array_equal(contents(data)["y"], x @ x)
            self.assertEqual(hilo.tensor_data(hilo.bundle_get(weights, "w")) % 64, 0)
            np.testing.assert_array_equal(contents(weights)["w"], x)
            np.testing.assert_array_equal(load_file(path)["w"], x)

    def test_an_array_that_is_taken_out_is_not_in_memory_twice(self):
        x = np.arange(2_500_000, dtype="f4")
        save_file({"x": x}, self.path)
        bundle = made(hilo.bundle_load, self.path)
        np.testing.assert_array_equal(contents(bundle)["x"], x)
        mapping = Path("/proc/self/smaps").read_text().partition(self.path)[2]
        self.assertEqual(re.search(r"Rss: *(\d+)", mapping)[1], "0")

    def test_four_bit_floats_are_saved_packed(self):
        header = json.dumps({"x": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]}}).encode()
        Path(self.path).write_bytes(len(header).to_bytes(8, "little") + header + b"\x21\xf7")
        hilo.bundle_save(made(hilo.bundle_load, self.path), self.path)
        self.assertEqual(
            deserialize(Path(self.path).read_bytes()),
            [("x", {"dtype": "F4", "shape": [4], "data": b"\x21\xf7"})],
        )

    def test_a_failed_save_leaves_the_old_file(self):
        hilo.bundle_save(bundle_of({"x": np.ones(1)}), self.path)
        for message, arrays in [
            ("cannot hold an array of complex<f64>", {"z": np.ones(1, "c16")}),
            ("named '__metadata__'", {"__metadata__": np.ones(1)}),
        ]:
            with self.assertRaisesRegex(ValueError, message):
                hilo.bundle_save(bundle_of(arrays), self.path)
        self.assertEqual(os.listdir(self.folder), ["w.safetensors"])
        self.assertEqual(list(load_file(self.path)), ["x"])

    def test_a_run_keeps_state_and_data_apart(self):
        b = Builder()
        total, x = (b.argument(name, np.int64, []) for name in ("total", "x"))
        results = [b.named("total", b.add(total, x)), b.named("before", total)]
        add = made(
            hilo.executable_compile, DEVICES["cpu"], made(b.builder_finish, results, 2), None
        )
        state, data = bundle_of({"total": np.array(1)}), bundle_of({"x": np.array(5)})
        for _ in range(2):
            hilo.bundle_run(add, state, data)
        self.assertEqual((contents(state), contents(data)), ({"total": 11}, {"x": 5, "before": 6}))
        with self.assertRaisesRegex(ValueError, 'no bundle holds "total", a tensor<i64>'):
            hilo.bundle_run(add, None, data)
        with self.assertRaisesRegex(ValueError, '"x" must be tensor<i64>, but .* tensor<f64>'):
            hilo.bundle_run(add, state, bundle_of({"x": np.array(5.0)}))


if __name__ == "__main__":
    unittest.main()
