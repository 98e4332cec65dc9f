"""Named systems, as rows of data. Every parameter is positive; the states are x, y, z and w."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

from biosym._expressions import Expr, parse
from biosym._expressions.names import renamed

_STATES = "xyzw"


class Named(NamedTuple):
    """`equations` has a right-hand side per state, between semicolons; `meanings` is "name: meaning; ..."."""

    name: str
    equations: str
    meanings: str
    ascending: tuple[str, ...] = ()  # parameters that could trade places


_GROWTH = "r: growth rate; K: carrying capacity"
_SATURATION = "Vmax: maximum rate; Km: level at half the maximum rate"
_EPIDEMIC = "beta: transmission rate; gamma: recovery rate"
_PREDATION = (
    "alpha: prey growth rate; beta: predation rate; gamma: predator death rate; delta: predator gain per prey"
)
_MONOD = "mu: maximum growth rate; Ks: substrate at half that rate; Y: yield"
_GENE = "V: maximum synthesis rate; K: level at half effect; n: Hill slope; k: decay rate"

CATALOGUE = (
    Named("exponential growth", "r*x", "r: growth rate"),
    Named("exponential decay", "-k*x", "k: decay rate"),
    Named("logistic", "r*x*(1 - x/K)", _GROWTH),
    Named("Gompertz", "r*x*log(K/x)", _GROWTH),
    Named("Richards", "r*x*(1 - (x/K)**nu)", f"{_GROWTH}; nu: shape"),
    Named("von Bertalanffy", "a*x**(2/3) - b*x", "a: anabolism; b: catabolism"),
    Named(
        "Allee effect",
        "r*x*(x/A - 1)*(1 - x/K)",
        "r: rate of decline when rare; A: threshold; K: carrying capacity",
        ("A", "K"),
    ),
    Named("harvested logistic", "r*x*(1 - x/K) - h", f"{_GROWTH}; h: harvest rate"),
    Named(
        "spruce budworm",
        "r*x*(1 - x/K) - B*x**2/(A**2 + x**2)",
        f"{_GROWTH}; B: most predation; A: level at half",
    ),
    Named("turnover", "s - k*x", "s: synthesis rate; k: decay rate"),
    Named("second-order decay", "-k*x**2", "k: rate constant"),
    Named("Michaelis-Menten", "-Vmax*x/(Km + x)", _SATURATION),
    Named("autoactivation", "s + V*x**n/(K**n + x**n) - k*x", f"s: basal synthesis rate; {_GENE}"),
    Named("autorepression", "V*K**n/(K**n + x**n) - k*x", _GENE),
    Named("Lotka-Volterra", "alpha*x - beta*x*y; delta*x*y - gamma*y", _PREDATION),
    Named(
        "Lotka-Volterra with logistic prey",
        "alpha*x*(1 - x/K) - beta*x*y; delta*x*y - gamma*y",
        f"{_PREDATION}; K: carrying capacity",
    ),
    Named(
        "Lotka-Volterra competition",
        "r1*x*(1 - (x + a12*y)/K1); r2*y*(1 - (y + a21*x)/K2)",
        "r1: growth rate; r2: growth rate; K1: carrying capacity; K2: carrying capacity; "
        "a12: effect of the second on the first; a21: effect of the first on the second",
    ),
    Named(
        "Rosenzweig-MacArthur",
        "r*x*(1 - x/K) - a*x*y/(h + x); b*x*y/(h + x) - m*y",
        f"{_GROWTH}; a: most intake; h: prey at half intake; b: most predator growth; m: predator death rate",
    ),
    Named("SIR", "-beta*x*y; beta*x*y - gamma*y", _EPIDEMIC),
    Named("SIS", "gamma*y - beta*x*y; beta*x*y - gamma*y", _EPIDEMIC),
    Named("Monod", "mu*x*y/(Ks + y); -mu*x*y/(Ks + y)/Y", _MONOD),
    Named(
        "chemostat",
        "mu*x*y/(Ks + y) - D*x; D*(S0 - y) - mu*x*y/(Ks + y)/Y",
        f"{_MONOD}; D: dilution rate; S0: substrate in the feed",
    ),
    Named("Michaelis-Menten", "-Vmax*x/(Km + x); Vmax*x/(Km + x)", _SATURATION),
    Named("first-order absorption", "-ka*x; ka*x - ke*y", "ka: absorption rate; ke: elimination rate"),
    Named("reversible conversion", "kr*y - kf*x; kf*x - kr*y", "kf: forward rate; kr: reverse rate"),
    Named(
        "two compartments",
        "k21*y - (k10 + k12)*x; k12*x - k21*y",
        "k10: elimination rate; k12: rate into the second; k21: rate back",
    ),
    Named(
        "transcription and translation",
        "s - km*x; b*x - kp*y",
        "s: transcription rate; km: mRNA decay rate; b: translation rate; kp: protein decay rate",
    ),
    Named(
        "toggle switch",
        "V1*K1**n1/(K1**n1 + y**n1) - k1*x; V2*K2**n2/(K2**n2 + x**n2) - k2*y",
        "; ".join(each.replace(":", f"{i}:") for i in "12" for each in _GENE.split("; ")),
    ),
    Named("harmonic oscillator", "y; -omega**2*x", "omega: angular frequency"),
    Named("damped oscillator", "y; -omega**2*x - c*y", "omega: undamped angular frequency; c: damping rate"),
    Named("SIR", "-beta*x*y; beta*x*y - gamma*y; gamma*y", _EPIDEMIC),
    Named(
        "SIRS", "xi*z - beta*x*y; beta*x*y - gamma*y; gamma*y - xi*z", f"{_EPIDEMIC}; xi: loss of immunity"
    ),
    Named("consecutive reactions", "-k1*x; k1*x - k2*y; k2*y", "k1: first rate; k2: second rate"),
    Named(
        "viral dynamics",
        "-beta*x*z; beta*x*z - delta*y; p*y - c*z",
        "beta: infection rate; delta: death rate of infected cells; p: virus production; c: virus clearance",
    ),
    Named(
        "SEIR",
        "-beta*x*z; beta*x*z - sigma*y; sigma*y - gamma*z; gamma*z",
        f"{_EPIDEMIC}; sigma: 1/latent period",
    ),
)


@cache
def _parsed(named: Named) -> tuple[Expr, ...]:
    return tuple(parse(text) for text in named.equations.split(";"))


def meanings(named: Named) -> dict[str, str]:
    return dict(each.split(": ") for each in named.meanings.split("; "))


def arrangements(states: Sequence[str]) -> Iterator[tuple[Named, list[Expr]]]:
    """Each system of this many states, with its right-hand sides, for each way to cast the states in its roles."""
    for named in CATALOGUE:
        if len(_parsed(named)) == len(states):
            for roles in permutations(range(len(states))):
                cast = {_STATES[role]: state for role, state in zip(roles, states, strict=True)}
                yield named, [renamed(_parsed(named)[role], cast) for role in roles]
