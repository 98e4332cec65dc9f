"""A vector register that NumPy code can be run on, to generate that code's vector instructions.

Numba's auto-vectoriser leaves `exp`, `log` and `sin` scalar, and wraps each loop in alias checks and a
scalar tail. Emitting vectors directly avoids both. LLVM splits them to fit the processor at hand.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from biosym._kernels.tokens import LANES

DOUBLE = ir.DoubleType()
FLOATS = ir.VectorType(DOUBLE, LANES)
INTEGERS = ir.VectorType(ir.IntType(64), LANES)


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    """`LANES` floats, integers or truth values. `functions` maps a NumPy function to its vector form."""

    functions: ClassVar[dict[Any, Callable[..., Any]]] = {}

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Lanes:
        return self.functions[ufunc if ufunc in self.functions else ufunc.__name__](*map(self.like, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Lanes:
        return self.functions[function](*map(self.like, args))

    def like(self, item: Any) -> Lanes:
        """A Python number, repeated across the lanes: as integers beside integers, otherwise as floats."""
        if isinstance(item, Lanes):
            return item
        if self.value.type == INTEGERS:
            return self.wrap(ir.Constant(INTEGERS, [int(item)] * LANES))
        return self.wrap(ir.Constant(FLOATS, [float(item)] * LANES))

    def wrap(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)

    def bits(self) -> Lanes:
        return self.wrap(self.builder.bitcast(self.value, INTEGERS))

    def floats(self) -> Lanes:
        return self.wrap(self.builder.bitcast(self.value, FLOATS))

    def intrinsic(self, name: str, *others: Any) -> Lanes:
        args = [self.value, *(self.like(other).value for other in others)]
        kind = ir.FunctionType(FLOATS, [FLOATS] * len(args))
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return self.wrap(self.builder.call(function, args))

    def multiply_add(self, factor: Any, addend: Any) -> Lanes:
        return self.intrinsic("fmuladd", factor, addend)

    def scalar_call(self, name: str, *others: Lanes) -> Lanes:
        """The C library's function, lane by lane, for rare operators and rare arguments."""
        builder, operands = self.builder, (self, *others)
        kind = ir.FunctionType(DOUBLE, [DOUBLE] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        slots = [cgutils.alloca_once_value(builder, operand.value) for operand in operands]
        with cgutils.for_range(builder, ir.IntType(64)(LANES)) as loop:
            cells = [builder.gep(builder.bitcast(s, DOUBLE.as_pointer()), [loop.index]) for s in slots]
            builder.store(builder.call(function, [builder.load(cell) for cell in cells]), cells[0])
        return self.wrap(builder.load(slots[0]))

    def unless(self, unusual: Lanes, careful: Callable[[], Lanes]) -> Lanes:
        """These values, or those of `careful` in the unusual lanes. It runs only if there is one."""
        builder = self.builder
        flags = builder.bitcast(unusual.value, ir.IntType(LANES))
        usual_block = builder.block
        with builder.if_then(builder.icmp_unsigned("!=", flags, flags.type(0)), likely=False):
            mended = builder.select(unusual.value, careful().value, self.value)
            careful_block = builder.block
        merged = builder.phi(FLOATS)
        merged.add_incoming(self.value, usual_block)
        merged.add_incoming(mended, careful_block)
        return self.wrap(merged)


def _instruction(on_floats: str, on_integers: str) -> Callable[[Lanes, Lanes], Lanes]:
    def emit(a: Lanes, b: Lanes) -> Lanes:
        name = on_floats if a.value.type == FLOATS else on_integers
        return a.wrap(getattr(a.builder, name)(a.value, b.value))

    return emit


def _comparison(sign: str) -> Callable[[Lanes, Lanes], Lanes]:
    def emit(a: Lanes, b: Lanes) -> Lanes:
        if a.value.type == INTEGERS:
            return a.wrap(a.builder.icmp_unsigned(sign, a.value, b.value))
        compare = a.builder.fcmp_unordered if sign == "!=" else a.builder.fcmp_ordered
        return a.wrap(compare(sign, a.value, b.value))

    return emit


Lanes.functions.update(
    {
        np.add: _instruction("fadd", "add"),
        np.subtract: _instruction("fsub", "sub"),
        np.multiply: _instruction("fmul", "mul"),
        np.divide: _instruction("fdiv", ""),
        np.bitwise_and: _instruction("", "and_"),
        np.bitwise_or: _instruction("", "or_"),
        np.bitwise_xor: _instruction("", "xor"),
        np.left_shift: _instruction("", "shl"),
        np.right_shift: _instruction("", "ashr"),
        np.less: _comparison("<"),
        np.less_equal: _comparison("<="),
        np.greater: _comparison(">"),
        np.greater_equal: _comparison(">="),
        np.equal: _comparison("=="),
        np.not_equal: _comparison("!="),
        np.invert: lambda a: a.wrap(a.builder.not_(a.value)),
        np.negative: lambda a: a.wrap(a.builder.fneg(a.value)),
        np.absolute: lambda a: a.intrinsic("fabs"),
        np.sqrt: lambda a: a.intrinsic("sqrt"),
        np.copysign: lambda a, b: a.intrinsic("copysign", b),
        np.isnan: lambda a: a != a,
        np.where: lambda test, a, b: a.wrap(a.builder.select(test.value, a.value, b.value)),
        np.maximum: lambda a, b: np.where((a > b) | (a != a), a, b),
        np.minimum: lambda a, b: np.where((a < b) | (a != a), a, b),
    }
)
