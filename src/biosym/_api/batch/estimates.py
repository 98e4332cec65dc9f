"""The numbers of one curve's row: a value, its interval and its error for each quantity."""

import math
from contextlib import suppress
from typing import Any

from biosym._api.batch import screening
from biosym._api.batch.plan import Plan, Request
from biosym._errors import InputError
from biosym._inference.doses import dose_at
from biosym._inference.parameter import Parameter
from biosym._inference.summary import Summary
from biosym._model.form import Form
from biosym._results.model import Model

_POTENCIES = ("IC50", "EC50", screening.ABSOLUTE)


def runs_away(model: Summary) -> bool:
    """Whether the curve shows too little of the law to bound a plateau or an amplitude."""
    return any(any(model.parameters[name].open_ends) for name in model.predictor.linear)


def estimates_of(
    model: Summary[Form], plan: Plan, request: Request, is_loose: bool
) -> tuple[dict[str, list[Any]], list[str]]:
    """And what a reader should know before using them."""
    quantities = model.parameters | model.derived | _asked(model, request)
    bounds = {}
    if plan.assay == "screen":
        quantities |= screening.absolute_ic50(model)
        potencies = (name for name in _POTENCIES if name in quantities)
        bounds = {
            name: ends for name in potencies if (ends := screening.as_bound(quantities[name], model.data))
        }
    estimates, loose, outside = {}, [], []
    for name, each in quantities.items():
        if name in bounds:
            estimates[name] = [None, *bounds[name], None]
            continue
        is_open = any(each.open_ends)
        # In a fit that runs away, such a value is only where the solver stopped.
        if (is_loose and is_open) or math.isnan(each.value) or name.removeprefix("log") in bounds:
            estimates[name] = [None, *each.interval, None]
        else:
            estimates[name] = [each.value, *each.interval, each.stderr]
        if is_open:
            loose.append(name)
        elif each.extrapolated:
            outside.append(name)
    listed = {
        "Beyond the doses": bounds,
        "Not bounded by the data": loose,
        "Outside the tested range": outside,
    }
    return estimates, [f"{title}: {', '.join(names)}." for title, names in listed.items() if names]


def _asked(model: Summary[Form], request: Request) -> dict[str, Parameter]:
    """Those that this curve's form has: an inhibitor has no EC50."""
    found = {}
    for text in request.derive:
        with suppress(InputError):
            found[text] = Model(model).derive(text)
    for target in request.targets if len(model.inputs) == 1 else ():
        with suppress(InputError):
            found[target.name] = dose_at(model, target)
    return found
