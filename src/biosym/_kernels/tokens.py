"""The programs that kernels run: postfix tokens that carry their own numbers.

A program is a sum of terms. Each term's tokens end with `TERM` or `FIXED_TERM`, which holds its
coefficient. In Python a program is `bytes`, so that splicing one into another is a concatenation.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biosym.operators import TABLE

LANES = 16  # rows per vector step; data are padded to a multiple of it
LARGEST_LOG = 230.0  # of a parameter that is fitted as its logarithm

COMPILED = [operator for operator in TABLE.values() if operator.formula is None]
OPCODE = {operator.name: code for code, operator in enumerate(COMPILED)}
ARITY = np.array([operator.arity for operator in COMPILED])

INPUT = -1  # `arg` is the column
CONSTANT = -2
PARAMETER = -3  # those that share a positive `arg` are tied, in the ratio of their values
TERM = -4  # its coefficient is solved for exactly
FIXED_TERM = -5
GUARD = -6  # rejects the program if the value before it changes sign over the rows

# A parameter's role says how to draw a start for it. From RATE on, it follows the value that it acts on.
GIVEN, EXPONENT, PHASE, RATE, FREQUENCY, BALANCE, SHIFT, OFFSET = range(8)

TOKEN = np.dtype([("op", "i1"), ("role", "i1"), ("arg", "i2"), ("cost", "f4"), ("value", "f8")])
_pack = struct.Struct("=bbhfd").pack


def token(op: int, value: float = 0.0, arg: int = 0, role: int = GIVEN, cost: float = 0.0) -> bytes:
    """One token. A parameter whose value is NaN has its start drawn."""
    return _pack(op, role, arg, cost, value)


class Programs(NamedTuple):
    """Many programs in one array: number i is `tokens[starts[i]:stops[i]]`."""

    tokens: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def join(cls, programs: Sequence[bytes]) -> "Programs":
        lengths = np.fromiter(map(len, programs), np.int64, len(programs)) // TOKEN.itemsize
        stops = np.cumsum(lengths)
        return cls(np.frombuffer(bytearray().join(programs), TOKEN), stops - lengths, stops)

    def select(self, which: np.ndarray | slice) -> "Programs":
        """Some of the programs, on the same tokens."""
        return Programs(
            self.tokens, np.ascontiguousarray(self.starts[which]), np.ascontiguousarray(self.stops[which])
        )

    def program(self, index: int) -> np.ndarray:
        return self.tokens[self.starts[index] : self.stops[index]]
