"""Which of a Python function's arguments become arguments of its program. It needs JAX."""

import collections
import contextlib
import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hilo._library import Array
from hilo._numbers import Number, is_number

LONGEST_TUPLE = 16  # of numbers that are traced one by one
FEWEST_RECORDS = 8  # whose fields are decided together
MOST_ATTEMPTS = 32  # each of which traces the function


@dataclass(eq=False)
class Leaf:
    """An array, a number or any other value within an argument."""

    name: str  # as JAX writes it: weights['slope']
    value: Any

    @property
    def is_scalar(self) -> bool:
        return type(self.value) in (bool, int, float, complex) or (
            self.has_numbers and not np.ndim(self.value)
        )

    @property
    def has_numbers(self) -> bool:
        kind = getattr(getattr(self.value, "dtype", None), "kind", "O")
        return hasattr(self.value, "__array__") and kind in "biufcV"

    @property
    def is_flag(self) -> bool:
        """Whether it is a boolean, or a short list with one."""
        items = self.value if self._is_short_list else [self.value] * self.is_scalar
        return any(np.asarray(x).dtype == bool for x in items)

    @property
    def is_small_parameter(self) -> bool:
        """Whether it is a parameter whose value is one number that JAX can hold, like `n=10`."""
        return (
            self.name.isidentifier()
            and self.is_scalar
            and abs(np.asarray(self.value).item()) < 2**31
        )

    @property
    def _is_short_list(self) -> bool:
        is_short = type(self.value) is list and len(self.value) <= LONGEST_TUPLE
        return is_short and all(type(x) in (bool, int, float) for x in self.value)

    @property
    def _is_number(self) -> bool:
        return self.is_scalar and is_number(self.value)

    def argument_type(self) -> Any:
        """Its type as a model's argument. A float that Python may compute with keeps 64 bits."""
        exact = np.asarray(self.value)
        if exact.dtype.kind == "f" and (self._is_number or self._is_short_list):
            return jax.ShapeDtypeStruct(exact.shape, exact.dtype)
        like = jax.typeof(self.value if self.is_scalar else exact)
        return jax.ShapeDtypeStruct(like.shape, like.dtype, weak_type=like.weak_type)

    def stand_in(self, argument: Any) -> Any:
        """What a model gets in place of the value, given the tracer of its argument."""
        if self._is_short_list:
            with jax.enable_x64(True):
                items = list(argument)
            return list(map(Number, items, self.value))
        return Number(argument, self.value) if self._is_number else argument

    def as_default(self) -> Array:
        """The value in JAX's precision; but a scalar float, or large integers, stay exact."""
        exact = np.asarray(self.value)
        exact = exact.astype(float) if exact.dtype == object else exact  # beyond 64 bits
        narrow = exact.astype(jax.dtypes.canonicalize_dtype(exact.dtype))
        if jnp.issubdtype(exact.dtype, jnp.inexact):
            return narrow if exact.ndim else exact
        return narrow if (narrow == exact).all() else exact


def in_order_of(original: Any, copy: Any) -> Any:
    """`copy`, with its dictionaries' keys in the order of the original's. JAX sorts them."""

    def children(tree: Any) -> tuple[list[Any], Any]:
        return jax.tree.flatten(tree, lambda x: x is not tree)  # type: ignore[no-any-return]

    parts, structure = children(copy)
    if copy is original or jax.tree_util.treedef_is_leaf(structure):
        return copy
    copy = structure.unflatten(list(map(in_order_of, children(original)[0], parts)))
    if isinstance(copy, dict):
        for key in original:
            copy[key] = copy.pop(key)
    return copy


class Arguments:
    """The arguments of a call, as leaves that can be replaced by tracers."""

    def __init__(
        self, bound: inspect.BoundArguments, is_leaf: Callable[[Any], bool] | None = None
    ) -> None:
        self._bound = bound
        self._trees: dict[str, tuple[Any, list[Leaf]]] = {}
        for name, argument in bound.arguments.items():
            pairs, structure = jax.tree.flatten_with_path(argument, is_leaf)
            leaves = [Leaf(name + jax.tree_util.keystr(path), value) for path, value in pairs]
            self._trees[name] = structure, leaves

    def leaves(self, names: Collection[str] | None = None) -> list[Leaf]:
        """The leaves of the arguments in `names`, in that order; by default of all arguments."""
        return [
            leaf
            for name in (self._trees if names is None else names)
            for leaf in self._trees[name][1]
        ]

    def replacing(self, leaves: Sequence[Leaf], values: Sequence[Any]) -> inspect.BoundArguments:
        given, arguments = dict(zip(leaves, values, strict=True)), self._bound.arguments.copy()
        for name, (structure, own) in self._trees.items():
            if any(leaf in given for leaf in own):
                copy = structure.unflatten([given.get(x, x.value) for x in own])
                arguments[name] = in_order_of(arguments[name], copy)
        return inspect.BoundArguments(self._bound.signature, arguments)


def _groups(leaves: Sequence[Leaf]) -> list[list[Leaf]]:
    """The same field of many records, such as subjects[i]['dose'], is one group."""
    fields = collections.defaultdict(list)
    for leaf in leaves:
        fields[re.sub(r"\[[^]]*\](?=.)", "[]", leaf.name)].append(leaf)
    return [
        group
        for field in fields.values()
        for group in ([field] if len(field) >= FEWEST_RECORDS else [[leaf] for leaf in field])
    ]


def _halves(groups: list[list[Leaf]]) -> list[list[list[Leaf]]]:
    """Splits the groups in two for bisection, at a boundary between parameters if there is one."""
    roots = [re.split(r"[.[]", group[0].name)[0] for group in groups]
    cuts = [i for i in range(1, len(roots)) if roots[i] != roots[i - 1]]
    cut = cuts[len(cuts) // 2] if cuts else len(groups) // 2
    return [groups[:cut], groups[cut:]] if cut else []


def most_that_work(leaves: Sequence[Leaf], attempt: Callable[[list[Leaf]], object]) -> list[Leaf]:
    """As many of the leaves as `attempt` accepts without raising, in their order.

    It tries all of them, and bisects any set that fails. Leaves still undecided after MOST_ATTEMPTS
    are left out. If `attempt([])` raises too, the leaves are not the cause, and that is raised.
    """
    chosen: set[Leaf] = set()
    pending = collections.deque([_groups(leaves)])
    for count in range(MOST_ATTEMPTS):
        if not pending:
            break
        groups = pending.popleft()
        trial = chosen.union(*groups)
        with contextlib.suppress(Exception):
            attempt([leaf for leaf in leaves if leaf in trial])
            chosen = trial
            continue
        if not count:
            attempt([])
        pending += _halves(groups)
    return [leaf for leaf in leaves if leaf in chosen]
