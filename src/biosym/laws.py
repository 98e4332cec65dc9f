"""The catalogue of named laws: `CATALOGUE["hill"]`, or `get("Michaelis-Menten")`."""

from biosym._model.catalogue.laws import CATALOGUE, Law, get

__all__ = ["CATALOGUE", "Law", "get"]
