"""Runs the PyTorch recipes of docs/exporting.md on their pretrained model, against PyTorch.

    pytorch_recipes.py build/hilo torchax|torch-mlir

A recipe is the samples under its heading, after the one that makes the model. It runs as written,
and then on a longer batch. This downloads the model, so it is not part of `make test`.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

PAGE = Path(__file__).resolve().parents[2] / "docs/exporting.md"
LONGER = ["One.", "Two of them.", "A compiler turns a tensor program into native code. " * 9]
TOLERANCE = 2e-5  # float32 through six layers, on outputs of up to about 6


def samples(heading, language):
    section = PAGE.read_text().partition(f"# {heading}\n")[2].partition("\n##")[0]
    (code,) = re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    return code


def compare(recipe, names):
    subprocess.run(["bash", "-ec", samples(recipe, "sh")], check=True)
    with torch.no_grad():
        expected = names["Encoder"]().eval()(names["ids"], names["mask"]).numpy()
    actual = np.load("y.npy")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE, strict=True)
    print(f"{recipe}: {actual.shape} differs by {np.abs(actual - expected).max():.1e}")


def main(hilo, recipe):
    os.environ["PATH"] = f"{Path(hilo).resolve().parent}:{os.environ['PATH']}"
    names = {"__name__": "recipe"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(samples("PyTorch", "python"), names)
        exec(samples(recipe, "python"), names)
        compare(recipe, names)

        batch = names["tokenizer"](LONGER, padding=True, return_tensors="pt")
        names.update(ids=batch.input_ids, mask=batch.attention_mask)
        np.savez("inputs.npz", ids=names["ids"].numpy(), mask=names["mask"].numpy())
        if "dynamic_shapes" not in samples(recipe, "python"):
            exec(samples(recipe, "python"), names)
        compare(recipe, names)


if __name__ == "__main__":
    main(*sys.argv[1:])
