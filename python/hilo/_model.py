"""From JAX functions, log densities and NumPyro models to Hilo's programs. It needs JAX."""

import contextlib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from hilo import _indices, _jax, _rules
from hilo._arguments import LONGEST_TUPLE, Arguments, Leaf, in_order_of, most_that_work
from hilo._arrays import watch
from hilo._constants import constants_of
from hilo._equivalence import Numbering
from hilo._library import Array

AnyFunction = Callable[..., Any]

NO_POSITION = "the function has no NumPyro variable to sample, and no position= was given"


def _jit(function: AnyFunction, examples: Sequence[Any]) -> tuple[Any, Any]:
    """Jits and traces the function, and returns both. Host callbacks are refused."""
    jitted = jax.jit(function, keep_unused=True)
    traced = jitted.trace(*examples)
    _jax.refuse_callbacks(_jax.equations_in(traced.jaxpr))
    return jitted, traced


@_indices.noting_modes()
def function_text(function: AnyFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """The function as StableHLO. Each leaf is an argument, except strings and static integers."""
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except ValueError:  # it has no signature
        bound = inspect.signature(lambda *args, **kwargs: None).bind(*args, **kwargs)
    arguments = Arguments(bound)
    order = sorted(bound.arguments, key=lambda name: name if name in kwargs else "")  # as JAX's
    leaves = [leaf for leaf in arguments.leaves(order) if not isinstance(leaf.value, str)]
    integers = [leaf for leaf in leaves if isinstance(leaf.value, int)]

    @functools.cache
    def jit_without(*fixed: Leaf) -> tuple[Any, Any]:
        traced = [leaf for leaf in leaves if leaf not in fixed]

        def main(*values: Any) -> Any:
            given = arguments.replacing(traced, values)
            return function(*given.args, **given.kwargs)

        main.__name__ = getattr(function, "__name__", "main")
        return _jit(_rules.keeping_rules(main), [leaf.value for leaf in traced])

    def others(chosen: Sequence[Leaf]) -> list[Leaf]:
        return [leaf for leaf in integers if leaf not in chosen]

    fixed = others(most_that_work(integers, lambda chosen: jit_without(*others(chosen))))
    if fixed:  # it was not written for jax.jit, and may hold a test such as `flag is True`
        fixed = [leaf for leaf in integers if leaf in fixed or leaf.name in bound.arguments]
    traced = [leaf for leaf in leaves if leaf not in fixed]
    jitted, trace = jit_without(*fixed)
    if any(jax.export.is_symbolic_dim(n) for x in trace.jaxpr.in_avals for n in x.shape):
        module = _jax.export(jitted, [leaf.value for leaf in traced])
    else:
        module = _jax.lower(trace)
    names = [leaf.name for leaf in traced + fixed]
    defaults = [leaf.as_default() for leaf in fixed]
    constants = constants_of(bound, {leaf.name: leaf.value for leaf in leaves})
    return _jax.text_of(module, names, defaults, constants)


@dataclass
class Density:
    """A log density over a pytree, before it is traced."""

    # From a position, args and kwargs, to the log density and the values to record by name.
    evaluate: Callable[[Any, Any, Any], tuple[Any, dict[str, Any]]]
    position: Any  # an example
    arguments: inspect.BoundArguments
    unconstrain: Callable[[Any], Any] = lambda start: start
    observed: dict[str, Array] = field(default_factory=dict)
    plates: dict[str, list[str | None]] = field(default_factory=dict)  # of each variable's axes
    infinite_terms: Callable[[], list[str]] = list  # their names, at a start like the sampler's

    def flat_start(self, start: Any) -> Array:
        start = self.unconstrain(start)
        parts = jax.tree.map_with_path(
            lambda path, like, x: _spread(x, like.shape, _name_of(path)), self.position, start
        )
        return np.concatenate([np.ravel(part) for part in jax.tree.leaves(parts)])


def _spread(start: Any, shape: tuple[int, ...], name: str) -> Array:
    try:
        return np.broadcast_to(start, shape)
    except ValueError:
        raise ValueError(
            f"init for {name} must have shape {shape}, not {np.shape(start)}"
        ) from None


def _dotted(path: Any) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="."))


def _name_of(path: Any) -> str:
    name = _dotted(path)
    return name if name and not name[0].isdigit() else f"position.{name}".rstrip(".")


def _named(tree: Any) -> dict[str, Any]:
    return {_name_of(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _as_floats(leaf: Any) -> Any:
    dtype = jnp.result_type(leaf, 0.0)
    return jax.ShapeDtypeStruct(np.shape(leaf), dtype)


def plain_density(
    function: AnyFunction, position: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Density:
    """`function` gives the log density, or that and a dictionary of more values to record."""
    for name, leaf in _named(position).items():
        if hasattr(leaf, "dtype") and not jnp.issubdtype(leaf.dtype, jnp.floating):
            problem = f"{name} is of {leaf.dtype}"
            raise NotImplementedError(f"Hilo cannot sample a discrete variable: {problem}")

    example = position

    def evaluate(position: Any, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
        result = function(in_order_of(example, position), *args, **kwargs)
        log_density, more = result if isinstance(result, tuple) else (result, {})
        if clashes := _named(position).keys() & _named(more).keys():
            raise ValueError(
                f"the log density's second result hides {', '.join(sorted(clashes))}: "
                "it must be a dictionary with names of its own"
            )
        return log_density, _named(position) | _named(more)

    signature = inspect.signature(jax.tree_util.Partial(function, None))
    return Density(evaluate, jax.tree.map(_as_floats, position), signature.bind(*args, **kwargs))


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _sites(model: AnyFunction, args: Any, kwargs: Any) -> dict[str, Any]:
    """The sample sites and the deterministic ones, with the latent variables at random."""
    from numpyro import handlers
    from numpyro.infer import init_to_uniform

    def choose(site: dict[str, Any]) -> Any:
        if _is_latent(site) and site["fn"].support.is_discrete:
            raise NotImplementedError(
                f"Hilo cannot sample the discrete latent variable {site['name']!r}: sum it out"
            )
        return init_to_uniform(site)

    with handlers.trace() as sites:
        started = handlers.substitute(handlers.seed(model, 0), substitute_fn=choose)
        started(*args, **kwargs)
    return {name: s for name, s in sites.items() if s["type"] in ("sample", "deterministic")}


def _plates_of(site: dict[str, Any]) -> list[str | None]:
    """The plate of each batch axis. Empty if a deterministic site leaves those axes unclear."""
    shape = getattr(site["value"], "shape", ())
    batch = shape[: len(shape) - (site["fn"].event_dim if "fn" in site else 0)]
    plates = {p.dim % len(batch): p for p in site["cond_indep_stack"] if -p.dim <= len(batch)}
    if "fn" not in site and len(plates) < len(batch):
        return []
    return [
        plates[axis].name if axis in plates and plates[axis].size == size else None
        for axis, size in enumerate(batch)
    ]


def is_numpyro_model(function: AnyFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether calling it reaches a `numpyro.sample` that has neither a value nor a random key.

    Errors are ignored here, since tracing the function will raise them again.
    """
    if "numpyro" not in sys.modules:
        return False
    from numpyro import handlers

    latent = []

    def note(site: dict[str, Any]) -> None:
        if _is_latent(site) and site["value"] is None and site["kwargs"]["rng_key"] is None:
            latent.append(site["name"])

    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        jax.eval_shape(lambda: handlers.substitute(function, substitute_fn=note)(*args, **kwargs))
    return bool(latent)


def numpyro_density(model: AnyFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Density:
    from numpyro.distributions import Unit, biject_to
    from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

    from hilo._support import refuse_impossible_integers

    observed, plates, shapes = {}, {}, {}

    def latent_variables() -> dict[str, Any]:
        latent = {}
        for name, site in _sites(model, args, kwargs).items():
            plates[name] = _plates_of(site)
            if site["type"] != "sample":
                continue
            if not site["is_observed"]:
                shapes[name] = site["value"].shape
                latent[name] = biject_to(site["fn"].support).inv(site["value"])
            elif not isinstance(site["value"], jax.core.Tracer) and not isinstance(
                site["fn"], Unit
            ):
                observed[name] = np.asarray(site["value"])
        return latent

    position = jax.eval_shape(latent_variables)
    if not position:
        raise TypeError(NO_POSITION)

    def evaluate(position: Any, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
        values = constrain_fn(model, args, kwargs, position, return_deterministic=True)
        recorded = {_dotted(path): leaf for path, leaf in jax.tree.leaves_with_path(values)}
        return -potential_energy(model, args, kwargs, position), recorded

    def unconstrain(start: Any) -> Any:
        if not isinstance(start, Mapping) or set(start) != set(position):
            raise ValueError(f"init must be a dictionary with the keys {', '.join(position)}")
        start = {name: _spread(start[name], shape, name) for name, shape in shapes.items()}
        return jax.jit(lambda values: unconstrain_fn(model, args, kwargs, values))(start)

    def infinite_terms() -> list[str]:
        with warnings.catch_warnings(action="ignore"):
            sites = {name: s for name, s in _sites(model, args, kwargs).items() if "fn" in s}
            terms = {name: s["fn"].log_prob(s["value"]) for name, s in sites.items()}
        for name, site in sites.items():
            refuse_impossible_integers(name, site, terms[name])
        return [name for name, term in terms.items() if not np.isfinite(term).all()]

    arguments = inspect.signature(model).bind(*args, **kwargs)
    return Density(evaluate, position, arguments, unconstrain, observed, plates, infinite_terms)


def _is_number_list(value: Any) -> bool:
    """Whether it is a list of Python's numbers that stands for an array. A short tuple does not."""
    if not (type(value) is list or (type(value) is tuple and len(value) > LONGEST_TUPLE)):
        return False
    are_numbers = all(type(x) in (bool, int, float) for x in jax.tree.leaves(value))
    with contextlib.suppress(ValueError):  # it is ragged
        return are_numbers and np.asarray(value).dtype != object and np.size(value) > 0
    return False


class _Model:
    """A density as a function of a flat position and of some leaves of its arguments."""

    def __init__(self, density: Density) -> None:
        self.density, given = density, list(density.arguments.arguments)
        bound = inspect.BoundArguments(
            density.arguments.signature, density.arguments.arguments.copy()
        )
        bound.apply_defaults()
        self.arguments = Arguments(bound, _is_number_list)
        # Arrays that the caller gave must be given again. The other numbers have defaults.
        self.arrays = [x for x in self.arguments.leaves(given) if x.has_numbers and not x.is_scalar]
        self.settings = [
            leaf
            for leaf in self.arguments.leaves()
            if (leaf.is_scalar or leaf.has_numbers or _is_number_list(leaf.value))
            and leaf not in self.arrays
        ]
        self.changed: set[Leaf] = set()  # arrays that have been seen to give other values if traced
        self.unread: set[Leaf] = set()  # settings that, when traced, no result depended on
        parts = jax.tree.leaves(density.position)
        self.vector = jax.ShapeDtypeStruct((sum(x.size for x in parts),), jnp.result_type(*parts))
        self.traced, self.lowered, self.gradient = (
            functools.cache(self._traced),
            functools.cache(lambda *leaves: _jax.lower(self.traced(*leaves))),
            functools.cache(self._gradient),
        )

    def function_of(self, leaves: Sequence[Leaf]) -> AnyFunction:
        def stand_in(leaf: Leaf, tracer: Any) -> Any:
            if leaf.has_numbers and not leaf.is_scalar:
                return watch(tracer, leaf.value, leaf, self.changed)
            return leaf.stand_in(tracer)

        def main(position: Any, *values: Any) -> Any:
            stand_ins = list(map(stand_in, leaves, values))
            bound = self.arguments.replacing(leaves, stand_ins)
            unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, self.density.position))[1]
            log_density, more = self.density.evaluate(unravel(position), bound.args, bound.kwargs)
            if jnp.shape(log_density):
                shape = log_density.shape
                raise ValueError(f"the log density must be a scalar, not of shape {shape}")
            return jnp.asarray(log_density, self.vector.dtype), more

        return main

    def _trace(self, main: AnyFunction, leaves: Sequence[Leaf]) -> Any:
        """Traces with 64-bit arguments allowed, while the model runs in the user's precision."""
        has_x64 = jax.enable_x64.value

        @functools.wraps(main)
        def in_own_precision(*values: Any) -> Any:
            with jax.enable_x64(has_x64):
                return main(*values)

        types = [leaf.argument_type() for leaf in leaves]
        with jax.enable_x64(True):
            return _jit(in_own_precision, [self.vector, *types])[1]

    def _traced(self, *leaves: Leaf) -> Any:
        return self._trace(self.function_of(leaves), leaves)

    def _gradient(self, *leaves: Leaf) -> Any:
        """The module of JAX's own gradient."""
        main = self.function_of(leaves)
        return _jax.lower(self._trace(jax.value_and_grad(lambda *all: main(*all)[0]), leaves))

    def _has_rules(self, leaves: Sequence[Leaf]) -> bool:
        return _rules.has_rules(self.traced(*leaves).jaxpr)

    def _hides_from_rule(self, leaves: Sequence[Leaf]) -> bool:
        """Whether JAX's gradient fails because a custom rule in a loop or branch uses a leaf."""
        try:
            if self._has_rules(leaves):
                self.gradient(*leaves)
        except Exception as error:
            return isinstance(error, jax.errors.UnexpectedTracerError | TypeError)  # by version
        return False

    def _choose_arrays(self) -> list[Leaf]:
        """The data arrays that can be traced without changing what the model computes."""
        arrays = most_that_work(self.arrays, lambda chosen: self.traced(*chosen))
        while changed := [leaf.name for leaf in arrays if leaf in self.changed]:
            rest = [leaf for leaf in arrays if leaf not in self.changed]
            try:
                arrays = most_that_work(rest, lambda chosen: self.traced(*chosen))
            except Exception as error:
                raise ValueError(
                    f"what the model computes from {', '.join(changed)} has another value in JAX "
                    "than in NumPy or pandas, and the model also needs a JAX array there: "
                    "compute it before the call, or convert with jnp.asarray() in the model"
                ) from error
        return arrays

    def choose_arguments(self) -> list[Leaf]:
        """The leaves that can be traced without changing the model.

        Python code can treat a tracer differently from a number without raising, as in
        `type(x) is float` or `f"x_{i}"`. So a number is traced only if putting its example value
        back into the traced program gives the same program as not tracing it. That check cannot
        see a test such as `flag is True`, so booleans stay constants, and so do numbers that the
        traced program never reads.
        """
        arrays = self._choose_arrays()
        numbering = Numbering()
        expected = functools.cache(lambda: numbering.number_of(self.lowered(*arrays)))

        leaves = arrays

        def attempt(chosen: list[Leaf]) -> None:
            nonlocal leaves
            chosen = read_among(chosen)
            examples = [np.asarray(leaf.value, leaf.argument_type().dtype) for leaf in chosen]
            if (
                chosen
                and numbering.number_of(self.lowered(*arrays, *chosen), examples) != expected()
            ):
                raise ValueError("the model has changed")
            leaves = arrays + chosen

        def read_among(chosen: list[Leaf]) -> list[Leaf]:
            """The leaves that the program reads. Later attempts skip the others."""
            while chosen := [leaf for leaf in chosen if leaf not in self.unread]:
                reads = _jax.reads(self.traced(*arrays, *chosen).jaxpr)[-len(chosen) :]
                if all(reads):
                    break
                self.unread.update(
                    x for x, is_read in zip(chosen, reads, strict=True) if not is_read
                )
            return chosen

        most_that_work([x for x in self.settings if not x.is_flag], attempt)
        if self._hides_from_rule(leaves):
            with contextlib.suppress(Exception):  # sampling will say why
                return most_that_work(leaves, lambda chosen: self.gradient(*chosen))
        return leaves

    def text(self, leaves: Sequence[Leaf], is_file: bool) -> str:
        """The StableHLO. For a file it also has defaults, fixed arguments and deeper rules."""
        # A fixed argument shows its value, so every other constant gets only a digest.
        shown = [x for x in self.settings if x.is_small_parameter and x not in self.unread]
        fixed = [leaf for leaf in shown if is_file and leaf not in leaves]
        optional = [leaf for leaf in leaves if is_file and leaf in self.settings]
        position = (
            "_position" if "position" in self.density.arguments.signature.parameters else "position"
        )
        names = [position, *(leaf.name for leaf in (*leaves, *fixed))]
        defaults = [np.asarray(leaf.value, leaf.argument_type().dtype) for leaf in optional]
        defaults += [leaf.as_default() for leaf in fixed]

        module, gradient = None, None
        if self._has_rules(leaves):
            # JAX's gradient keeps what a rule's forward pass computed, where Hilo's may repeat it.
            with contextlib.suppress(Exception):  # as for a while_loop
                gradient = _jax.text_of(self.gradient(*leaves), names, defaults)
            if is_file or not gradient:
                main = _rules.keeping_rules(self.function_of(leaves), depth=2 if is_file else 1)
                module = _jax.lower(self._trace(main, leaves))
        values = {leaf.name: leaf.value for leaf in (*leaves, *fixed)}
        constants = constants_of(self.density.arguments, values) if is_file else {}
        text = _jax.text_of(module or self.lowered(*leaves), names, defaults, constants)
        return _jax.with_function(text, "gradient", gradient) if gradient else text


@_indices.noting_modes()
def model_text(density: Density, is_file: bool = False) -> tuple[str, list[Any]]:
    """A model's module, and its data in order.

    Arrays and numbers become arguments, unless tracing needs their concrete values.
    """
    with _jax.without_callers():
        model = _Model(density)
        leaves = model.choose_arguments()
        return model.text(leaves, is_file), [np.asarray(leaf.value) for leaf in leaves]


def density_of(
    function: AnyFunction, position: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Density:
    if position is not None:
        if any(is_numpyro_model(function, given, kwargs) for given in (args, (*args, position))):
            raise TypeError(
                "a NumPyro model takes no position=: give it a start with init=, "
                "and an argument of that name in order"
            )
        return plain_density(function, position, args, kwargs)
    if "numpyro" not in sys.modules:
        raise TypeError(NO_POSITION)
    return numpyro_density(function, args, kwargs)
