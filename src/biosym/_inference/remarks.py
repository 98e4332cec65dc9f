"""What a fit assumed, in words."""

import math

from biosym._inference.fit import Fit
from biosym._inference.population import Layout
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
    if uncertainty.fit.population:
        notes.append(_subjects(uncertainty.fit))
    notes.append(_noise(uncertainty.fit))
    if outliers:
        notes.append(f"{OUTLIERS}: {some(map(data.called, outliers), _LISTED, '; ')}.")
    return tuple(notes)


def _subjects(fit: Fit) -> str:
    assert fit.population
    data, logs = fit.problem.data, Layout(fit.problem).logs
    levels = [f"{len(each.labels):,} of {each.name!r}" for each in data.subjects]
    if len(fit.population.spreads) > len(levels):
        levels.append(f"their {data.curve_count:,} curves")
    if len(levels) == 1:
        return f"Subjects: {levels[0]}."
    for depth, spreads in enumerate(fit.population.spreads):
        sizes = zip(fit.predictor.names, spreads, logs, strict=True)
        listed = [f"{name} {100 * sd:.2g}%" if log else f"{name} {sd:.2g}" for name, sd, log in sizes if sd]
        levels[min(depth, len(levels) - 1)] += f" (SD: {', '.join(listed) or 'none'})"
    return f"Subjects: {'; '.join(levels)}."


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
