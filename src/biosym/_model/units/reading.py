"""A unit as powers of the names in it, spelled as the user spelled them. Pint says what each name means."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from biosym._errors import InputError
from biosym._expressions import Expr, evaluate, parse
from biosym._tables.units import is_unit, split_unit

Powers = dict[str, float]

# Units of the bench that Pint lacks, or takes for something else: to it, AU is the distance to the sun.
_OF_THE_BENCH = re.compile(
    r"(?P<prefix>(?-i:[kmuµμn]))?(?P<base>OD\d*|AU|IU|Eq|Osm)"
    r"|a\.u\.?|abs|RFU|RLU|CFU|PFU|[cd]pm|cells?|copies|individuals?|units?|bp|kb|(?-i:pH)",
    re.IGNORECASE,
)
_PREFIXES = {"k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9}
_PURE = ("", "1", "-", "dimensionless", "fold", "ratio")
_NAME = r"(?:a\.u\.?|OD\d+|cmH2O|[%‰]|°?[^\W\d]+)"
_OF_WHAT = re.compile(r"\s+(of\s[^/]*|protein|enzyme|tissue|[DFB]W|(dry|fresh|wet|body) (weight|mass))\b")
_PLAIN = str.maketrans("⁻−⁰¹²³⁴⁵⁶⁷⁸⁹·⋅×", "--0123456789***")
_LONGEST = 200


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=1024)
def meaning(name: str) -> tuple[float, Powers] | None:
    """One name's size in base units, and their powers; None if it is no unit. °C and dB have the size NaN."""
    if bench := _OF_THE_BENCH.fullmatch(name):
        return _PREFIXES.get(bench["prefix"], 1.0), {(bench["base"] or name).lower().removesuffix("s"): 1.0}
    import pint

    try:
        none, one = (
            _registry().Quantity(size, _registry().parse_units(name)).to_base_units() for size in (0.0, 1.0)
        )
    except (pint.PintError, ValueError):
        return None
    return float("nan") if none.magnitude else float(one.magnitude), dict(one.dimensionality)


def powers_of(text: str) -> Powers | None:
    """`umol/min`, `mmol L-1` or `mg/(kg·d)` as powers of names; None if it is not written as a unit is."""
    text = _OF_WHAT.sub("", text.strip())
    if text in _PURE or len(text) > _LONGEST:
        return {} if text in _PURE else None
    text = re.sub(r"(^|\s)per\s", lambda found: "/" if found[1] else "1/", text.translate(_PLAIN))
    # In µmol/min·mg, all that follows the slash divides. In mg/L h-1 the power says so itself.
    text = re.sub(r"/([^/()-]+)(?=$|/|\))", r"/(\1)", text)
    text = re.sub(
        rf"({_NAME})(-?\d+)?", lambda found: f"`{found[1]}`" + (f"^{found[2]}" if found[2] else ""), text
    )
    try:
        return _collect(parse(re.sub(r"(?<=[`\d)])(\s+|\.)(?=[`(])", "*", text)), 1.0)
    except InputError:
        return None


def _collect(node: Expr, power: float) -> Powers:
    if node.is_symbol or (node.is_number and node.value == 1):
        return {node.name: power} if node.is_symbol else {}
    if (
        node.op == "**"
        and not node.args[1].symbols()
        and abs(times := float(evaluate(node.args[1], {}))) < 100
    ):
        return _collect(node.args[0], power * times)
    if node.op not in ("*", "/"):
        raise InputError("not a unit")
    left, right = _collect(node.args[0], power), _collect(node.args[1], power if node.op == "*" else -power)
    return {name: left.get(name, 0.0) + right.get(name, 0.0) for name in left | right}


def factor(unit: str, target: str) -> float | None:
    """What turns numbers in one unit into the other, or None if no factor does."""
    ours, theirs = powers_of(unit), powers_of(target)
    if ours is None or theirs is None:
        return None
    size, dimensions = 1.0, defaultdict[str, float](float)
    for name in ours | theirs:
        if power := ours.get(name, 0) - theirs.get(name, 0):
            if (known := meaning(name)) is None:
                return None
            size *= known[0] ** power
            for base, each in known[1].items():
                dimensions[base] += each * power
    return None if math.isnan(size) or any(dimensions.values()) else float(f"{size:.14g}")


def check_unit(column: str, text: Any) -> str:
    powers = powers_of(text) if isinstance(text, str) else None
    unknown = [name for name in powers or () if meaning(name) is None]
    if powers is None or unknown:
        fault = f"{unknown[0]!r} is no known unit" if unknown else "that is not written as a unit"
        raise InputError(
            f"units gives {column!r} as {text!r}, but {fault}. "
            "Write it as in 'mM', 'umol/min/mg' or '1/h', or as '1' for a pure number."
        )
    return str(text)


def unit_of(column: str, stated: Mapping[str, str]) -> Powers | None:
    """The stated unit, or else the header's. None if neither gives one."""
    if column in stated:
        return powers_of(stated[column])
    text = split_unit(column)[1]
    powers = powers_of(text) if text and not text.isdigit() else None
    return powers if powers is not None and all(map(_passes_for_a_unit, powers)) else None


def _passes_for_a_unit(name: str) -> bool:
    """The usual ones need no Pint, which takes half a second to load. To Pint, most letters are units too."""
    return is_unit(name) or name == "N" or (len(name) > 1 and meaning(name) is not None)


def written(powers: Mapping[str, float | str]) -> str:
    """`umol/min/mM`, `1/h` or `kg^b`; empty for a pure number. A power given as text may start with a minus."""
    above, below = list[str](), list[str]()
    for name, power in powers.items():
        text = power if isinstance(power, str) else f"{power:.4g}"
        size = text.removeprefix("-")
        if size != "0":
            (above if size == text else below).append(name if size == "1" else f"{name}^{size}")
    if below and not above:
        above = ["1"]
    return "/".join(["*".join(above), *below])
