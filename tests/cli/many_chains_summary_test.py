"""Runs of many short chains: their shared starts, their warnings and their report."""

import os
import struct
import subprocess
import unittest
import zlib
from pathlib import Path

import numpy as np
from harness import CommandTest
from sample_test import model
from summary_test import COPY, Page, az
from upgrade_test import HEADER_CHECK_AT

SEED_MARK = 4
os.environ["HILO_CPU_DEVICES"] = "2"

# Each element has modes at -1.5 and 1.5, with a ridge between that no chain crosses.
TWO_MODES = """%size = stablehlo.abs %x : V
    %mode = stablehlo.constant dense<1.5> : V
    %d = stablehlo.subtract %size, %mode : V
    %terms = stablehlo.multiply %d, %d : V"""

# Only the sum of the two elements is pinned down.
RIDGE = """%other = stablehlo.reverse %x, dims = [0] : V
    %both = stablehlo.add %x, %other : V
    %terms = stablehlo.multiply %both, %both : V"""


def arrays(path="d.npz"):
    with np.load(path) as archive:
        return dict(archive)


class SampledTest(CommandTest):
    def setUp(self):
        super().setUp()
        model()

    def sample(self, *words, chains=512, warmup=100, draws=4):
        counts = ["--chains", chains, "--warmup", warmup, "--draws", draws]
        return self.hilo("sample", "m.mlir", "-o", "d.npz", *counts, *words)

    def test_correct_runs_get_no_warning(self):
        for kernel, draws in [("nuts", 1), ("nuts", 2), ("nuts", 5), ("hmc", 20), ("walk", 3)]:
            with self.subTest(kernel, draws=draws):
                done = self.sample("--kernel", kernel, chains=1000, draws=draws)
                self.assertEqual(done.stderr, "")
                self.assertIn(", in 32 superchains\n", done.stdout)
                self.assertNotIn("!", done.stdout)
                self.assertLess(done.stdout.count("\n"), 15)

    def test_hundreds_of_parameters_get_none_either(self):
        Path("m.mlir").write_text(Path("m.mlir").read_text().replace("<2x", "<300x"))
        self.assertEqual(self.sample(warmup=60, draws=2).stderr, "")

    def test_too_short_a_warmup_is_flagged(self):
        for draws in (1, 10):
            told = self.sample("--kernel", "walk", warmup=3, draws=draws).stderr
            self.assertRegex(told, "Nested R-hat is .* Warm up for longer")

    def test_two_modes_are_flagged(self):
        model(TWO_MODES, factor=-200.0)
        for draws in (1, 10):
            self.assertIn("the draws depend on where", self.sample(draws=draws).stderr)

    def test_an_improper_posterior_is_flagged(self):
        model(RIDGE, factor=-25.0)
        for kernel in ("walk", "mala"):
            done = self.sample("--kernel", kernel, warmup=1000, draws=20)
            self.assertIn("needs over 100 draws to cross the range of position", done.stderr)
            self.assertIn("!", done.stdout)

    def test_a_superchain_has_one_start_and_a_few_chains_keep_theirs(self):
        def first_draws(chains, draws):
            self.sample("--kernel", "walk", chains=chains, warmup=0, draws=draws)
            return arrays()["position"][:, 0, 0]

        many, long = first_draws(1024, 1), first_draws(64, 1000)
        self.assertNotIn("superchain__", arrays())
        self.assertEqual(len(set(long)), 64)
        self.assert_same([many[:32], first_draws(8, 1)], [long[:32], long[:8]])
        self.assertNotIn("superchain__", arrays())
        # A chain that rejects its first move is still at its start.
        places, counts = np.unique(many, return_counts=True)
        self.assertEqual((counts > 1).sum(), 32)
        for start in places[counts > 1]:
            self.assertEqual(len(set(np.flatnonzero(many == start) % 32)), 1)

    def test_threads_devices_and_checkpoints_change_nothing(self):
        self.sample("--threads", 1, chains=70)
        wanted = arrays()
        np.testing.assert_array_equal(wanted["superchain__"].T, [np.arange(70) % 32] * 4)
        for words in [["--device", "cpu:0", "--device", "cpu:1"], *[["--checkpoint", "run"]] * 2]:
            self.sample(*words, chains=70)
            self.assert_same(arrays().values(), wanted.values())

    def test_a_checkpoint_whose_chains_had_other_starts_has_no_superchains(self):
        self.sample("--checkpoint", "run", "--seed", 1, chains=64)
        file = bytearray(Path("run").read_bytes())
        struct.pack_into("<Q", file, 16 + 8 * SEED_MARK, 2)
        struct.pack_into("<Q", file, HEADER_CHECK_AT, zlib.crc32(file[:HEADER_CHECK_AT]))
        Path("run").write_bytes(file)
        done = self.sample("--checkpoint", "run", "--seed", 2, chains=64)
        self.assertIn("64 chains of 4 draws\n", done.stdout)

    def test_given_starts_form_superchains_only_if_several_are_repeated(self):
        starts = np.random.default_rng(0).normal(size=(512, 2))
        np.save("start.npy", np.repeat(starts[:8], 64, axis=0))
        done = self.sample("--init", "start.npy")
        self.assertEqual(done.stderr, "")
        np.testing.assert_array_equal(arrays()["superchain__"][:, 0], np.arange(512) // 64)
        for start in [starts, starts[0], np.tile(starts[0], (512, 1))]:
            np.save("start.npy", start)
            for draws in (1, 10):
                done = self.sample("--init", "start.npy", draws=draws)
                self.assertNotIn("superchains", done.stdout)
                self.assertIn("only if they are known to share starts", done.stderr)

    def test_every_format_keeps_the_superchains(self):
        printed = self.sample().stdout
        for name in ["e.npz", "e.csv", "e.nc"]:
            subprocess.run([COPY, "d.npz", name], check=True)
            lines = self.hilo("summary", name).stdout.splitlines()
            self.assertCountEqual(lines, printed.splitlines())
        stored = az.from_netcdf("e.nc").sample_stats["superchain"]
        self.assert_same([stored.values], [arrays()["superchain__"].astype("i4")])

    def test_joined_runs_keep_their_superchains_apart(self):
        self.sample("--seed", 1)
        Path("d.npz").rename("first.npz")
        self.sample("--seed", 2, chains=4)
        Path("d.npz").rename("few.npz")
        self.sample("--seed", 3)
        for files, heading in [
            (["d.npz", "first.npz"], "1024 chains of 4 draws, in 64 superchains\n"),
            (["d.npz", "d.npz"], "512 chains of 4 draws, in 32 superchains\n"),
            (["d.npz", "few.npz"], "516 chains of 4 draws\n"),
            (["few.npz", "d.npz"], "516 chains of 4 draws\n"),
        ]:
            self.assertIn(heading, self.hilo("summary", *files).stdout)


class StoredTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.rng = np.random.default_rng(2)

    def summary(self, x, *words, **statistics):
        groups = np.broadcast_to(np.arange(len(x))[:, None] % 32, x.shape[:2])
        np.savez("d.npz", x=x, **({"superchain__": groups} | statistics))
        return self.hilo("summary", "d.npz", *words)

    def test_no_shape_of_distribution_raises_a_false_alarm(self):
        for chains, length in [(2048, 1), (1024, 2), (500, 5), (64, 30)]:
            shape, rng = (chains, length, 60), self.rng
            z = rng.normal(size=shape)
            kinds = [z, np.exp(3 * z), rng.standard_cauchy(shape), rng.standard_t(5, shape)]
            kinds += [rng.random(shape), rng.poisson(2, shape), rng.random(shape) < 0.02]
            kinds += [np.maximum(rng.normal(size=shape), 0), np.ones(shape)]
            self.assertEqual(self.summary(np.concatenate(kinds, -1)).stderr, "", shape)

    def test_chains_that_lie_apart_are_flagged_whatever_their_starts(self):
        for length, count, distance in [(1, 3, 30), (20, 1, -15), (20, 5, 8), (1, 2000, 20)]:
            x = self.rng.normal(size=(4096, length))
            strays = self.rng.choice(4096, count, replace=False)
            x[strays] += distance
            farthest = np.argmax(x.mean(1) * distance)
            done = self.summary(x)
            self.assertIn(
                f"x separates {count} of the 4096 chains, such as chain {farthest},", done.stderr
            )
            self.assertIn("!", done.stdout)

    def test_chains_that_cross_a_gap_are_not(self):
        x = self.rng.normal(size=(4096, 10))
        self.assertEqual(self.summary(x + 1000 * (self.rng.random(x.shape) < 0.001)).stderr, "")

    def test_a_drift_that_all_chains_share_is_flagged(self):
        z, time = self.rng.normal(size=(1024, 20)), np.linspace(0, 1, 20)
        for x in [z + time, z * (1 + time)]:
            done = self.summary(x)
            self.assertIn("The chains still drift in x:", done.stderr)
            self.assertIn("!", done.stdout)
        self.assertEqual(self.summary(self.rng.normal(size=(8192, 20)) + time / 10).stderr, "")

    def test_slow_chains_are_flagged_at_any_length(self):
        for length in (2, 5, 20, 900):
            for memory in (50, 200):
                x, kept = self.rng.normal(size=(1024, length)), np.exp(-1 / memory)
                for i in range(1, length):
                    x[:, i] = kept * x[:, i - 1] + np.sqrt(1 - kept**2) * x[:, i]
                told = self.summary(x).stderr
                self.assertEqual("needs over 100 draws" in told, memory > 100, (length, told))

    def test_divergences_at_the_rate_that_four_chains_report_are_not_passed_over(self):
        for chains, count in [(64, 1), (4096, 21)]:
            x = self.rng.normal(size=(chains, 20))
            done = self.summary(x, divergent__=np.arange(x.size).reshape(x.shape) < count)
            self.assertIn(f"{count} of {x.size} draws diverged. So few may be", done.stderr)

    def test_the_chains_are_judged_together(self):
        x = self.rng.normal(size=(4096, 10))
        chain, chance = np.arange(4096)[:, None], self.rng.random(x.shape)
        energy = x.copy()
        for i in range(1, 10):
            energy[:, i] = 0.7 * energy[:, i - 1] + 0.51**0.5 * x[:, i]
        for message, name, harmless, harmful in [
            ("draws diverged", "divergent__", chance < 0.0001, chance < 0.003),
            ("E-BFMI is 0.1", "energy__", energy, x + 4 * self.rng.normal(size=(4096, 1))),
            ("hardly moves", "accept_stat__", (chain > 3) + 0 * x, (chain > 100) + 0 * x),
            ("limit on tree depth", "treedepth__", 10 * (chain < 9) + 0 * x, 10 * (chance < 0.1)),
        ]:
            done = self.summary(x, **{name: harmless})
            self.assertEqual(done.stderr, "")
            self.assertNotIn("!", done.stdout)
            self.assertIn(message, self.summary(x, **{name: harmful}).stderr)

    def test_numbers_that_form_no_superchains_give_plain_r_hat(self):
        x = self.rng.normal(size=(128, 10))
        chain = np.arange(128.0)[:, None] + 0 * x
        unknown = np.where(chain == 5, np.nan, chain % 8)
        for groups in [chain, 0 * chain, unknown, chain % 8 - 1, np.zeros((128, 10, 0))]:
            self.assertIn("128 chains of 10 draws\n", self.summary(x, superchain__=groups).stdout)

    def test_the_report_is_small_and_shows_every_superchain(self):
        for length in (1, 30):
            x = self.rng.normal(size=(2048, length, 20))
            x[31::32, :, 19] += 5
            statistics = {"energy__": x[..., 0], "divergent__": x[..., 1] > 1}
            self.summary(x, "--html", "r.html", **statistics)
            page = Page("r.html")
            self.assertLess(Path("r.html").stat().st_size, 800_000)
            self.assertIn("nested_r_hat", page.words)
            self.assertIn("chains' means of x[19]", page.plots)
            self.assertNotRegex(" ".join(page.paths), "nan|inf")
            first = Path("r.html").read_text().split("means of x[19]")[1].split("</svg>")[0]
            dots = [part.split("h0")[0] for part in first.split('class="mean')[1:]]
            heights = [float(dot.split()[-1]) for dot in dots]
            self.assertEqual((len(heights), np.argmin(heights)), (32, 31))


if __name__ == "__main__":
    unittest.main()
