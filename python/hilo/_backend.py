"""Hilo's back ends in JAX, which are set up through JAX's private API.

JAX and its libraries choose lowering rules, callbacks and FFI handlers by the platform. Programs
for both back ends are lowered for `cpu`, so Hilo gets whatever was written for a CPU. JAX's rules
for `cuda` would call libraries that only its own CUDA plugin has.
"""

import contextvars
import ctypes
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src import array, dlpack, xla_bridge
from jax._src.interpreters import mlir
from jax._src.lib import xla_client

from hilo import _ffi, _platforms
from hilo._library import PLUGIN, open_library, path_of
from hilo._platforms import CUDA_NAME, NAME, PLATFORM, name_of

MOST_DEVICES = 1024
Rule = Callable[..., Any]

# Set while a program is lowered for a file, whose text must not depend on the default back end.
writing_file = contextvars.ContextVar("writing_file", default=False)

# On the way to a plugin, JAX writes these out as long formulas. Hilo's own are quicker.
KEPT_WHOLE = {"digamma", "erf", "erf_inv", "erfc", "lgamma"}

# A JAX that has a rule of the CPU's for one of these writes a custom call, which Hilo knows.
WITH_KERNELS = {"digamma", "lgamma"}

# JAX's rules for the CPU work around XLA's weaknesses in these. Its general rules suit Hilo better.
GENERAL = {"conv_general_dilated", "random_gamma", "random_gamma_grad", "select_and_scatter_add"}

# The primitives of lax.platform_dependent, and the parameter that has each branch's platforms.
BRANCH_PLATFORMS = {"platform_index": "platforms", "cond": "branches_platforms"}


def _keep_whole(context: Any, x: Any, **_: Any) -> Any:
    name = f"mhlo.{context.primitive.name}"
    return mlir.custom_call(name, result_types=[x.type], operands=[x]).results


def _swap_names(platforms: Sequence[str], name: str) -> tuple[str, ...]:
    return tuple({name: PLATFORM, PLATFORM: name}.get(each, each) for each in map(str, platforms))


def _prefer_own_branch(rule: Rule, key: str, context: Any, *values: Any, **parameters: Any) -> Any:
    """A branch for the back end's name, or else for `hilo`, takes the place of that for `cpu`."""
    branches = parameters.get(key) or ()
    for name in name_of(context.module_context.backend), NAME:
        if name and any(name in map(str, names or ()) for names in branches):
            parameters[key] = tuple(names and _swap_names(names, name) for names in branches)
            break
    return rule(context, *values, **parameters)


def _call_own_export(rule: Rule, context: Any, *values: Any, exported: Any) -> Any:
    """A `jax.export` that was made for the back end, or for its GPU, runs as one for `cpu`."""
    wanted = [NAME, PLATFORM]
    if name_of(context.module_context.backend) == CUDA_NAME:
        wanted = [CUDA_NAME, *wanted, "gpu", "cuda"]
    # An export for a device's platform holds a string that equals several. str() makes it plain.
    if name := next((name for name in wanted if name in map(str, exported.platforms)), None):
        exported = dataclasses.replace(exported, platforms=_swap_names(exported.platforms, name))
    return rule(context, *values, exported=exported)


def _only_on_hilo(own: Rule, usual: Rule) -> Rule:
    def rule(context: Any, *values: Any, **parameters: Any) -> Any:
        module = context.module_context
        is_ours = (
            name_of(module.backend)
            and tuple(module.platforms) == (PLATFORM,)
            and not module.lowering_parameters.for_export
            and not writing_file.get()
        )
        return (own if is_ours else usual)(context, *values, **parameters)

    return rule


def _adjust_lowering_rules() -> None:
    """XLA's CPU back end shares the tables, and still gets the rules that they had."""
    general, for_cpu = mlir._lowerings, mlir._platform_specific_lowerings[PLATFORM]
    for primitive in list(general):
        table = for_cpu if primitive in for_cpu else general
        usual = table[primitive].rule
        own: Rule
        has_kernel = primitive.name in WITH_KERNELS and primitive in for_cpu
        if primitive.name in KEPT_WHOLE and not has_kernel:
            own = _keep_whole
        elif primitive.name in GENERAL:
            own = general[primitive].rule
        elif primitive.name in BRANCH_PLATFORMS:
            own = functools.partial(_prefer_own_branch, usual, BRANCH_PLATFORMS[primitive.name])
        elif primitive.name == "call_exported":
            own = functools.partial(_call_own_export, usual)
        else:
            continue
        table[primitive] = dataclasses.replace(table[primitive], rule=_only_on_hilo(own, usual))


def _raise_interruptions_of_reads() -> None:
    """Makes Ctrl-C in `print(x)` or `float(x)` a KeyboardInterrupt.

    The plugin can end its wait only with an error of JAX's. It leaves what the signal's handler
    raised as a pending call, which must run before that error reaches the caller.
    """
    read = array.ArrayImpl._value.fget

    def value(x: Any) -> Any:
        try:
            return read(x)
        except jax.errors.JaxRuntimeError:
            ctypes.pythonapi.Py_MakePendingCalls()
            raise

    array.ArrayImpl._value = property(value)


def _import_to_default_backend() -> None:
    """Makes `from_dlpack` put a host array on Hilo, and not on XLA, if Hilo is the default."""
    usual = dlpack._place_array

    def place(x: Any, device: Any, source: Any, copy: bool | None, *rest: Any) -> Any:
        default = xla_bridge.get_backend()
        may_move = device is None and source.platform == PLATFORM and copy is not False
        if may_move and name_of(default):
            device = default.local_devices()[0]
        return usual(x, device, source, copy, *rest)

    dlpack._place_array = place


def _device_count() -> int:
    """As many as the program asks of XLA's CPU; or 0, which stands for HILO_CPU_DEVICES or 1."""
    if os.environ.get("HILO_CPU_DEVICES"):
        return 0
    forced = re.findall(r"xla_force_host_platform_device_count=(\d+)", os.getenv("XLA_FLAGS", ""))
    asked: int = jax.config.jax_num_cpu_devices
    return min(asked if asked > 0 else int(forced[-1]) if forced else 0, MOST_DEVICES)


def _client_options() -> dict[str, str | int]:
    return {"platform_name": PLATFORM, "cpu_device_count": _device_count()}


def initialize() -> None:
    """Adds the back ends, below the CPU's priority so that they are used only on request."""
    open_library(PLUGIN)  # for its advice, if that fails
    xla_bridge._nonexperimental_plugins.add(NAME)  # or JAX warns all who have the package
    path = str(path_of(PLUGIN))
    xla_bridge.register_plugin(NAME, library_path=path, priority=-1, options=_client_options)
    _platforms.register_cuda()
    _ffi.share_registrations(xla_client)
    _platforms.answer_to_all_names()
    _adjust_lowering_rules()
    _import_to_default_backend()
    _raise_interruptions_of_reads()
