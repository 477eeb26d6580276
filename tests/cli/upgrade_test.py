"""Checkpoints that another version of Hilo saved, or that are of a model exported again."""

import shutil
import signal
import struct
import subprocess
import time
import unittest
import zlib
from pathlib import Path

import numpy as np
from checkpoint_test import ENTRIES_AT, ENTRY
from harness import HILO, CommandTest
from support.shared import need_shared

MODEL_MARK, PROGRAM_MARK, HEADER_CHECK_AT = 0, 2, 112
OTHER_BUILD = "./other_hilo"
STATISTICS = ["lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__"]
STATISTICS += ["divergent__", "energy__"]


def normal_model(density, recorded="stablehlo.exponential %p", more=""):
    """Of a position `%p` whose difference from the data is `%d`."""
    text = f"""func.func @main(%p: V, %y: V loc("y"){more}) -> (S, V {{jax.result_info = "mu"}}) {{
      %d = stablehlo.subtract %p, %y : V
      {density}
      %mu = {recorded} : V
      return %l, %mu : S, V
    }}"""
    return text.replace("V", "tensor<2xf64>").replace("S", "tensor<f64>")


BY_PRODUCT = """%h = stablehlo.constant dense<-0.5> : S
    %s = stablehlo.dot_general %d, %d, contracting_dims = [0] x [0] : (V, V) -> S
    %l = stablehlo.multiply %s, %h : S"""
BY_SUM = """%q = stablehlo.multiply %d, %d : V
    %z = stablehlo.constant dense<0.0> : S
    %s = stablehlo.reduce(%q init: %z) applies stablehlo.add across dimensions = [0] : (V, S) -> S
    %l = stablehlo.divide %s, %k : S"""
POSITION = "stablehlo.convert %p"


def exported_again(recorded="stablehlo.exponential %p", divisor="-2.0"):
    """The same density by other ops, with its constant as an argument."""
    more = f', %k: S {{hilo.default = dense<{divisor}> : S}} loc("k")'
    return normal_model(BY_SUM, recorded, more)


def arrays(path):
    with np.load(path) as archive:
        return {key: archive[key] for key in ["mu", *STATISTICS]}


def entries(chains=4):
    with open("run", "rb") as file:
        return list(ENTRY.iter_unpack(file.read(ENTRIES_AT + chains * ENTRY.size)[ENTRIES_AT:]))


def saved_steps():
    return [entry[0] for entry in entries()] or [0]


def change_marks(*marks):
    """As a Hilo with another printer or sampler would have written the digests."""
    file = bytearray(Path("run").read_bytes())
    for mark in marks:
        file[16 + 8 * mark] ^= 1
    struct.pack_into("<Q", file, HEADER_CHECK_AT, zlib.crc32(file[:HEADER_CHECK_AT]))
    Path("run").write_bytes(file)


class UpgradeTest(CommandTest):
    words = []

    def setUp(self):
        super().setUp()
        Path("data.json").write_text('{"y": [3, -1]}')
        program = bytearray(Path(HILO).read_bytes())
        program[program.index(struct.pack("<2I4s", 20, 3, b"GNU")) + 12] ^= 1  # in its build ID
        Path(OTHER_BUILD).write_bytes(program)
        Path(OTHER_BUILD).chmod(0o755)

    def command(self, model, *words):
        Path("m.mlir").write_text(model)
        fixed = ["sample", "m.mlir", "data.json", "--json", "--checkpoint", "run"]
        return [*fixed, *map(str, [*self.words, *words])]

    def sample(self, model, *words):
        told = self.hilo(*self.command(model, *words), "-o", "out.npz").stderr
        return arrays("out.npz"), told

    def stop_at(self, steps, model, *words):
        """Interrupts a run of another build, once each of its chains has saved so many steps.

        One slow save can put off a chain's next until the run's end. Then the signal comes too
        late, so the run is made again.
        """
        Path("run").touch()
        before = Path("run").read_bytes()
        command = [OTHER_BUILD, *self.command(model, *words), "-o", "part.npz"]
        for _ in range(10):
            Path("run").write_bytes(before)
            job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            with job:
                while min(saved_steps()) < steps and job.poll() is None:
                    time.sleep(0.001)
                furthest = max(saved_steps())
                job.send_signal(signal.SIGINT)
                told = job.communicate()[1].decode()
            was_too_late = job.returncode == 0 and furthest == max(saved_steps())
            if not was_too_late:
                break
        self.assertEqual(job.returncode, 130, told)
        return told

    def refuses(self, message, model, *words):
        before = Path("run").read_bytes()
        self.assertIn(message, self.hilo(*self.command(model, *words), status=1).stderr)
        self.assertEqual(Path("run").read_bytes(), before)

    def assert_begins_with(self, draws, kept):
        self.assertGreater(kept["mu"].size, 0)
        for key, x in kept.items():
            self.assertEqual(draws[key][:, : x.shape[1]].tobytes(), x.tobytes(), key)

    def assert_posterior(self, positions):
        error = 5 / np.sqrt(positions[..., 0].size)
        np.testing.assert_allclose(positions.mean((0, 1)), [3, -1], atol=error)
        np.testing.assert_allclose(positions.std((0, 1)), [1, 1], atol=error)


class ChangedProgramTest(UpgradeTest):
    words = ["--draws", 500, "--thin", 1000]
    model = normal_model(BY_PRODUCT)

    def test_a_model_exported_again_keeps_its_draws_and_its_tuning(self):
        self.stop_at(5000, self.model)
        kept = arrays("part.npz")
        self.refuses("another model", exported_again(divisor="-2.0001"))
        self.refuses("records other values", exported_again("stablehlo.negate %p"))
        self.refuses("another kernel", exported_again(), "--kernel", "hmc", "--accept", 0.85)
        self.refuses("acceptance", exported_again(), "--accept", 0.9)
        draws, told = self.sample(exported_again())
        self.assertIn("4 with their step size and metric", told)
        self.assert_begins_with(draws, kept)
        self.assertEqual(np.ptp(draws["stepsize__"], axis=1).max(), 0)
        self.assert_posterior(np.log(draws["mu"]))

        # Now that this build has saved the file, no upgrade explains another text.
        self.refuses("another model", exported_again().replace("%p, %y", "%y, %p"))

    def test_a_prior_that_is_lost_in_the_density_s_rounding(self):
        def model(constant):
            density = BY_PRODUCT.replace("%l =", "%m =").replace("-0.5", constant)
            density += "\n%big = stablehlo.constant dense<-1.0e12> : S"
            return normal_model(density + "\n%l = stablehlo.add %m, %big : S")

        self.stop_at(2000, model("-0.5"))
        self.refuses("another model", model("-0.505"))
        Path("run").unlink()
        self.stop_at(2000, model("-0.5"), "--kernel", "walk")
        self.refuses("too coarse", model("-0.505"), "--kernel", "walk")

    def test_chains_whose_metric_is_of_an_unknown_kind_are_tuned_again(self):
        self.stop_at(5000, self.model)
        kept = arrays("part.npz")
        file = bytearray(Path("run").read_bytes())
        states = [at - 8 for at in range(len(file)) if file.startswith(b"position" + bytes(16), at)]
        for chain, (*head, check, draws_check, slot, _) in enumerate(entries()):
            for at in states:
                count = struct.unpack_from("<q", file, at)[0]
                sizes = struct.unpack_from("<" + "24xq" * count, file, at + 8)
                state = file[at : at + 8 + 32 * count + sum(sizes)]
                if zlib.crc32(state) == check:
                    file[at : at + len(state)] = state = state.replace(b"scales", b"SCALES")
                    entry = ENTRY.pack(*head, zlib.crc32(state), draws_check, slot, 0)[:-4]
                    struct.pack_into(
                        "<28sI", file, ENTRIES_AT + 32 * chain, entry, zlib.crc32(entry)
                    )
        Path("run").write_bytes(file)
        draws, told = self.sample(self.model)
        self.assertIn("4 with a new warm-up", told)
        self.assert_begins_with(draws, kept)
        self.assert_posterior(np.log(draws["mu"]))
        self.assert_begins_with(self.sample(self.model)[0], draws)

    def test_chains_in_warm_up_do_it_again(self):
        self.words = ["--warmup", 500000, "--thin", 5]
        self.stop_at(1, self.model)
        draws, told = self.sample(exported_again())
        self.assertIn("4 with a new warm-up", told)
        self.assert_posterior(np.log(draws["mu"]))


class FirstVersionTest(UpgradeTest):
    """On a file that is put together here, of a sampler's program that no Hilo has."""

    words = ["--chains", 2, "--warmup", 100, "--draws", 400, "--thin", 5]

    def test_one_chain_with_draws_and_one_in_warm_up(self):
        model = normal_model(BY_PRODUCT)
        kept = {key: x[:1, :30] for key, x in self.sample(model)[0].items()}
        header = bytearray(Path("run").read_bytes()[:ENTRIES_AT])
        header[8] = 1
        rows = np.column_stack([x[0] for x in kept.values()]).tobytes()
        center, scales, direction = np.array([[2.9, -1.2], [1.1, 0.9], [0.6, 0.8]])
        stretch = np.diag(scales) @ (np.eye(2) + 0.25 * np.outer(direction, direction))
        position = np.log(kept["mu"][0, -1])
        point = [*np.linalg.solve(stretch, position - center), *(([3, -1] - position) @ stretch)]
        state = struct.pack("<3q9d", 500, 0, 0, 0, 0, kept["lp__"][0, -1], -0.5, 0.85, *point)
        state += struct.pack("<q9d", 1, np.inf, *center, *scales, 1.25, *direction, 0)
        warming = state + struct.pack("<5qd", 12, 9, 0, 0, 0, 0)
        slot_size = len(warming) + 8 * 3 + 25 * 8 * 5  # one more direction, and a ring of 25 draws
        file, body = header, b""
        for steps, slot, draws in ((250, state, rows), (10, warming, b"")):
            entry = struct.pack("<qQII", steps, 1, zlib.crc32(slot), zlib.crc32(draws))
            file += entry + struct.pack("<Q", zlib.crc32(entry))
            body += bytes(slot_size) + slot.ljust(slot_size, b"\0") + draws.ljust(400 * 72, b"\0")
        Path("run").write_bytes(file + body)
        change_marks(MODEL_MARK, PROGRAM_MARK)

        self.refuses("another model", normal_model(BY_PRODUCT.replace("0.5", "0.6")))
        self.refuses("records other values", normal_model(BY_PRODUCT, POSITION))
        self.refuses("kernel", model, "--kernel", "hmc", "--accept", 0.85)
        draws, told = self.sample(model)
        self.assertIn("1 with their step size and metric, and 1 with a new warm-up", told)
        self.assert_begins_with({key: x[:1] for key, x in draws.items()}, kept)
        np.testing.assert_allclose(draws["stepsize__"][0, 30:], np.exp(-0.5))
        self.assert_posterior(np.log(draws["mu"]))
        self.assert_begins_with(self.sample(model)[0], draws)


class ReleasedTest(UpgradeTest):
    def setUp(self):
        super().setUp()
        self.released = need_shared("released")
        self.model = (self.released / "model.mlir").read_text()

    def test_the_finished_one_gives_its_draws_and_is_left_alone(self):
        self.words = ["--seed", 1, "--draws", 200]
        for marks in ([], [PROGRAM_MARK], [MODEL_MARK, PROGRAM_MARK]):
            shutil.copyfile(self.released / "finished.checkpoint", "run")
            change_marks(*marks)
            before = Path("run").read_bytes()
            for model in (self.model, exported_again(POSITION)):
                draws, told = self.sample(model)
                self.assert_begins_with(draws, arrays(self.released / "draws.npz"))
                self.assertEqual((told, Path("run").read_bytes()), ("", before))
        for kernel in ("hmc", "mala", "slice", "walk"):
            self.refuses("kernel", self.model, "--kernel", kernel)

    def test_the_unfinished_one_goes_on(self):
        self.words = ["--seed", 1, "--draws", 400, "--thin", 20000]
        kept = arrays(self.released / "unfinished.npz")
        for marks, model in (([], self.model), ([MODEL_MARK], exported_again(POSITION))):
            shutil.copyfile(self.released / "unfinished.checkpoint", "run")
            change_marks(*marks)
            self.refuses("another model", exported_again(POSITION, "-2.1"))
            self.refuses("records other values", exported_again("stablehlo.convert %d"))
            self.refuses("another seed", model, "--seed", 2)
            self.stop_at(1100000, model)
            draws = arrays("part.npz")
            Path("part.npz").unlink()
            self.assertGreater(draws["mu"].shape[1], kept["mu"].shape[1])
            self.assert_begins_with(draws, kept)
            self.assert_posterior(draws["mu"])
        Path("data.json").write_text('{"y": [3, -1.0000001]}')
        self.refuses("other data", model)


if __name__ == "__main__":
    unittest.main()
