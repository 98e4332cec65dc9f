"""The units of a model's parameters and derived quantities, from those of its columns."""

from collections.abc import Mapping

from biosym._expressions import Expr, symbol
from biosym._model.headings import log_base
from biosym._model.units.groups import is_consistent
from biosym._model.units.parameters import unit_text
from biosym._model.units.reading import Powers, unit_of, written
from biosym._records import Data, Fit, Form
from biosym._results.parameter import Parameter


def unit(quantity: Expr, form: Form, values: Mapping[str, float], data: Data, is_dose: bool) -> str | None:
    """The bracket after a logarithm's name, as in `log dose (M)`, gives the unit of a dose and not of the input."""
    used = [place for place, name in enumerate(data.inputs) if name in form.expr.symbols()]
    stated = {data.inputs[place]: unit_of(data.columns[place], data.units) for place in used}
    response = unit_of(data.response, data.units)
    if response is None and all(each is None for each in stated.values()):
        return None
    if data.dimensionless_constants and is_consistent(form.expr, values, data):
        return ""
    if is_dose:
        return written(stated[data.inputs[used[0]]] or {}) or None
    known: dict[str, Powers | None] = stated | {
        data.inputs[place]: {} for place in used if log_base(data, place)
    }
    return unit_text(quantity, form.expr, values, known, response)


def label_units(
    found: dict[str, Parameter], fit: Fit, values: Mapping[str, float], data: Data
) -> dict[str, Parameter]:
    derived = fit.naming.derived if fit.naming else {}
    for name, each in found.items():
        quantity, _, kind = derived.get(name, (symbol(name), "", ""))
        each.unit = unit(quantity, fit.form, values, data, kind == "dose")
    return found
