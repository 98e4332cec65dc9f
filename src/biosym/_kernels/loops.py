"""Vector loops over rows, for kernels to call.

They take the addresses of float64 runs and a row count that is a multiple of `LANES`. An operand's
`mask` is -1 for a value per row, or 0 for `LANES` copies of one value that stand for every row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from biosym._kernels.elementary import FUNCTIONS
from biosym._kernels.lanes import DOUBLE, FLOATS, Lanes
from biosym._kernels.tokens import COMPILED, LANES

Lanes.functions.update(FUNCTIONS)

_INT = ir.IntType(64)


class _Loop:
    """A loop over `rows` rows, a vector at a time."""

    def __init__(self, builder: ir.IRBuilder, rows: ir.Value) -> None:
        self.builder, self.size = builder, builder.mul(rows, _INT(8))

    def __enter__(self) -> "_Loop":
        before, self.head = self.builder.block, self.builder.append_basic_block("rows")
        self.builder.branch(self.head)
        self.builder.position_at_end(self.head)
        self.offset = self.builder.phi(_INT)
        self.offset.add_incoming(_INT(0), before)
        return self

    def __exit__(self, *failure: Any) -> None:
        builder = self.builder
        following, after = builder.add(self.offset, _INT(8 * LANES)), builder.append_basic_block("done")
        self.offset.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, self.size), self.head, after)
        builder.position_at_end(after)

    def _pointer(self, address: ir.Value, mask: ir.Value | None) -> ir.Value:
        offset = self.offset if mask is None else self.builder.and_(self.offset, mask)
        return self.builder.inttoptr(self.builder.add(address, offset), FLOATS.as_pointer())

    def load(self, address: ir.Value, mask: ir.Value | None = None) -> Lanes:
        return Lanes(self.builder, self.builder.load(self._pointer(address, mask), align=8))

    def store(self, address: ir.Value, result: Lanes) -> None:
        self.builder.store(result.value, self._pointer(address, None), align=8)

    def operand(self, item: ir.Value) -> Lanes:
        """A float stands for itself in every row; an integer is an address."""
        if item.type != DOUBLE:
            return self.load(item)
        first = self.builder.insert_element(FLOATS(ir.Undefined), item, ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        return Lanes(self.builder, self.builder.shuffle_vector(first, first, everywhere))


def _looping(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)` callable from kernels, with one tuple of integers and floats."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def typer(typing_context: Any, args: Any) -> Any:
            def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
                items = [
                    context.cast(builder, item, kind, types.int64)
                    if isinstance(kind, types.Integer)
                    else item
                    for item, kind in zip(cgutils.unpack_tuple(builder, values[0]), args, strict=True)
                ]
                return emit(builder, *items) or context.get_dummy_value()

            return result(args), generate

        return intrinsic(typer)

    return decorate


def _elementwise(formula: Callable[..., Any]) -> Any:
    """The loop `(rows, out, *operands)` that stores `formula(*operands)` in `out`."""

    def emit(builder: ir.IRBuilder, rows: ir.Value, out: ir.Value, *operands: ir.Value) -> None:
        with _Loop(builder, rows) as loop:
            loop.store(out, formula(*map(loop.operand, operands)))

    return _looping(types.void)(emit)


def _summed(step: Callable[..., Any]) -> Any:
    """The loop `(rows, *operands)` that returns the total built by `step(total, *operands)`."""

    def emit(builder: ir.IRBuilder, rows: ir.Value, *operands: ir.Value) -> ir.Value:
        total = cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None))
        with _Loop(builder, rows) as loop:
            builder.store(
                step(Lanes(builder, builder.load(total)), *map(loop.operand, operands)).value, total
            )
        kind = ir.FunctionType(DOUBLE, [DOUBLE, FLOATS])
        add_up = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(add_up, [DOUBLE(0.0), builder.load(total)], fastmath=("reassoc",))

    return _looping(types.float64)(emit)


def _switch(builder: ir.IRBuilder, choice: ir.Value, cases: list[int]) -> Any:
    """Yields each case with the builder placed in its branch."""
    after = builder.append_basic_block("chosen")
    switch = builder.switch(choice, after)
    for case in cases:
        branch = builder.append_basic_block("case")
        switch.add_case(_INT(case), branch)
        builder.position_at_end(branch)
        yield case
        builder.branch(after)
    builder.position_at_end(after)


@_looping(types.void)
def apply_operator(builder: ir.IRBuilder, op: Any, rows: Any, out: Any, *operands: Any) -> None:
    """`(op, rows, out, a, a_mask, b, b_mask)`: stores op(a, b) in `out`."""
    for code in _switch(builder, op, list(range(len(COMPILED)))):
        operator = COMPILED[code]
        with _Loop(builder, rows) as loop:
            args = [loop.load(*operands[2 * i : 2 * i + 2]) for i in range(operator.arity)]
            loop.store(out, operator.compute(*args))


@_looping(types.void)
def apply_slope(builder: ir.IRBuilder, edge: Any, rows: Any, out: Any, adjoint: Any, *operands: Any) -> None:
    """`(2*op + side, rows, out, adjoint, a, a_mask, b, b_mask, f, f_mask)`: one step of the chain rule."""
    edges = [2 * code + side for code, operator in enumerate(COMPILED) for side in range(operator.arity)]
    for case in _switch(builder, edge, edges):
        operator = COMPILED[case // 2]
        with _Loop(builder, rows) as loop:
            args = [loop.load(*operands[2 * i : 2 * i + 2]) for i in (*range(operator.arity), 2)]
            loop.store(out, loop.load(adjoint) * operator.slopes(*args)[case % 2])


@_looping(types.float64)
def read(builder: ir.IRBuilder, address: Any, row: Any) -> Any:
    """`(address, row)`: one value."""
    return builder.load(builder.gep(builder.inttoptr(address, DOUBLE.as_pointer()), [row]))


@_looping(types.void)
def write(builder: ir.IRBuilder, address: Any, row: Any, value: Any) -> None:
    """`(address, row, value)`: stores one value."""
    builder.store(value, builder.gep(builder.inttoptr(address, DOUBLE.as_pointer()), [row]))


copy = _elementwise(lambda a: a)
multiply = _elementwise(lambda a, b: a * b)
add_multiple = _elementwise(lambda total, a, factor: a.multiply_add(factor, total))
# A derivative that is undefined where the value is not, as that of 0^n in n, has the limit 0.
add_defined = _elementwise(lambda total, a, factor: total + factor * np.where(abs(a) < np.inf, a, 0.0))
dot = _summed(lambda total, a, b: a.multiply_add(b, total))
count_negative = _summed(lambda total, a: np.where(a < 0.0, total + 1.0, total))
