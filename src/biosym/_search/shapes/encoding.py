"""Shapes as programs for the kernels. Each token carries the cost of the part that it stands for."""

import math
from functools import lru_cache

import numpy as np

from biosym._kernels import tokens
from biosym._kernels.tokens import CONSTANT, GUARD, OPCODE, PARAMETER, TERM, token
from biosym._model.formulas import power_tokens
from biosym._model.origins import origin
from biosym._search.shapes.costs import Costs
from biosym._search.shapes.shape import HOLE, INPUT, SUM, Factor, Shape, Term, is_rigid, with_values
from biosym._search.shapes.splicing import COPY, spliced

_GAP = token(-100, math.inf)
_TIMES, _LOG, _EXP, _MINUS = (token(OPCODE[name]) for name in ("*", "log", "exp", "-"))
_power_tokens = lru_cache(maxsize=256)(power_tokens)


@lru_cache(maxsize=64)
def _times(cost: float) -> bytes:
    return token(OPCODE["*"], cost=cost)


def origins(X: np.ndarray) -> list[float]:
    return [origin(x) for x in X.T]


def origin_of(term: Term, op: str, input_origins: list[float]) -> float:
    """The origin that applies to a term inside `op`."""
    if op != "exp" or not term.free or len(term.factors) != 1:
        return 0.0
    factor = term.factors[0]
    return input_origins[factor.column] if factor.op == INPUT and factor.is_unraised else 0.0


def decode(shape: Shape, program: np.ndarray) -> Shape:
    """The shape with the values that a fit left in its program."""
    ops = program["op"]
    fitted = ((ops == PARAMETER) & (program["role"] != COPY)) | (ops == TERM)
    return with_values(shape, iter(program["value"][fitted].tolist()))


class Encoder:
    def __init__(self, costs: Costs, X: np.ndarray) -> None:
        self.costs = costs
        self.origins = origins(X)
        self._plus = token(OPCODE["+"], cost=costs.term)
        # A parent's factors recur in most of its children.
        self._factor = lru_cache(maxsize=4096)(self._encode_factor)
        self.product = lru_cache(maxsize=4096)(self._encode_product)
        self._term = lru_cache(maxsize=4096)(self._encode_term)

    def program(self, shape: Shape) -> bytes:
        code, cost = b"", 0.0
        for term in shape:
            code += self.product(term.factors, 0) or token(CONSTANT, 1.0)
            # A baseline is common enough to cost only its parameter.
            code += token(TERM, term.value, cost=cost if term.factors or cost == math.inf else 0.0)
            cost = self.costs.term
        return code

    def cost(self, shape: Shape) -> float:
        return float(np.frombuffer(self.program(shape), tokens.TOKEN)["cost"].sum())

    def around_hole(self, template: Shape) -> tuple[bytes, bytes]:
        """The tokens before and after the template's hole."""
        before, after = self.program(template).split(_GAP)
        return before, after

    def from_origin(self, term: Term, op: str) -> bytes:
        """The tokens, if any, that measure a term's input from its origin."""
        start = origin_of(term, op, self.origins)
        return token(CONSTANT, start) + _MINUS if start else b""

    def _encode_product(self, factors: tuple[Factor, ...], depth: int) -> bytes:
        code = b""
        for place, factor in enumerate(factors):
            code += self._factor(factor, depth)
            if place:
                code += _times(self.costs.joining(factor, factors[:place]))
        return code

    def _encode_factor(self, factor: Factor, depth: int) -> bytes:
        if factor.op == HOLE.op:
            return _GAP
        cost = self.costs.factor(factor, depth)
        if factor.op == INPUT:
            code = token(tokens.INPUT, arg=factor.column, cost=cost)
        elif factor.op == SUM:
            code = self._sum(factor, depth + 1, cost)
        elif factor.op not in OPCODE:
            code = spliced(factor.op, self._sum(factor, depth + 1, 0.0), cost, _GAP)
        else:
            code = self._sum(factor, depth + 1, 0.0) + token(OPCODE[factor.op], cost=cost)
        if factor.free:
            if factor.op == INPUT:
                code += token(CONSTANT, 1 / factor.scale) + _TIMES
            return code + _LOG + token(PARAMETER, factor.power, factor.tie, tokens.EXPONENT) + _TIMES + _EXP
        # A fit would move a pole next to some odd reading.
        if factor.power < 0 and factor.op in (SUM, "log") and not is_rigid(factor):
            code += token(GUARD)
        return code + _power_tokens(factor.power)

    def _sum(self, factor: Factor, depth: int, cost: float) -> bytes:
        """The factor's inner sum. A bare bracket has no token of its own, so its `cost` rides on the sum's."""
        op, code, gauge = factor.op, b"", None
        shifts = op == "relu" or (op == SUM and factor.power == 2)
        for term in factor.inner:
            part = self._term(term, op, shifts, None if term.free else gauge, depth, cost)
            code, cost = code + part + self._plus if code else part, 0.0
            if not term.free:
                gauge = gauge or term
        return code

    def _encode_term(
        self, term: Term, op: str, shifts: bool, gauge: Term | None, depth: int, cost: float
    ) -> bytes:
        code = self.product(term.factors, depth) + self.from_origin(term, op)
        if op in ("sin", "cos"):
            role = tokens.FREQUENCY if code else tokens.PHASE
        elif not code:
            role = tokens.OFFSET
        elif shifts:
            role = tokens.SHIFT
        else:
            role = tokens.BALANCE if op in (SUM, "log", "log1p") else tokens.RATE
        if term.free:
            value = token(PARAMETER, term.value, term.tie, role, cost + (self.costs.tie if term.tie else 0.0))
        else:
            value = token(CONSTANT, term.value, 0, role, cost + self.costs.fixed(term, op, gauge, depth))
        return code + value + _TIMES if code else value
