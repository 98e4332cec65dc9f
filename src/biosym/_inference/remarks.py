"""What a fit assumed, in words."""

import math

from biosym._inference.fit import Fit
from biosym._inference.uncertainty import Uncertainty
from biosym._support.wording import some

OUTLIERS = "Left out of the fit as gross outliers"
_LISTED = 12


def remarks(uncertainty: Uncertainty) -> tuple[str, ...]:
    likelihood = uncertainty.fit.likelihood
    data, outliers = likelihood.all_rows, likelihood.noise.outliers
    notes = list(data.notes)
    if names := uncertainty.undetermined:
        known = "fixed" if data.outputs is None else "fixed or initial"
        notes.append(
            f"Such readings cannot determine {', '.join(names)}: other values can make up for any change. "
            f"Give what is known with {known}."
        )
    notes.append(_noise(uncertainty.fit))
    if outliers:
        notes.append(f"{OUTLIERS}: {some(map(data.called, outliers), _LISTED, '; ')}.")
    return tuple(notes)


def _noise(fit: Fit) -> str:
    noise, variance = fit.likelihood.noise, fit.working.squares / max(fit.dof, 1)
    details = []
    if noise.family.logged and len(noise.scales) < 2:
        details.append(f"log-normal, about {100 * math.sqrt(variance) * max(noise.scales, default=1.0):.2g}%")
    if noise.kind == "combined" and len(noise.floors) == 1:
        details.append(f"proportional above about {noise.floors[0]:.2g}, constant below")
    if noise.clumping:
        details.append(f"size {1 / noise.clumping:.3g}")
    if noise.family.counts and not noise.fixed_scale:
        details.append(f"dispersion {variance:.2g}")
    if fit.problem.data.known_errors:
        details.append(
            "as stated" if noise.fixed_scale else f"{math.sqrt(variance):.2g} times the stated errors"
        )
    text = noise.kind.replace("_", " ") + (f" ({', '.join(details)})" if details else "")
    if noise.correlation:
        text += f", with a correlation of {noise.correlation:.2f} between neighbouring points"
    return f"Noise: {text}."
