"""A system as an SBML Level 3 model: a species and a rate rule for each state."""

from itertools import pairwise
from typing import Any

import numpy as np

from biosym._errors import InputError, unknown_name
from biosym._expressions import Expr, call, symbol
from biosym._inference.summary import Summary
from biosym._model.dynamics.courses import run_label
from biosym._model.dynamics.dynamic import Dynamic
from biosym._results.export.dialects import Dialect, safe_names
from biosym._support.wording import printable

# Words of libSBML's formula syntax, in any case, and our own identifiers.
_RESERVED = {"time", "pi", "avogadro", "exponentiale", "inf", "infinity", "nan", "notanumber"}
_RESERVED |= {"true", "false", "vessel", "biosym_model"}
_CLOCK = " clock"


def to_sbml(summary: Summary[Dynamic], run: Any = None) -> str:
    """With the initial values and the inputs of one run, by default the first. Time 0 is its first reading."""
    try:
        import libsbml
    except ImportError:
        raise InputError("Exporting SBML needs libSBML: pip install 'biosym-laws[sbml]'") from None
    system, courses, dialect = summary.predictor, summary.predictor.courses, Dialect("sbml")
    if run is not None and run_label(run) not in courses.runs:
        raise unknown_name("run", run, courses.runs)
    place = system.stretches.runs[summary.curve or 0] if run is None else courses.runs.index(run_label(run))
    row = summary.table[system.stretches.openers[place]].tolist()
    values, initial = dict(zip(system.parameters, row, strict=False)), row[len(system.parameters) :]
    meanings = summary.naming.meanings if summary.naming else {}
    names = safe_names([*courses.variables, *values], lambda name: name.lower() in _RESERVED)
    columns = dict(zip(courses.variables, courses.columns, strict=True))
    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel("biosym_model")
    model.setName(printable(summary.name or "Fitted system"))

    def declare(part: Any, key: str, constant: bool) -> Any:
        part.setId(names[key])
        part.setName(printable(columns.get(key) or meanings.get(key) or key))
        part.setConstant(constant)
        return part

    def govern(rule: Any, key: str, expr: Expr) -> None:
        rule.setVariable(names[key])
        rule.setMath(libsbml.parseL3Formula(dialect.write(expr, names | {_CLOCK: "time"})))

    vessel = model.createCompartment()
    vessel.setId("vessel")
    vessel.setSize(1.0)
    vessel.setSpatialDimensions(3)
    vessel.setConstant(True)
    for state, start, expr in zip(courses.states, initial, system.exprs, strict=True):
        species = declare(model.createSpecies(), state, False)
        species.setCompartment("vessel")
        species.setInitialConcentration(start)
        species.setHasOnlySubstanceUnits(False)
        species.setBoundaryCondition(False)
        govern(model.createRateRule(), state, expr)
    for name, value in values.items():
        declare(model.createParameter(), name, True).setValue(value)
    used, began = (
        {name for expr in system.exprs for name in expr.symbols()},
        courses.times[courses.edges[place]],
    )
    for column, name in enumerate(courses.inputs, 1):
        if name not in used:
            continue
        if columns[name] == courses.time:
            course = symbol(_CLOCK) + float(began)
        elif summary.data.withheld:
            raise InputError(
                f"SBML needs the values of {columns[name]!r}, but this was saved without its data."
            )
        else:
            course = _course(courses.knots[place][:, 0] - began, courses.knots[place][:, column])
        declare(model.createParameter(), name, False)
        govern(model.createAssignmentRule(), name, course)
    # Units are not declared, so there are none to check.
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.checkConsistency()
    for error in map(document.getError, range(document.getNumErrors())):
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR:
            raise InputError(f"libSBML rejects this system: {error.getMessage().strip()}")
    return str(libsbml.writeSBMLToString(document))


def _course(times: np.ndarray, values: np.ndarray) -> Expr:
    """An input's first value, plus a step or a ramp for each change in it."""
    clock = symbol(_CLOCK)
    terms: list[Any] = [values[0]]
    for (start, before), (end, after) in pairwise(zip(times.tolist(), values.tolist(), strict=True)):
        if after != before and end == start:
            terms.append((after - before) * call(">=", clock, start))
        elif after != before:
            terms.append(
                (after - before) / (end - start) * (call("min", call("max", clock, start), end) - start)
            )
    while len(terms) > 1:  # added in pairs, so that a long record gives a shallow tree
        terms = [
            call("+", *terms[i : i + 2]) if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)
        ]
    return terms[0] if isinstance(terms[0], Expr) else call("+", terms[0], 0.0)
