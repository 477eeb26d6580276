"""Inputs from files that the safetensors package wrote, and from damaged ones."""

import json
import struct
import unittest
from pathlib import Path

import numpy as np
from harness import CommandTest, type_of
from safetensors.numpy import save, save_file


def write(header, data=b"\0" * 8):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path("in.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


class SafetensorsTest(CommandTest):
    def test_every_type_binds_by_name(self):
        codes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
        arrays = {f"t{i}": np.arange(6).reshape(2, 3).astype(code) for i, code in enumerate(codes)}
        arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 2))}
        save_file({**arrays, "extra": np.ones(1)}, "in.safetensors", metadata={"format": "np"})
        names = [f"params['{name}']" for name in arrays]
        self.identity(*map(type_of, arrays.values()), arguments=names)
        self.assert_same(self.results("in.safetensors"), arrays.values())
        self.hilo("bench", "p.mlir", "in.safetensors")

    def test_nothing_binds_by_position(self):
        self.identity("2xf32")
        write({"x": entry()})
        self.refused("in.safetensors holds x", "in.safetensors")
        self.assert_same(self.results("in.safetensors", "--bind", "0=x"), [np.float32([0, 0])])

    def test_an_unknown_type_matters_only_if_it_is_needed(self):
        write({"x": entry(), "y": entry("F6_E2M3", offsets=(8, 10))}, b"\0" * 10)
        self.identity("2xf32", arguments=["x"])
        self.run_program("in.safetensors")
        self.refused("'y' has the element type F6_E2M3", "in.safetensors", "--bind", "x=y")

    def test_an_index_stands_for_its_shards(self):
        arrays = {"x": np.arange(20000, dtype="f4"), "y": np.float32([1, 2]), "z": np.int32([3])}
        Path("model").mkdir()
        save_file({"y": arrays["y"]}, "model/1.safetensors")
        save_file({"x": arrays["x"], "z": arrays["z"]}, "blob")
        Path("model/2.safetensors").symlink_to("../blob")
        index = Path("model/model.safetensors.index.json")
        index.symlink_to("../index")  # as in Hugging Face's cache
        places = {"x": "2.safetensors", "y": "1.safetensors", "z": "2.safetensors"}
        index.write_text(json.dumps({"metadata": {"total_size": 80012}, "weight_map": places}))
        self.identity(*map(type_of, arrays.values()), arguments=arrays)
        self.assert_same(self.results(index), arrays.values())

        Path("model/lfs").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
        for message, place in [
            ("'x' is not in its shard, 1.safetensors", "1.safetensors"),
            ("cannot read model/3.safetensors", "3.safetensors"),
            ("outside this file's folder", "../blob"),
            ("this shard is not a .safetensors file", index.name),
            ("git lfs pull", "lfs"),
            ("the shard of 'x' is not a file's name", 1),
        ]:
            index.write_text(json.dumps({"weight_map": places | {"x": place}}))
            self.refused(message, index)
        for message, text in ('has no "weight_map"', "[]"), ("not valid JSON", "{"):
            index.write_text(text)
            self.refused(message, index)

    def test_damage_is_named(self):
        self.identity("2xf32", arguments=["x"])
        for message, header in [
            ("not valid JSON", b'{"x": '),
            ("duplicate object key", b'{"x": 1, "x": 2}'),
            ("'x' lacks a valid dtype", {"x": 1}),
            ("'x' lacks a valid dtype", {"x": entry(offsets=(8, 0))}),
            ("shape of 'x' is not integers", {"x": entry(shape=[2.5])}),
            ("dimension 0 is negative", {"x": entry(shape=[-2])}),
            ("too large", {"x": entry(shape=[2**40, 2**40])}),
            ("rank 33", {"x": entry(shape=[1] * 33)}),
            ("needs 12 bytes, but it has 8", {"x": entry(shape=[3])}),
            ("overlaps", {"x": entry(), "y": entry()}),
            ("follows a gap", {"x": entry(offsets=(4, 8))}),
            ("describes 4 bytes of data, but 8 follow", {"x": entry(offsets=(0, 4))}),
        ]:
            write(header)
            self.refused(message, "in.safetensors")
        Path("in.safetensors").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
        self.refused("git lfs pull", "in.safetensors")
        whole = save({"x": np.float32([1, 2])})
        for length in range(0, len(whole), 5):
            Path("in.safetensors").write_bytes(whole[:length])
            self.refused("in.safetensors: ", "in.safetensors")


if __name__ == "__main__":
    unittest.main()
