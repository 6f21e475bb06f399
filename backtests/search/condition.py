"""`--where`: a condition on parameters. It is parsed and interpreted here, and never executed."""

import ast
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from backtests.core.errors import InputError

Term = Callable[[Mapping[str, Any]], Any]

_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda value, values: value in values,
    ast.NotIn: lambda value, values: value not in values,
}
_WORDS = {"true": True, "false": False, "none": None}
_LONGEST = 500


def condition_of(text: str, resolve: Callable[[str], str]) -> Term:
    """A test of parameters by full path. `resolve` turns a name into its path."""
    advice = 'Use parameters, numbers, + - * / %, comparisons, and, or, not: "2 * fast < slow".'
    try:
        tree = ast.parse(text.strip(), mode="eval").body if len(text) <= _LONGEST else None
        if not isinstance(tree, ast.Compare | ast.BoolOp | ast.UnaryOp | ast.Name | ast.Attribute):
            raise ValueError
        term = _term(tree, resolve)
    except InputError:
        raise
    except (SyntaxError, ValueError, RecursionError):
        raise InputError(f"--where '{text[:80]}' is not a condition. {advice}") from None

    def holds(values: Mapping[str, Any]) -> bool:
        try:
            return bool(term(values))
        except (TypeError, ArithmeticError) as error:
            raise InputError(
                f"--where '{text}' cannot be worked out for every combination: {error}. Rule those "
                'values out first, as in "stop_loss == none or stop_loss < 0.1".'
            ) from None

    return holds


def _term(node: ast.expr, resolve: Callable[[str], str]) -> Term:
    def terms(*nodes: ast.expr) -> list[Term]:
        return [_term(inner, resolve) for inner in nodes]

    match node:
        case ast.Constant(value=constant):
            return lambda values: constant
        case ast.Name(id=word) if word.lower() in _WORDS:
            return lambda values: _WORDS[word.lower()]
        case ast.Name() | ast.Attribute():
            return operator.itemgetter(resolve(ast.unparse(node)))
        case ast.Tuple(elts=items) | ast.List(elts=items):
            parts = terms(*items)
            return lambda values: tuple(part(values) for part in parts)
        case ast.UnaryOp(op=ast.Not() | ast.USub() as sign, operand=operand):
            (inner,) = terms(operand)
            unary: Any = operator.not_ if isinstance(sign, ast.Not) else operator.neg
            return lambda values: unary(inner(values))
        case ast.BinOp(op=symbol) if type(symbol) in _ARITHMETIC:
            left, right = terms(node.left, node.right)
            # Adding 0.0 refuses text and lists, which `*` would otherwise repeat.
            return lambda values: _ARITHMETIC[type(symbol)](left(values) + 0.0, right(values) + 0.0)
        case ast.BoolOp(op=joint):
            parts, join = terms(*node.values), all if isinstance(joint, ast.And) else any
            return lambda values: join(part(values) for part in parts)
        case ast.Compare():
            tests = [_COMPARISONS[type(symbol)] for symbol in node.ops]
            links = list(zip(tests, pairwise(terms(node.left, *node.comparators)), strict=True))
            return lambda values: all(test(one(values), two(values)) for test, (one, two) in links)
    raise ValueError
