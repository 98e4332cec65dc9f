"""What a screen reports of each dose-response curve, beside its law's values."""

import math
from contextlib import suppress

import numpy as np

from biosym._api.batch.slopes import averaged
from biosym._errors import InputError
from biosym._expressions import evaluate, symbol
from biosym._inference.doses import Target, dose_at
from biosym._inference.parameter import Parameter
from biosym._inference.summary import Summary
from biosym._model.form import Form
from biosym._model.observations import Data
from biosym._model.scales import is_log, rescaled

SCREEN = ("effect", "auc")
ABSOLUTE = "absolute_IC50"
_HALF = Target("remainder", 50.0)


def as_doses(data: Data, x: np.ndarray) -> np.ndarray:
    scale = data.meaning.x_scale(data.columns[0])
    return evaluate(rescaled(symbol("x"), scale, "linear"), {"x": x}) if is_log(scale) else x


def effect(data: Data, responses: np.ndarray) -> float:
    """The change from the lowest dose to the highest. `responses` are in the order of the data."""
    change = float(responses[-1] - responses[0])
    return -change if data.meaning.x_scale(data.columns[0]).startswith("-") else change


def measures(data: Data) -> dict[str, float]:
    """From the readings alone. The area is the mean response over the logarithm of the dose."""
    x, y = averaged(data)
    doses, found = as_doses(data, x), {"effect": effect(data, y)}
    if len(logs := np.log(doses[doses > 0])) > 1:
        found["auc"] = float(np.trapezoid(y[doses > 0], logs) / (logs[-1] - logs[0]))
    return found


def absolute_ic50(model: Summary[Form]) -> dict[str, Parameter]:
    """For a curve that falls from above 0: the dose that leaves half of the undosed response."""
    doses = as_doses(model.data, model.data.X[:, 0])
    first, last = model.fitted[[doses.argmin(), doses.argmax()]]
    if first > max(last, 0):
        with suppress(InputError):
            return {ABSOLUTE: dose_at(model, _HALF)}
    return {}


def as_bound(potency: Parameter, data: Data) -> tuple[float, float] | None:
    """What the doses show of one that lies beyond them. Only the law's shape could say more."""
    doses = as_doses(data, data.X[:, 0])
    lowest, highest = float(doses[doses > 0].min(initial=math.inf)), float(doses.max())
    if lowest <= potency.value <= highest or highest <= 0:
        return None
    low, high = potency.interval
    return (0.0, max(high, lowest)) if potency.value < lowest else (min(low, highest), math.inf)
