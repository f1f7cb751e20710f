"""Turns an expression into closures, once. Syntax that has no method here is outside the subset."""

import ast
import re
from collections.abc import Callable

from plangate.common.jsontext import Json
from plangate.common.wording import nearest, quoted
from plangate.plans.core.expressions import steps
from plangate.plans.core.expressions.evaluation import STEP, Evaluation, ExpressionFailed, Scope, Step, representable
from plangate.plans.core.expressions.formatting import format_of, formatted
from plangate.plans.core.expressions.functions import FUNCTIONS, concatenate
from plangate.plans.core.expressions.operators import OPERATORS, Operator, cut, index
from plangate.plans.core.expressions.syntax import InvalidExpression, parse, too_deep, unsupported

CONSTANTS = {"true": True, "false": False, "null": None}
_NAMES = ("default", *FUNCTIONS)
_TABLE = f"The functions are: {', '.join(_NAMES)}."
_MOST_DEPTH = 100
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_COSTLY = (ast.List, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.Call, ast.JoinedStr)


class Expression:
    __slots__ = ("_step", "paths", "references", "required", "text")

    def __init__(self, text: str) -> None:
        compiler = _Compiler(text)
        self.text = text
        self._step = compiler.compile(parse(text))
        self.paths = frozenset(compiler.paths)
        """Each name that it reads, with the key that it takes from it, or None where it takes the whole."""
        self.references = frozenset(name for name, _ in compiler.paths)
        self.required = frozenset(compiler.required)
        """The references that no `default(…)` covers."""

    def evaluate(self, scope: Scope) -> Json:
        run = Evaluation(scope)
        return run.bounded(self.within(run))

    def within(self, run: Evaluation) -> Json:
        """Evaluates as one part of a larger value, whose caller bounds the whole."""
        try:
            return self._step(run)
        except ExpressionFailed as failure:
            raise ExpressionFailed(f"{quoted(self.text)} failed: {failure}") from None


class _Compiler:
    def __init__(self, text: str) -> None:
        self.paths: set[tuple[str, str | None]] = set()
        self.required: set[str] = set()
        self._text = text
        self._variables: list[str] = []
        self._depth = self._defaults = self._cost = 0

    def compile(self, node: ast.expr) -> Step:
        method: Callable[[ast.expr], Step] | None = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise unsupported(type(node))
        self._cost += 8 * STEP if isinstance(node, _COSTLY) else STEP
        self._depth += 1
        if self._depth + len(self._variables) > _MOST_DEPTH:
            raise too_deep()
        step = method(node)
        self._depth -= 1
        return step

    def _constant(self, node: ast.Constant) -> Step:
        value = node.value
        if not isinstance(value, str | int | float | None) or (isinstance(value, str) and _SURROGATE.search(value)):
            raise InvalidExpression("it holds a literal that JSON can't", "Use text, numbers, true, false and null.")
        if isinstance(value, int | float):
            try:
                representable(value)
            except ExpressionFailed as failure:
                raise InvalidExpression(str(failure), "Use a smaller number.") from None
        return lambda run: value

    def _name(self, node: ast.Name, key: str | None = None) -> Step:
        name = self._as_written(node.id)
        if name in CONSTANTS:
            return self._constant(ast.Constant(CONSTANTS[name]))
        if name in self._variables:
            slot = len(self._variables) - self._variables[::-1].index(name)
            return lambda run: run.variables[slot]
        self.paths.add((name, key))
        if not self._defaults:
            self.required.add(name)
        return steps.node_value(name)

    def _as_written(self, identifier: str) -> str:
        """Python folds look-alike letters in identifiers, so an approver would read one key and get another."""
        if identifier not in self._text:
            raise InvalidExpression(f"{quoted(identifier)} is written with look-alike letters", 'Read it as `["…"]`.')
        return identifier

    def _owner(self, node: ast.expr, key: object) -> Step:
        return self._name(node, key) if isinstance(node, ast.Name) and isinstance(key, str) else self.compile(node)

    def _attribute(self, node: ast.Attribute) -> Step:
        key = self._as_written(node.attr)
        return steps.key_of(self._owner(node.value, key), key)

    def _subscript(self, node: ast.Subscript) -> Step:
        inside = node.slice
        owner = self._owner(node.value, inside.value if isinstance(inside, ast.Constant) else None)
        if isinstance(inside, ast.Slice):
            bounds = [self.compile(part or ast.Constant(None)) for part in (inside.lower, inside.upper, inside.step)]
            return lambda run: cut(run, owner(run), [bound(run) for bound in bounds])
        key = self.compile(inside)
        return lambda run: index(run, owner(run), key(run))

    def _operation(self, operator: ast.AST, operand: ast.expr) -> tuple[Operator, Step]:
        if type(operator) not in OPERATORS:
            raise unsupported(type(operator))
        return OPERATORS[type(operator)], self.compile(operand)

    def _binop(self, node: ast.expr) -> Step:
        """`a + b + c + …` leans left, and becomes a loop so that its length is no depth."""
        rest = []
        while isinstance(node, ast.BinOp):
            rest.append(self._operation(node.op, node.right))
            node = node.left
        return steps.arithmetic(self.compile(node), rest[::-1])

    def _compare(self, node: ast.Compare) -> Step:
        return steps.comparison(self.compile(node.left), list(map(self._operation, node.ops, node.comparators)))

    def _unaryop(self, node: ast.UnaryOp) -> Step:
        if isinstance(node.op, ast.Invert):
            raise unsupported(ast.Invert)
        operand = self.compile(node.operand)
        if isinstance(node.op, ast.Not):
            return steps.negation(operand)
        return steps.signed(operand, negative=isinstance(node.op, ast.USub))

    def _boolop(self, node: ast.BoolOp) -> Step:
        return steps.logic(list(map(self.compile, node.values)), stop_at=isinstance(node.op, ast.Or))

    def _ifexp(self, node: ast.IfExp) -> Step:
        return steps.choice(self.compile(node.test), self.compile(node.body), self.compile(node.orelse))

    def _list(self, node: ast.List) -> Step:
        elements = list(map(self.compile, node.elts))
        return lambda run: [element(run) for element in elements]

    def _dict(self, node: ast.Dict) -> Step:
        keys = [self.compile(key or ast.Starred(value)) for key, value in zip(node.keys, node.values, strict=True)]
        return steps.mapping(list(zip(keys, map(self.compile, node.values), strict=True)))

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> Step:
        outer = len(self._variables)
        loops = []
        cost_before = self._cost
        for clause in node.generators:
            if not isinstance(clause.target, ast.Name) or clause.target.id in CONSTANTS or clause.is_async:
                raise InvalidExpression("`for` takes one plain name", "Write `[x.id for x in list]`.")
            source = self.compile(clause.iter)
            self._variables.append(clause.target.id)
            loops.append(steps.Loop(len(self._variables), source, list(map(self.compile, clause.ifs))))
        element = self.compile(node.elt)
        del self._variables[outer:]
        return steps.comprehension(loops, element, cost=self._cost - cost_before)

    _generatorexp = _listcomp

    def _joinedstr(self, node: ast.JoinedStr) -> Step:
        parts = list(map(self.compile, node.values))
        return lambda run: concatenate(run, [part(run) for part in parts])

    def _formattedvalue(self, node: ast.FormattedValue) -> Step:
        value, form = self.compile(node.value), format_of(node)
        return lambda run: formatted(run, value(run), form)

    def _call(self, node: ast.Call) -> Step:
        name = _function_name(node)
        if name == "default":
            _count_arguments(node, name, 2, 2)
            self._defaults += 1
            attempt = self.compile(node.args[0])
            self._defaults -= 1
            return steps.default(attempt, self.compile(node.args[1]))
        function = FUNCTIONS[name]
        if function.gathers and len(node.args) > 1:
            return steps.call(name, function, [self.compile(ast.List(node.args))])
        _count_arguments(node, name, len(function.takes) - function.optional, len(function.takes))
        return steps.call(name, function, list(map(self.compile, node.args)))


def _function_name(node: ast.Call) -> str:
    if isinstance(node.func, ast.Attribute):
        method = node.func.attr
        fix = f"Write `{method}(x, …)` for `x.{method}(…)`." if method in FUNCTIONS else _TABLE
        raise InvalidExpression("expressions have no methods", fix)
    if not isinstance(node.func, ast.Name):
        raise InvalidExpression("only a function can be called", _TABLE)
    if node.func.id not in _NAMES:
        raise InvalidExpression(f"there is no function {quoted(node.func.id)}", nearest(node.func.id, _NAMES) + _TABLE)
    if node.keywords:
        raise InvalidExpression("functions take no named arguments", "Pass them in order: `sorted(list, 'key')`.")
    return node.func.id


def _count_arguments(node: ast.Call, name: str, least: int, most: int) -> None:
    if not least <= len(node.args) <= most:
        wanted = f"{least} or {most} arguments" if least < most else f"{most} argument{'s' * (most > 1)}"
        raise InvalidExpression(f"{name}() takes {wanted}, not {len(node.args)}", f"Give {name}() {wanted}.")
