"""Draws the manual's pictures from the simulated examples: python docs/tools/pictures.py"""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

import biosym
from biosym.ode import discover_ode, fit_ode

ROOT = Path(__file__).parents[2]


def save(name: str, result: Any) -> None:
    path = ROOT / "docs" / "pictures" / f"{name}.png"
    result.plot().figure.savefig(path, dpi=85)
    plt.close("all")
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def example(name: str) -> Path:
    return ROOT / "examples" / f"{name}.csv"


if __name__ == "__main__":
    plt.switch_backend("agg")
    front = biosym.discover(example("enzyme"), y="v")
    save("enzyme", front.best)
    save("front", front)
    save("inhibition", biosym.fit("competitive_inhibition", example("inhibition"), y="v"))
    save("compounds", biosym.fit("hill", example("dose_response"), y="viability", group="compound"))
    save("standards", biosym.fit("4PL", example("standards"), y="OD"))
    save("subjects", biosym.fit("exponential_decay", example("rats"), y="drug", x="time", subject="rat"))
    sir = {"S": "-b*S*I", "I": "b*S*I - g*I"}
    save("outbreak", fit_ode(sir, example("outbreak"), time="day", states={"I": "in_bed"}))
    save("pathway", discover_ode(example("pathway"), time="min", run="tube"))
