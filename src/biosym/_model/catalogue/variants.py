"""The named laws as they apply to one table: their forms in its inputs, and their fits."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import compress

import numpy as np

from biosym._expressions import Expr, evaluate, number, symbol
from biosym._expressions.numbers import tidy
from biosym._expressions.parsing import parsed
from biosym._model.catalogue.laws import CATALOGUE, Law
from biosym._model.form import Form
from biosym._model.headings import hint_words, log_base
from biosym._model.objective import Objective
from biosym._model.observations import Data
from biosym._model.origins import measured_from, origin
from biosym._model.predictor import ROUGH
from biosym._model.problem import Derived, Naming
from biosym.operators import SETS

_BASELINE_COST = 0.7
_HINT_CREDIT = 0.01  # enough to choose among the names of one family
_STARTS = 10
_MOST_PARAMETERS = 8
_MOST_CYCLES = 64
_HIGH_PLATEAU = "plateau at high doses"
_ZERO = re.compile("(time )?zero")
_STANDS_IN = {"-": "neg", "*": "neg", "+": "-", "log": "log10"}


@dataclass(frozen=True, eq=False)
class Variant:
    """A law in a table's symbols, with or without a baseline. `columns` are those that it uses as x and z."""

    form: Form
    columns: tuple[int, ...]
    cost: float
    naming: Naming
    starts: tuple[Expr, ...]
    requires: Expr
    origin: float

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(name for start in self.starts for name in start.symbols())

    @cached_property
    def operators(self) -> frozenset[str]:
        return frozenset(node.op for node in self.form.expr.walk() if node.args)

    def allows(self, values: np.ndarray) -> np.ndarray:
        """Which rows of values have the signs and the order that the law requires."""
        allowed = (values[:, self.form.by_factors] > 0).all(axis=1)
        if self.requires.args:
            allowed &= evaluate(self.requires, self.form.named(values.T)) > 0
        return np.asarray(allowed)

    def fit(
        self, objective: Objective, draws: "Draws", given: Mapping[str, float] | None = None
    ) -> tuple[np.ndarray, float, bool]:
        """Values from starts drawn to suit the data, their loss, and whether the law allows them."""
        starts = draws.starts(self)
        for name, value in (given or {}).items():
            starts[:, self.form.names.index(name)] = value
        if self.needs:
            rough = self.form.fit(objective, starts, ROUGH)
            starts = rough.values[np.argsort(rough.losses)[:2]]
        fits = self.form.fit(objective, starts[:2])
        values = self.form.usual(fits.values)
        allowed = self.allows(values) & (fits.losses < math.inf)
        best = np.lexsort((fits.losses, ~allowed))[0]
        return values[best], float(fits.losses[best]), bool(allowed[best])


def input_count(law: Law) -> int:
    return 1 + ("z" in parsed(law.formula).symbols())


def _formulas(law: Law) -> list[Expr]:
    """Without a baseline, and then with one if the law can take it."""
    plain = parsed(law.formula)
    if not law.baseline:
        return [plain]
    return [plain, parsed(law.baseline) if isinstance(law.baseline, str) else symbol("baseline") + plain]


@cache
def _sizes(law: Law) -> list[int]:
    return [len(set(each.symbols()) - {"x", "z", "base"}) for each in _formulas(law)]


@lru_cache(maxsize=2048)
def variants(
    law: Law, inputs: tuple[str, ...], columns: tuple[int, ...], base: float, start: float
) -> tuple[Variant, ...]:
    """`base` is that of the logarithms, where the input is one. `x` is measured from `start`."""

    def worded(meaning: str) -> str:
        return _ZERO.sub(f"{inputs[columns[0]]} = {start:.12g}", meaning) if start else meaning

    found = []
    for place, formula in enumerate(_formulas(law)):
        own = [name for name in formula.symbols() if name not in ("x", "z", "base")]
        names = {name: name + "_" * (name in inputs) for name in own}
        swaps: dict[str, Expr | float] = {"base": base, "bottom": 0.0}
        swaps |= {name: symbol(new) for name, new in names.items()}
        swaps |= {name: symbol(inputs[column]) for name, column in zip("xz", columns, strict=False)}
        swaps["x"] = measured_from(symbol(inputs[columns[0]]), start)
        roles = {names[name]: law.parameters.get(name, ("", "constant baseline", "1")) for name in own}
        positive = frozenset(name for name, role in roles.items() if role[0] == "+")
        family = [each for each in CATALOGUE.values() if (each.family or each.key) == (law.family or law.key)]
        naming = Naming(
            law.key,
            law.name,
            tuple(each.name for each in family if each is not law and len(own) in _sizes(each)),
            {name: worded(role[1]) for name, role in roles.items()},
            {
                name: Derived(parsed(q.formula).substitute(swaps), worded(q.definition), q.kind)
                for name, q in law.derived.items()
            },
        )
        mirrors = tuple(
            (
                parsed(condition).substitute(swaps),
                {names[n]: parsed(text).substitute(swaps) for n, text in to.items()},
            )
            for condition, to in law.mirrors.items()
        )
        found.append(
            Variant(
                Form(formula.substitute(swaps), inputs, positive, mirrors=mirrors),
                columns,
                law.cost + _BASELINE_COST * place - _HINT_CREDIT * bool(law.family),
                naming,
                tuple(parsed(role[2]) for role in roles.values()),
                parsed(law.requires).substitute(swaps),
                start,
            )
        )
    if len(found) > 1 and (isinstance(law.baseline, str) or not _is_zero_at_zero(law)):
        found[0] = replace(found[0], naming=replace(found[0].naming, raised=found[1].form.expr))
    return tuple(found)


def _is_zero_at_zero(law: Law) -> bool:
    """As there is no rate without substrate, whatever the parameters."""
    formula = parsed(law.formula)
    values = {name: 1.3 + 0.1 * place for place, name in enumerate(formula.symbols())}
    return bool(abs(evaluate(formula, values | {"x": 0.0})) < 1e-12)


def origin_for(law: Law, x: np.ndarray, named: Collection[str] = ()) -> float:
    """Where the law measures its input from. A value that the user has `named` keeps its meaning at 0."""
    return origin(x) if law.at_origin and set(law.at_origin).isdisjoint(named) else 0.0


def applicable(data: Data, columns: Sequence[int], operators: Collection[str]) -> Iterator[Variant]:
    """Every law that the operators can write in these columns. Some come in only where the names hint."""
    words, x, base = hint_words(data, columns), data.X[:, columns[0]], log_base(data, columns[0])
    allowed = {*operators, *(_STANDS_IN[name] for name in operators if name in _STANDS_IN)}
    if allowed >= set(SETS["plain"]):
        allowed |= {"relu", "normcdf"}  # these are part of some textbook laws
    for law in CATALOGUE.values():
        hinted = bool(law.hints and re.search(law.hints, words))
        if input_count(law) != len(columns) or ((law.family or law.only_if_hinted) and not hinted):
            continue
        for order in dict.fromkeys([tuple(columns), tuple(columns[::-1])]):
            for variant in variants(law, data.inputs, order, base or 10.0, origin_for(law, x)):
                if hinted and law.hinted_cost is not None:
                    variant = replace(variant, cost=variant.cost - law.cost + law.hinted_cost)
                if variant.operators <= allowed and (suited := for_shares(variant, data)):
                    yield suited


def for_shares(variant: Variant, data: Data) -> Variant | None:
    """A dose-response law for counts out of a total. None for a form that such data do not call for.

    The full effect is all or none. The plateau without a dose is fitted only if the controls show a need.
    """
    names, x = variant.form.names, data.X[:, variant.columns[0]]
    if data.trials is None or "top" not in names:
        return variant
    rises = variant.naming.meanings["top"] == _HIGH_PLATEAU
    controls = data.y[x == 0] if x.min() == 0 else np.empty(0)
    natural = bool((controls != (0.0 if rises else 1.0)).any())
    if ("bottom" in names) != (rises and natural):
        return None
    fixed = {} if natural and not rises else {"top": 1.0}
    kept = [name not in fixed for name in names]
    bounds = {"bottom" if rises else "top": (0.0, 1.0)} if natural else {}
    form = replace(variant.form, expr=tidy(variant.form.expr.substitute(fixed)), bounds=bounds)
    starts = dict(compress(zip(names, variant.starts, strict=True), kept))
    starts |= {name: number(float(controls.mean())) for name in bounds}
    requires = variant.requires.substitute(fixed) if natural else number(1)
    naming, ordered = replace(variant.naming, raised=None), tuple(starts[name] for name in form.names)
    return replace(variant, form=form, naming=naming, starts=ordered, requires=requires)


def restricted(variant: Variant, held: frozenset[str], bounds: Mapping[str, tuple[float, float]]) -> Variant:
    """The variant with some parameters fixed or bounded by the user."""
    if not held and not bounds:
        return variant
    return replace(variant, form=replace(variant.form, held=held, bounds=bounds))


@cache
def _shares() -> np.ndarray:
    """Evenly spread draws from 0 to 1, in a different order for each parameter and each use."""
    even = np.tile((np.arange(_STARTS) + 0.5) / _STARTS, (2, _MOST_PARAMETERS, 1))
    return np.random.default_rng(0).permuted(even, axis=-1)


class Draws:
    """The values that the catalogue's starts are formulas in, drawn from one set of rows."""

    def __init__(self, objective: Objective) -> None:
        self._X, self._y = objective.X, objective.y
        self._drawn: dict[tuple[str, int, float], np.ndarray] = {}

    def starts(self, variant: Variant) -> np.ndarray:
        drawn = {
            name: self._draw(name, variant.columns[-(name == "z")], variant.origin) for name in variant.needs
        }
        starts = np.ones((_STARTS, len(variant.starts)))
        for place, start in enumerate(variant.starts):
            own = {name: each[place] for name, each in drawn.items()}
            starts[:, place] = start.value if start.is_number else evaluate(start, own)
        return starts

    def _draw(self, name: str, column: int, start: float) -> np.ndarray:
        if (key := (name, column, start)) not in self._drawn:
            self._drawn[key] = self._fresh(name, self._X[:, column] - start) + np.zeros(_shares().shape[1:])
        return self._drawn[key]

    def _fresh(self, name: str, x: np.ndarray) -> np.ndarray | float:
        shares, uniform = _shares()
        if name in ("x", "z"):
            sizes = np.sort(np.abs(x[x != 0])) if x.any() else np.ones(1)
            by_rank = sizes[(shares * len(sizes)).astype(np.intp)]
            return np.where(np.arange(_STARTS) % 2, by_rank, sizes[0] * (2 * sizes[-1] / sizes[0]) ** shares)
        if name == "at":
            return np.sort(x)[(shares * len(x)).astype(np.intp)]
        if name == "best":
            return x[self._y.argmax()]
        if name == "u":
            return uniform
        if name in ("low", "high"):
            return self._y.min() if name == "low" else self._y.max()
        span = float(x.max() - x.min()) or 1.0
        if name == "span":
            return span
        step = 1 + len(x) // 512
        x, y = x[::step], self._y[::step]
        waves = 2 * math.pi / span * np.arange(0.5, min(max(len(np.unique(x)) / 2, 1), _MOST_CYCLES), 0.25)
        return waves[np.abs(np.exp(1j * np.outer(waves, x)) @ (y - y.mean())).argmax()] * (
            0.95 + 0.1 * shares
        )
