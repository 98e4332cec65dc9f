"""The named laws, read from `laws.toml`."""

import dataclasses
import re
import tomllib
from collections.abc import Mapping
from functools import cached_property
from importlib.resources import files
from typing import Any, NamedTuple

from biosym._errors import unknown_name
from biosym._expressions.parsing import parsed

PRODUCTS = ("p", "q")  # further inputs, with which the response falls
INPUTS = ("x", "z", *PRODUCTS)

_FIELD_INPUTS = {"enzymology": "dose", "pharmacology": "dose", "pharmacokinetics": "time", "growth": "time"}


class Role(NamedTuple):
    """What a parameter is. `sign` is "+" or free, and `start` is a formula in draws from the data."""

    sign: str
    meaning: str
    start: str = "1"


class Quantity(NamedTuple):
    """A function of the parameters. `kind` says how it relates to the input's range, if it does."""

    formula: str
    definition: str
    kind: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Law:
    """A textbook formula in some of the `INPUTS`. docs/laws.md explains each field."""

    key: str
    name: str
    field: str
    formula: str
    parameters: Mapping[str, Role]
    derived: Mapping[str, Quantity]
    cost: float
    mirrors: Mapping[str, Mapping[str, str]]
    baseline: str | bool = False
    blanked: bool = False
    requires: str = "1"
    family: str = ""
    hints: str = ""
    only_if_hinted: bool = False
    also: tuple[str, ...] = ()
    on_log_doses: str = ""
    hinted_cost: float | None = None
    at_origin: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    input: str = ""
    extra_cost: Mapping[str, float] = dataclasses.field(default_factory=dict)
    x_scale: str = ""
    y_scale: str = ""
    x_unit: str = ""
    in_x_unit: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        symbols = parsed(self.formula).symbols()
        return tuple(name for name in INPUTS if name in symbols and name not in self.parameters)

    def __repr__(self) -> str:
        return f"{self.name}: {self.formula}"


def _load() -> dict[str, Law]:
    rows = tomllib.loads(files(__package__).joinpath("laws.toml").read_text(encoding="utf-8"))

    def law(key: str, row: dict[str, Any]) -> Law:
        kind = row.get("input", _FIELD_INPUTS.get(row["field"], ""))
        typed = {
            "parameters": {name: Role(*each) for name, each in row["parameters"].items()},
            "derived": {name: Quantity(*each) for name, each in row.get("derived", {}).items()},
            "cost": row["cost"] if "cost" in row else rows[row["family"]]["cost"],
            "mirrors": row.get("mirrors", {}),
            "input": kind,
            "x_scale": row.get("x_scale", "linear" if kind == "dose" else ""),
        }
        typed |= {name: tuple(each) for name, each in row.items() if isinstance(each, list)}
        return Law(key, **(row | typed))

    return {key: law(key, row) for key, row in rows.items()}


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


CATALOGUE: Mapping[str, Law] = _load()
_SPELLINGS = {_folded(name): law for law in CATALOGUE.values() for name in (*law.aliases, law.name, law.key)}


def find(name: str) -> Law | None:
    """The law with this key, name or alias, in any case and with any separator."""
    return _SPELLINGS.get(_folded(name)) if re.fullmatch(r"[\w\s,.'()–-]+", name) else None


def get(name: str) -> Law:
    """As `find`, but an unknown name is an error that suggests the nearest."""
    if law := find(name):
        return law
    raise unknown_name("law", name, CATALOGUE)
