"""JAX's functions, one by one, on Hilo against XLA.

    sweep_test.py               a seeded sample, in which the routes take turns
    sweep_test.py --everything  all, and holds docs/python.md to the outcome
    sweep_test.py REGEX         the cases whose names match

There are three routes to Hilo: the plugin, the text that JAX lowers, and a serialized export. An
export has other formulas for some functions, so there XLA runs the export too. Functions that the
installed JAX lacks are left out.

Integers must be equal, and NaNs and infinities in the same places. Other floats must share two
thirds of their digits: they may differ by eps^(2/3) times XLA's value, or times 1, the size of the
operands, if that is more. eps is that of the operands or the result, whichever is coarser.
"""

import functools
import importlib.metadata
import itertools
import os
import random
import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import package

# XLA's compilations are most of the cost, and only its answers matter here.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

import hilo
import jax
import jax.numpy as jnp
import jax.scipy.optimize
import jax.scipy.spatial.transform
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)
if "jax_embedded_constants_max_bytes" in jax.config.values:  # or text lacks the large constants
    jax.config.update("jax_embedded_constants_max_bytes", -1)
warnings.filterwarnings("ignore", "jax.* is deprecated", DeprecationWarning)
SAMPLE, GROUP, BATCH = 64, 16, 37
TYPES = {
    "f": ["float32", "float64", "batch"],
    "r": ["float32", "float64"],
    "h": ["float16", "bfloat16"],
    "c": ["complex64", "complex128"],
    "i": ["int32", "uint8"],
    "b": ["bool"],
    "g": ["gradient"],
}
NAMES = {"jnp": jnp, "np": np, "lax": lax, "SCATTERED": lax.ScatterDimensionNumbers((), (0,), (0,))}
# Signs of singular vectors and eigenvectors, and the order of general eigenvalues, are arbitrary.
CANONICAL = {
    "": lambda x: x,
    "unsigned": jnp.abs,
    "unordered": lambda x: jnp.sort(abs(x).ravel()),
}


@functools.cache
def operands(dtype, seed):
    """x, y, z and W are wild. The rest are finite, but u, v, M and N have zeros and ties."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        real, imaginary = rng.normal(size=(2, *shape))
        return real + 1j * imaginary if dtype.kind == "c" else real

    def tame(*shape):
        values = np.round(normal(*shape) * 2, 1)
        values.flat[2], values.flat[5] = 0, values.flat[1]
        return values

    if dtype.kind in "iu":
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, 31, 32, 8, 100]
    elif dtype.kind == "c":
        edges = [1j, -1j, 2j, -0.5j, 20 + 1j, 1e-5 - 1e-5j]
    else:
        edges = [np.nan, np.inf, -np.inf, -0.0, 1e-3, 30]
    x = np.concatenate([edges, [0, 1, -1, 0.5, -0.5, 2, 2, -2, 2.5, -3.5], normal(8) * 2])
    y = rng.permutation(x)
    y[[1, 6, 11]], y[3] = x[[1, 6, 11]], 0
    root = normal(4, 4)
    typed = {
        **{"x": x, "y": y, "z": rng.permutation(x), "W": y[:20].reshape(4, 5), "c": 1.5},
        **{"u": tame(12), "v": tame(12), "M": tame(4, 5), "N": tame(4, 5), "T": normal(2, 3, 4)},
        **{"I": normal(2, 3, 6, 5), "K": normal(4, 3, 3, 2) / 4},
        **{name: normal(4, 4) / 2 + 2 * np.eye(4) for name in "AB"},
        **{name: rng.uniform(0.2, 4, 12) for name in "pq"},
        "S": root @ root.conj().T / 4 + np.eye(4),
        "t": rng.uniform(0.05, 0.95, 12),
        "s": np.cumsum(rng.uniform(0.2, 0.8, 12)) - (3 if dtype.kind != "u" else 0),
    }
    whole = lambda a: np.asarray(a).astype(int) if dtype.kind in "iu" else np.asarray(a)  # noqa: E731
    return {name: whole(value).astype(dtype) for name, value in typed.items()} | {
        "i": np.array([3, 1, -1, 0, 17, 3], np.int32),  # indices, one of them out of range
        "k": rng.integers(0, 5, 12, np.int32),
        "m": rng.random(12) < 0.5,
        "key": np.array([7, seed], np.uint32),
    }


class Case(NamedTuple):
    module: str
    call: str
    kind: str

    def __str__(self):
        return f"{self.module}.{self.call} {self.kind}"

    @property
    def function(self):
        return f"{self.module}.{self.call.partition('(')[0]}"

    @property
    def exists(self):
        module = importlib.import_module(f"jax.{self.module}")
        path = self.call.partition("(")[0].split(".")
        return functools.reduce(lambda x, name: getattr(x, name, None), path, module) is not None

    @property
    def dtype(self):
        return jnp.dtype("float64" if self.kind in ("gradient", "batch") else self.kind)

    def inputs(self):
        words = re.findall(r"\w+", self.call.partition("(")[2])
        chosen = {name: x for name, x in operands(self.dtype, 0).items() if name in words}
        if self.kind == "batch":
            sets = [operands(self.dtype, seed) for seed in range(BATCH)]
            return {name: np.stack([each[name] for each in sets]) for name in chosen}
        return chosen

    def value(self, inputs):
        call, _, form = self.call.partition(" | ")
        module = importlib.import_module(f"jax.{self.module}")
        results = eval(f"_.{call}", NAMES | inputs | {"_": module, "dtype": self.dtype})
        leaves = [jnp.asarray(x) for x in jax.tree.leaves(results)]
        is_key = lambda x: jnp.issubdtype(x.dtype, jax.dtypes.prng_key)  # noqa: E731
        return [jax.random.key_data(x) if is_key(x) else CANONICAL[form](x) for x in leaves]

    def gradient(self, inputs):
        def total(floats):
            results = [x.ravel() for x in self.value(inputs | floats)]
            return sum((x.real + x.imag) @ np.cos(np.arange(x.size)) for x in results)

        return jax.grad(total)({name: x for name, x in inputs.items() if x.dtype == self.dtype})

    def run(self, inputs):
        ways = {"gradient": self.gradient, "batch": jax.vmap(self.value, axis_size=BATCH)}
        return jax.tree.leaves(ways.get(self.kind, self.value)(inputs))


def all_cases():
    text = Path(__file__).with_name("sweep_calls.txt").read_text()
    rows = re.findall(r"^([\w.]+) (\w+) ?(.*)\n((?:  .*\n)+)", text, re.M)
    return [
        Case(module, call + arguments, kind)
        for module, letters, arguments, calls in rows
        for letter in letters
        for kind in TYPES[letter]
        for call in re.split(r"\s+" if arguments else r"[;\n] *", calls.strip())
    ]


def difference(ours, theirs, operand_type):
    """How two results differ, or None."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"{ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
    if jnp.issubdtype(theirs.dtype, jnp.inexact):
        types = [t for t in (theirs.dtype, operand_type) if jnp.issubdtype(t, jnp.inexact)]
        digits = max(float(jnp.finfo(t).eps) for t in types) ** (2 / 3)
        ours, theirs = (x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs))
        with np.errstate(all="ignore"):
            close = np.isfinite(theirs) & (abs(ours - theirs) <= digits * np.fmax(abs(theirs), 1))
        same = close | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    else:
        same = ours == theirs
    if not same.all():
        return f"at {np.flatnonzero(~same)[:4]}: {ours[~same][:4]}, not {theirs[~same][:4]}"


class Job:
    """Cases as one program. Each route gives Hilo's results and XLA's."""

    def __init__(self, cases):
        def run(inputs, _):  # the second argument places a program that has no inputs
            return [case.run(some) for case, some in zip(cases, inputs, strict=True)]

        self.program = jax.jit(run, keep_unused=True)
        self.arguments = [case.inputs() for case in cases], np.int32(0)

    def run_on(self, platform, program):
        device = jax.devices(platform)[0]
        results = program(*jax.device_put(self.arguments, device))
        assert all(x.device == device for x in jax.tree.leaves(results))
        return jax.device_get(results)

    @functools.cached_property
    def by_xla(self):
        return self.run_on("cpu", self.program)

    @functools.cached_property
    def listing(self):
        return self.program.lower(*jax.device_put(self.arguments, jax.devices("cpu")[0])).as_text()

    def run_source(self, source, theirs):
        ours = hilo.parse(source).compile()(*jax.tree.leaves(self.arguments))
        return jax.tree.unflatten(jax.tree.structure(theirs), jax.tree.leaves(ours)), theirs

    def plugin(self):
        return self.run_on("hilo", self.program), self.by_xla

    def text(self):
        return self.run_source(self.listing, self.by_xla)

    def serialized(self):
        targets = set(re.findall(r"custom_call @(\w+)", self.listing))  # not all are stable yet
        unchecked = [jax.export.DisabledSafetyCheck.custom_call(name) for name in targets]
        export = jax.export.export(self.program, platforms=["cpu"], disabled_checks=unchecked)
        exported = export(*self.arguments)
        return self.run_source(bytes(exported.serialize()), self.run_on("cpu", exported.call))


ROUTES = [Job.plugin, Job.text, Job.serialized]


def disagreements(cases, routes):
    """Runs the cases as one program, or in halves if that raises an error."""
    job = Job(cases)
    for route in routes:
        try:
            ours, theirs = route(job)
        except Exception as error:
            if len(cases) == 1:
                yield cases[0], route, f"{type(error).__name__}: {str(error)[:300]}"
            else:
                yield from disagreements(cases[: len(cases) // 2], [route])
                yield from disagreements(cases[len(cases) // 2 :], [route])
            continue
        for case, got, wanted in zip(cases, ours, theirs, strict=True):
            found = [difference(*pair, case.dtype) for pair in zip(got, wanted, strict=True)]
            if any(found) or not found:
                yield case, route, "; ".join(filter(None, found)) or "no results"


def documented():
    """The manual's count of functions that agree, if it has one for this JAX, and its (function,
    type) pairs that do not."""
    text = (package.ROOT / "docs/python.md").read_text()
    section = text.partition("### Agreement with XLA")[2].partition("\n#")[0]
    counts = {version: int(n) for n, version in re.findall(r"(\d+) with JAX (\S*\d)", section)}
    listed = {
        (function, kind)
        for functions, kinds, only in re.findall(r"^\| (`.*?) \| (.*?) \|(.*?)\|", section, re.M)
        if only.strip() in ("", jax.__version__) or jax.__version__ not in counts
        for function in re.findall("`(.*?)`", functions)
        for kind in kinds.split(", ")
    }
    return counts.get(jax.__version__), listed


def main(choice=None):
    cases = [case for case in all_cases() if case.exists]
    if choice is None:
        cases = random.Random(0).sample(cases, SAMPLE)
    elif choice != "--everything":
        cases = [case for case in cases if re.search(choice, str(case))]
    claimed, listed = documented()
    differing = set()
    for start, turn in zip(range(0, len(cases), GROUP), itertools.cycle(ROUTES)):
        routes = ROUTES if choice else [turn]
        for case, route, how in disagreements(cases[start : start + GROUP], routes):
            differing.add((case.function, case.kind))
            if choice or (case.function, case.kind) not in listed:
                print(f"{case}, {route.__name__}: {how}", flush=True)
    functions = {case.function for case in cases}
    agreeing = len(functions - {function for function, _ in differing})
    print(f"JAX {jax.__version__}: {agreeing} of {len(functions)} agree, in {len(cases)} cases")
    faults = [f"not in the manual: {pair}" for pair in sorted(differing - listed)]
    if choice == "--everything" and claimed:
        faults += [f"in the manual, but agrees: {pair}" for pair in sorted(listed - differing)]
        faults += [f"the manual says that {claimed} agree"] * (claimed != agreeing)
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
