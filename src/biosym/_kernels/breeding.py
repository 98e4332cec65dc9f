"""Growing, varying and compiling whole batches of trees, each a row of postfix tokens."""

from typing import Any

import numpy as np

from biosym._kernels.compiling import inner, kernel
from biosym._kernels.starts import uniform
from biosym._kernels.tokens import CONSTANT, INPUT, OPCODE, PARAMETER, TOKEN

MAX_SIZE = 1000
SHARE, SHARE_AGAIN, SUBSTITUTE, MUTATE, PRUNE = (
    1,
    2,
    4,
    8,
    16,
)  # a child takes those of its moves in this order

_TRIES = 16
_BRANCHING = 0.6
_ADD, _MULTIPLY, _DIVIDE = OPCODE["+"], OPCODE["*"], OPCODE["/"]

# What trees may be made of, and the random state. `functions` repeats an operator to make it likelier.
RULES = np.dtype(
    [(name, "i8") for name in ("variables", "choices", "integers", "min_depth", "max_depth", "max_size")]
    + [("constant_branches", "i8"), ("constant_share", "f8"), ("low", "f8"), ("high", "f8"), ("random", "u8")]
    + [("functions", "i8", (256,)), ("arities", "i8", (256,))]
    + [(name, "i8", (MAX_SIZE + 1,)) for name in ("levels", "varies")]  # scratch stacks
)


@inner
def _below(rules: Any, count: int) -> int:
    return int(uniform(rules) * count)


@inner
def _draw_leaf(rules: Any, leaf: Any, constant_share: float) -> None:
    leaf.op, leaf.role, leaf.arg, leaf.cost, leaf.value = INPUT, 0, 0, 0.0, 0.0
    if uniform(rules) >= constant_share:
        leaf.arg = _below(rules, rules.variables)
    else:
        step = uniform(rules) * (rules.high - rules.low + rules.integers)
        leaf.op, leaf.value = CONSTANT, rules.low + (np.floor(step) if rules.integers else step)


@inner
def _first(rules: Any, tree: Any, node: int) -> int:
    """Where the branch that ends at `node` begins."""
    wanted = rules.arities[tree[node].op]
    while wanted:
        node -= 1
        wanted += rules.arities[tree[node].op] - 1
    return node


@inner
def _copy(into: Any, size: int, tree: Any, first: int, stop: int) -> int:
    for i in range(stop - first):
        into[size + i] = tree[first + i]
    return size + stop - first


@inner
def _graft(rules: Any, into: Any, tree: Any, size: int, node: int, scion: Any, root: int) -> int:
    """Writes the tree with the scion's branch at `root` in place of its own at `node`. Size 0 is too large."""
    cut, first, zero = _first(rules, tree, node), _first(rules, scion, root), np.int64(0)
    if size - (node - cut) + (root - first) > rules.max_size:
        return 0
    length = _copy(into, _copy(into, zero, tree, zero, cut), scion, first, root + 1)
    return _copy(into, length, tree, node + 1, size)


@inner
def _allowed(rules: Any, tree: Any, size: int) -> bool:
    top = 0
    for i in range(size):
        count = rules.arities[tree[i].op]
        height, varies = 0, np.int64(tree[i].op == INPUT)
        for k in range(top - count, top):
            height, varies = max(height, rules.levels[k] + 1), varies | rules.varies[k]
        if count and not varies and not rules.constant_branches:
            return False
        top += 1 - count
        rules.levels[top - 1], rules.varies[top - 1] = height, varies
    return size > 0 and rules.min_depth <= rules.levels[0] <= rules.max_depth


@inner
def _grow(rules: Any, into: Any, least: int, depth: int, full: bool) -> int:
    """From the root down and right to left, which is postfix in reverse. Size 0 is too large."""
    size, pending, rules.levels[0] = 0, 1, 0
    while pending:
        if size + pending > rules.max_size:
            return 0
        pending -= 1
        level, node = rules.levels[pending], into[size]
        _draw_leaf(rules, node, rules.constant_share)
        if level < depth and (full or size == level < least or uniform(rules) < _BRANCHING):
            node.op, node.arg, node.value = rules.functions[_below(rules, rules.choices)], 0, 0.0
            for _ in range(min(rules.arities[node.op], MAX_SIZE - pending)):
                rules.levels[pending] = level + 1
                pending += 1
        size += 1
    for i in range(size // 2):
        a, b = into[i], into[size - 1 - i]
        a.op, a.arg, a.value, b.op, b.arg, b.value = b.op, b.arg, b.value, a.op, a.arg, a.value
    return size


@kernel
def grow(
    holder: np.ndarray, depths: np.ndarray, full: np.ndarray, least: int, trees: np.ndarray, sizes: np.ndarray
) -> None:
    """A `full` tree has every leaf at its depth, and another is from `least` to that deep. Size 0 is a failure."""
    rules = holder[0]
    for p in range(len(sizes)):
        sizes[p] = 0
        for _ in range(_TRIES):
            size = _grow(rules, trees[p], least, depths[p], full[p])
            if _allowed(rules, trees[p], size):
                sizes[p] = size
                break


@inner
def _move(
    rules: Any, move: int, into: Any, tree: Any, size: int, mate: Any, its_size: int, spare: Any
) -> int:
    """Writes one attempt at a move, and returns its size."""
    node, zero, scion, root = _below(rules, size), np.int64(0), mate, _below(rules, its_size)
    if move == SUBSTITUTE:
        _copy(into, zero, tree, zero, size)
        count = rules.arities[tree[node].op]
        if not count:
            _draw_leaf(rules, into[node], rules.constant_share)
        for _ in range(rules.choices * 4 if count else 0):
            op = rules.functions[_below(rules, rules.choices)]
            if rules.arities[op] == count and op != tree[node].op:
                into[node].op = op
                break
        return size
    if move == MUTATE:
        scion = spare[0]
        root = _grow(rules, scion, np.int64(1), 1 + _below(rules, np.int64(2)), np.bool_(False)) - 1
        if root > 0 and uniform(rules) < 0.5:  # the new branch takes in the old one
            scion = spare[1]
            root = _graft(rules, scion, spare[0], root + 1, _below(rules, root), tree, node) - 1
    elif move == PRUNE:
        first = _first(rules, tree, node)
        scion, root = tree, first + _below(rules, node - first + 1)
        if root == node:
            scion, root = spare[0], zero
            _draw_leaf(rules, scion[0], np.float64(rules.constant_share > 0))
    return _graft(rules, into, tree, size, node, scion, root) if root >= 0 else 0


@kernel
def vary(
    holder: np.ndarray,
    moves: np.ndarray,
    trees: np.ndarray,
    sizes: np.ndarray,
    mates: np.ndarray,
    their_sizes: np.ndarray,
) -> None:
    """Changes each tree in place. A move that finds no other tree within the limits leaves it as it was."""
    rules, spare, zero = holder[0], np.empty((3, trees.shape[1]), TOKEN), np.int64(0)
    trial = spare[2]
    for p in range(len(sizes)):
        tree = trees[p]
        for bit in range(5):
            for _ in range(_TRIES if moves[p] >> bit & 1 else 0):
                size = _move(rules, 1 << bit, trial, tree, sizes[p], mates[p], their_sizes[p], spare)
                same = size == sizes[p]
                for i in range(size if same else 0):
                    a, b = trial[i], tree[i]
                    same &= a.op == b.op and a.arg == b.arg and a.value == b.value
                if not same and _allowed(rules, trial, size):
                    sizes[p] = _copy(tree, zero, trial, zero, size)
                    break


@kernel
def price(
    holder: np.ndarray,
    trees: np.ndarray,
    sizes: np.ndarray,
    prices: np.ndarray,
    nesting: float,
    constants: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Each tree's cost, and its count of constants less the numerator of c/f, which only repeats the scale.

    `prices` is by a token's code and that of the next. A function pays `nesting` for each one inside it.
    """
    rules = holder[0]
    for p in range(len(sizes)):
        tree, size, top = trees[p], sizes[p], 0
        constants[p], costs[p] = 0, 0.0
        for i in range(size):
            op = tree[i].op
            count, inside = rules.arities[op], 0
            for k in range(top - count, top):
                inside += rules.levels[k]
            top += 1 - count
            rules.levels[top - 1] = inside + (count == 1)
            costs[p] += prices[op, tree[i + 1].op if i + 1 < size else INPUT] + nesting * inside * (
                count == 1
            )
            constants[p] += op == CONSTANT
        if tree[size - 1].op == _DIVIDE and tree[0].op == CONSTANT and _first(rules, tree, size - 2) == 1:
            constants[p] -= 1


@kernel
def assemble(
    holder: np.ndarray,
    trees: np.ndarray,
    sizes: np.ndarray,
    formulas: np.ndarray,
    tail: np.ndarray,
    roles: np.ndarray,
    programs: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Writes each tree and then the `tail` as a program, whose length is 0 if it does not fit in its row.

    The last operators are written out as their `formulas`, in which INPUT is an argument and a `role` of 1
    marks the tokens in use. With `roles`, by the operator that follows, each constant becomes a parameter
    whose `arg` is its place in the tree plus 1.
    """
    rules, room, zero = holder[0], programs.shape[1] - len(tail), np.int64(0)
    begins = rules.levels
    for p in range(len(sizes)):
        tree, program, length, top = trees[p], programs[p], zero, 0
        for i in range(sizes[p]):
            op, following = tree[i].op, tree[i + 1].op if i + 1 < sizes[p] else INPUT
            begins[top] = length
            top += 1 - rules.arities[op]
            if length >= room:
                length = room + 1
            elif op < 128 - len(formulas):
                left = begins[top - 1]
                if (
                    (op == _ADD or op == _MULTIPLY)
                    and begins[top] == left + 1
                    and program[left].op == PARAMETER
                ):
                    # A start can be scaled only to the operand before it.
                    program[length] = program[left]
                    program[length].role = roles[op]
                    _copy(program, left, program, left + 1, length + 1)
                length = _copy(program, length, tree, i, i + 1)
                if op == CONSTANT and len(roles):
                    own = program[length - 1]
                    own.op, own.role, own.arg = PARAMETER, roles[following], i + 1
            else:
                formula, end = formulas[127 - op], length
                for k in range(len(formula)):
                    part, at = formula[k], top - 1 + formula[k].arg
                    first, stop = (begins[at], begins[at + 1]) if part.op == INPUT else (k, k + part.role)
                    fits = end + stop - first <= room
                    end = (
                        _copy(program, end, program if part.op == INPUT else formula, first, stop)
                        if fits
                        else room + 1
                    )
                length = _copy(program, begins[top - 1], program, length, end) if end <= room else room + 1
        lengths[p] = _copy(program, length, tail, zero, len(tail)) if length <= room else 0
