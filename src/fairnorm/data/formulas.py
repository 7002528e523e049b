"""Model formulas. They are parsed by a grammar and never evaluated as code."""

from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args
from lark.exceptions import VisitError

from fairnorm.common.errors import Error
from fairnorm.common.limits import within
from fairnorm.data.terms import Atom, Factor, Formula

SYNTAX = (
    "A formula may use +, *, :, brackets, C(x), log(x), sqrt(x), poly(x, 2), ns(x, 3) and "
    "arithmetic on one variable such as I((x - 70)**2). Put an unusual name in `backticks`."
)

_GRAMMAR = r"""
?start: sum
?sum: cross | sum "+" cross -> union
?cross: joint | cross "*" joint
?joint: atom | joint ":" atom
?atom: name -> plain | NUMBER -> intercept | "(" sum ")"
     | _IDENTITY expression ")" -> computed | call -> computed
     | _LEVELS name ")" -> levels
     | CURVE name "," (_DEGREES)? NUMBER ")" -> curve
?expression: product | expression (PLUS | MINUS) product -> arithmetic
?product: power | product (TIMES | OVER) power -> arithmetic
?power: base | base POWER base -> arithmetic
?base: name -> variable | NUMBER -> number | MINUS NUMBER -> negative | "(" expression ")" | call
call: FUNCTION expression ")"
name: NAME | QUOTED
_IDENTITY.3: /I\s*\(/
_LEVELS.3: /(C|factor)\s*\(/
CURVE.3: /(poly|ns)\s*\(/
FUNCTION.3: /(np\.)?(log|sqrt)\s*\(/
_DEGREES.3: /(df|degree)\s*=/
NUMBER.2: /(\d+\.?\d*|\.\d+)(?![\w.]| +\w)/
NAME: /[\w.]+( +[\w.]+)*/
QUOTED: /`[^`]+`/
POWER.2: "**" | "^"
PLUS: "+"
MINUS: "-"
TIMES: "*"
OVER: "/"
%ignore /\s+/
"""


def _distinct(terms: Formula) -> Formula:
    first: dict[frozenset[Atom], tuple[Atom, ...]] = {}
    for term in terms:
        first.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    within("terms in a regression", len(first), "The formula", "Use fewer interactions.")
    return list(first.values())


@v_args(inline=True)
class _Expand(Transformer[Token, Formula]):
    """Turns a parse tree into its terms."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source

    def union(self, left: Formula, right: Formula) -> Formula:
        return _distinct(left + right)

    def joint(self, left: Formula, right: Formula) -> Formula:
        return _distinct([a + b for a in left for b in right])

    def cross(self, left: Formula, right: Formula) -> Formula:
        return _distinct(left + right + self.joint(left, right))

    def name(self, token: Token) -> str:
        return token.strip("`")

    def plain(self, name: str) -> Formula:
        return [(Atom(name),)]

    def levels(self, name: str) -> Formula:
        return [(Atom(name, "levels"),)]

    def intercept(self, number: Token) -> Formula:
        if number != "1":
            raise Error(f"{number} is not a term, and a model always has an intercept.")
        return []

    def curve(self, kind: Token, name: str, degrees: Token) -> Formula:
        if not degrees.isdigit() or not 1 <= int(degrees) <= 10:
            raise Error(f"a curve has 1 to 10 degrees of freedom, not {degrees}.")
        return [(Atom(name, "poly" if kind.startswith("poly") else "ns", int(degrees)),)]

    @v_args(meta=True)
    def computed(self, meta: Any, children: list[Factor | float]) -> Formula:
        factor, text = children[0], self.source[meta.start_pos : meta.end_pos]
        if not isinstance(factor, Factor):
            raise Error(f"{text} names no variable.")
        return [(Atom(factor.variable, "computed", factor=factor, text=text),)]

    def variable(self, name: str) -> Factor:
        return Factor(variable=name)

    def number(self, token: Token) -> float:
        return float(token)

    def negative(self, _: Token, token: Token) -> float:
        return -float(token)

    def call(self, function: Token, inner: Factor | float) -> Factor:
        if "sqrt" in function:
            return self.arithmetic(inner, "**", 0.5)
        if not isinstance(inner, Factor) or (inner.kind, inner.power) != ("value", 1):
            raise Error("log takes one variable, perhaps shifted or scaled.")
        return inner.model_copy(update={"kind": "log"})

    def arithmetic(self, left: Factor | float, sign: str, right: Factor | float) -> Factor:
        if isinstance(right, Factor) and not isinstance(left, Factor) and sign in ("+", "-", "*"):
            left, right = self.arithmetic(right, "*", -1) if sign == "-" else right, left
            sign = "+" if sign == "-" else sign
        if not isinstance(left, Factor) or isinstance(right, Factor):
            raise Error("arithmetic joins one variable with numbers; write a:b for a product.")
        if sign in ("**", "^"):
            if left.power != 1:
                raise Error("write a power of a power as one power.")
            return left.model_copy(update={"power": right})
        if (left.kind, left.power) != ("value", 1) or (right == 0 and sign in "*/"):
            raise Error("shift or scale a variable first, and take its power or log last.")
        if sign in "+-":
            shift = right * left.scale * (1 if sign == "-" else -1)
            return left.model_copy(update={"center": left.center + shift})
        scale = left.scale * right if sign == "/" else left.scale / right
        return left.model_copy(update={"scale": scale})


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


def parse(formula: str) -> Formula:
    """The terms of a formula, main effects first and without the intercept."""
    within("characters in a formula", len(formula), "The formula", "Shorten it.")
    try:
        return sorted(_Expand(formula).transform(_parser().parse(formula)), key=len)
    except UnexpectedInput as error:
        rest = formula[error.pos_in_stream or 0 :][:30]
        raise Error(f"Cannot read the formula '{formula}' at '{rest}'. {SYNTAX}") from None
    except (VisitError, RecursionError) as error:
        cause = getattr(error, "orig_exc", error)
        why = cause if isinstance(cause, Error) else "it is nested too deeply."
        raise Error(f"In the formula '{formula[:200]}', {why} {SYNTAX}") from None
