"""Time courses with a second phase. They are offered only to curves that a batch's own law misses."""

from biosym._model.catalogue.laws import Law, Role

_RATE = Role("+", "rate", "(8 + 40*u)/span")
_SIZE, _TIME = Role("+", "size"), Role("", "time", "at")
_FIRST = {"baseline": Role("", "constant baseline"), "K1": _SIZE, "r1": _RATE, "t1": _TIME}
_SECOND = {"K2": _SIZE, "r2": _RATE, "t2": _TIME}
_PEAK = {"K2": _SIZE, "width": Role("+", "width", "span*(0.03 + 0.15*u)"), "t2": _TIME}


def _law(key: str, name: str, second: str, roles: dict[str, Role], requires: str) -> Law:
    formula = f"baseline + K1/(1 + exp(-r1*(x - t1))) {second}"
    return Law(key, name, "growth", formula, _FIRST | roles, {}, 3.0, {}, requires=requires)


PHASES = (
    _law("two_phase_growth", "Two-phase growth", "+ K2/(1 + exp(-r2*(x - t2)))", _SECOND, "1"),
    _law("growth_then_decline", "Growth, then decline", "- K2/(1 + exp(-r2*(x - t2)))", _SECOND, "t2 > t1"),
    _law("peak_and_growth", "A peak, and growth", "+ K2*exp(-((x - t2)/width)**2/2)", _PEAK, "1"),
)
