"""What exporting and sampling need of JAX's private API."""

from collections.abc import Iterator
from typing import Any

from jax._src import core
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir

from hilo._backend import writing_file

# Each primitive that calls Python from a program, and the name that users know it by.
HOST_CALLBACKS = {
    "pure_callback": "jax.pure_callback",
    "io_callback": "jax.experimental.io_callback",
    "buffer_callback": "jax.experimental.buffer_callback",
    "debug_callback": "jax.debug.callback",
    "debug_print": "jax.debug.print",
}


def refusal(primitive: str, parameters: dict[str, Any]) -> str:
    callback = parameters.get("callback")
    function = getattr(callback, "callback_func", callback)
    name = getattr(getattr(function, "func", function), "__qualname__", "")
    detail = f" of {name}" if name and not primitive.startswith("debug") else ""
    if getattr(function, "__module__", "").startswith("equinox"):
        detail += "; for a check of Equinox or Diffrax, set EQX_ON_ERROR=nan"
    return f"only JAX itself can run a host callback: {HOST_CALLBACKS[primitive]}{detail}"


def equations_in(jaxpr: Any) -> Iterator[Any]:
    """The equations of a jaxpr, and once each those of the jaxprs within it."""
    pending, seen = [jaxpr.jaxpr], set()
    while pending:
        jaxpr = pending.pop()
        if id(jaxpr) not in seen:
            seen.add(id(jaxpr))
            yield from jaxpr.eqns
            pending.extend(core.subjaxprs(jaxpr))


def whole_text(traced: Any) -> str:
    """A traced function's module, with the large constants that JAX would make arguments."""
    parameters = mlir.LoweringParameters(hoist_constants_as_args=False)
    earlier = writing_file.set(True)
    try:
        lowered = traced.lower(lowering_platforms=("cpu",), _private_parameters=parameters)
    finally:
        writing_file.reset(earlier)
    return str(lowered.as_text(debug_info=True))


def with_function(module: str, name: str, addition: str) -> str:
    """The text of `module`, with the @main of `addition` as one more public function."""
    with mlir.make_ir_context(), ir.Location.unknown():
        whole = ir.Module.parse(module)
        name = mlir.merge_mlir_modules(whole, name, ir.Module.parse(addition))
        function = ir.SymbolTable(whole.operation)[name]
        function.attributes["sym_visibility"] = ir.StringAttr.get("public")
        return str(whole.operation.get_asm(enable_debug_info=True))
