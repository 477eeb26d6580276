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


def samples(heading, language):
    section = PAGE.read_text().partition(f"# {heading}\n")[2].partition("\n##")[0]
    (code,) = re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    return code


def compare(recipe, names):
    """Rounding errors depend on the text, so PyTorch's own, against float64, are the yardstick."""
    subprocess.run(["bash", "-ec", samples(recipe, "sh")], check=True)
    model, inputs = names["Encoder"]().eval(), (names["ids"], names["mask"])
    with torch.no_grad():
        theirs, exact = model(*inputs).numpy(), model.double()(*inputs).numpy()
    ours = np.load("y.npy")
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (ours.shape, ours.dtype)
    apart, error, their_error = (
        abs(x).max() for x in (ours - theirs, ours - exact, theirs - exact)
    )
    print(f"{recipe} {ours.shape}: {apart:.1e} from PyTorch", end="; ")
    print(f"{error:.1e} from float64, where PyTorch is {their_error:.1e}")
    assert error <= 4 * their_error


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
