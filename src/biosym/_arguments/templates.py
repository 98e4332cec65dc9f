"""From the text of a template to its formula and its unknown functions."""

from collections.abc import Sequence
from typing import NamedTuple

from biosym._arguments.formulas import hypothesis, read_formula, right_hand_side
from biosym._errors import InputError
from biosym._expressions import Expr, parse
from biosym._expressions.parsing import unknown_calls
from biosym._model.observations import Data

_MOST_FUNCTIONS = 6


class Template(NamedTuple):
    """In `expr`, a symbol stands for each unknown function, under which `arguments` has what it is called with."""

    expr: Expr
    arguments: dict[str, tuple[Expr, ...]]


def without_calls(text: str, inputs: Sequence[str], calls: dict[str, list[str]]) -> str:
    """The text with a bare name for each unknown function. The texts of their arguments join `calls`."""
    rest = right_hand_side(text)
    for name, arguments, start, end in unknown_calls(rest, inputs):
        if [a.split() for a in calls.setdefault(name, arguments)] != [a.split() for a in arguments]:
            raise InputError(
                f"The template calls {name} with different arguments. Give each use its own name."
            )
        # Padded to its old length, so that an error still points at the place.
        rest = rest[:start] + name.ljust(end - start) + rest[end:]
    return rest


def read_template(text: str, data: Data) -> Template:
    calls: dict[str, list[str]] = {}
    rest = without_calls(text, data.inputs, calls)
    if not 0 < len(calls) <= _MOST_FUNCTIONS:
        raise InputError(
            f"A template needs 1 to {_MOST_FUNCTIONS} unknown functions, as in 'a*S*f(I)', and this has "
            f"{len(calls)}. For a formula that is known in full, use fit or compare."
        )
    whole = read_formula(rest + " + 0", data.columns)
    assert isinstance(whole, Expr)
    parts = [whole.args[0], *(parse(each, data.columns) for texts in calls.values() for each in texts)]
    # As one tree, so that the names in all the parts are matched and checked as in any formula.
    form = hypothesis(Expr("", tuple(parts)), data).form
    assert form
    expr, *flat = form.expr.args
    template = Template(expr, {name: tuple(flat.pop(0) for _ in texts) for name, texts in calls.items()})
    for name, given in template.arguments.items():
        for each in given:
            if not set(each.symbols()) & set(data.inputs):
                raise InputError(f"Each argument of {name} must use an input: {', '.join(data.inputs[:40])}.")
    return template
