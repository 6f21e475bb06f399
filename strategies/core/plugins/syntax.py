"""What the statements of a Python file bind, change and call, read without running them."""

import ast
import dis
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)

Bindings = dict[str, list[ast.AST]]  # by name: the values assigned to it, or else the statements


def name_of(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def own_nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Not those inside functions and classes."""
    for node in statements:
        yield node
        if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            yield from own_nodes(ast.iter_child_nodes(node))


def bindings(statements: list[ast.stmt]) -> Bindings:
    found, assigned = defaultdict[str, list[ast.AST]](list), dict[ast.AST, Any]()
    for node in own_nodes(statements):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node in statements:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            assigned |= dict.fromkeys(targets, node.value)
        elif isinstance(node, DEFINITIONS):
            found[node.name].append(node)
        elif isinstance(node, IMPORTS):
            for alias in node.names:
                found[alias.asname or alias.name.partition(".")[0]].append(node)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].append(assigned.get(node) or ast.Pass())
    return dict(found)


def declared_global(statements: list[ast.stmt]) -> set[str]:
    declared = (node for node in own_nodes(statements) if isinstance(node, ast.Global))
    return {name for node in declared for name in node.names}


def locals_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Bindings:
    given = (one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg))
    own: Bindings = bindings(function.body) | {name: [function] for name in given}
    return {name: own[name] for name in own.keys() - declared_global(function.body)}


def altered(statements: list[ast.stmt]) -> set[str]:
    """The names whose parts they set, or whose methods they call for the effect."""
    found = set()
    for node in own_nodes(statements):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            node = node.value.func
        elif not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            continue
        if isinstance(node, ast.Attribute | ast.Subscript):
            found.add(re.split(r"\W", ast.unparse(node))[0])
    return found


def calls(statements: list[ast.stmt], is_sure: bool = True) -> Iterator[tuple[ast.Call, bool]]:
    """Each with whether it is made once, whatever happens."""
    for one in statements:
        if isinstance(one, ast.With | ast.Try):
            yield from calls(one.body, is_sure)
        else:
            is_simple = is_sure and not hasattr(one, "body")
            yield from ((n, is_simple) for n in own_nodes([one]) if isinstance(n, ast.Call))


def mentioned(node: ast.AST) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}


def globals_read(code: CodeType) -> set[str]:
    found = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            found.add(instruction.argval)
        elif isinstance(instruction.argval, CodeType):
            found |= globals_read(instruction.argval)
    return found
