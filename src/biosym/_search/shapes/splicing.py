"""An operator that a formula defines, as tokens around those of its argument."""

import zlib

import numpy as np

from biosym._expressions import Expr, call, symbol
from biosym._expressions.inlining import inline
from biosym._kernels.tokens import CONSTANT, OPCODE, PARAMETER, TOKEN, token
from biosym._model.formulas import power_tokens

COPY = -1  # the role of a parameter that only repeats an earlier one
_FIRST_TIE, _TIES = 1000, 30_000  # clear of a shape's own


def spliced(op: str, argument: bytes, cost: float, gap: bytes) -> bytes:
    """Where the formula repeats its argument, the copies are free and their parameters are tied."""
    body = inline(call(op, symbol("x")))
    first = np.frombuffer(argument, TOKEN).copy()
    first["cost"][-1] += cost  # a coefficient's token, never the hole
    if sum(node.is_symbol for node in body.walk()) > 1:
        if gap in argument:
            # A template has room for one hole, so no child is made this way.
            return argument + token(OPCODE["neg"], cost=np.inf)
        loose = np.flatnonzero((first["op"] == PARAMETER) & (first["arg"] == 0))
        mark = zlib.crc32(op.encode() + first["op"].tobytes() + first["arg"].tobytes())
        first["arg"][loose] = _FIRST_TIE + (mark + loose) % _TIES
    copy = first.copy()
    copy["cost"], copy["role"] = 0.0, COPY
    uses = [first.tobytes()]

    def emit(node: Expr) -> bytes:
        if not node.args:
            return token(CONSTANT, node.value) if node.is_number else uses.pop() if uses else copy.tobytes()
        if node.op == "**" and node.args[1].is_number:
            return emit(node.args[0]) + power_tokens(node.args[1].value)
        return b"".join(map(emit, node.args)) + token(OPCODE[node.op])

    return emit(body)
