"""The methods by name. Each turns (X, y, seed, seconds) into a formula in x0, x1, ..."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

import biosym
from biosym._errors import unknown_name
from biosym.benchmark import _peers

# A peer has no budget of its own, so it gets this when none is given.
PEER_SECONDS = 10.0
_MAX_POLYNOMIAL_TERMS = 100


@dataclass(frozen=True)
class Method:
    """`fit` gives a formula, or a list with the recommended formula first and then its rivals."""

    fit: Callable[..., str | list[str]]
    package: str | None = None
    extra: str | None = None
    is_ours: bool = False

    def version(self) -> str:
        if self.is_ours:
            return our_version()
        return f"{self.package} {version(self.package)}" if self.package else ""


def our_version() -> str:
    """The release and a digest of the source, so that a run of older code is never resumed as current."""
    root = Path(biosym.__file__).parent
    digest = hashlib.sha256()
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.toml")]):
        if path.relative_to(root).parts[0] not in ("benchmark", "symbolic", "datasets", "_cli"):
            digest.update(path.read_bytes())
    return f"biosym {biosym.__version__}+{digest.hexdigest()[:8]}"


def _ours(X: np.ndarray, y: np.ndarray, seed: int, seconds: float | None, **options: Any) -> list[str]:
    front: Any = biosym.discover(X, y, seed=seed, time_limit=seconds, workers=1, **options)
    rivals = front.rivals if options["known_laws"] else []
    return [model.expression for model in (front.best, *rivals)]


def _polynomial(X: np.ndarray, y: np.ndarray, seed: int, seconds: float, degree: int) -> str:
    """Least squares on all products of inputs or, where those are too many, on each input's own powers."""
    inputs = range(X.shape[1])
    terms = [(), *((i,) * power for i in inputs for power in range(1, degree + 1))]
    if math.comb(len(inputs) + degree, degree) <= min(len(y) / 2, _MAX_POLYNOMIAL_TERMS):
        terms = [term for power in range(degree + 1) for term in combinations_with_replacement(inputs, power)]
    design = np.column_stack([X[:, list(term)].prod(axis=1) for term in terms])
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1.0
    coefficients = np.linalg.lstsq(design / norms, y, rcond=None)[0] / norms
    products = [
        "*".join([repr(float(coefficient)), *(f"x{i}" for i in term)])
        for coefficient, term in zip(coefficients, terms, strict=True)
    ]
    return " + ".join(products)


METHODS: dict[str, Method] = {
    "biosym": Method(partial(_ours, operators="plain", known_laws=False), is_ours=True),
    "biosym-biological": Method(partial(_ours, operators="biological", known_laws=False), is_ours=True),
    "biosym-known": Method(partial(_ours, operators="plain", known_laws=True), is_ours=True),
    "biosym-biological-known": Method(partial(_ours, operators="biological", known_laws=True), is_ours=True),
    "linear": Method(partial(_polynomial, degree=1), "numpy"),
    "cubic": Method(partial(_polynomial, degree=3), "numpy"),
    "operon": Method(_peers.operon, "pyoperon", "operon"),
    "parfam": Method(_peers.parfam, "parfam", "parfam"),
    "pysr": Method(_peers.pysr, "pysr", "pysr"),
    "gplearn": Method(_peers.gplearn, "gplearn", "gplearn"),
    "sisso": Method(_peers.sisso, "TorchSisso", "sisso"),
}
"""The methods that `run` takes, by name."""


def find_method(name: str) -> Method:
    """A method of the table, or a function of one's own named as `module:function`."""
    if name in METHODS:
        return METHODS[name]
    module, _, function = name.partition(":")
    if not function:
        raise unknown_name("method", name, METHODS)
    # Imported only when it runs, in a process of its own.
    return Method(lambda *arguments: getattr(import_module(module), function)(*arguments))
