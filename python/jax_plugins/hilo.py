"""JAX looks here for back ends, and calls initialize()."""

from hilo._backend import initialize

__all__ = ["initialize"]
