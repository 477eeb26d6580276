"""Tracers that stand for NumPy's and pandas' arrays in a model. It uses JAX's private API.

A tracer computes `t - t[0]` in 32 bits, and its mean() does not skip a NaN as that of a Series
does. So whatever a model computes from its data alone is also computed with the user's own objects,
and with NumPy in the tracer's types. Where the two differ, the data must not be traced.
"""

import contextlib
import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import source_info_util
from jax._src.interpreters.partial_eval import DynamicJaxprTracer

from hilo._library import Array

# Relative errors. The first lets 32 bits centre a column such as years, which loses some digits.
IN_NARROW_TYPES, IN_OWN_TYPES = 1e-3, 1e-6

_UNARY = "neg pos abs invert"
_COMPARISONS = "lt le gt ge eq ne"
_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_METHODS = """all any argmax argmin argsort astype clip copy cumprod cumsum diagonal dot flatten max
    mean min prod ravel repeat reshape round searchsorted squeeze std sum swapaxes take trace
    transpose var"""

source_info_util.register_exclusion(__file__)


class Data(DynamicJaxprTracer):  # type: ignore[misc]
    """A tracer that also carries two concrete values of what it stands for.

    `own` is the value computed with the user's objects, and `narrow` the value that the compiled
    program will compute, in JAX's types. If they differ, the data arrays that it was computed from
    (`sources`) are added to `changed`.
    """

    __slots__ = ("changed", "narrow", "own", "sources", "tracer")
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, tracer: Any, own: Any, narrow: Any, sources: set[Hashable], changed: set[Any]
    ) -> None:
        super().__init__(tracer._trace, tracer.aval, tracer.val, tracer._line_info, tracer.parent)
        self.tracer, self.own, self.sources, self.changed = tracer, own, sources, changed
        with np.errstate(all="ignore"):
            self.narrow = np.asarray(narrow).astype(tracer.dtype, copy=False)

    def __iter__(self) -> Iterator[Any]:
        rows = zip(self.tracer, self.own, self.narrow, strict=True)
        return (Data(*row, self.sources, self.changed) for row in rows)

    @property
    def T(self) -> Any:  # noqa: N802
        return _apply(lambda x: x.T, self)


def watch(tracer: Any, value: Any, source: Hashable, changed: set[Any]) -> Any:
    """Wraps the tracer of `value`. If tracing changes a result, `source` is added to `changed`."""
    if (
        isinstance(value, jax.Array)
        or value.dtype.kind == "V"
        or type(tracer) is not DynamicJaxprTracer
    ):
        return tracer
    if np.ma.is_masked(value):
        changed.add(source)
    return Data(tracer, value, value, {source}, changed)


def _are_close(own: Any, other: Any, tolerance: float, scale: float = 0) -> bool:
    """Floats may differ by `tolerance` times their own size, their mean size and `scale`."""
    own, other = np.asarray(own), np.asarray(other)
    if own.shape != other.shape or own.dtype.kind not in "fc":
        return np.array_equal(own, other)
    sizes = np.abs(own[np.isfinite(own)])
    scale += sizes.mean(dtype=float) if sizes.size else 0
    return np.allclose(other, own, tolerance, tolerance * scale, equal_nan=True)


def _narrowed(value: Any) -> Any:
    if type(value) is Data:
        return value.narrow
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(jax.dtypes.canonicalize_dtype(value.dtype))
    return value


def _plain(value: Any) -> Any:
    return np.asarray(value) if hasattr(value, "__array__") and np.ndim(value) else value


def _apply(function: Callable[..., Any], *operands: Any, promotes: bool = False) -> Any:
    """With `promotes`, JAX first converts the operands to one type."""

    def each(convert: Callable[[Any], Any]) -> Any:
        return [jax.tree.map(convert, x) if type(x) is tuple else convert(x) for x in operands]

    result = function(*each(lambda x: x.tracer if type(x) is Data else x))
    if not isinstance(result, DynamicJaxprTracer):
        return result
    data = [x for x in jax.tree.leaves(operands) if type(x) is Data]
    sources, changed = set().union(*(x.sources for x in data)), data[0].changed

    # An op that only JAX can do, such as series[:, None], raises here, and needs no comparison.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        with np.errstate(all="ignore"):
            own = function(*each(lambda x: x.own if type(x) is Data else x))
            narrow = each(_narrowed)
            if promotes:
                narrow = [
                    np.asarray(x).astype(jnp.result_type(*narrow), copy=False) for x in narrow
                ]
            result = Data(result, own, function(*narrow), sources, changed)
            scale = _spread(data[0].narrow) if result.size < data[0].size else 0
            is_same = _are_close(own, result.narrow, IN_NARROW_TYPES, scale)
            if is_same and any(type(x.own) is not np.ndarray and x.ndim for x in data):
                plain = function(*each(lambda x: _plain(x.own) if type(x) is Data else x))
                is_same = _are_close(own, plain, IN_OWN_TYPES, scale)
        if not is_same:
            changed |= sources
    return result


def _spread(values: Array) -> float:
    """The scale for judging a reduction. The mean of centred data is only rounding error."""
    return float(np.nan_to_num(values[np.isfinite(values)].real.std(dtype=float)))


def _define(name: str, function: Callable[..., Any], promotes: bool = False) -> None:
    def method(self: Data, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_jax = any(
            type(x) is not Data and isinstance(x, jax.Array) for x in jax.tree.leaves(args)
        )
        if is_jax or caller.partition(".")[0] == "jax":  # it would have converted the user's object
            return getattr(self.tracer, name)(*args, **kwargs)
        return _apply(lambda *all: function(*all, **kwargs), self, *args, promotes=promotes)

    setattr(Data, name, method)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(y, x)


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


for _name in f"{_UNARY} {_COMPARISONS} {_BINARY} getitem".split():
    _define(f"__{_name}__", getattr(operator, f"__{_name}__"), _name != "getitem")
for _name in _BINARY.split():
    _define(f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")), True)
for _name in _METHODS.split():
    _define(_name, _method(_name))
