"""Differential equations from time courses: discover them, or fit given ones."""

from biosym.ode._discover import discover_ode
from biosym.ode._fit import fit_ode
from biosym.ode._system import Equation, System

__all__ = ["Equation", "System", "discover_ode", "fit_ode"]
