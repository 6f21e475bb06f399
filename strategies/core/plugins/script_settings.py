"""The settings that a backtrader script gives its Cerebro, and which of them are plain."""

import ast
import copy
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from strategies.core.plugins.syntax import IMPORTS, Bindings, calls, name_of, own_nodes

OF_THE_BROKER = (
    "setcash", "set_cash", "setcommission", "addcommissioninfo", "set_slippage_perc",
    "set_slippage_fixed", "set_filler", "set_checksubmit", "set_shortcash", "set_coo",
)  # fmt: skip
WATCHERS = ("addanalyzer", "addobserver")
_MANY = (*WATCHERS, "addstrategy", "add_signal", "resampledata", "add_timer")
_TAKEN = (*OF_THE_BROKER, *_MANY, "Cerebro", "addsizer", "signal_concurrent", "signal_accumulate")
_NEVER_TAKEN = (
    "set_coc", "set_eosbar", "set_int2pnl", "optstrategy", "replaydata", "addfilter", "BackBroker",
    "BrokerBack", "setbroker", "addsizer_byidx", "addcalendar", "addtz", "add_order_history",
)  # fmt: skip
_SWITCHES = ("cheat_on_open", "quicknotify", "tradehistory", "runonce")
_OF_A_BROKER = re.compile(r"[\w.]+\.(broker(\.[\w.]+)?|p(arams)?\.(cheat_on_open|quicknotify))")
_PLAIN_PARTS = (
    ast.Constant, ast.UnaryOp, ast.BinOp, ast.Tuple, ast.List, ast.Dict, ast.keyword, ast.operator,
    ast.unaryop, ast.expr_context,
)  # fmt: skip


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
        is_bare = self.method == "addstrategy" and self.taken and "," not in self.arguments
        return not (is_bare or self.method in WATCHERS)

    def values(self, names: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return eval(f"(lambda *given, **named: (given, named))({self.arguments})", names)


class _NotPlain(Exception):
    pass


class Scope(NamedTuple):
    """The script's top level, or a function that it calls."""

    body: list[ast.stmt]
    own: Bindings
    outer: Bindings
    is_sure: bool  # to be run, and once
    altered: set[str]  # the names whose values do not stay as they were assigned

    def fed(self, surely: bool = False) -> list[ast.Call]:
        return [
            call
            for call, is_sure in calls(self.body, self.is_sure)
            if name_of(call) == "adddata" and call.args and (is_sure or not surely)
        ]

    def feed_name(self, added: ast.Call) -> Any:
        """From `adddata`, or else from the feed's own constructor."""
        feed = (self._values(ast.unparse(added.args[0])) or added.args)[0]
        words = (word for call in (added, feed) for word in getattr(call, "keywords", ()))
        name = [*added.args[1:], *(word.value for word in words if word.arg == "name"), None][0]
        return name.value if isinstance(name, ast.Constant) else None

    def settings(self) -> Iterator[Setting]:
        fed = [ast.unparse(call.args[0]) for call in self.fed()]
        for call, is_sure in calls(self.body, self.is_sure):
            if name_of(call) == "resampledata" and call.args:  # as a second feed, or not at all
                is_sure &= ast.unparse(call.args[0]) in fed
                call = ast.Call(call.func, [], call.keywords)
            yield from self._settings_of(call, is_sure)
        for node in own_nodes(self.body):
            is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_set and (found := _OF_A_BROKER.fullmatch(ast.unparse(node))):
                yield Setting(found[1], "", False)

    def _settings_of(self, call: ast.Call, is_sure: bool) -> list[Setting]:
        """A strategy's parameters are taken one by one."""
        method, parts = name_of(call), [*call.args, *call.keywords]
        if method == "Cerebro":
            parts = [word for word in call.keywords if word.arg in _SWITCHES]
        if method not in (*_TAKEN, *_NEVER_TAKEN) or (method == "Cerebro" and not parts):
            return []
        plain, others = list[str](), list[str]()
        for part in parts:
            try:
                _require(isinstance(part, ast.keyword) or not others)
                plain.append(ast.unparse(self._inlined(copy.deepcopy(part))))
            except (_NotPlain, RecursionError):
                others.append(ast.unparse(part))
        is_for_one_feed = method in OF_THE_BROKER and any(k.arg == "name" for k in call.keywords)
        is_sure &= method in _TAKEN and not is_for_one_feed
        is_partial = method == "addstrategy" and bool(plain) and not re.search(r"[=*]", plain[0])
        if is_sure and (not others or is_partial):
            left = [Setting(method, ", ".join(["...", *others]), False)] * bool(others)
            return [Setting(method, ", ".join(plain), True), *left]
        return [Setting(method, ", ".join(map(ast.unparse, parts)), False)]

    def _values(self, name: str) -> list[ast.AST]:
        return self.own.get(name) or self.outer.get(name, [])

    def _inlined(self, node: Any) -> Any:
        """With each variable replaced by its value, which must be the only one that it gets."""
        if isinstance(node, ast.Name):
            values = self._values(node.id)
            if len(values) == 1 and isinstance(values[0], ast.expr):
                _require(node.id not in self.altered)
                return self._inlined(copy.deepcopy(values[0]))
            is_fixed = values and all(isinstance(one, (ast.ClassDef, *IMPORTS)) for one in values)
            is_starred = not values and "*" in self.outer and node.id[0].isupper()
            is_built_in = node.id in ("dict", "int", "float")
            _require(bool(is_fixed and node.id not in self.own) or is_starred or is_built_in)
            return node
        if isinstance(node, ast.Call):
            if not re.fullmatch(r"[A-Z]\w*|dict|int|float|date|datetime|time", name_of(node)):
                _require(isinstance(self.outer.get(name_of(node), [None])[0], ast.ClassDef))
        elif not isinstance(node, ast.Attribute):
            _require(isinstance(node, _PLAIN_PARTS))
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [item and self._inlined(item) for item in value])
            elif isinstance(value, ast.AST):
                setattr(node, field, self._inlined(value))
        _require(
            not isinstance(getattr(node, "value", None), ast.Call) or isinstance(node, ast.keyword)
        )
        return node


def agreed(scopes: list[Scope]) -> list[Setting]:
    """What is set twice, in two ways, is not guessed."""
    found = list(dict.fromkeys(one for scope in scopes for one in scope.settings()))
    subjects = [
        one.arguments.partition(",")[0] if one.method == "addstrategy" else one.method
        for one in found
    ]
    settings = []
    for one, subject in zip(found, subjects, strict=True):
        if subjects.count(subject) > 1 and one.taken and subject not in _MANY:
            settings += [one._replace(arguments=subject)] * (one.method == "addstrategy")
            one = one._replace(taken=False)
        settings.append(one)
    return list(dict.fromkeys(settings))


def _require(is_plain: bool) -> None:
    if not is_plain:
        raise _NotPlain
