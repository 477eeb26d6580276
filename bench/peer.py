"""Sets XLA up to be as fast as an expert would make it. Import this before jax."""

import os


def tune(whole_loop_bytes: int) -> None:
    """XLA:CPU compiles a loop as one kernel only under a size threshold, 1 KB as shipped.

    Raising it makes small loops up to 30 times faster, and takes threads from large ones.
    STOCK_XLA=1 leaves XLA as it ships.
    """
    # These two pin old OpenBLAS kernels on some hosts, which would slow the peer.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    # Hilo gets its programs as files, which must hold their constants. XLA can then fold them too.
    os.environ.setdefault("JAX_EMBEDDED_CONSTANTS_MAX_BYTES", "-1")
    if not os.environ.get("STOCK_XLA"):
        option = f"xla_cpu_small_while_loop_byte_threshold={whole_loop_bytes}"
        os.environ.setdefault("XLA_FLAGS", f"--xla_backend_extra_options={option}")
