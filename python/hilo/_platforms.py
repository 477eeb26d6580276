"""The names by which JAX finds Hilo's back ends, and their platforms. It uses JAX's private API.

The back end `hilo` has Hilo's `cpu` devices, and `hilo_cuda` its `cuda` devices. To jaxlib their
platforms are `cpu` and `cuda`, from which it knows where an array's address points.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax._src import xla_bridge
from jax._src.lib import xla_client

NAME, CUDA_NAME = "hilo", "hilo_cuda"
PLATFORM = "cpu"  # that programs are lowered for


class _Platform(str):
    """The string `cpu` or `gpu`, which is also equal to `hilo` and to its back end's name.

    Libraries ask `device.platform == "cpu"` to learn what the device can do, and programs ask
    `device.platform == "hilo"` to learn where they run. Both are true of Hilo.
    """

    __hash__ = str.__hash__

    @property
    def backend(self) -> str:
        return NAME if str(self) == "cpu" else CUDA_NAME

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Platform):
            return str(self) == str(other)
        return isinstance(other, str) and other in (str(self), NAME, self.backend)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # so that what JAX stores needs no Hilo to be read


_PLATFORMS = {NAME: _Platform("cpu"), CUDA_NAME: _Platform("gpu")}


def name_of(client: Any) -> str | None:
    """The name of a back end, if it is one of Hilo's."""
    for name in _PLATFORMS:
        if client is not None and client is xla_bridge._backends.get(name):
            return name
    return None


def _new_cuda_client() -> Any:
    return xla_bridge.make_pjrt_c_api_client(NAME, {"platform_name": "cuda", "device": "cuda"})


def register_cuda() -> None:
    """JAX starts every back end unless JAX_PLATFORMS lists some, and this one must not start so."""

    def start_if_listed() -> Any:
        if not jax.config.jax_platforms:
            raise RuntimeError(f"it starts on request, as by jax.devices({CUDA_NAME!r})")
        return _new_cuda_client()

    xla_bridge.register_backend_factory(CUDA_NAME, start_if_listed, priority=-2, fail_quietly=True)


def _start_cuda_on_request() -> None:
    backends = xla_bridge.backends()
    with xla_bridge._backend_lock:
        if CUDA_NAME not in backends and not jax.config.jax_platforms:
            backends[CUDA_NAME] = _new_cuda_client()
            xla_bridge._backend_errors.pop(CUDA_NAME, None)


def _override(kind: Any, attribute: str, own: Callable[[Any], str | None]) -> None:
    usual = getattr(kind, attribute).fget
    setattr(kind, attribute, property(lambda x: own(x) or usual(x)))


def answer_to_all_names() -> None:
    get_backend, canonicalize = xla_bridge.get_backend, xla_bridge.canonicalize_platform

    # So that `jax.devices(jax.default_backend())` leads back to Hilo.
    def find_backend(platform: Any = None) -> Any:
        return get_backend(platform.backend if isinstance(platform, _Platform) else platform)

    # JAX calls this to look a back end up, even in the call that loads the plugins, and to lower.
    def canonicalize_platform(platform: str) -> str:
        if isinstance(platform, _Platform):
            return _PLATFORMS[NAME]
        if platform == CUDA_NAME:
            _start_cuda_on_request()
        backends = xla_bridge._backends
        if platform == "gpu" and CUDA_NAME in backends and "cuda" not in backends:
            return CUDA_NAME
        return str(canonicalize(platform))

    _override(xla_client.Client, "platform", lambda x: _PLATFORMS.get(name_of(x) or ""))
    _override(xla_client.Device, "platform", lambda x: _PLATFORMS.get(name_of(x.client) or ""))
    _override(xla_client.Client, "_raw_platform", lambda x: name_of(x) and PLATFORM)
    shared = *functools.WRAPPER_ASSIGNMENTS, "cache_clear"
    xla_bridge.get_backend = functools.update_wrapper(find_backend, get_backend, shared)
    xla_bridge.canonicalize_platform = canonicalize_platform
