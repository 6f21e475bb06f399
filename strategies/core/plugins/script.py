"""A backtrader script: the statements that its classes need, and the settings of its Cerebro."""

import ast
import copy
import dis
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

OF_THE_BROKER = (
    "setcash", "set_cash", "setcommission", "addcommissioninfo", "set_slippage_perc",
    "set_slippage_fixed", "set_filler", "set_checksubmit", "set_shortcash", "set_coo",
)  # fmt: skip
WATCHERS = ("addanalyzer", "addobserver")
_MANY = (*WATCHERS, "addstrategy", "add_signal", "resampledata")
_TAKEN = (*OF_THE_BROKER, *_MANY, "Cerebro", "addsizer", "signal_concurrent", "signal_accumulate")
_NEVER_TAKEN = ("set_coc", "optstrategy", "replaydata", "addfilter", "BackBroker")
_SWITCHES = ("cheat_on_open", "quicknotify", "tradehistory", "runonce")
_WANTED_BASE = re.compile(r"Strat|Sizer|^\w+$")
_SETTING_UP = re.compile(r"(sys\.path\.\w+|[\w.]+\.seed|logging\.basicConfig)\(")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PLAIN_PARTS = (
    ast.Constant, ast.UnaryOp, ast.BinOp, ast.Tuple, ast.List, ast.Dict, ast.keyword, ast.operator,
    ast.unaryop, ast.expr_context,
)  # fmt: skip

Bindings = dict[str, list[ast.AST]]  # by name: the values assigned to it, or else the statements


class Setting(NamedTuple):
    """A call on a Cerebro or its broker. If it is `taken`, its `arguments` need only the module."""

    method: str
    arguments: str
    taken: bool

    def __str__(self) -> str:
        return f"{self.method}({self.arguments})"

    @property
    def matters(self) -> bool:
        """To the result, so that a run should say whether it was taken."""
        is_bare = self.method == "addstrategy" and self.taken and "=" not in self.arguments
        return not (is_bare or self.method in WATCHERS)

    def values(self, names: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return eval(f"(lambda *given, **named: (given, named))({self.arguments})", names)


class _NotPlain(Exception):
    pass


class Script:
    """A file that makes no Cerebro is no script, and runs whole."""

    def __init__(self, text: str, path: str) -> None:
        tree = ast.parse(text, path)
        self.settings: list[Setting] = []
        self.cerebros: list[str] = []  # the globals that hold one, and those that hold its feeds
        self.feeds: list[str] = []
        self.feed_names: list[Any] = []  # of each feed that it surely adds; None if it has none
        self.left_out: set[str] = set()  # the globals that come from its own backtest or prices
        if any(map(_makes_a_cerebro, ast.walk(tree))):
            self._top = _top_level(tree)
            self._globals = _bindings(self._top)
            self._read_settings()
            tree.body = self._needed(path)
        self.code = compile(tree, path, "exec", dont_inherit=True)

    def _read_settings(self) -> None:
        scopes: list[tuple[list[ast.stmt], Bindings]] = [(self._top, {})]
        for one in self._top:
            if isinstance(one, ast.FunctionDef):
                parameters: Bindings = {name.arg: [one] for name in one.args.args}
                scopes.append((one.body, _bindings(one.body) | parameters))
        found = []
        for body, own in scopes:
            calls = list(_calls(body))
            fed = [ast.unparse(c.args[0]) for c, _ in calls if _name(c) == "adddata" and c.args]
            for call, is_sure in calls:
                if _name(call) == "adddata" and is_sure:
                    name = [*call.args[1:], *(word.value for word in call.keywords), None][0]
                    self.feed_names.append(name.value if isinstance(name, ast.Constant) else None)
                if _name(call) == "resampledata" and call.args:  # as a second feed, or not at all
                    is_sure &= ast.unparse(call.args[0]) in fed
                    call = ast.Call(call.func, [], [k for k in call.keywords if k.arg != "name"])
                found += self._settings_of(call, is_sure, own)
            self.feeds += filter(str.isidentifier, fed if body is self._top else ())
        self.cerebros = [
            name for name, values in self._globals.items() if any(map(_makes_a_cerebro, values))
        ]
        found = list(dict.fromkeys(found))
        methods = [one.method for one in found if one.method not in _MANY]
        self.settings = [
            one._replace(taken=one.taken and methods.count(one.method) < 2) for one in found
        ]

    def _settings_of(self, call: ast.Call, is_sure: bool, own: Bindings) -> list[Setting]:
        """A strategy's parameters and a Cerebro's switches are taken one by one."""
        method, parts = _name(call), [*call.args, *call.keywords]
        if method == "Cerebro":
            parts = [word for word in call.keywords if word.arg in _SWITCHES]
        if method not in (*_TAKEN, *_NEVER_TAKEN) or (method == "Cerebro" and not parts):
            return []
        plain, others = [], []
        for part in parts:
            try:
                plain.append(ast.unparse(self._inlined(copy.deepcopy(part), own)))
            except (_NotPlain, RecursionError):
                others.append(ast.unparse(part))
        is_for_one_feed = method in OF_THE_BROKER and any(k.arg == "name" for k in call.keywords)
        is_sure &= method in _TAKEN and not is_for_one_feed
        is_partial = method == "addstrategy" and bool(plain) and "=" not in plain[0]
        if is_sure and (not others or is_partial):
            left = [Setting(method, ", ".join(["...", *others]), False)] * bool(others)
            return [Setting(method, ", ".join(plain), True), *left]
        return [Setting(method, ", ".join(map(ast.unparse, parts)), False)]

    def _inlined(self, node: Any, own: Bindings) -> Any:
        """With each variable replaced by its value, which must be the only one that it gets."""
        if isinstance(node, ast.Name):
            values = own.get(node.id) or self._globals.get(node.id, [])
            if len(values) == 1 and isinstance(values[0], ast.expr):
                return self._inlined(copy.deepcopy(values[0]), own)
            is_fixed = values and all(
                isinstance(one, ast.ClassDef | ast.Import | ast.ImportFrom) for one in values
            )
            if (is_fixed and node.id not in own) or node.id in ("dict", "int", "float"):
                return node
            raise _NotPlain
        if isinstance(node, ast.Call):
            if not re.fullmatch(r"[A-Z]\w*|dict|int|float|date|datetime|time", _name(node)):
                _require(isinstance(self._globals.get(_name(node), [None])[0], ast.ClassDef))
        elif not isinstance(node, ast.Attribute):
            _require(isinstance(node, _PLAIN_PARTS))
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [item and self._inlined(item, own) for item in value])
            elif isinstance(value, ast.AST):
                setattr(node, field, self._inlined(value, own))
        _require(
            not isinstance(getattr(node, "value", None), ast.Call) or isinstance(node, ast.keyword)
        )
        return node

    def _needed(self, path: str) -> list[ast.stmt]:
        """Working back from the classes, and never through a Cerebro or the prices that it gets."""
        codes = [compile(ast.Module([one], []), path, "exec") for one in self._top]
        reads = [_names(code, "LOAD_NAME", "LOAD_GLOBAL") for code in codes]
        by_function = {
            one.name: _names(code, "STORE_GLOBAL")
            for one, code in zip(self._top, codes, strict=True)
            if isinstance(one, ast.FunctionDef)
        }
        barred, changes = {*self.cerebros, *self.feeds, *self._prices()}, {}
        for at, one in enumerate(self._top):
            is_job = any(map(_makes_a_cerebro, ast.walk(one)))
            if isinstance(one, _DEFINITIONS):
                changes[at] = {one.name}
                barred |= changes[at] if is_job and not isinstance(one, ast.ClassDef) else set()
                continue
            changed = self._changed_by(one).union(*(by_function.get(n, ()) for n in reads[at]))
            if is_job or reads[at] & barred:
                barred |= set(_bindings([one]))
            elif not changed & barred:
                changes[at] = changed
        self.left_out, kept = barred, {at for at in changes if _is_wanted(self._top[at])}
        needed = set().union(*(_names_in(one.arguments) for one in self.settings if one.taken))
        while True:
            needed = needed.union(*(reads[at] | changes[at] for at in kept))
            if not (more := {at for at in changes if changes[at] & needed} - kept):
                return [self._top[at] for at in sorted(kept)]
            kept |= more

    def _prices(self) -> Iterator[str]:
        """The tables that it loads for its feeds."""
        for node in ast.walk(ast.Module(self._top, [])):
            if isinstance(node, ast.keyword) and node.arg == "dataname":
                name = ast.unparse(node.value)
                if not all(isinstance(one, ast.Constant) for one in self._globals.get(name, ())):
                    yield name

    def _changed_by(self, statement: ast.stmt) -> set[str]:
        """The names that it binds, or whose parts it sets or methods it calls, but for imports."""
        changed = set(_bindings([statement]))
        for node in ast.walk(statement):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                target = node.value.func
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                target = node  # type: ignore[assignment]
            else:
                continue
            if isinstance(target, ast.Attribute | ast.Subscript):
                name = re.split(r"\W", ast.unparse(target))[0]
                values = self._globals.get(name, ())
                if any(not isinstance(one, ast.Import | ast.ImportFrom) for one in values):
                    changed.add(name)
        return changed


def _require(is_plain: bool) -> None:
    if not is_plain:
        raise _NotPlain


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _makes_a_cerebro(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _name(node) == "Cerebro"


def _is_wanted(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ClassDef):
        return any(_WANTED_BASE.search(ast.unparse(base)) for base in statement.bases)
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__" or statement.names[0].name == "*"
    calls = (ast.unparse(call) for call, _ in _calls([statement]))
    return any(map(_SETTING_UP.match, calls))


def _top_level(tree: ast.Module) -> list[ast.stmt]:
    """With what stands under `if __name__ == "__main__"`, unless it would rebind the rest."""
    guards = [s for s in tree.body if isinstance(s, ast.If) and "__name__" in ast.unparse(s.test)]
    body = [one for one in tree.body if one not in guards]
    bound = _bindings(body).keys()
    under = (one for guard in guards for one in guard.body)
    return body + [one for one in under if not _bindings([one]).keys() & bound]


def _own_nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Not those inside functions and classes."""
    for node in statements:
        yield node
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _bindings(statements: list[ast.stmt]) -> Bindings:
    found, assigned = defaultdict[str, list[ast.AST]](list), dict[ast.AST, Any]()
    for node in _own_nodes(statements):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node in statements:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            assigned |= dict.fromkeys(targets, node.value)
        elif isinstance(node, _DEFINITIONS):
            found[node.name].append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name.partition(".")[0]].append(node)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].append(assigned.get(node) or ast.Pass())
    return dict(found)


def _calls(statements: list[ast.stmt], is_sure: bool = True) -> Iterator[tuple[ast.Call, bool]]:
    """Each with whether it is made once, whatever happens."""
    for one in statements:
        if isinstance(one, ast.With | ast.Try):
            yield from _calls(one.body, is_sure)
        else:
            is_simple = is_sure and not hasattr(one, "body")
            yield from ((n, is_simple) for n in _own_nodes([one]) if isinstance(n, ast.Call))


def _names(code: CodeType, *operations: str) -> set[str]:
    found = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in operations:
            found.add(instruction.argval)
        elif isinstance(instruction.argval, CodeType):
            found |= _names(instruction.argval, *operations)
    return found


def _names_in(arguments: str) -> set[str]:
    return _names(compile(f"({arguments and f'dict({arguments})'})", "", "eval"), "LOAD_NAME")
