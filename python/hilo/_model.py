"""From JAX functions, log densities and NumPyro models to Hilo's programs. It needs JAX."""

import contextlib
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

from hilo import _jax
from hilo._library import Array

AnyFunction = Callable[..., Any]

NO_POSITION = "the function has no NumPyro variable to sample, and no position= was given"

# JAX differentiates these by rules of their own, which an export does not keep.
OWN_RULES = {"custom_jvp_call", "custom_vjp_call", "custom_linear_solve", "stop_gradient"}


def _lower(
    function: AnyFunction, args: Sequence[Any], kwargs: Mapping[str, Any], static: Any = ()
) -> tuple[str, set[str]]:
    """The module's text, and the names of the primitives that it was made from.

    Arguments of the types `static` become constants.
    """
    jitted = jax.jit(
        function,
        keep_unused=True,
        static_argnums=[i for i, value in enumerate(args) if isinstance(value, static)],
        static_argnames=[name for name, value in kwargs.items() if isinstance(value, static)],
    )
    traced = jitted.trace(*args, **kwargs)
    primitives = set()
    for equation in _jax.equations_in(traced.jaxpr):
        primitives.add(name := equation.primitive.name)
        if name in _jax.HOST_CALLBACKS:
            raise NotImplementedError(_jax.refusal(name, equation.params))
    if any(jax.export.is_symbolic_dim(n) for x in traced.jaxpr.in_avals for n in x.shape):
        # Only this records which arguments the sizes come from.
        exported = jax.export.export(jitted, platforms=("cpu",))(*args, **kwargs)
        return exported.mlir_module(), primitives
    return _jax.whole_text(traced), primitives


def function_text(function: AnyFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """Python's integers are arguments, unless the function needs the value of one."""
    if any(isinstance(value, int) for value in (*args, *kwargs.values())):
        with contextlib.suppress(TypeError, ValueError, IndexError):
            return _lower(function, args, kwargs, str)[0]
    return _lower(function, args, kwargs, str | int)[0]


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

    def evaluate(position: Any, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
        result = function(position, *args, **kwargs)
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
    """For each axis. A deterministic site does not say how many are those of its events."""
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
    """Whether it gets as far as a latent variable for which it has neither a value nor a key.

    Any failure comes again when it is traced.
    """
    if "numpyro" not in sys.modules:
        return False
    from numpyro import handlers

    latent = []

    def note(site: dict[str, Any]) -> None:
        if _is_latent(site) and site["value"] is None and site["kwargs"]["rng_key"] is None:
            latent.append(site["name"])

    with contextlib.suppress(Exception):
        jax.eval_shape(lambda: handlers.substitute(function, substitute_fn=note)(*args, **kwargs))
    return bool(latent)


def numpyro_density(model: AnyFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Density:
    from numpyro.distributions import Unit, biject_to
    from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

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
            return [
                name
                for name, site in _sites(model, args, kwargs).items()
                if "fn" in site and not np.isfinite(site["fn"].log_prob(site["value"])).all()
            ]

    arguments = inspect.signature(model).bind(*args, **kwargs)
    return Density(evaluate, position, arguments, unconstrain, observed, plates, infinite_terms)


def _is_data(leaf: Any) -> bool:
    """Python's own numbers are not: models use them as sizes."""
    is_array = hasattr(leaf, "__array__") and hasattr(leaf, "dtype") and np.ndim(leaf) > 0
    return is_array and np.dtype(leaf.dtype).kind in "biufcV"


def _model_text(density: Density, data: dict[str, Any]) -> str:
    """`data` holds the arguments that stay arguments, with None for each constant within them."""
    size = sum(leaf.size for leaf in jax.tree.leaves(density.position))
    vector = jax.ShapeDtypeStruct((size,), jnp.result_type(*jax.tree.leaves(density.position)))
    given = density.arguments

    def main(position: Any, *arrays: Any) -> Any:
        arguments = given.arguments.copy()
        for name, tree in zip(data, arrays, strict=True):
            rest = iter(jax.tree.leaves(tree))
            fill = lambda leaf, rest=rest: next(rest) if _is_data(leaf) else leaf  # noqa: E731
            arguments[name] = jax.tree.map(fill, arguments[name])
        bound = inspect.BoundArguments(given.signature, arguments)
        unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, density.position))[1]
        log_density, values = density.evaluate(unravel(position), bound.args, bound.kwargs)
        if jnp.shape(log_density):
            raise ValueError(f"the log density must be a scalar, not of shape {log_density.shape}")
        return jnp.asarray(log_density, vector.dtype), values

    # JAX takes the arguments' names from the signature.
    names = ["_position" if "position" in data else "position", *data]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    main.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    examples = vector, *data.values()
    text, primitives = _lower(main, examples, {})
    if not primitives & OWN_RULES:
        return text
    try:
        gradient = _lower(jax.value_and_grad(lambda *all: main(*all)[0]), examples, {})[0]
    except (ValueError, NotImplementedError) as error:
        if "host callback" in str(error):
            raise
        reason = str(error).partition("\n")[0]
        message = f"Hilo will differentiate the model without its custom rules. JAX says: {reason}"
        warnings.warn(message, stacklevel=4)
        return text
    return _jax.with_function(text, "gradient", gradient)


def model_text(density: Density) -> tuple[str, list[Any]]:
    """A model's module, and its data in order.

    Arrays become its arguments, unless the model needs their values as it is traced.
    """
    data = {
        name: jax.tree.map(lambda leaf: np.asarray(leaf) if _is_data(leaf) else None, tree)
        for name, tree in density.arguments.arguments.items()
        if any(map(_is_data, jax.tree.leaves(tree)))
    }
    if data:
        with contextlib.suppress(Exception):  # a fault of the model's own comes again below
            return _model_text(density, data), jax.tree.leaves(list(data.values()))
    return _model_text(density, {}), []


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
