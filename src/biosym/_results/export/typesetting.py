"""Formulas as a textbook sets them, in LaTeX and in MathML. One walk lays them out for both."""

from __future__ import annotations

import math
import re
import unicodedata
from html import escape
from typing import TYPE_CHECKING

from biosym._expressions import Expr, identifiers, symbol
from biosym._expressions.inlining import lowered
from biosym._expressions.names import renamed
from biosym._expressions.numbers import without_minus
from biosym._expressions.parsing import BINDING
from biosym._results.export.law import constants_of
from biosym._support.wording import printable

if TYPE_CHECKING:
    from biosym._inference.summary import Summary

_GREEK_NAMES = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK_NAMES += " phi chi psi omega"
_GREEK = {
    n: unicodedata.lookup(f"GREEK SMALL LETTER {n.replace('lambda', 'lamda')}") for n in _GREEK_NAMES.split()
}
_GREEK_BY_LETTER = {letter: name for name, letter in _GREEK.items()}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c",
        ["grave", "acute", "hat", "tilde", "bar", "breve", "dot", "ddot", "mathring", "check"],
        strict=True,
    )
)
# Letters that have no command in math mode.
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_IN_TEXT = {"ß": "ss", "æ": "ae", "Æ": "AE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_LIKE_LATIN |= {letter: rf"{{\textrm{{\{name}}}}}" for letter, name in _IN_TEXT.items()}
# Vmax, Km, x0 and EC50 have subscripts; rate and top are words.
_SUBSCRIPTED = re.compile(
    r"([^\W\d_]+)_?(\d+)|([^\W\d_])(max|min|inf|cat|half|on|off)|([A-Z])([a-z])|([^_]+)_([^_]+)"
)
_FUNCTIONS = {"log": "ln", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "if_then": "when"}
_SUM, _PRODUCT, _FRACTION, _POWER, _ATOM = 2, 3, 4, 5, 9


class _Setter:
    """`marks` has a pattern for each piece of layout."""

    marks: dict[str, str]

    def escape(self, text: str) -> str:
        raise NotImplementedError

    def put(self, mark: str, *parts: str) -> str:
        return self.marks[mark] % parts

    def name(self, name: str) -> str:
        base, below = _name_parts(name)
        return (
            self.put("sub", self._word(base), self._word(below, upright=True)) if below else self._word(base)
        )

    def _word(self, word: str, upright: bool = False) -> str:
        letter = _GREEK.get(word, word)
        italic = len(letter) == 1 and (not upright or letter in _GREEK_BY_LETTER)
        return self.put("letter" if italic else "word", self.escape(letter))

    def number(self, value: float) -> tuple[str, int]:
        if value < 0:
            return self.put("neg", self.number(-value)[0]), _SUM
        if value == math.pi or not math.isfinite(value):
            return self._word("pi" if value == math.pi else str(value)), _ATOM
        digits, _, power = repr(float(value)).removesuffix(".0").partition("e")
        if not power:
            return self.put("number", digits), _ATOM
        ten = self.put("**", self.put("number", "10"), self.number(int(power))[0])
        return (
            (ten, _POWER) if digits == "1" else (self.put("times", self.put("number", digits), ten), _PRODUCT)
        )

    def formula(self, expr: Expr) -> str:
        return self._visit(lowered(expr))[0]

    def _within(self, node: Expr, needed: int) -> str:
        text, binding = self._visit(node)
        return text if binding >= needed else self.put("brackets", text)

    def _visit(self, node: Expr) -> tuple[str, int]:
        op, args = node.op, node.args
        if not args:
            return (self.name(node.name), _ATOM) if node.is_symbol else self.number(node.value)
        if positive := without_minus(node):
            return self.put("neg", self._within(positive, _PRODUCT)), _SUM
        if op in ("+", "-"):
            flipped = without_minus(args[1])
            sign = "+" if (op == "+") != bool(flipped) else "-"
            return self.put(
                sign, self._within(args[0], _SUM), self._within(flipped or args[1], _PRODUCT)
            ), _SUM
        if op == "*":
            left, right = _edge(args[0], -1), _edge(args[1], 0)
            mark = "dot" if right.is_number or _is_word(left) or _is_word(right) else "*"
            return self.put(mark, self._within(args[0], _PRODUCT), self._within(args[1], _PRODUCT)), _PRODUCT
        if op == "**" and (named := _name_parts(args[0].name))[1]:
            return self.put(
                "both", self._word(named[0]), self._word(named[1], True), self._inline(args[1])
            ), _POWER
        if op == "**":
            return self.put(op, self._within(args[0], _ATOM), self._inline(args[1])), _POWER
        if op in BINDING and op != "/":
            return self.put("indicator", self.put(op, *(self._within(arg, _SUM) for arg in args))), _ATOM
        if op == "exp" and args[0].size() <= 8 and not args[0].operators() & {"exp", "**"}:
            return self.put("**", self.put("word", "e"), self._inline(args[0])), _POWER
        inner = [self._visit(arg)[0] for arg in args]
        if op in self.marks:
            return self.put(op, *inner), _FRACTION if op == "/" else _POWER
        name = self.put("word", self.escape(_FUNCTIONS.get(op, op.rstrip("0123456789"))))
        name = (
            self.put("sub", self.put("word", "log"), self.put("number", op[3:])) if op[3:].isdigit() else name
        )
        return self.put("call", name, self.put("brackets", self.put(",").join(inner))), _POWER

    def _inline(self, node: Expr) -> str:
        """In an exponent, a fraction would be too small to read."""
        if positive := without_minus(node):
            return self.put(
                "neg", self._inline(positive) if positive.op == "/" else self._within(positive, _PRODUCT)
            )
        if node.op == "/":
            return self.put("slash", self._within(node.args[0], _PRODUCT), self._within(node.args[1], _POWER))
        return self._visit(node)[0]

    def law(self, model: Summary, numbers: bool = False) -> str:
        return self.put("=", self.name(response_symbol(model)), self.right_side(model, numbers))

    def right_side(self, model: Summary, numbers: bool = False) -> str:
        expr = model.expressions[0] if numbers else model.predictor.expr
        return self.formula(renamed(expr, short_symbols(model)))

    def rates(self, system: Summary) -> list[str]:
        rates = zip(system.predictor.courses.states, system.predictor.exprs, strict=True)
        lines = [self.put("=", self.derivative(state), self.formula(expr)) for state, expr in rates]
        read = zip(system.predictor.courses.observables, system.predictor.observables, strict=True)
        return lines + [self.put("=", self.name(name), self.formula(expr)) for name, expr in read]

    def derivative(self, state: str) -> str:
        return self.put("/", self._change(state), self._change("t"))

    def _change(self, name: str) -> str:
        space = self.put("thin") if len(name) > 1 else ""
        return self.put("row", self.put("word", "d") + space + self.name(name))


def without_unit(column: str) -> str:
    return re.sub(r"(?<=\S)\s+[(\[][^()\[\]]*[)\]]$", "", column[:200])


def short_symbols(model: Summary) -> dict[str, str]:
    """For each input's symbol, one without the unit, as `dose` for `dose_nM`, unless that would be ambiguous."""
    short = {name: identifiers([without_unit(column)])[0] for name, column in model.inputs.items()}
    taken = [*short.values(), *model.values, without_unit(model.data.response)]
    return short if len(set(taken)) == len(taken) else {name: name for name in short}


def response_symbol(model: Summary) -> str:
    """The response's name without its unit, or y for a phrase."""
    bare = without_unit(model.data.response)
    taken = [*model.predictor.expr.symbols(), *short_symbols(model).values()]
    names = [bare, "y", "response"] if bare.isidentifier() and len(bare) <= 16 else ["y", "response"]
    return next((name for name in names if name not in taken), identifiers([*taken, "y"])[-1])


def _edge(node: Expr, side: int) -> Expr:
    """What stands at the left (0) or the right (-1) of a product."""
    return _edge(node.args[side if node.op == "*" else 0], side) if node.op in ("*", "**") else node


def _is_word(node: Expr) -> bool:
    """Words run together without a dot between them."""
    base = _name_parts(node.name)[0]
    return node.is_symbol and len(base) > 1 and base not in _GREEK


def _name_parts(name: str) -> tuple[str, str]:
    """The name proper, and its subscript."""
    if name.rstrip("_") in _GREEK:
        return name.rstrip("_"), ""
    if match := _SUBSCRIPTED.fullmatch(name):
        base, below = filter(None, match.groups())
        if len(base) == 1 or base in _GREEK or (len(base) <= 3 and (below.isdigit() or base.isupper())):
            return base, below
    return name, ""


class Latex(_Setter):
    marks = {
        **{op: f"%s {op} %s" for op in "+-=<>"},
        **{"<=": r"%s \le %s", ">=": r"%s \ge %s", "neg": "-%s", ",": ", ", "row": "%s", "thin": r"\,"},
        **{"*": r"%s\,%s", "dot": r"%s \cdot %s", "times": r"%s \times %s", "slash": "%s/%s"},
        **{"/": r"\frac{%s}{%s}", "sqrt": r"\sqrt{%s}", "call": r"%s\!%s"},
        **{"**": "{%s}^{%s}", "sub": "%s_{%s}", "both": "%s_{%s}^{%s}"},
        **{"brackets": r"\left(%s\right)", "abs": r"\left|%s\right|", "indicator": r"\left[%s\right]"},
        **{"letter": "%s", "word": r"\mathrm{%s}", "number": "%s"},
    }

    def escape(self, text: str) -> str:
        return "".join(map(_in_latex, unicodedata.normalize("NFKC", text)))


def _in_latex(letter: str) -> str:
    """One character in the ASCII that pdflatex takes in math mode."""
    if letter.isascii():
        return letter if letter.isalnum() else r"\_"
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if accents and base.isalpha():
        text = _in_latex(base)
        for accent in filter(None, map(_ACCENTS.get, accents)):
            text = rf"\{accent}{{{text}}}"
        return f"{{{text}}}"
    name = unicodedata.name(letter, "").lower().replace("lamda", "lambda").split()
    if letter in _LIKE_LATIN:
        return _LIKE_LATIN[letter]
    if name[:1] == ["greek"] and name[-1] in (*_GREEK, "upsilon"):
        return rf"{{\{name[-1].title() if letter.isupper() else name[-1]}}}"
    # pdflatex has no glyph for the rest, and their codes keep two names apart.
    return rf"{{\mathtt{{u{ord(letter):04X}}}}}"


class MathML(_Setter):
    _SIGNS = {"+": "+", "-": "−", "=": "=", "<": "&lt;", ">": "&gt;", "<=": "≤", ">=": "≥", "times": "×"}
    marks = {
        **{op: f"<mrow>%s<mo>{sign}</mo>%s</mrow>" for op, sign in _SIGNS.items()},
        "neg": "<mrow><mo>−</mo>%s</mrow>",
        ",": "<mo>,</mo>",
        "row": "<mrow>%s</mrow>",
        "thin": '<mspace width="0.17em"></mspace>',
        "*": '<mrow>%s<mspace width="0.22em"></mspace>%s</mrow>',
        "dot": "<mrow>%s<mo>·</mo>%s</mrow>",
        "slash": '<mrow>%s<mo lspace="0" rspace="0">/</mo>%s</mrow>',
        "call": "<mrow>%s%s</mrow>",
        "/": "<mfrac>%s%s</mfrac>",
        "**": "<msup>%s%s</msup>",
        "sub": "<msub>%s%s</msub>",
        "both": "<msubsup>%s%s%s</msubsup>",
        "sqrt": "<msqrt>%s</msqrt>",
        "brackets": "<mrow><mo>(</mo>%s<mo>)</mo></mrow>",
        "abs": "<mrow><mo>|</mo>%s<mo>|</mo></mrow>",
        "indicator": "<mrow><mo>[</mo>%s<mo>]</mo></mrow>",
        "letter": "<mi>%s</mi>",
        "word": '<mi mathvariant="normal">%s</mi>',
        "number": "<mn>%s</mn>",
    }

    def escape(self, text: str) -> str:
        return escape(printable(text))


def model_to_latex(model: Summary) -> str:
    return _aligned([Latex().law(model)], constants_of(model))


def system_to_latex(system: Summary) -> str:
    return _aligned(Latex().rates(system), system.values)


def _aligned(lines: list[str], values: dict[str, float]) -> str:
    """The equations with named parameters, and then the parameters at full precision. For math mode."""
    setter = Latex()
    lines += [f"{setter.formula(symbol(name))} = {setter.number(value)[0]}" for name, value in values.items()]
    aligned = " \\\\\n".join(f"  {line.replace(' = ', ' &= ', 1)}" for line in lines)
    return f"\\begin{{aligned}}\n{aligned}\n\\end{{aligned}}\n"
