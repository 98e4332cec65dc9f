"""The register machine: runs one program over a block of rows, forwards and in reverse.

A loaded program is an array of nodes. Each node knows the address of its values, so an input is read
where it lies and a constant takes one vector.
"""

from typing import Any

import numpy as np

from biosym._kernels.compiling import inner
from biosym._kernels.loops import (
    add_defined,
    apply_operator,
    apply_slope,
    copy,
    count_negative,
    multiply,
    read,
)
from biosym._kernels.tokens import (
    ARITY,
    CONSTANT,
    FIXED_TERM,
    GUARD,
    INPUT,
    LANES,
    OPCODE,
    PARAMETER,
    TERM,
)

ADD, MULTIPLY = OPCODE["+"], OPCODE["*"]

NODE = np.dtype(
    [
        ("op", "i8"),
        ("left", "i8"),
        ("right", "i8"),
        ("below", "i8"),  # the node under this one on the stack
        ("address", "i8"),
        ("mask", "i8"),
        ("adjoint", "i8"),
        ("varies", "i8"),  # whether it depends on a parameter
        ("slot", "i8"),  # an input's column, or the number of a parameter or a linear term
        ("ratio", "f8"),  # a tied parameter's multiple of its slot's value, or a term's coefficient
    ]
)


@inner
def load(program: Any, nodes: Any, tape: int, stride: int, keep: bool) -> tuple[int, int]:
    """Links the nodes and gives each a register. Returns the numbers of linear terms and of parameters.

    With `keep`, every node has its own register, as the reverse sweep needs; `tape` then holds twice
    as many as there are nodes. Without, registers are reused and stay in the nearest cache.
    """
    top, depth, terms, parameters = -1, 0, 0, 0
    for i in range(len(program)):
        token, node = program[i], nodes[i]
        op = node.op = token.op
        node.left = node.right = top
        if op >= 0 and ARITY[op] == 2:
            node.left = nodes[top].below
            depth -= 1
        if op in (INPUT, CONSTANT, PARAMETER):
            node.below, node.mask, node.varies = top, -1 if op == INPUT else 0, op == PARAMETER
            depth += 1
        else:
            left, right = nodes[node.left], nodes[node.right]
            node.below, node.mask, node.varies = (
                left.below,
                left.mask | right.mask,
                left.varies | right.varies,
            )
        if keep:
            node.address = tape + 2 * i * stride
        elif node.mask:
            node.address = tape + depth * stride
        else:
            node.address = tape + (len(program) + 1) * stride + i * 8 * LANES
        top, node.slot, node.ratio = i, token.arg, token.value
        if op == CONSTANT or op == PARAMETER:
            copy((LANES, node.address, token.value))
        if op == PARAMETER:
            node.slot, node.ratio = parameters, 1.0
            for j in range(i if token.arg else 0):
                if program[j].op == PARAMETER and program[j].arg == token.arg:
                    node.slot = nodes[j].slot
                    if program[j].value != 0 and abs(program[j].value) < np.inf:
                        node.ratio = token.value / program[j].value
                    break
            parameters += node.slot == parameters
        elif op == TERM or op == FIXED_TERM:
            node.slot = terms
            terms += op == TERM
            top, depth = -1, 0
    return terms, parameters


@inner
def forward(nodes: Any, first: int, last: int, inputs: int, stride: int, rows: int, warm: bool) -> bool:
    """Evaluates nodes `first` to `last` on the block at `inputs`. Returns False if a guard fails.

    When the tape is `warm` from the same block, what no parameter reaches is not computed again.
    """
    for i in range(first, last):
        node = nodes[i]
        if warm and not node.varies:
            continue
        left, right = nodes[node.left], nodes[node.right]
        if node.op >= 0:
            count = rows if node.mask else LANES
            apply_operator((node.op, count, node.address, left.address, left.mask, right.address, right.mask))
        elif node.op == INPUT:
            node.address = inputs + node.slot * stride
        elif node.op <= TERM:
            node.address = left.address
            if node.op == GUARD and node.mask and 0 < count_negative((rows, node.address)) < rows:
                return False
    return True


@inner
def weigh(node: Any, rows: int, out: int, weights: int) -> None:
    """Stores the node's values times the row weights."""
    if node.mask:
        multiply((rows, out, weights, node.address))
    else:
        multiply((rows, out, weights, read((node.address, 0))))


@inner
def reverse(
    nodes: Any, count: int, tape: int, stride: int, rows: int, weights: int, out: int, spacing: int
) -> None:
    """Adds each parameter's weighted derivative on this block to its column, at `out + slot*spacing`."""
    for i in range(count - 1, -1, -1):
        node = nodes[i]
        if not node.varies:
            continue
        left, right = nodes[node.left], nodes[node.right]
        if node.op == PARAMETER:
            column = out + node.slot * spacing
            add_defined((rows, column, column, node.adjoint, node.ratio))
        elif node.op == TERM or node.op == FIXED_TERM:
            left.adjoint = tape + (2 * node.left + 1) * stride
            multiply((rows, left.adjoint, weights, node.ratio))
        elif node.op == ADD or node.op == GUARD:
            left.adjoint = right.adjoint = node.adjoint
        else:
            operands = (left.address, left.mask, right.address, right.mask, node.address, node.mask)
            for side in range(ARITY[node.op]):
                index = node.right if side else node.left
                child = nodes[index]
                if child.varies:
                    child.adjoint = tape + (2 * index + 1) * stride
                    apply_slope((2 * node.op + side, rows, child.adjoint, node.adjoint) + operands)
