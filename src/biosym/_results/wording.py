"""A model in lines of text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from biosym._model.likelihood import Likelihood
from biosym._records import Data, Fit
from biosym._support.wording import some

if TYPE_CHECKING:
    from biosym._results.model import Model

_LISTED = 12


def summary(model: Model, data: Data) -> list[str]:
    """The law, and then a line for each parameter, derived quantity and group."""
    lines = [f"{model.name + '    ' if model.name else ''}{data.response} = {model.formula}"]
    quantities = model.parameters | {
        k: each for k, each in model.derived.items() if k not in model.parameters or each.extrapolated
    }
    varying = [name for name in model.parameters if model.groups and name not in model.shared]
    typical = set(filter(model._is_typical, quantities))
    # Two groups say next to nothing of the spread between groups, so their ratio stands for that interval.
    pair = list(model.groups) if len(model.groups) == 2 else []
    texts = {}
    for name, each in quantities.items():
        value = f"{each.value:.4g}" if pair and name in typical else repr(each)
        texts[name] = f"{value} {each.unit or ''}".rstrip()
    names, width = (max(map(len, each), default=0) for each in (texts, texts.values()))
    for name, each in quantities.items():
        remark = ", ".join(filter(None, [each.meaning, f"typical over {data.group}" * (name in typical)]))
        lines.append(f"  {name:<{names}}  {texts[name]:<{width}}  {remark}".rstrip())
    for label, group in list(model.groups.items())[: _LISTED * bool(varying)]:
        lines.append(
            f"  {data.group} {label}: " + "    ".join(f"{name} {group.parameters[name]}" for name in varying)
        )
    if pair and varying:
        ratios = "    ".join(f"{name} {model.contrast(name, *pair).ratio}" for name in varying)
        lines.append(f"  ratio of {pair[0]} to {pair[1]}: {ratios}")
    if varying and len(model.groups) > _LISTED:
        lines.append(f"  and {len(model.groups) - _LISTED:,} more groups")
    return lines + [f"Also known as: {', '.join(model.other_names)}."] * bool(model.other_names)


def noise_notes(likelihood: Likelihood, fit: Fit) -> list[str]:
    noise, data = likelihood.noise, likelihood.all_rows
    variance = fit.loss / max(likelihood.size - fit.count, 1)
    detail = ""
    if noise.kind == "proportional":
        detail = f" (log-normal, about {100 * math.sqrt(variance):.2g}%)"
    elif noise.kind == "combined":
        detail = f" (proportional above about {noise.floor:.2g}, constant below)"
    elif noise.kind == "poisson":
        detail = f" (dispersion {variance / likelihood.usual_variance:.2g})"
    if noise.correlation:
        detail += f", with a correlation of {noise.correlation:.2f} between neighbouring points"
    notes = [f"Noise: {noise.kind}{detail}."]
    if noise.outliers:
        listed = some(map(data.called, noise.outliers), _LISTED, "; ")
        notes.append(f"Left out of the fit as gross outliers: {listed}.")
    return notes
