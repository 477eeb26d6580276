"""Whether two programs do the same, by value numbering. It uses JAX's bindings of MLIR."""

from collections.abc import Hashable, Sequence
from typing import Any

from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from hilo._library import Array
from hilo._program import parse


def _with_constants(module: Any, constants: Sequence[Array]) -> str:
    """The text of a module whose @main has these values in place of its last arguments."""
    with module.context, ir.Location.unknown():
        copy = module.operation.clone(ip=False)
        block = ir.SymbolTable(copy)["main"].entry_block
        with ir.InsertionPoint.at_block_begin(block):
            for argument, value in zip(list(block.arguments)[::-1], constants[::-1], strict=False):
                argument.replace_all_uses_with(hlo.constant(mlir.ir_attribute(value)))
        return str(copy.get_asm())


class Numbering:
    """Gives equal numbers to programs that have the same ops once Hilo has simplified them."""

    def __init__(self) -> None:
        self._context = mlir.make_ir_context()
        self._context.allow_unregistered_dialects = True
        self._numbers: dict[Hashable, int] = {}

    def number_of(self, module: Any, constants: Sequence[Array] = ()) -> int:
        """`constants` are the values of the last arguments. The names of the results count too."""
        program = parse(_with_constants(module, constants))
        simple = ir.Module.parse(str(program._simplify()), self._context)
        block = ir.SymbolTable(simple.operation)["main"].entry_block
        return self._number((self._of_block(block, {}, 0), *(p.name for p in program.results)))

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _of_block(self, block: Any, values: dict[Any, Hashable], depth: int) -> int:
        """The value number of the block's return, which does not depend on the order of ops."""
        values.update((x, ("argument", depth, i)) for i, x in enumerate(block.arguments))
        for view in block.operations:
            op = view.operation
            key = (
                op.name,
                tuple(values[x] for x in op.operands),
                tuple(x.type for x in op.results),
                frozenset((name, op.attributes[name]) for name in op.attributes),
                tuple(self._of_block(b, values, depth + 1) for r in op.regions for b in r.blocks),
            )
            number = self._number(key)
            values.update((x, (number, i)) for i, x in enumerate(op.results))
        return number
