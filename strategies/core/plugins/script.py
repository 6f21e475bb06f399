"""A backtrader script, cut down to the statements that its classes need."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from strategies.core.plugins.script_settings import Scope, Setting, agreed
from strategies.core.plugins.syntax import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    altered,
    bindings,
    calls,
    declared_global,
    globals_read,
    locals_of,
    mentioned,
    name_of,
    own_nodes,
)

_WANTED_BASE = re.compile(r"Strat|Sizer|^\w+$")
_SETTING_UP = re.compile(r"(sys\.path\.\w+|[\w.]+\.seed|logging\.basicConfig)\(")
_A_PATH = re.compile(r"(os\.path\.\w+|(pathlib\.)?Path|str)\(|f?['\"]")


class Script:
    """A file that makes no Cerebro is no script, and runs whole."""

    def __init__(self, text: str, path: str) -> None:
        tree = ast.parse(text, path)
        self.settings: list[Setting] = []
        self.cerebros: list[str] = []  # the globals that hold one, and those that hold its feeds
        self.feeds: list[str] = []
        self.feed_names: list[Any] = []  # of each feed that it surely adds; None if it has none
        self.left_out: set[str] = set()  # the globals that come from its own backtest or prices
        self._kinds = {"Cerebro", *_classes(tree, "Cerebro")}
        if self._is_job(tree):
            self._read(tree)
            tree.body = self._needed(path)
        elif handed := _handed_over(tree):
            self.settings = [Setting(name_of(call), "", False) for call, _ in calls(handed)]
            tree.body = [one for one in tree.body if one not in handed]
        self.code = compile(tree, path, "exec", dont_inherit=True)

    def _is_job(self, node: ast.AST) -> bool:
        return any(isinstance(n, ast.Call) and name_of(n) in self._kinds for n in ast.walk(node))

    def _read(self, tree: ast.Module) -> None:
        top = _top_level(tree)
        self._functions = [one for one in top if isinstance(one, FUNCTIONS)]
        self._top = self._until_the_run(top)
        self._globals = bindings(self._top)
        outermost = Scope(self._top, {}, self._globals, True, set())
        scopes = list(self._scopes(outermost, tree))
        for scope in scopes:
            outermost.altered.update(altered(scope.body), declared_global(scope.body))
        self.settings = agreed(scopes)
        self.feed_names = [one.feed_name(call) for one in scopes for call in one.fed(surely=True)]
        fed = (ast.unparse(call.args[0]) for call in outermost.fed())
        self.feeds = list(filter(str.isidentifier, fed))
        self._unknown: set[str] = set()  # globals that a backtest's function sets from its locals
        for scope in scopes[1:]:
            if self._is_job(ast.Module(scope.body, [])):
                self._lift_globals(scope)
        self._globals = bindings(self._top)
        self.cerebros = [
            name
            for name, values in self._globals.items()
            if any(isinstance(one, ast.Call) and name_of(one) in self._kinds for one in values)
        ]

    def _until_the_run(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """What follows the last backtest only reports, so it may change nothing that was there."""
        starters = {"run", *(one.name for one in self._functions if self._is_job(one))}
        runs = [
            at
            for at, one in enumerate(body)
            if any(name_of(call) in starters for call, _ in calls([one]))
        ]
        before = body[: runs[-1] + 1] if runs else body
        bound = bindings(before).keys() | mentioned(ast.Module(before, []))
        return before + [
            one
            for one in body[len(before) :]
            if not (bindings([one]).keys() | altered([one])) & bound
        ]

    def _scopes(self, outermost: Scope, tree: ast.Module) -> Iterator[Scope]:
        """The functions that the top level leads to; if it starts no backtest, those that could."""
        runners = [n for n in outermost.body if isinstance(n, ast.ClassDef) and self._is_job(n)]
        methods = [
            n for one in runners if one.name not in _classes(tree, "Strat") for n in one.body
        ]
        waiting = [one for one in (*self._functions, *methods) if isinstance(one, FUNCTIONS)]
        scopes = [outermost]
        for scope in scopes:
            yield scope._replace(body=self._until_the_run(scope.body))
            nodes = list(own_nodes(scope.body))
            inner = [one for one in nodes if isinstance(one, FUNCTIONS) and scope is not outermost]
            named = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
            sure = [name_of(call) for call, is_sure in calls(scope.body, scope.is_sure) if is_sure]
            is_started = scope is not scopes[-1] or any(
                self._is_job(one) for seen in scopes for one in own_nodes(seen.body)
                if isinstance(one, ast.Call)
            )  # fmt: skip
            waiting += inner
            reached = [one for one in waiting if one.name in {*named, "__init__"}]
            for one in reached or [n for n in waiting if not is_started and self._is_job(n)]:
                waiting.remove(one)
                own = (scope.own if one in inner else {}) | locals_of(one)
                is_sure = self._is_job(one) or sure.count(one.name) == 1
                scopes.append(scope._replace(body=one.body, own=own, is_sure=is_sure))

    def _lift_globals(self, scope: Scope) -> None:
        """A function that runs the backtest may first set globals that the classes read."""
        for one in scope.body:
            changed = (bindings([one]).keys() | self._altered([one])) - scope.own.keys()
            if mentioned(one) & scope.own.keys() or any(
                isinstance(node, ast.Return) for node in own_nodes([one])
            ):
                self._unknown |= changed
            elif changed:
                self._top.append(one)

    def _altered(self, statements: list[ast.stmt]) -> set[str]:
        """But for imports: `plt.plot()` is nothing that a class needs."""
        return {
            name
            for name in altered(statements)
            if not all(isinstance(one, IMPORTS) for one in self._globals.get(name, ()))
        }

    def _needed(self, path: str) -> list[ast.stmt]:
        """Working back from the classes, and never through a Cerebro or the prices that it gets."""
        reads = [globals_read(compile(ast.Module([one], []), path, "exec")) for one in self._top]
        by_function = {
            one.name: (declared_global(one.body) | self._altered(one.body)) - locals_of(one).keys()
            for one in self._functions
        }
        barred, changes = {*self.cerebros, *self.feeds, *self._prices()}, {}
        for at, one in enumerate(self._top):
            if isinstance(one, DEFINITIONS):
                changes[at] = {one.name}
                if self._is_job(one) and not _is_wanted(one):
                    barred.add(one.name)
                continue
            changed = {*bindings([one]), *self._altered([one])}
            changed = changed.union(*(by_function.get(name, ()) for name in reads[at]))
            if self._is_job(one) or reads[at] & barred:
                barred |= set(bindings([one]))
            elif not changed & barred:
                changes[at] = changed
        self.left_out, kept = barred, {at for at in changes if _is_wanted(self._top[at])}
        taken = (ast.parse(f"_({one.arguments})") for one in self.settings if one.taken)
        needed = set().union(*map(mentioned, taken))
        while True:
            needed = needed.union(*(reads[at] | changes[at] for at in kept))
            if not (more := {at for at in changes if changes[at] & needed} - kept):
                break
            kept |= more
        unknown = sorted(needed & self._unknown - {*self.cerebros, *self.feeds})
        self.settings += [Setting(f"the value of {name}", "", False) for name in unknown]
        return [self._top[at] for at in sorted(kept)]

    def _prices(self) -> Iterator[str]:
        """The tables that it loads for its feeds."""
        for node in ast.walk(ast.Module(self._top, [])):
            if isinstance(node, ast.keyword) and node.arg == "dataname":
                name = ast.unparse(node.value)
                if not all(_A_PATH.match(ast.unparse(one)) for one in self._globals.get(name, ())):
                    yield name


def _classes(tree: ast.Module, base: str) -> set[str]:
    kinds = (one for one in ast.walk(tree) if isinstance(one, ast.ClassDef))
    return {one.name for one in kinds if any(base in ast.unparse(part) for part in one.bases)}


def _handed_over(tree: ast.Module) -> list[ast.stmt]:
    """Statements such as `run_backtest(Mine)`, whose Cerebro is in another file."""
    strategies = _classes(tree, "Strategy")
    return [
        one
        for one in tree.body
        if isinstance(one, ast.Expr) and isinstance(one.value, ast.Call)
        if strategies & set(map(ast.unparse, one.value.args))
    ]


def _is_wanted(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ClassDef):
        return any(_WANTED_BASE.search(ast.unparse(base)) for base in statement.bases)
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__" or statement.names[0].name == "*"
    return any(_SETTING_UP.match(ast.unparse(call)) for call, _ in calls([statement]))


def _top_level(tree: ast.Module) -> list[ast.stmt]:
    """With what stands under `if __name__ == "__main__"`."""
    guards = [s for s in tree.body if isinstance(s, ast.If) and "__name__" in ast.unparse(s.test)]
    body = [one for one in tree.body if one not in guards]
    return body + [one for guard in guards for one in guard.body]
