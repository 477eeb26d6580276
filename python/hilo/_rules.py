"""Keeping JAX's rules of differentiation in an exported program.

StableHLO has no stop_gradient, custom_jvp or custom_vjp, so JAX lowers only the function. Here each
equation that has a rule of its own is replaced by one primitive, which holds the traced rule and is
lowered to one of Hilo's composites (docs/internals/transformations.md), with JAX's private API.

A rule often calls its own function, so rules are traced to a bounded `depth`. A rule that lies
deeper, or cannot be traced, is written as a refusal: the function runs, and its derivative is an
error.
"""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import config, core
from jax._src.interpreters import ad, partial_eval
from jax.extend.core import ClosedJaxpr, Jaxpr

from hilo import _jax
from hilo._composites import JVP, STOP, VJP, Call, Flat, call_p, has_derivative

DEPTH = 4

# A large function's rule is larger still, and each level multiplies that.
LARGE_DEPTH, MOST_SMALL_EQUATIONS = 2, 100

# Each primitive with a rule that Hilo cannot find from its ops, and the forms to try the rule in.
EITHER = VJP, JVP
FORMS: dict[str, tuple[str, ...]] = {
    "stop_gradient": (STOP,),
    "custom_jvp_call": (JVP,),
    "custom_vjp_call": (VJP,),
    "custom_linear_solve": EITHER,
    "linear_call": EITHER,
    "call_hi_primitive": EITHER,
    # Only with a rule in its region, where the derivative depends on how the elements are paired.
    "reduce": EITHER,
    # These are lowered to approximations, whose derivatives are not those of the functions.
    "random_gamma": (JVP,),
    "igamma": (JVP,),
    "igammac": (JVP,),
    "regularized_incomplete_beta": (JVP,),
    "bessel_i0e": (JVP,),
    "bessel_i1e": (JVP,),
}
PLAIN_HIGH_PRIMITIVES = {"Einsum", "CheckpointName"}


@functools.cache
def _is_foreign(primitive: Any) -> bool:
    """Whether a library other than JAX defined it, with a derivative."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax.")]
    is_jax = any(value is primitive for module in modules for value in vars(module).values())
    return not is_jax and primitive in ad.primitive_jvps


def _name_of(equation: Any) -> str:
    if "call_jaxpr" in equation.params:
        return str(equation.params["call_jaxpr"].jaxpr.debug_info.func_name)
    high = equation.params.get("_prim")
    return str(equation.primitive.name if high is None else type(high).__name__)


def _is_differentiable(equation: Any) -> bool:
    sides = equation.invars, equation.outvars
    return all(any(has_derivative(v.aval) for v in side) for side in sides)


def _forms_of(equation: Any) -> tuple[str, ...]:
    """The forms (JVP, VJP) to try its rule in. Empty if Hilo can differentiate its ops."""
    primitive = equation.primitive
    forms = FORMS.get(primitive.name) or (EITHER if _is_foreign(primitive) else ())
    if not forms or ("_prim" in equation.params and _name_of(equation) in PLAIN_HIGH_PRIMITIVES):
        return ()
    if primitive.name == "reduce" and not has_rules(equation.params["jaxpr"]):
        return ()
    return forms if _is_differentiable(equation) else ()


def _equations_within(parameters: dict[str, Any]) -> list[Any]:
    return [e for jaxpr in core.jaxprs_in_params(parameters) for e in _jax.equations_in(jaxpr)]


def has_rules(jaxpr: Any) -> bool:
    return any(map(_forms_of, _jax.equations_in(jaxpr)))


def _evaluator(closed: Any) -> tuple[Flat, list[Any]]:
    """A jaxpr as a function, and the tracers that it closes over: its last arguments."""
    places = [i for i, value in enumerate(closed.consts) if isinstance(value, core.Tracer)]
    count = len(closed.in_avals)

    def evaluate(*values: Any) -> Sequence[Any]:
        consts = list(closed.consts)
        for place, value in zip(places, values[count:], strict=True):
            consts[place] = value
        return list(core.eval_jaxpr(closed.jaxpr, consts, *values[:count]))

    return evaluate, [closed.consts[place] for place in places]


def _as_rule(form: str, function: Flat, avals: Sequence[Any], wrt: Sequence[int]) -> Flat:
    """The rule, with the signature that Hilo expects. Operands not in `wrt` are held constant."""
    inexact = [i for i, aval in enumerate(avals) if has_derivative(aval)]

    def rule(*values: Any) -> Sequence[Any]:
        operands, seeds = values[: len(avals)], values[len(avals) :]
        chosen = [operands[i] for i in wrt]

        def split(*varied: Any) -> tuple[list[Any], Sequence[Any]]:
            given = dict(zip(wrt, varied, strict=True))
            results = function(*(given.get(i, x) for i, x in enumerate(operands)))
            return [y for y in results if has_derivative(jax.typeof(y))], results

        if form == JVP:
            tangents = [seeds[inexact.index(i)] for i in wrt]
            _, derivatives, results = jax.jvp(split, chosen, tangents, has_aux=True)
        else:
            _, pull_back, results = jax.vjp(split, *chosen, has_aux=True)
            found = dict(zip(wrt, pull_back(list(seeds)), strict=True))
            derivatives = [found[i] if i in found else jnp.zeros_like(operands[i]) for i in inexact]
        return [*results, *derivatives]

    return rule


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _has_effects(equation: Any) -> bool:
    return any(not isinstance(effect, core.NamedAxisEffect) for effect in equation.effects)


def _binder(equation: Any) -> Flat:
    def bind(*values: Any) -> Sequence[Any]:
        primitive = equation.primitive
        with equation.ctx.manager:
            results = primitive.bind(*values, **primitive.get_bind_params(equation.params))
        return list(results) if primitive.multiple_results else [results]

    return bind


@contextlib.contextmanager
def _scope_within(primitive: Any, parameters: dict[str, Any]) -> Iterator[None]:
    """Lets a rule inside a shard_map use the axes of its mesh."""
    with contextlib.ExitStack() as stack:
        if primitive.name == "shard_map":
            stack.enter_context(core.extend_axis_env_nd(parameters["mesh"].shape.items()))
            stack.enter_context(config._check_vma(parameters["check_vma"]))
        yield


def _reset(functions: Sequence[Any]) -> None:
    """Clears JAX's record of their results, since it raises if a function and its rule both ran."""
    for function in functions:
        for store in function.stores:
            if store:
                store.reset()


@dataclass
class _Marker:
    """Replaces the equations that have rules by call_p."""

    depth: int
    # The body of a function with a JVP rule is differentiated only to transpose it. There, only
    # the primitives that may have a rule for that keep theirs.
    in_body: bool = False
    copies: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # by id: a jaxpr, and its copy

    @functools.cached_property
    def _body_marker(self) -> "_Marker":
        return self if self.in_body else _Marker(self.depth, in_body=True)

    def trace(self, function: Callable[..., Any], *avals: Any) -> tuple[Any, Any]:
        """A closed and marked jaxpr, and the shapes of the function's results."""
        marker, usual = self, partial_eval.DynamicJaxprTrace

        class Trace(partial_eval.DynamicJaxprTrace):  # type: ignore[misc]
            """Traces a rule at its call, while the tracers that it may close over are valid."""

            __slots__ = ()

            def process_custom_jvp_call(self, *given: Any, **parameters: Any) -> Any:
                results = marker._bind_custom(self, given, parameters)
                return results or usual.process_custom_jvp_call(self, *given, **parameters)

            def process_custom_vjp_call(self, *given: Any, **parameters: Any) -> Any:
                results = marker._bind_custom(self, given, parameters)
                return results or usual.process_custom_vjp_call(self, *given, **parameters)

        def traced(*values: Any) -> Any:
            core.trace_ctx.trace.__class__ = Trace  # of make_jaxpr's own, for this one function
            return function(*values)

        closed, shapes = jax.make_jaxpr(traced, return_shape=True)(*avals)
        return self._mark(closed), shapes

    def _bind_custom(self, trace: Any, given: Sequence[Any], parameters: Any) -> Any:
        """The results of a custom call, or None if it is to be traced as usual."""
        primitive, body, *rules, operands = given
        bind = functools.partial(primitive.bind, subfuns=(body, *rules), **parameters)
        with core.set_current_trace(trace):
            closed = jax.make_jaxpr(bind)(*map(jax.typeof, operands))
            [equation] = closed.eqns
            if not (forms := _forms_of(equation)) or _has_effects(equation):
                _reset([body])
                return None
            call, closed_over = self._call(equation, forms)
            _reset(rules)
            inputs = *closed.jaxpr.constvars, *closed.jaxpr.invars
            values = dict(zip(inputs, [*closed.consts, *operands], strict=True))
            operands = [
                v.val if isinstance(v, core.Literal) else values[v] for v in equation.invars
            ]
            return call_p.bind(*operands, *closed_over, call=call)

    def _mark(self, value: Any) -> Any:
        """Marks the rules within a jaxpr or an equation's parameter. Copies only what changes."""
        if type(value) is tuple:
            items = tuple(map(self._mark, value))
            return value if all(map(operator.is_, items, value)) else items
        if not isinstance(value, Jaxpr | ClosedJaxpr):
            return value
        if id(value) not in self.copies:
            if isinstance(value, Jaxpr):
                equations = [new for old in value.eqns for new in self._mark_equation(old)]
                is_same = all(map(operator.is_, equations, value.eqns))
                copy = value if is_same else value.replace(eqns=equations)
            else:
                inner = self._mark(value.jaxpr)
                copy = value if inner is value.jaxpr else value.replace(jaxpr=inner)
            self.copies[id(value)] = value, copy
        return self.copies[id(value)][1]

    def _mark_within(self, equation: Any) -> Any:
        with _scope_within(equation.primitive, equation.params):
            parameters = {name: self._mark(value) for name, value in equation.params.items()}
        is_same = all(map(operator.is_, parameters.values(), equation.params.values()))
        return equation if is_same else equation.replace(params=parameters)

    def _mark_equation(self, equation: Any) -> list[Any]:
        forms = _forms_of(equation)
        if not forms or (self.in_body and forms != EITHER):
            return [self._mark_within(equation)]
        if _has_effects(equation):
            return _with_refused_results(equation)
        call, closed_over = self._call(equation, forms)
        if closed_over:
            reason = "it closes over a value from outside the loop, branch or jit that calls it"
            call = replace(call, rule=None, refusal=reason, refused={})
        return [equation.replace(primitive=call_p, params={"call": call})]

    def _call(self, equation: Any, forms: tuple[str, ...]) -> tuple[Call, list[Any]]:
        """The Call that replaces an equation, and the tracers that its rule closes over."""
        count, inner = len(equation.invars), _equations_within(equation.params)
        _jax.refuse_callbacks(inner)
        body = _binder(self._body_marker._mark_within(equation) if forms == (JVP,) else equation)
        call = Call(
            forms[0],
            _name_of(equation),
            lambda *values: body(*values[:count]),
            [v.aval for v in equation.outvars],
            has_symbolic_zeros=forms == (JVP,) and equation.params.get("symbolic_zeros", True),
        )
        if forms == (STOP,):
            return call, []
        # Transposing a rule needs the rules of the linear solves in it, so those go one deeper.
        if self.depth + (forms == EITHER) <= 0:
            return replace(call, refusal="the file has none for a derivative of this order"), []
        is_large = forms == EITHER or len(inner) > MOST_SMALL_EQUATIONS
        deeper = _Marker(min(self.depth, LARGE_DEPTH if is_large else DEPTH) - 1)
        failures = []
        for form in forms:
            try:
                return deeper._with_rule(replace(call, form=form), equation)
            except Exception as error:  # a rule is the user's code
                failures.append(_first_line(error))
        return replace(call, refusal=f"tracing it failed: {failures[0]}"), []

    def _with_rule(self, call: Call, equation: Any) -> tuple[Call, list[Any]]:
        avals = [v.aval for v in equation.invars]
        seeded = avals if call.form == JVP else call.avals_out
        seeds = [aval for aval in seeded if has_derivative(aval)]
        inexact = [i for i, aval in enumerate(avals) if has_derivative(aval)]
        constants = equation.params.get("num_consts", 0) if "call_jaxpr" in equation.params else 0
        refused = {i: "it does not cover what its function closes over" for i in range(constants)}
        if equation.primitive.name == "reduce":
            refused = dict.fromkeys(
                range(len(avals) // 2, len(avals)), "JAX has none by an initial value"
            )

        def trace_by(wrt: Sequence[int]) -> Any:
            rule = _as_rule(call.form, _binder(equation), avals, wrt)
            with equation.ctx.manager:
                closed = self.trace(rule, *avals, *seeds)[0]
            _jax.refuse_callbacks(_jax.equations_in(closed))
            return closed

        try:
            closed = trace_by([i for i in inexact if i not in refused])
        except Exception:
            # The rule may still work for some operands: betainc's covers x, but not a or b.
            for i in [i for i in inexact if i not in refused] if len(inexact) > 1 else []:
                try:
                    trace_by([i])
                except Exception as error:
                    refused[i] = f"tracing it by operand {i} failed: {_first_line(error)}"
            if len(inexact) == 1 or refused.keys() >= set(inexact):
                raise
            closed = trace_by([i for i in inexact if i not in refused])
        evaluate, closed_over = _evaluator(closed)
        refused = {i: reason for i, reason in refused.items() if i in inexact}
        rule = _with_more_operands(evaluate, call.form, len(avals), len(seeds), len(closed_over))
        return replace(call, rule=rule, refused=refused), closed_over


def _with_more_operands(rule: Flat, form: str, count: int, seed_count: int, more: int) -> Flat:
    """`rule` takes `more` values after its seeds. They become operands, with no derivative."""

    def reordered(*values: Any) -> Sequence[Any]:
        added, seeds = values[count : count + more], values[count + more :][:seed_count]
        zeros = [jnp.zeros_like(x) for x in added if form == VJP and has_derivative(jax.typeof(x))]
        return [*rule(*values[:count], *seeds, *added), *zeros]

    return reordered


def _with_refused_results(equation: Any) -> list[Any]:
    """The equation as it is, and one that passes its results on but has no derivative."""
    results = [core.Var(v.aval) for v in equation.outvars]
    operands = [v for v in equation.invars if has_derivative(v.aval)]
    pass_on = lambda *values: values[: len(results)]  # noqa: E731
    avals = [v.aval for v in results]
    call = Call(VJP, _name_of(equation), pass_on, avals, refusal="its function has side effects")
    refusal = equation.replace(
        primitive=call_p, params={"call": call}, invars=results + operands, effects=frozenset()
    )
    return [equation.replace(outvars=results), refusal]


def keeping_rules(function: Callable[..., Any], depth: int = DEPTH) -> Callable[..., Any]:
    """The same function, for lowering only. Its derivatives will be JAX's up to about `depth`."""

    @functools.wraps(function, updated=())
    def marked(*args: Any, **kwargs: Any) -> Any:
        closed, shapes = _Marker(depth).trace(lambda: function(*args, **kwargs))
        return jax.tree.unflatten(jax.tree.structure(shapes), core.jaxpr_as_fun(closed)())

    return marked
