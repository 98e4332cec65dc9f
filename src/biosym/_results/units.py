"""The units of a model's parameters and derived quantities, from those of its columns."""

from collections.abc import Mapping

from biosym._expressions import symbol
from biosym._inference.catalogue import log_base
from biosym._records import Data, Fit
from biosym._results.parameter import Parameter
from biosym._units.groups import is_consistent
from biosym._units.parameters import unit_text
from biosym._units.reading import unit_of, written


def with_units(
    found: dict[str, Parameter], fit: Fit, values: Mapping[str, float], data: Data
) -> dict[str, Parameter]:
    """Sets each one's unit. The bracket after a logarithm's name, as in `log dose (M)`, is the dose's unit."""
    expr, derived = fit.form.expr, fit.naming.derived if fit.naming else {}
    used = [place for place, name in enumerate(data.inputs) if name in expr.symbols()]
    stated = {data.inputs[place]: unit_of(data, data.columns[place]) for place in used}
    response = unit_of(data, data.response)
    if response is None and all(each is None for each in stated.values()):
        return found
    pure = data.dimensionless_constants and is_consistent(expr, values, data)
    known = stated | {data.inputs[place]: {} for place in used if log_base(data, place)}
    for name, each in found.items():
        quantity, _, kind = derived.get(name, (symbol(name), "", ""))
        if pure:
            each.unit = ""
        elif kind == "dose":
            each.unit = written(stated[data.inputs[used[0]]] or {}) or None
        else:
            each.unit = unit_text(quantity, expr, values, known, response)
    return found
