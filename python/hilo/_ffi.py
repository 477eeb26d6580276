"""Gives the plugin the FFI handlers and types that jaxlib and its users register for `cpu`."""

import ctypes as c
import functools
from typing import Any

from jax._src.lib import _jax

from hilo._library import PLUGIN, Options, open_library

STAGES = ("instantiate", "prepare", "initialize", "execute")
TYPED_FFI = 1  # as an `api_version`; XLA no longer runs the untyped kind

# The structs of XLA's FFI, as in src/formats/abi/xla_ffi.h, as far as they are used here.
HEAD = [("struct_size", c.c_size_t), ("extension_start", c.c_void_p)]
Function = c.CFUNCTYPE(c.c_void_p, c.c_void_p)


class Span(c.Structure):
    _fields_ = [("bytes", c.c_char_p), ("size", c.c_size_t)]

    def __init__(self, text: str) -> None:
        super().__init__(text.encode(), len(text.encode()))


class HandlerArguments(Options):
    _fields_ = [*HEAD, ("name", Span), ("platform", Span), *((s, c.c_void_p) for s in STAGES)]


class TypeArguments(Options):
    _fields_ = [*HEAD, ("name", Span), ("type_id", c.c_void_p), ("type_info", c.c_void_p)]


class Api(c.Structure):
    _fields_ = [
        ("before_handlers", c.c_void_p * 9),
        ("register_handler", Function),
        ("get_stream", Function),
        ("register_type", Function),
    ]


@functools.cache
def _api() -> Api:
    get = open_library(PLUGIN).XLA_FFI_GetApi
    get.restype = c.c_void_p
    return Api.from_address(get())


def _address_in(capsule: Any) -> int | None:
    if capsule is None:
        return None
    name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
    get = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
    address: int = get(capsule, name(capsule))
    return address


def _add_handler(name: str, handler: Any) -> None:
    bundle = handler if isinstance(handler, dict) else {"execute": handler}
    stages = {stage: _address_in(bundle.get(stage)) for stage in STAGES}
    if _api().register_handler(
        c.byref(HandlerArguments(name=Span(name), platform=Span("Host"), **stages))
    ):
        raise MemoryError(f"Hilo could not register the FFI handler {name}")


def _register_handler(
    name: str, handler: Any, platform: str, api_version: int, traits: Any
) -> None:
    _jax.register_custom_call_target(name, handler, platform, api_version, traits)
    if api_version == TYPED_FFI:
        _add_handler(name, handler)


def _register_type(name: str, registration: Any) -> None:
    _jax.register_custom_type(name, registration)  # which gives the type its ID
    parts = {part: _address_in(registration.get(part)) for part in ("type_id", "type_info")}
    if _api().register_type(c.byref(TypeArguments(name=Span(name), **parts))):
        raise MemoryError(f"Hilo could not register the FFI type {name}")


def share_registrations(xla_client: Any) -> None:
    """Passes on those that are built into jaxlib, and then each that comes through Python.

    jaxlib's own list leaves out a handler's `instantiate` stage, so it is no use for the latter.
    """
    for name, handler in _jax.custom_call_targets("Host").items():
        if isinstance(handler, dict):
            _add_handler(name, handler)
    xla_client.register_custom_type_handler("cpu", _register_type)
    xla_client.register_custom_call_handler("cpu", _register_handler)
