"""hilo sample --checkpoint: runs that are killed, and files that are refused."""

import fcntl
import os
import random
import resource
import signal
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
from harness import HILO, CommandTest

CHAINS, WARMUP, ENTRIES_AT, ENTRY = 3, 20000, 128, struct.Struct("<qqIIII")
if os.access("/dev/shm", os.W_OK):  # Saves are as frequent as the disk is quick.
    tempfile.tempdir = "/dev/shm"
os.environ["HILO_CACHE"] = "cache"  # in each test's folder

# The density of the logarithms of exponentials, whose metric never settles. `rate` is data.
MODEL = """func.func @main(%x: V, %rate: V) -> S {
  %exp = stablehlo.exponential %x : V
  %cost = stablehlo.multiply %exp, %rate : V
  %terms = stablehlo.subtract %x, %cost : V
  %zero = stablehlo.constant dense<0.0> : S
  %sum = stablehlo.reduce(%terms init: %zero) applies stablehlo.add
      across dimensions = [0] : (V, S) -> S
  return %sum : S
}""".replace("V", "tensor<3xf64>").replace("S", "tensor<f64>")


def saved_steps():
    """Of each chain, by the format in docs/internals/stored-formats.md."""
    with open("run.ckpt", "rb") as file:
        entries = file.read(ENTRIES_AT + CHAINS * ENTRY.size)[ENTRIES_AT:]
    return [steps for steps, *_ in ENTRY.iter_unpack(entries)] or [0] * CHAINS


class CheckpointTest(CommandTest):
    def setUp(self):
        super().setUp()
        Path("m.mlir").write_text(MODEL)
        np.save("rate.npy", [1.0, 2.0, 30.0])
        self.words = ["sample", "m.mlir", "rate.npy", "--json", "--chains", str(CHAINS)]

    def sample(self, *words, **options):
        return self.hilo(*self.words, "--checkpoint", "run.ckpt", *words, **options)

    def kill_past(self, steps, delay, words):
        with subprocess.Popen([HILO, *words], stdout=subprocess.DEVNULL) as job:
            while sum(saved_steps()) < steps and job.poll() is None:
                time.sleep(0.0002)
            time.sleep(delay)
            job.kill()

    def test_a_run_killed_ten_times_gives_the_unbroken_draws(self):
        self.words += ["--warmup", str(WARMUP), "--draws", "10000", "--thin", "3"]
        whole = self.hilo(*self.words, "-o", "whole.npz")
        words = [*self.words, "--checkpoint", "run.ckpt", "-o", "broken.npz", "--threads"]
        chance, history = random.Random(1), [[0] * CHAINS]
        Path("run.ckpt").touch()
        for steps in sorted(chance.randrange(CHAINS * 2 * WARMUP) for _ in range(10)):
            steps = max(steps, sum(history[-1]) + 1)
            self.kill_past(steps, chance.uniform(0, 0.003), [*words, chance.choice("12")])
            history.append(saved_steps())
        self.assertTrue((np.diff(history, axis=0) >= 0).all(), history)
        self.assertTrue(0 < sum(history[1]) < CHAINS * 50000, history)
        for _ in ("to the end", "from the end"):
            broken = self.hilo(*words, 2)
            self.assertEqual(Path("broken.npz").read_bytes(), Path("whole.npz").read_bytes())
            self.assertEqual(*(done.stdout.partition("gradients")[2] for done in (whole, broken)))

    def test_a_checkpoint_that_cannot_be_written_loses_no_draws(self):
        self.words += ["--warmup", str(WARMUP), "--draws", "100"]
        self.hilo(*self.words, "-o", "whole.npz")

        def fill_the_disk():  # There is room for the draws, but not for the last chain's slots.
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (300000, 300000))

        done = self.sample("-o", "full.npz", preexec_fn=fill_the_disk, restore_signals=False)
        self.assertEqual(done.stderr.count("cannot write the checkpoint"), 1)
        self.assertEqual(saved_steps()[::2], [WARMUP + 100, 0])
        self.sample("-o", "later.npz")
        for path in ("full.npz", "later.npz"):
            self.assertEqual(Path(path).read_bytes(), Path("whole.npz").read_bytes())

    def refuses(self, message, *words):
        before = Path("run.ckpt").read_bytes()
        self.assertIn(message, self.sample(*words, status=1).stderr)
        self.assertEqual(Path("run.ckpt").read_bytes(), before)

    def test_another_run_is_refused(self):
        self.sample()
        np.save("start.npy", np.zeros(3))
        for option, value, message in (
            ("--seed", 1, "another seed"),
            ("--chains", 2, "number of chains"),
            ("--warmup", 10, "warm-up"),
            ("--draws", 10, "number of draws"),
            ("--thin", 2, "thinning"),
            ("--accept", 0.9, "acceptance"),
            ("--kernel", "walk", "another kernel"),
            ("--init", "start.npy", "another start"),
            ("-o", "./run.ckpt", "would replace the checkpoint"),
        ):
            self.refuses(message, option, value)
        with open("run.ckpt") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.refuses("another run is using")
        np.save("rate.npy", [1.0, 2.0, 31.0])
        self.refuses("other data")
        np.save("rate.npy", [1.0, 2.0, 30.0])
        Path("m.mlir").write_text(MODEL.replace("<0.0>", "<1.0>"))
        self.refuses("another model")

    def test_a_damaged_file_is_refused(self):
        self.sample()
        good = Path("run.ckpt").read_bytes()
        slots = ENTRIES_AT + CHAINS * ENTRY.size

        def flipped(at):
            return good[:at] + bytes([good[at] ^ 2]) + good[at + 1 :]

        for bad, message in (
            (MODEL.encode(), "not a checkpoint"),
            (good[:8] + b"\3" + good[9:], "needs a newer Hilo"),
            *((flipped(at), "damaged") for at in (20, ENTRIES_AT, slots - 1, len(good) - 1)),
            *((good[:size], "cut short") for size in (50, slots - 1, slots + 8, len(good) - 1)),
            (good[:slots] + bytes(len(good) - slots), "damaged"),
        ):
            Path("run.ckpt").write_bytes(bad)
            self.refuses(message)

    def test_places_that_cannot_hold_one(self):
        for path in (".", "no/run.ckpt", "/dev/null"):
            self.assertIn(path, self.sample("--checkpoint", path, status=1).stderr)
        self.assertIn("would replace", self.sample("--html", "run.ckpt", status=1).stderr)


if __name__ == "__main__":
    unittest.main()
