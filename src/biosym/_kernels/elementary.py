"""Elementary functions on vector registers, equal to NumPy's to about 1e-15 and in every special case.

Each reduces its argument to a short interval, where a polynomial is exact to rounding.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from biosym._kernels.lanes import Lanes

# Adding this rounds to a whole number, which is then left in the low bits.
_ROUNDER = 1.5 * 2.0**52
_SMALLEST_NORMAL = 2.0**-1022

# ln 2 and pi as sums of short parts, whose products with the whole numbers used here are exact.
_LN2 = (float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33"))
_PI = (
    float.fromhex("0x1.921fb54400000p+1"),
    float.fromhex("0x1.0b4611a600000p-33"),
    float.fromhex("0x1.3198a2e037073p-68"),
)


def _economised(series: Sequence[float], low: float, high: float, degree: int) -> list[float]:
    """A Taylor series, shortened to `degree` by dropping its last Chebyshev terms on [low, high]."""
    kept = np.array(series)
    for top in range(len(series) - 1, degree, -1):
        basis = np.polynomial.Chebyshev.basis(top, (low, high)).convert(kind=np.polynomial.Polynomial).coef
        kept = (kept - basis * kept[top] / basis[top])[:top]
    return kept.tolist()


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.multiply_add(x, coefficient)
    return total


def _reduced(x: Lanes, count: Lanes, parts: Sequence[float]) -> Lanes:
    for part in parts:
        x = count.multiply_add(-part, x)
    return x


def _split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """`scale` and `excess` with exp(x) = scale*(1 + excess), for |x| up to 708."""
    rounded = x.multiply_add(1 / math.log(2), _ROUNDER + 1023)
    r = _reduced(x, rounded - (_ROUNDER + 1023), _LN2)
    series = _economised([1 / math.factorial(k + 2) for k in range(14)], -0.3466, 0.3466, 9)
    return (rounded.bits() << 52).floats(), r * _polynomial(r, [1.0, *series])


def _exp(x: Any) -> Lanes:
    scale, excess = _split_exp(x)

    def extreme() -> Lanes:
        # Wild candidates overflow all the time, so this stays in vectors too.
        scale, excess = _split_exp(0.5 * np.minimum(np.maximum(x, -800.0), 800.0))
        half = scale.multiply_add(excess, scale)
        return half * half

    return scale.multiply_add(excess, scale).unless(abs(x) > 708.0, extreme)


def _expm1(x: Any) -> Lanes:
    scale, excess = _split_exp(x)
    return scale.multiply_add(excess, scale - 1.0).unless(abs(x) > 708.0, lambda: _exp(x) - 1.0)


def _normal_log(x: Lanes) -> Lanes:
    """With x = m*2^e and m within a factor sqrt(2) of 1, log m = 2*atanh((m - 1)/(m + 1))."""
    exponent = (x.bits() - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    m = (x.bits() - (exponent << 52)).floats()
    e = (exponent + int(np.float64(_ROUNDER).view(np.int64))).floats() - _ROUNDER
    s = (m - 1.0) / (m + 1.0)
    series = _economised([2 / (2 * k + 3) for k in range(12)], 0.0, 0.02944, 6)
    return e.multiply_add(math.log(2), s * _polynomial(s * s, [2.0, *series]))


def _log(x: Any) -> Lanes:
    def extreme() -> Any:
        subnormal: Any = _normal_log(x * 2.0**60) - 60 * math.log(2)
        return np.where(x > 0.0, np.where(x < 1.0, subnormal, x), np.where(x == 0.0, -np.inf, np.nan))

    return _normal_log(x).unless(~((x >= _SMALLEST_NORMAL) & (x < np.inf)), extreme)


def _log1p(x: Any) -> Any:
    u = 1.0 + x
    lost_to_rounding = (x - (u - 1.0)) / u
    return _log(u) + np.where(np.isnan(lost_to_rounding), 0.0, lost_to_rounding)


def _wave(name: str, lead: float) -> Callable[[Any], Lanes]:
    """sin(x + lead*pi), as plus or minus the sine of a remainder within pi/2 of zero."""

    def wave(x: Any) -> Lanes:
        rounded = (
            x.multiply_add(1 / math.pi, lead) + _ROUNDER if lead else x.multiply_add(1 / math.pi, _ROUNDER)
        )
        count = rounded - _ROUNDER
        r = _reduced(x, count - lead if lead else count, _PI)
        taylor = [(-1) ** (k + 1) / math.factorial(2 * k + 3) for k in range(12)]
        sine = r * _polynomial(r * r, [1.0, *_economised(taylor, 0.0, 2.4675, 7)])
        signed = (sine.bits() ^ (rounded.bits() << 63)).floats()
        return signed.unless(abs(x) > 1e6, lambda: x.scalar_call(name))

    return wave


def _power(a: Any, b: Any) -> Lanes:
    exponent = b * _log(abs(a))

    def negative_base() -> Any:
        half = 0.5 * b
        even, whole = half.intrinsic("rint") == half, b.intrinsic("rint") == b
        return np.where(even, size, np.where(whole, -size, np.nan))

    size: Any = _exp(exponent)
    usual = size.unless(a < 0.0, negative_base)
    minus_zero = a.bits() == -(2**63)
    special = (a == -np.inf) | minus_zero | ((exponent != exponent) & ((b == 0.0) | (abs(a) == 1.0)))
    return usual.unless(special, lambda: a.scalar_call("pow", b))


def _tanh(x: Any) -> Any:
    excess: Any = _expm1(-2.0 * abs(x))
    return np.copysign(excess / (excess + 2.0), x)


def _from_library(name: str) -> Callable[[Lanes], Lanes]:
    return lambda x: x.scalar_call(name)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.exp: _exp,
    np.expm1: _expm1,
    np.log: _log,
    np.log1p: _log1p,
    np.log2: lambda x: _log(x) * (1 / math.log(2)),
    np.log10: lambda x: _log(x) * (1 / math.log(10)),
    np.sin: _wave("sin", 0.0),
    np.cos: _wave("cos", 0.5),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.power: _power,
    np.tanh: _tanh,
    np.sinh: _from_library("sinh"),
    np.cosh: _from_library("cosh"),
    np.arcsin: _from_library("asin"),
    np.arccos: _from_library("acos"),
    np.arctan: _from_library("atan"),
    "ndtr": lambda x: 0.5 * (x * -math.sqrt(0.5)).scalar_call("erfc"),  # by name, since SciPy is slow to load
}
