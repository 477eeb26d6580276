"""Runs the manual's recipe from a NumPyro model and a CSV file to draws."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

HILO = Path(os.environ["HILO"])
PAGE = Path(__file__).resolve().parents[2] / "docs/models.md"


class RecipeTest(unittest.TestCase):
    def test_it_recovers_the_exact_posterior(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        dose = np.linspace(0, 4, 30)
        response = 2 - 3 * dose + np.random.default_rng(0).normal(0, 0.5, 30)
        table = np.c_[response, dose]
        np.savetxt(folder / "trial.csv", table, delimiter=",", header="response,dose", comments="")
        recipe = PAGE.read_text().partition("## In C")[0]
        blocks = dict(re.findall(r"```(python|sh)\n(.*?)```", recipe, re.DOTALL))
        environment = {**os.environ, "PATH": f"{HILO.parent}:{os.environ['PATH']}"}
        environment["PYTHONPATH"] = str(PAGE.parents[1] / "python")
        export = [sys.executable, "-c", blocks["python"]]
        subprocess.run(export, cwd=folder, env=environment, check=True)
        subprocess.run(["sh", "-ec", blocks["sh"]], cwd=folder, env=environment, check=True)

        # The priors are flat at this scale, so the line is Student-t about the least-squares one.
        design = np.c_[np.ones(30), dose]
        line, (squares,), *_ = np.linalg.lstsq(design, response)
        variance = squares / (30 - 5)
        spreads = np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design)))
        with np.load(folder / "draws.npz") as draws:
            for name, mean, sd in zip(["intercept", "slope"], line, spreads, strict=True):
                self.assertAlmostEqual(draws[name].mean(), mean, delta=0.12 * sd)
                self.assertAlmostEqual(draws[name].std(), sd, delta=0.08 * sd)
            self.assertAlmostEqual((draws["noise"] ** 2).mean(), variance, delta=0.04 * variance)


if __name__ == "__main__":
    unittest.main()
