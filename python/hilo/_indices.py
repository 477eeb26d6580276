"""Noting in a program where an index may go out of range on purpose. It needs JAX.

JAX traces `x.at[i].add(y)` and `x.at[i].add(y, mode="drop")` to the same equation, and lowers a
gather that clips like any other. So while Hilo traces, JAX's indexing functions are wrapped, and
put the mode that they are given on their ops, where the check of a model's indices reads it.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax._src import source_info_util
from jax._src.numpy import array_methods, indexing
from jax._src.ops import scatter
from jax.experimental.xla_metadata import set_xla_metadata

# The functions that take a mode, by what holds them.
_TAKE_MODES = [
    (array_methods._IndexUpdateRef, "get set apply add subtract multiply mul min max divide power"),
    (indexing, "_take"),
    (scatter, "_segment_update"),
    (jax.numpy, "take_along_axis"),
    (jax.lax, "gather scatter scatter_add scatter_sub scatter_mul scatter_min scatter_max"),
]

# JAX clips these when it batches them, though nobody asked it to.
_UPDATES = "dynamic_update_slice dynamic_update_slice_in_dim dynamic_update_index_in_dim"

# Functions such as histogram() and unique() count on the default mode to drop.
_DROP_BY_DEFAULT = {"jax._src.numpy.lax_numpy", "jax._src.numpy.setops"}

_SPARSE = "jax.experimental.sparse"

# Part of the key of JAX's caches, so that a trace made without the notes is not reused.
_is_noting = jax.make_user_context(False)
_lock = threading.RLock()

source_info_util.register_exclusion(__file__)


def _mode_to_note(mode: Any, caller: FrameType) -> Any:
    """What the user meant, where `caller` passes `mode` and may be one of JAX's functions."""
    module, function = caller.f_globals.get("__name__"), caller.f_code.co_name
    if module in _DROP_BY_DEFAULT and function == "bincount" and caller.f_back:
        user = caller.f_back.f_globals.get("__name__", "")
        return mode if user in _DROP_BY_DEFAULT or user.startswith(_SPARSE) else None
    # A product with a sparse matrix fills for the sake of its padding, which adds nothing anyway.
    if (module, function) == (f"{_SPARSE}.bcoo", "result") and mode:
        return "promise_in_bounds"
    return "drop" if mode is None and module in _DROP_BY_DEFAULT else mode


def _noting(function: Callable[..., Any], default: str | None) -> Callable[..., Any]:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments.get("mode", default)
        mode = _mode_to_note(given, sys._getframe(1))
        if mode is None or not _is_noting.value:
            return function(*args, **kwargs)
        with set_xla_metadata(hilo_index_mode=getattr(mode, "name", mode).lower()):
            return function(*args, **kwargs)

    return wrapper


def _noting_switch(switch: Callable[..., Any]) -> Callable[..., Any]:
    """Clamps the index as switch() is about to, and notes that nobody asked for it."""

    @functools.wraps(switch)
    def wrapper(index: Any, branches: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if _is_noting.value and jax.numpy.issubdtype(jax.numpy.result_type(index), np.integer):
            index, last = jax.lax.convert_element_type(index, np.int32), len(branches) - 1
            with set_xla_metadata(hilo_switch="true"):
                index = jax.lax.clamp(np.int32(0), index, np.int32(last))
        return switch(index, branches, *args, **kwargs)

    return wrapper


@contextlib.contextmanager
def noting_modes() -> Iterator[None]:
    """Within this block, indexing ops that this thread traces record their mode."""
    with _lock, _is_noting(True), contextlib.ExitStack() as undo:
        for holder, names in [*_TAKE_MODES, (jax.lax, _UPDATES)]:
            default = "promise_in_bounds" if names is _UPDATES else None
            for name in names.split():
                function = getattr(holder, name)
                undo.callback(setattr, holder, name, function)
                setattr(holder, name, _noting(function, default))
        undo.callback(setattr, jax.lax, "switch", jax.lax.switch)
        setattr(jax.lax, "switch", _noting_switch(jax.lax.switch))  # noqa: B010
        yield
