"""Work that is done on many items at once, provided that they are of one kind."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


def places_by_kind(kinds: Iterable[Key | None]) -> dict[Key, list[int]]:
    """Where each kind stands, in order of first appearance. None is no kind."""
    places = defaultdict(list)
    for place, kind in enumerate(kinds):
        if kind is not None:
            places[kind].append(place)
    return places


def by_kind(
    function: Callable[[list[Any]], Iterable[Result]],
    items: Sequence[Any],
    kinds: Iterable[Hashable | None],
    otherwise: Any = None,
) -> list[Result]:
    """A result for each item, from one call for each kind. An item of no kind gets `otherwise`."""
    results = [otherwise] * len(items)
    for places in places_by_kind(kinds).values():
        for place, result in zip(places, function([items[place] for place in places]), strict=True):
            results[place] = result
    return results


def attempted(function: Callable[..., Result], *arguments: Any) -> Result | Exception:
    try:
        return function(*arguments)
    except Exception as error:
        return error


def sparing(function: Callable[[Any], list[Result]], items: Sequence[Any]) -> list[Result | Exception]:
    """A result for each item, or its error. Whatever is wrong with one must not cost the others."""
    if not isinstance(found := attempted(function, items), Exception):
        return [*found]
    if len(items) < 2:
        return [found] * len(items)
    return [*sparing(function, items[: len(items) // 2]), *sparing(function, items[len(items) // 2 :])]
