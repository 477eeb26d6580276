"""Programs, their derivatives, and calling them on NumPy arrays."""

import ctypes as c
import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hilo._constants import has_digest
from hilo._library import (
    Array,
    Error,
    Handle,
    Options,
    Shape,
    call,
    encode,
    function,
    new_tensor,
    numpy_dtype,
    open_device,
    view_tensor,
)

Choice = int | str | Sequence[int | str]  # of arguments, by position or by name
VALUE_AND_GRAD, GRAD, JVP, VJP = range(4)
F32, F64 = 12, 13  # as in the C API


class _Parameter(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("type", c.c_char_p),
        ("shape", Shape),
        ("is_donor", c.c_bool),
        ("default_value", c.c_void_p),
        ("is_fixed", c.c_bool),
    ]


class _Constant(c.Structure):
    _fields_ = [("name", c.c_char_p), ("digest", c.c_char_p)]


class _CompileOptions(Options):
    _fields_ = [
        ("size", c.c_size_t),
        ("profile", c.c_bool),
        ("skip_cache", c.c_bool),
        ("replicas", c.c_int),
        ("partitions", c.c_int),
        ("entry", c.c_char_p),
    ]


@dataclass(frozen=True)
class Parameter:
    """An argument or a result. A dynamic size is -1."""

    name: str | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    code: int = field(repr=False)  # its hilo_dtype
    default: Array | None = field(default=None, repr=False, compare=False)
    # Of an argument that takes only its default: its signature, and its index there.
    _fixed_in: tuple[Handle, int] | None = field(default=None, repr=False, compare=False)

    @property
    def is_fixed(self) -> bool:
        return self._fixed_in is not None

    def _check_fixed(self, value: Array) -> None:
        if self._fixed_in:
            signature, index = self._fixed_in
            call(
                "signature_check_fixed", signature, c.c_size_t(index), new_tensor(self.code, value)
            )


def _parameters(signature: Any, role: str) -> tuple[Parameter, ...]:
    get = function(f"signature_{role}", c.POINTER(_Parameter))
    found = itertools.takewhile(bool, (get(signature, c.c_size_t(i)) for i in itertools.count()))
    return tuple(
        Parameter(
            p.name and p.name.decode(),
            p.shape.sizes(),
            numpy_dtype(p.shape.dtype),
            p.shape.dtype,
            view_tensor(c.c_void_p(p.default_value), signature).copy() if p.default_value else None,
            (signature, index) if p.is_fixed else None,
        )
        for index, p in enumerate(pointer.contents for pointer in found)
    )


def _constants(signature: Any) -> dict[str, str]:
    get = function("signature_constant", c.POINTER(_Constant))
    found = itertools.takewhile(bool, (get(signature, c.c_size_t(i)) for i in itertools.count()))
    return {x.contents.name.decode(): x.contents.digest.decode() for x in found}


def _check_constants(
    constants: Mapping[str, str], nodes: Mapping[str, Any], taken: Collection[str]
) -> set[str]:
    """Returns the keys that name constants, of those that no argument has taken."""
    keys = set()
    for name, digest in constants.items():
        for key in {name, name.partition(".")[2]}.intersection(nodes).difference(taken):
            if not has_digest(nodes[key], digest):
                raise ValueError(
                    f"{key} is given another value than the program was exported with, and it "
                    "takes no other value; export it again with the new one"
                )
            keys.add(key)
    return keys


def _is_tree(value: Any) -> bool:
    """Lists of Python's own numbers are arrays instead."""
    if isinstance(value, list | tuple):
        return any(hasattr(item, "shape") or _is_tree(item) for item in value)
    return isinstance(value, Mapping)


def _holds_arguments(value: Any, path: str, scalars: Collection[str]) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    return f"{path}.{getattr(value, '_fields', [0])[0]}" in scalars


def _by_path(tree: Any, path: str, scalars: Collection[str]) -> dict[str, Any]:
    """Each node of a tree, and not only the leaves, since a list of arrays may be one array.

    A list of numbers is a tree only if its items are among `scalars`, the names of such arguments.
    """
    nodes = {path.replace("/", "."): tree}
    if _is_tree(tree) or _holds_arguments(tree, path, scalars):
        keys = getattr(tree, "_fields", itertools.count())
        for key, value in (
            tree.items() if isinstance(tree, Mapping) else zip(keys, tree, strict=False)
        ):
            nodes.update(_by_path(value, f"{path}.{key}", scalars))
    return nodes


def _round(array: Array, parameter: Parameter, label: str) -> Array:
    """Rounds as the command does, which refuses to erase differences, such as timestamps'."""
    code, dtype = (F32, np.float32) if array.dtype == np.float32 else (F64, np.float64)
    wide = new_tensor(code, np.asarray(array, dtype, order="C"))
    try:
        rounded = Handle("tensor", "tensor_convert", wide, parameter.code)
    except Error as error:
        raise ValueError(str(error).replace("the array", label, 1)) from None
    return view_tensor(rounded._as_parameter_, rounded)


def _conform(value: Any, parameter: Parameter, label: str) -> Array:
    """`value` itself if it is fit to be the argument, and otherwise a converted copy."""
    array = np.asarray(value)
    if array.dtype == object and isinstance(value, Mapping):
        raise TypeError(f"{label} must be an array: only arguments with paths take a dictionary")
    if array.shape != parameter.shape and (
        array.ndim != len(parameter.shape)
        or any(
            want not in (-1, got) for want, got in zip(parameter.shape, array.shape, strict=True)
        )
    ):
        raise ValueError(f"{label} must have shape {parameter.shape}, not {array.shape}")
    if array.dtype == parameter.dtype:
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
    if array.dtype.kind not in "biufV" + ("c" if parameter.dtype.kind == "c" else ""):
        raise TypeError(f"{label} must be of {parameter.dtype}, not of {array.dtype}")
    is_float = parameter.dtype.name.startswith(("float", "bfloat"))
    if is_float and array.dtype.kind in "iuf" and array.itemsize > parameter.dtype.itemsize:
        return _round(array, parameter, label)
    with np.errstate(invalid="ignore"):
        converted = array.astype(parameter.dtype, order="C")
    if parameter.dtype.name.startswith(("bool", "int", "uint")) and (converted != array).any():
        raise ValueError(f"{label} has values that {parameter.dtype} cannot hold")
    return converted


def _count_required(parameters: Sequence[Parameter], named: Mapping[str, Any]) -> int:
    return sum(p.default is None and p.name not in named for p in parameters)


def bind(
    parameters: Sequence[Parameter],
    constants: Mapping[str, str],
    args: Sequence[Any],
    named: Mapping[str, Any],
) -> list[Array]:
    """An array for each parameter: by its path, by that less its first part, or else in order.

    One that has a default takes it, unless there are more values in order than the others need.
    """
    scalars = {p.name or "" for p in parameters if not p.shape}
    nodes = {at: node for key in named for at, node in _by_path(named[key], key, scalars).items()}
    unused, rest = {key.replace("/", ".") for key in named}, list(reversed(args))
    arrays, roots, taken = [], set(), set()
    for index, parameter in enumerate(parameters):
        name = (parameter.name or "").replace("/", ".")
        label = f"the argument {parameter.name or index}"
        root, _, short = name.partition(".")
        key = name if name in nodes or root in roots else short
        may_open = short and key not in nodes and root not in roots and rest
        if may_open and (_is_tree(rest[-1]) or _holds_arguments(rest[-1], root, scalars)):
            nodes.update(_by_path(rest.pop(), root, scalars))
            roots.add(root)
            key = name
        if key in nodes:
            taken.add(key)
            value = nodes[key]
        elif parameter.default is not None and (
            root in roots or len(rest) <= _count_required(parameters[index:], nodes)
        ):
            value = parameter.default
        elif not rest or root in roots:
            raise TypeError(f"{label} is missing")
        else:
            value = rest.pop()
        arrays.append(_conform(value, parameter, label))
        parameter._check_fixed(arrays[-1])
    for key in taken | _check_constants(constants, nodes, taken):
        unused -= {key, key.partition(".")[0]}
    if rest or unused:
        names = ", ".join(p.name or str(i) for i, p in enumerate(parameters))
        extra = ", ".join(sorted(unused)) or f"{len(rest)} more"
        raise TypeError(f"the arguments are ({names}), which leaves no place for {extra}")
    return arrays


def shapes_of(parameters: Sequence[Parameter], arrays: Sequence[Array | None]) -> tuple[Any, ...]:
    """The shapes, values and count with which to specialize. None keeps a parameter's shape."""
    pairs = list(zip(parameters, arrays, strict=True))
    shapes = [Shape.of(p.code, p.shape if x is None else x.shape) for p, x in pairs]
    values = [None if x is None else x.ctypes.data for x in arrays]
    count = len(pairs)
    return (Shape * count)(*shapes), (c.c_void_p * count)(*values), c.c_size_t(count)


def _spans(arrays: Sequence[Array]) -> Any:
    """An array of hilo_input or of hilo_output."""
    words = [word for array in arrays for word in (array.ctypes.data, array.nbytes)]
    return (c.c_size_t * len(words))(*words)


class Function:
    """A compiled program. Any number of threads may call it at once."""

    def __init__(self, executable: Handle, arguments: Sequence[Parameter] | None = None) -> None:
        self._executable = executable
        signature = c.c_void_p(function("executable_signature", c.c_void_p)(executable))
        self.arguments = tuple(arguments or _parameters(signature, "argument"))
        self.results = _parameters(signature, "result")
        self._constants = _constants(signature)
        self._is_dynamic = any(-1 in p.shape for p in self.arguments + self.results)

    def _specialize(self, inputs: Sequence[Array]) -> "Function":
        shapes = shapes_of(self.arguments, inputs)
        return Function(Handle("executable", "executable_specialize", self._executable, *shapes))

    def _check_outputs(self, out: Array | Sequence[Array]) -> list[Array]:
        arrays = [out] if isinstance(out, np.ndarray) else list(out)
        if len(arrays) != len(self.results):
            raise ValueError(f"out must have {len(self.results)} array(s), not {len(arrays)}")
        for array, result in zip(arrays, self.results, strict=True):
            fits = isinstance(array, np.ndarray) and array.flags.carray
            if not fits or (array.shape, array.dtype) != (result.shape, result.dtype):
                wanted = f"{result.dtype} array of shape {result.shape}"
                raise ValueError(f"out needs a writable, C-contiguous {wanted}")
        return arrays

    def __call__(
        self, /, *args: Any, out: Array | Sequence[Array] | None = None, **named: Any
    ) -> Any:
        """Returns the result, or a tuple of several. They go into `out` if that is given."""
        inputs = bind(self.arguments, self._constants, args, named)
        static = self._specialize(inputs) if self._is_dynamic else self
        if out is None:
            outputs = [np.empty(result.shape, result.dtype) for result in static.results]
        else:
            outputs = static._check_outputs(out)
        counts = c.c_size_t(len(inputs)), c.c_size_t(len(outputs))
        call(
            "executable_call",
            static._executable,
            _spans(inputs),
            counts[0],
            _spans(outputs),
            counts[1],
        )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Program:
    """One function of a StableHLO module. load() and parse() make them; str() gives the text."""

    def __init__(self, module: Handle, entry: str | None) -> None:
        self._module, self._entry = module, encode(entry)
        signature = Handle("signature", "module_signature", module, self._entry)
        self.name: str = function("signature_name", c.c_char_p)(signature).decode()
        self.arguments = _parameters(signature, "argument")
        self.results = _parameters(signature, "result")
        self._constants = _constants(signature)

    def __str__(self) -> str:
        text = c.c_char_p()
        call("module_print", self._module, c.byref(text))
        try:
            return (text.value or b"").decode()
        finally:
            c.CDLL(None).free(text)

    def _specialize(self, arrays: Sequence[Array | None]) -> "Program":
        shapes = shapes_of(self.arguments, arrays)
        return Program(
            Handle("module", "module_specialize", self._module, self._entry, *shapes), self.name
        )

    def _simplify(self) -> "Program":
        """The program as the passes leave it, before any device lowers it."""
        return Program(
            Handle("module", "module_transform", self._module, self._entry, None), self.name
        )

    def _find(self, choice: int | str) -> list[int]:
        """The positions of the chosen arguments. "params" chooses "params.w" and "params.b"."""
        found = [
            index
            for index, argument in enumerate(self.arguments)
            if choice == index or f"{argument.name}.".startswith(f"{choice}.")
        ]
        if not found:
            raise ValueError(f"@{self.name} has no argument {choice!r}")
        return found

    def _derive(self, derivative: int, wrt: Choice) -> "Program":
        choices = [wrt] if isinstance(wrt, int | str) else wrt
        indices = [index for choice in choices for index in self._find(choice)]
        chosen = (c.c_size_t * len(indices))(*indices), c.c_size_t(len(indices))
        module = Handle(
            "module", "module_differentiate", self._module, self._entry, derivative, *chosen
        )
        return Program(module, self.name)

    def value_and_grad(self, wrt: Choice = 0) -> "Program":
        """Gives the first result, a scalar, and then its gradient by each chosen argument."""
        return self._derive(VALUE_AND_GRAD, wrt)

    def grad(self, wrt: Choice = 0) -> "Program":
        """Gives only those gradients."""
        return self._derive(GRAD, wrt)

    def jvp(self, wrt: Choice = 0) -> "Program":
        """Also takes a tangent for each chosen argument. Gives the results, then their tangents."""
        return self._derive(JVP, wrt)

    def vjp(self, wrt: Choice = 0) -> "Program":
        """Also takes a cotangent for each result. Gives the results, then the chosen cotangents."""
        return self._derive(VJP, wrt)

    def compile(self, device: str = "cpu", threads: int = 0) -> Function:
        """`threads` share each large kernel; 0 is one for each processor."""
        options = c.byref(_CompileOptions(entry=self._entry))
        place = open_device(device, threads)
        executable = Handle("executable", "executable_compile", place, self._module, options)
        return Function(executable, self.arguments)


def load(path: str | os.PathLike[str], entry: str | None = None) -> Program:
    """Reads a file. With no `entry`, the function is @main, or else the only public one."""
    return Program(Handle("module", "module_load", os.fsencode(path)), entry)


def parse(source: str | bytes, entry: str | None = None) -> Program:
    """The same, from a file's contents."""
    data = source.encode() if isinstance(source, str) else bytes(source)
    return Program(Handle("module", "module_parse", None, data, c.c_size_t(len(data))), entry)
