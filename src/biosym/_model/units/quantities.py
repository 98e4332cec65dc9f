"""The unit of a parameter or a derived quantity, from those of the columns."""

from collections.abc import Mapping
from functools import reduce
from operator import add

from biosym._expressions import Expr, symbol
from biosym._model.dynamics.dynamic import Dynamic
from biosym._model.observations import Data
from biosym._model.predictor import Predictor
from biosym._model.scales import is_log
from biosym._model.units.groups import is_consistent
from biosym._model.units.parameters import unit_text
from biosym._model.units.reading import Powers, unit_of, written


def unit(
    quantity: Expr, predictor: Predictor, values: Mapping[str, float], data: Data, is_dose: bool = False
) -> str | None:
    """The bracket after a logarithm's name, as in `log dose (M)`, gives the unit of a dose and not of the input."""
    if isinstance(predictor, Dynamic):
        return _in_a_system(quantity, predictor, values)
    [expr] = predictor.exprs
    symbols = expr.symbols()
    used = [place for place, name in enumerate(data.inputs) if name in symbols]
    stated = {data.inputs[place]: unit_of(data.columns[place], data.units) for place in used}
    response = unit_of(data.response, data.units)
    if response is None and all(each is None for each in stated.values()):
        return None
    if data.dimensionless_constants and is_consistent(expr, values, data):
        return ""
    if is_dose:
        return written(stated[data.inputs[used[0]]] or {}) or None
    known: dict[str, Powers | None] = stated | {
        data.inputs[place]: {} for place in used if is_log(data.meaning.x_scale(data.columns[place]))
    }
    return unit_text(quantity, expr, values, known, {} if is_log(data.meaning.y_scale) else response)


def _in_a_system(quantity: Expr, system: Dynamic, values: Mapping[str, float]) -> str | None:
    courses = system.courses
    headers = dict(zip(courses.variables, courses.headers or courses.columns, strict=True))
    known, clock = {name: unit_of(header, {}) for name, header in headers.items()}, unit_of(courses.time, {})
    if clock is None and all(each is None for each in known.values()):
        return None
    # Each state's relative rate of change is per unit of time.
    relative = reduce(
        add, (rate / symbol(state) for state, rate in zip(courses.states, system.exprs, strict=True))
    )
    per_time = None if clock is None else {key: -power for key, power in clock.items()}
    return unit_text(quantity, relative, values, known, per_time)
