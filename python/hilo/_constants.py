"""Digests of the values that an export turns into constants, and not into arguments.

They let Hilo refuse a data file with other values. The values themselves are not stored, since they
may hold what the model never reads and its author would not publish, such as names in a data frame.
"""

import contextlib
import dataclasses
import datetime
import enum
import hashlib
import inspect
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

DEEPEST = 8  # objects within objects, which may form a cycle
REAL = numbers.Real | np.bool_

# The digests are compared with those that the C library makes of data files, so this must match the
# same words as its is_missing_value(), and None. tests/cli/constants_test.py checks that it does.
MISSING_WORDS = r"NA N/A n.a. NaN -NaN NaT null <NA> #N/A #NA #NV \N . ? - --"
MISSING = re.compile(rf"(?i:{'|'.join(map(re.escape, MISSING_WORDS.split()))})||#.*[!?]|None")


def _is_data(value: Any) -> bool:
    is_row = type(value) in (list, tuple, range) and all(np.isscalar(x) for x in value)
    return value is None or is_row or np.isscalar(value) or hasattr(value, "__array__")


def _is_whole(value: Any) -> bool:
    """Whether it is not to be taken apart as a pytree, which would lose some of it."""
    return _is_data(value) or dataclasses.is_dataclass(value) or isinstance(value, Mapping)


def _members(value: Any) -> dict[str, Any]:
    """Its members by path suffix, like ['x'] or .x. An ordinary object gives only its data."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": x for key, x in value.items()}
    if hasattr(value, "columns") and hasattr(value, "__array__"):  # a data frame
        return {f"[{name!r}]": value[name] for name in value.columns}
    if inspect.isroutine(value) or inspect.ismodule(value) or isinstance(value, type | enum.Enum):
        return {}
    if dataclasses.is_dataclass(value):
        return {f".{f.name}": getattr(value, f.name, None) for f in dataclasses.fields(value)}
    own = {} if hasattr(value, "__array__") else getattr(value, "__dict__", {})
    return {f".{name}": x for name, x in own.items() if not name.startswith("_") and _is_data(x)}


def _text_digest(lines: list[str], is_array: bool = False) -> str:
    content = "\n".join(lines)
    if is_array:
        cells = (line.strip(" \t\r") for line in content.split("\n"))
        content = "\n".join("" if MISSING.fullmatch(cell) else cell for cell in cells)
    digest = hashlib.sha256(content.encode(errors="surrogatepass"))
    return f"text{'[]' * is_array}:{digest.hexdigest()}"


def _numbers_digest(array: np.ndarray, kind: str) -> str:
    parts = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
    with np.errstate(over="ignore"):
        parts = parts.astype(np.float32 if kind == "f32" else np.float64).astype(np.float64)
    parts = np.where(np.isnan(parts), np.nan, parts + 0.0)  # one NaN, and one zero
    return f"{kind}{'[]' * (array.ndim > 0)}:{hashlib.sha256(parts.tobytes()).hexdigest()}"


def _dates_digest(dates: np.ndarray) -> str:
    milliseconds = dates.astype("datetime64[ms]").astype(np.int64)
    return _numbers_digest(np.where(np.isnat(dates), np.nan, milliseconds), "date")


def _objects_digest(array: np.ndarray, kind: str | None, is_column: bool) -> str:
    """The digest of an array of objects, which pandas makes of a column with missing values."""
    cells = [None if MISSING.fullmatch(str(x)) else x for x in array.flat]
    types = {type(x) for x in cells if x is not None}
    if types and all(issubclass(t, REAL) for t in types):
        return _array_digest(np.array(cells, np.float64), kind, is_column)
    if types and all(issubclass(t, datetime.date) for t in types):
        local = [x.replace(tzinfo=None) if isinstance(x, datetime.datetime) else x for x in cells]
        return _dates_digest(np.array(local, "datetime64[ms]"))
    if all(issubclass(t, str | REAL) for t in types):
        return _text_digest([str(x) for x in array.flat], is_array=True)
    return _text_digest(sorted(t.__name__ for t in types), is_array=True)


def _needs_rounding(column: np.ndarray) -> bool:
    """Whether to compare a column in f32, since pandas may misread a fraction's last digits.

    Values far from zero, such as timestamps, are not rounded: that would hide real changes.
    """
    values = column[np.isfinite(column)]
    has_fractions = (values != np.trunc(values)).any()
    return bool(has_fractions and np.abs(values).max() / 1000 <= max(np.ptp(values), 1))


def _array_digest(array: np.ndarray, kind: str | None, is_column: bool) -> str:
    if array.ndim and array.dtype.kind == "M":
        return _dates_digest(array)
    if array.ndim and array.dtype.kind == "O":
        return _objects_digest(array, kind, is_column)
    if array.dtype.kind == "m" or not np.can_cast(array.dtype, np.complex128, "same_kind"):
        return _text_digest([str(x) for x in array.flat], array.ndim > 0)
    is_single = array.dtype.kind not in "biu" and np.can_cast(array.dtype, np.complex64)
    if is_column and array.dtype.kind == "f":
        is_single |= _needs_rounding(array)
    return _numbers_digest(array, kind or ("f32" if is_single else "f64"))


def digest_of(value: Any, kind: str | None = None) -> str:
    """See docs/internals/stored-formats.md. Numbers are rounded to `kind`, by default theirs."""
    value = value.value if isinstance(value, enum.Enum) else value
    if value is None:
        return _text_digest(["null"])
    with contextlib.suppress(TypeError, ValueError):  # as for a random key
        if _is_data(value) or type(value) is list:
            return _array_digest(np.asarray(value), kind, is_column=hasattr(value, "iloc"))
    return _text_digest([str(getattr(value, "__name__", type(value).__name__))])


def has_digest(value: Any, digest: str) -> bool:
    kind, _, expected = digest.partition(":")
    return digest_of(value, kind.removesuffix("[]")).endswith(f":{expected}")


def constants_of(bound: inspect.BoundArguments, leaves: Mapping[str, Any]) -> dict[str, str]:
    """Digests by path, with the defaults of the parameters, and without the program's `leaves`."""
    import jax

    arrays = {id(value) for value in leaves.values() if hasattr(value, "shape")}

    def walk(root: str, tree: Any, depth: int) -> Iterator[tuple[str, str]]:
        for path, value in jax.tree.leaves_with_path(tree, _is_whole):
            name = root + jax.tree_util.keystr(path)
            is_empty = type(value) in (list, tuple, dict) and not value
            if is_empty or name in leaves or (depth and id(value) in arrays):
                continue
            members = _members(value) if depth < DEEPEST else {}
            if type(value) in (list, tuple):
                items = {f"[{i}]": x for i, x in enumerate(value)}
                members = items if any(name + key in leaves for key in items) else {}
            if members:
                for key, member in members.items():
                    yield from walk(name + key, member, depth + 1)
            else:
                yield name, digest_of(value)

    complete = inspect.BoundArguments(bound.signature, bound.arguments.copy())
    complete.apply_defaults()
    return {at: x for name, tree in complete.arguments.items() for at, x in walk(name, tree, 0)}
