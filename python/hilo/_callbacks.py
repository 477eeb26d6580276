"""The Python side of a host callback. src/plugin/python.c calls these functions by name."""

import traceback
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any

import numpy as np

from hilo._library import Array, dtype_named

# The name of an element type, the sizes and the elements; or None for a token. The memory is lent.
Buffer = tuple[str, memoryview, memoryview] | None


def _view(dtype: str, sizes: memoryview, elements: memoryview) -> Array:
    return np.ndarray(tuple(sizes.cast("q")) if sizes else (), dtype_named(dtype), elements)


def _argument(buffer: Buffer) -> Array | None:
    """A copy, since the callback may keep it."""
    if buffer is None:
        return None
    copy = _view(*buffer).copy()
    copy.flags.writeable = False
    return copy


def call(
    callback: Callable[..., Any], operands: Sequence[Buffer], results: Sequence[Buffer]
) -> None:
    """JAX has wrapped the user's function, and checks the shapes and types of what it returns."""
    for result, value in zip(results, callback(*map(_argument, operands)), strict=True):
        if result is not None:
            _view(*result)[...] = value


def describe(error: BaseException, frames: TracebackType | None = None) -> str:
    lines = traceback.format_exception(type(error), error, frames)
    return "".join(lines).rstrip().encode(errors="backslashreplace").decode().replace("\0", "\\0")
