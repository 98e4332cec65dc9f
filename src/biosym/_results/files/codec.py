"""Records to and from JSON's plain values.

Both directions follow the records' type annotations. So a new field is saved with no further work, and
a file never says what to build: it can only fill in the types that the annotations name.
"""

import base64
import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from biosym._expressions import Expr, number, symbol
from biosym._inference.verdicts import Verdict

_LISTED = 10_000  # numbers; a larger array is packed, which reads fifty times faster
_DTYPES = {"bool": "?", "int8": "i1", "int64": "<i8", "float64": "<f8"}
_WIDENED = {"i": "int64", "u": "int64", "f": "float64"}
_NOT_FINITE = ("nan", "inf", "-inf")
DEEPEST = 200


class Damaged(Exception):
    """`place` gathers the names of the fields on the way out."""

    def __init__(self, problem: str, *place: str) -> None:
        self.problem, self.place = problem, list(place)

    def __str__(self) -> str:
        return f"{'.'.join(self.place) or 'its content'} {self.problem}"


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass's or named tuple's fields, or the arguments that a class's `__reduce__` gives."""
    kind: type = type(record)
    names = _annotations(kind)
    if isinstance(record, Verdict):
        return {"kind": record.kind, "sentence": record.sentence}
    if dataclasses.is_dataclass(record) or isinstance(record, tuple):
        return {name: getattr(record, name) for name in names}
    return dict(zip(names, record.__reduce__()[1], strict=True))


@cache
def _annotations(kind: type) -> dict[str, Any]:
    if not kind.__module__.startswith("biosym."):
        raise TypeError(f"A record's field has the type {kind}, which cannot be saved.")
    is_plain = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    hints = get_type_hints(kind if is_plain else kind.__new__ if kind is Verdict else kind.__init__)  # type: ignore[misc]
    return {name: hints[name] for name in _signature(kind)}


@cache
def _parts(hint: Any) -> tuple[Any, tuple[Any, ...], bool]:
    """A type's class and its arguments, and whether it allows None. A true union is saved as `Any` is."""
    if get_origin(hint) in (Union, UnionType):
        options = [
            each for each in get_args(hint) if each is not NoneType and get_origin(each) is not Callable
        ]
        return *_parts(options[0] if len(options) == 1 else Any)[:2], NoneType in get_args(hint)
    return get_origin(hint) or hint, get_args(hint), False


def _item_types(kind: Any, args: tuple[Any, ...], count: int) -> Sequence[Any]:
    return args if kind is tuple and ... not in args else args[:1] * count


def encode(value: Any, hint: Any) -> Any:
    kind, args, _ = _parts(hint)
    if value is None:
        return None
    if kind in (Any, Literal):
        return _loose(value)
    if kind is float:
        return float(value) if math.isfinite(value) else str(float(value))
    if kind in (int, bool, str):
        return kind(value)
    if kind is Expr:
        return _tree(value)
    if kind is np.ndarray:
        return _array(value)
    if kind in (dict, Mapping):
        # As pairs, since order matters and tools reorder an object's keys.
        return [[encode(key, args[0]), encode(each, args[1])] for key, each in value.items()]
    if kind in (tuple, list, Sequence, frozenset):
        items = sorted(value) if kind is frozenset else value
        return [encode(*each) for each in zip(items, _item_types(kind, args, len(items)), strict=True)]
    return {name: encode(each, _annotations(kind)[name]) for name, each in fields_of(value).items()}


def _loose(value: Any) -> Any:
    """A label or a strategy's state. What JSON has no type for, such as a date, is kept as its text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, tuple | list):
        return [_loose(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if isinstance(value, int | float | str | NoneType) else str(value)


def _tree(expr: Expr) -> Any:
    if expr.args:
        return [expr.op, *map(_tree, expr.args)]
    return expr.name if expr.is_symbol else _loose(expr.value)


def _array(array: np.ndarray) -> dict[str, Any]:
    name = array.dtype.name if array.dtype.name in _DTYPES else _WIDENED.get(array.dtype.kind, "label")
    head = {"dtype": name, "shape": list(array.shape)}
    if name == "label":
        return head | {"values": _loose(list(array.ravel()))}
    if array.size > _LISTED:
        return head | {"base64": base64.b64encode(array.astype(_DTYPES[name]).tobytes()).decode()}
    return head | {"values": [each if math.isfinite(each) else str(each) for each in array.ravel().tolist()]}


class Reader:
    """`check` sees each record's type and fields before it is built. `formulas` gathers every one read."""

    def __init__(self, check: Callable[[type, dict[str, Any]], None]) -> None:
        self._check = check
        self.formulas: list[Expr] = []

    def read(self, item: Any, hint: Any) -> Any:
        kind, args, optional = _parts(hint)
        if item is None and optional:
            return None
        if kind is Any or (kind is Literal and item in args):
            return _read_loose(item)
        if kind is float:
            return float(item if item in _NOT_FINITE else _expect(item, "a number", int, float))
        if kind in (int, bool, str):
            return _expect(item, {int: "a whole number", bool: "true or false", str: "text"}[kind], kind)
        if kind is Expr:
            self.formulas.append(_read_tree(item, 0))
            return self.formulas[-1]
        if kind is np.ndarray:
            return _read_array(_expect(item, "an array", dict))
        if kind in (dict, Mapping):
            return dict(self.read(item, list[tuple[args]]))  # type: ignore[valid-type]
        if kind in (tuple, list, Sequence, frozenset):
            types = _item_types(kind, args, len(_expect(item, "a list", list)))
            if len(types) != len(item):
                raise Damaged(f"must hold {len(types)} items")
            items = map(self._field, map(str, range(len(item))), item, types)
            return (list if kind is Sequence else kind)(items)
        return self._record(_expect(item, "a record", dict), kind)

    def _record(self, item: dict[str, Any], kind: type) -> Any:
        hints = _annotations(kind)
        for name in item.keys() - hints.keys():
            raise Damaged("is not a field that this version knows", name[:40])
        for name, parameter in _signature(kind).items():
            if name not in item and parameter.default is parameter.empty:
                raise Damaged("is missing", name)
        fields = {name: self._field(name, each, hints[name]) for name, each in item.items()}
        self._check(kind, fields)
        return kind(**fields)

    def _field(self, name: str, item: Any, hint: Any) -> Any:
        try:
            return self.read(item, hint)
        except Damaged as damage:
            damage.place.insert(0, name[:40])
            raise


@cache
def _signature(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def _expect(item: Any, what: str, *types: type) -> Any:
    if type(item) not in types:
        raise Damaged(f"must be {what}")
    return item


def _read_loose(item: Any, depth: int = 0) -> Any:
    if depth > DEEPEST:
        raise Damaged("nests too deeply")
    if isinstance(item, dict):
        if item.get("float") not in _NOT_FINITE:
            raise Damaged("must be a plain value")
        return float(item["float"])
    return tuple(_read_loose(each, depth + 1) for each in item) if isinstance(item, list) else item


def _read_tree(item: Any, depth: int) -> Expr:
    if not isinstance(item, list):
        leaf = _expect(_read_loose(item), "a formula", str, int, float)
        return symbol(leaf) if isinstance(leaf, str) else number(leaf)
    if depth > DEEPEST or len(item) < 2 or not isinstance(item[0], str):
        raise Damaged("must be a formula")
    return Expr(item[0], tuple(_read_tree(each, depth + 1) for each in item[1:]))


def _read_array(item: dict[str, Any]) -> np.ndarray:
    """Its size comes from the values that are there, never from the shape that it claims."""
    try:
        if item["dtype"] == "label":
            flat = np.fromiter(_read_loose(_expect(item["values"], "a list", list)), dtype=object)
        elif "base64" in item:
            flat = np.frombuffer(
                base64.b64decode(item["base64"], validate=True), _DTYPES[item["dtype"]]
            ).copy()
        elif set(map(type, item["values"])) <= (
            {int, float, str} if item["dtype"] == "float64" else {int, bool}
        ):
            flat = np.array(item["values"], dtype=_DTYPES[item["dtype"]], ndmin=1)
        else:
            raise TypeError
        return flat.reshape(item["shape"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise Damaged("must be an array whose values fit its type and shape") from None
