"""Lowering a function and its rule to one of Hilo's composites, through JAX's private API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
from jax._src import core
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import func, hlo

STOP, JVP, VJP = "hilo.stop_gradient", "hilo.custom_jvp", "hilo.custom_vjp"
VERSION = 1  # of the composites: a rule gives the results too

Flat = Callable[..., Sequence[Any]]  # a JAX function from arrays to a list of them


@dataclass(eq=False)
class Call:
    """A function with its rule."""

    form: str  # the composite's name
    name: str  # the function's
    body: Flat
    avals_out: Sequence[Any]
    rule: Flat | None = None
    has_symbolic_zeros: bool = False
    refusal: str | None = None  # why there is no rule
    refused: dict[int, str] = field(default_factory=dict)  # the same, for single operands


def has_derivative(aval: Any) -> bool:
    return isinstance(aval, core.ShapedArray) and jnp.issubdtype(aval.dtype, jnp.inexact)


def _define(context: Any, name: str, like: Sequence[Any], build: Flat) -> Any:
    """A private function, whose arguments have the types of `like`. Equal ones are shared."""
    types = [value.type for value in like]
    function = func.FuncOp("unnamed", ir.FunctionType.get(types, []), ip=False)
    block = function.add_entry_block()
    with ir.InsertionPoint(block):
        results = build(*block.arguments)
        func.ReturnOp(results)
    signature = ir.FunctionType.get(types, [value.type for value in results])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    module = context.module_context
    key = call_p, function.operation.get_asm(print_generic_op_form=True, use_local_scope=True)
    if key not in module.cached_primitive_lowerings:
        function.attributes["sym_name"] = ir.StringAttr.get(name)
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        module.ip.insert(function)
        module.symbol_table.insert(function)  # which makes its name unique
        module.cached_primitive_lowerings[key] = function
    return module.cached_primitive_lowerings[key]


def _define_traced(context: Any, name: str, function: Flat, avals: Any, like: Any) -> Any:
    """It takes the dimension variables, and then arguments of these avals."""
    count = len(context.dim_var_values)

    def build(*values: Any) -> Sequence[Any]:
        inner = context.replace(
            avals_in=avals,
            dim_var_values=values[:count],
            tokens_in=mlir.TokenSet(),
            tokens_out=None,
            const_lowering={},
        )
        return list(mlir.lower_fun(function)(inner, *values[count:]))

    return _define(context, name, [*context.dim_var_values, *like], build)


def _seeds(call: Call, context: Any, operands: Any, results: Any) -> list[tuple[Any, Any]]:
    """The aval of each tangent or cotangent that the rule takes, and a value of that type."""
    sides = (context.avals_in, operands) if call.form == JVP else (call.avals_out, results)
    return [(aval, value) for aval, value in zip(*sides, strict=True) if has_derivative(aval)]


def _erase_unfinished(functions: Sequence[Any]) -> None:
    for function in functions:
        body = list(function.entry_block.operations) if isinstance(function, func.FuncOp) else None
        if body is not None and not (body and isinstance(body[-1], func.ReturnOp)):
            function.operation.erase()


def _lower(context: Any, *given: Any, call: Call) -> Sequence[Any]:
    operands, count = list(given), len(context.dim_var_values)
    for i, reason in call.refused.items():
        avals = [context.avals_in[i]]
        guard = Call(VJP, call.name, lambda x: [x], avals, refusal=reason)
        [operands[i]] = _lower(context.replace(avals_in=avals), operands[i], call=guard)
    name = "".join(c for c in call.name if c.isascii() and (c.isalnum() or c == "_"))
    body = _define_traced(context, f"{name}_body", call.body, context.avals_in, operands)
    inputs, refusal = [*context.dim_var_values, *operands], call.refusal

    def call_both(*values: Any) -> Sequence[Any]:
        assert call.rule
        results = list(func.CallOp(body, list(values)).results)
        avals, seeds = zip(*_seeds(call, context, values[count:], results), strict=True)
        avals, like = (*context.avals_in, *avals), [*values[count:], *seeds]
        rule = _define_traced(context, f"{name}_rule", call.rule, avals, like)
        func.CallOp(rule, [*values, *seeds])
        return results

    decomposition, functions = body, context.module_context.module.body.operations
    if call.rule:
        earlier = len(functions)
        try:
            decomposition = _define(context, f"{name}_with_rule", inputs, call_both)
        except Exception as error:  # such as a primitive that has no lowering for the CPU
            _erase_unfinished(list(functions)[earlier:])
            refusal = "lowering it failed: " + str(error).strip().partition("\n")[0]

    notes = {} if call.form == STOP else {"function": ir.StringAttr.get(call.name)}
    if refusal:
        message = f"the custom rule of {call.name} is not in this export: {refusal}"
        notes["refusal"] = ir.StringAttr.get(message)
    if call.has_symbolic_zeros:
        notes["symbolic_zeros"] = ir.BoolAttr.get(True)
    composite = hlo.CompositeOp(
        body.type.results,
        inputs,
        name=ir.StringAttr.get(call.form),
        decomposition=ir.FlatSymbolRefAttr.get(decomposition.name.value),
        composite_attributes=ir.DictAttr.get(notes),
        version=mlir.i32_attr(VERSION),
    )
    return list(composite.results)


# This primitive has no batching or derivative rules, so it is bound after JAX's transformations.
call_p = core.Primitive("hilo_call")
call_p.multiple_results = True
call_p.def_abstract_eval(lambda *_, call: call.avals_out)
mlir.register_lowering(call_p, _lower, cacheable=False)
