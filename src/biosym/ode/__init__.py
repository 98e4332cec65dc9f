"""Differential equations from time courses: discover them, or fit given ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from biosym.ode._system import Equation, System

if TYPE_CHECKING:
    from biosym.ode._discover import discover_ode
    from biosym.ode._fit import fit_ode

__all__ = ["Equation", "System", "discover_ode", "fit_ode"]

# These load the compiler, which a saved system does not need.
_HOMES = {"discover_ode": "_discover", "fit_ode": "_fit"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"biosym.ode.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'biosym.ode' has no attribute {name!r}")
