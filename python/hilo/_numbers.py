"""Tracers that stand for Python's and NumPy's numbers in a model. It uses JAX's private API.

Python computes `t1 - t0` in double precision and `n * n` without a limit, and JAX rounds only what
it is then given. With ordinary tracers, both would be computed in 32 bits.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.interpreters.partial_eval import DynamicJaxprTracer
from jax._src.lax.lax import _convert_element_type

# An integer that may be this many times an argument is computed as a float, which cannot wrap.
TOO_MUCH_GROWTH = 8

_COMPARISONS = "lt le gt ge eq ne"
_ARITHMETIC = "add sub mul truediv floordiv mod pow"


def is_number(value: Any) -> bool:
    """Whether its operators are Python's or NumPy's, on integers or real numbers."""
    return type(value) in (int, float) or (
        isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "iuf"
    )


class Number(DynamicJaxprTracer):  # type: ignore[misc]
    """A tracer whose operators keep 64 bits. JAX sees it rounded as it would round `example`."""

    __slots__ = ("example", "growth", "value")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Any, example: Any, growth: float = 1) -> None:
        dtype = jax.dtypes.canonicalize_dtype(
            value.dtype if value.dtype.kind == "f" else np.asarray(example).dtype
        )
        rounded = _convert_element_type(value, dtype, weak_type=not hasattr(example, "dtype"))
        super().__init__(
            rounded._trace, rounded.aval, rounded.val, rounded._line_info, rounded.parent
        )
        self.value, self.example, self.growth = value, example, growth

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Makes `isinstance(x, float)` true in a model, while JAX still sees a tracer."""
        frame: Any = sys._getframe(1)
        while (package := frame.f_globals.get("__name__", "").partition(".")[0]) in (
            "abc",
            "numpy",
        ):
            frame = frame.f_back
        return Number if package in ("jax", "jaxlib") else type(self.example)

    __lshift__ = __rlshift__ = None  # which could wrap


def _growth(function: Callable[..., Any], operands: tuple[Any, ...]) -> float:
    """How many times as large as any argument an integer result may be."""
    growths = [x.growth for x in operands if type(x) is Number]
    factors = [float(np.max(np.abs(x), initial=0)) for x in operands if type(x) is not Number]
    if function is operator.mul and factors:
        return float(growths[0] * factors[0])
    if function in (operator.mul, operator.pow):
        return math.inf
    return float(sum(growths) + sum(factors) / 2**31)


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    examples = [x.example if type(x) is Number else x for x in operands]
    if not all(type(x) is bool or is_number(x) for x in examples):
        return NotImplemented  # as from a float, so that the other operand's method is called
    example, growth = function(*examples), _growth(function, operands)
    values = [x.value if type(x) is Number else x for x in operands]
    dtype = np.result_type(example, *examples)
    has_float = any(type(x) is Number and x.value.dtype.kind == "f" for x in operands)
    if dtype.kind != "f" and (has_float or growth >= TOO_MUCH_GROWTH):
        dtype = np.dtype(float)
    with jax.enable_x64(True):
        value = function(*(jnp.asarray(x, dtype) for x in values))
    return value if value.dtype == bool else Number(value, example, growth)


def _define(name: str, is_reflected: bool = False) -> None:
    function, order = getattr(operator, name), -1 if is_reflected else 1
    method = lambda *operands: _apply(function, *operands[::order])  # noqa: E731
    setattr(Number, f"__{'r' * is_reflected}{name}__", method)


for _name in f"{_COMPARISONS} {_ARITHMETIC} neg pos abs".split():
    _define(_name)
for _name in _ARITHMETIC.split():
    _define(_name, is_reflected=True)
