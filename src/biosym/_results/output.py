"""The ways out that fronts, models and systems share. Each loads its machinery when first used."""

from typing import Any

from biosym._writing import Where


class Output:
    def save(self: Any, path: Where, *, data: bool = True) -> None:
        """Writes JSON for `biosym.load`. With `data=False` it holds the findings without the measurements."""
        from biosym._storage import save

        save(self, path, data)
