"""Turns an expression into closures, once. Syntax that has no method here is outside the subset."""

import ast
from collections.abc import Callable

from plangate.common.jsontext import SURROGATE, Json
from plangate.common.wording import counted, nearest, quoted
from plangate.plans.core.expressions import constructs
from plangate.plans.core.expressions.constructs import apply_format, format_spec
from plangate.plans.core.expressions.evaluation import UNIT, Compiled, Evaluation, ExpressionFailed, Scope, check_number
from plangate.plans.core.expressions.functions import FUNCTIONS, concatenate
from plangate.plans.core.expressions.operators import OPERATORS, Operator, index, slice_of
from plangate.plans.core.expressions.syntax import InvalidExpression, parse, too_deep, unsupported

CONSTANTS = {"true": True, "false": False, "null": None}
_CALLABLE = ("default", *FUNCTIONS)
_HELP = f"The functions are: {', '.join(_CALLABLE)}."
_MAX_DEPTH = 100
_COSTLY = (ast.List, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.Call, ast.JoinedStr)


class Expression:
    """A compiled expression, and the names that it reads. Making one can raise InvalidExpression."""

    __slots__ = ("_compiled", "paths", "references", "required", "text")

    def __init__(self, text: str, compiler_class: "type[Compiler] | None" = None) -> None:
        compiler = (compiler_class or Compiler)()
        self.text = text
        self._compiled = compiler.compile(parse(text))
        self.paths = frozenset(compiler.paths)
        """Each name that it reads, with the key that it takes from it, or None where it takes the whole."""
        self.references = frozenset(name for name, _ in compiler.paths)
        self.required = frozenset(compiler.required)
        """The references that no `default(…)` covers."""

    def evaluate(self, scope: Scope) -> Json:
        evaluation = Evaluation(scope)
        return evaluation.check_size(self.evaluate_in(evaluation))

    def evaluate_in(self, evaluation: Evaluation) -> Json:
        """Evaluates as one part of a larger value. The caller checks the size of the whole."""
        try:
            return self._compiled(evaluation)
        except ExpressionFailed as failure:
            raise ExpressionFailed(f"{quoted(self.text)} failed: {failure}") from None


class Compiler:
    """Compiles one syntax tree. The method for each kind of syntax has the name of its `ast` class."""

    operators = OPERATORS
    functions = FUNCTIONS

    def __init__(self) -> None:
        self.paths: set[tuple[str, str | None]] = set()
        self.required: set[str] = set()
        self._variables: list[str] = []
        self._depth = self._default_depth = self._cost = 0

    def compile(self, node: ast.expr) -> Compiled:
        method: Callable[[ast.expr], Compiled] | None = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise unsupported(type(node))
        self._cost += 8 * UNIT if isinstance(node, _COSTLY) else UNIT
        self._depth += 1
        if self._depth + len(self._variables) > _MAX_DEPTH:
            raise too_deep()
        compiled = method(node)
        self._depth -= 1
        return compiled

    def _constant(self, node: ast.Constant) -> Compiled:
        value = node.value
        if not isinstance(value, str | int | float | None) or (isinstance(value, str) and SURROGATE.search(value)):
            raise InvalidExpression("it holds a literal that JSON can't", "Use text, numbers, true, false and null.")
        if isinstance(value, int | float):
            try:
                check_number(value)
            except ExpressionFailed as failure:
                raise InvalidExpression(str(failure), "Use a smaller number.") from None
        return lambda evaluation: value

    def _name(self, node: ast.Name, key: str | None = None) -> Compiled:
        name = node.id
        if name in CONSTANTS:
            return self._constant(ast.Constant(CONSTANTS[name]))
        if name in self._variables:
            slot = len(self._variables) - self._variables[::-1].index(name)
            return lambda evaluation: evaluation.variables[slot]
        self.paths.add((name, key))
        if not self._default_depth:
            self.required.add(name)
        return constructs.node_value(name)

    def _container(self, node: ast.expr, key: object) -> Compiled:
        return self._name(node, key) if isinstance(node, ast.Name) and isinstance(key, str) else self.compile(node)

    def _attribute(self, node: ast.Attribute) -> Compiled:
        return constructs.key_of(self._container(node.value, node.attr), node.attr)

    def _subscript(self, node: ast.Subscript) -> Compiled:
        inside = node.slice
        owner = self._container(node.value, inside.value if isinstance(inside, ast.Constant) else None)
        if isinstance(inside, ast.Slice):
            bounds = [self.compile(part or ast.Constant(None)) for part in (inside.lower, inside.upper, inside.step)]
            return lambda evaluation: slice_of(evaluation, owner(evaluation), [bound(evaluation) for bound in bounds])
        key = self.compile(inside)
        return lambda evaluation: index(evaluation, owner(evaluation), key(evaluation))

    def _operation(self, operator: ast.AST, operand: ast.expr) -> tuple[Operator, Compiled]:
        if type(operator) not in OPERATORS:
            raise unsupported(type(operator))
        return self.operators[type(operator)], self.compile(operand)

    def _binop(self, node: ast.expr) -> Compiled:
        """Compiles `a + b + c + …` as a loop, so that a long sum does not count as deep nesting."""
        rest = []
        while isinstance(node, ast.BinOp):
            rest.append(self._operation(node.op, node.right))
            node = node.left
        return constructs.arithmetic(self.compile(node), rest[::-1])

    def _compare(self, node: ast.Compare) -> Compiled:
        return constructs.comparison(self.compile(node.left), list(map(self._operation, node.ops, node.comparators)))

    def _unaryop(self, node: ast.UnaryOp) -> Compiled:
        if isinstance(node.op, ast.Invert):
            raise unsupported(ast.Invert)
        operand = self.compile(node.operand)
        if isinstance(node.op, ast.Not):
            return constructs.negation(operand)
        return constructs.signed(operand, negative=isinstance(node.op, ast.USub))

    def _boolop(self, node: ast.BoolOp) -> Compiled:
        return constructs.and_or(list(map(self.compile, node.values)), stop_at=isinstance(node.op, ast.Or))

    def _ifexp(self, node: ast.IfExp) -> Compiled:
        return constructs.if_else(self.compile(node.test), self.compile(node.body), self.compile(node.orelse))

    def _list(self, node: ast.List) -> Compiled:
        elements = list(map(self.compile, node.elts))
        return lambda evaluation: [element(evaluation) for element in elements]

    def _dict(self, node: ast.Dict) -> Compiled:
        keys = [self.compile(key or ast.Starred(value)) for key, value in zip(node.keys, node.values, strict=True)]
        return constructs.mapping(list(zip(keys, map(self.compile, node.values), strict=True)))

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> Compiled:
        outer = len(self._variables)
        loops = []
        cost_before = self._cost
        for clause in node.generators:
            if not isinstance(clause.target, ast.Name) or clause.target.id in CONSTANTS or clause.is_async:
                raise InvalidExpression("`for` takes one plain name", "Write `[x.id for x in list]`.")
            source = self.compile(clause.iter)
            self._variables.append(clause.target.id)
            loops.append(constructs.Loop(len(self._variables), source, list(map(self.compile, clause.ifs))))
        element = self.compile(node.elt)
        del self._variables[outer:]
        return constructs.comprehension(loops, element, cost=self._cost - cost_before)

    _generatorexp = _listcomp

    def _joinedstr(self, node: ast.JoinedStr) -> Compiled:
        parts = list(map(self.compile, node.values))
        return lambda evaluation: concatenate(evaluation, [part(evaluation) for part in parts])

    def _formattedvalue(self, node: ast.FormattedValue) -> Compiled:
        value, form = self.compile(node.value), format_spec(node)
        return lambda evaluation: apply_format(evaluation, value(evaluation), form)

    def _call(self, node: ast.Call) -> Compiled:
        name = _function_name(node)
        if name == "default":
            _count_arguments(node, name, 2, 2)
            self._default_depth += 1
            attempt = self.compile(node.args[0])
            self._default_depth -= 1
            return constructs.default(attempt, self.compile(node.args[1]))
        function = self.functions[name]
        if function.is_variadic and len(node.args) > 1:
            return constructs.call(name, function, [self.compile(ast.List(node.args))])
        _count_arguments(node, name, len(function.takes) - function.optional, len(function.takes))
        return constructs.call(name, function, list(map(self.compile, node.args)))


def _function_name(node: ast.Call) -> str:
    if isinstance(node.func, ast.Attribute):
        method = node.func.attr
        fix = f"Write `{method}(x, …)` for `x.{method}(…)`." if method in FUNCTIONS else _HELP
        raise InvalidExpression("expressions have no methods", fix)
    if not isinstance(node.func, ast.Name):
        raise InvalidExpression("only a function can be called", _HELP)
    if node.func.id not in _CALLABLE:
        raise InvalidExpression(
            f"there is no function {quoted(node.func.id)}", nearest(node.func.id, _CALLABLE) + _HELP
        )
    if node.keywords:
        raise InvalidExpression("functions take no named arguments", "Pass them in order: `sorted(list, 'key')`.")
    return node.func.id


def _count_arguments(node: ast.Call, name: str, least: int, most: int) -> None:
    if not least <= len(node.args) <= most:
        wanted = f"{least} or {most} arguments" if least < most else counted(most, "argument")
        raise InvalidExpression(f"{name}() takes {wanted}, not {len(node.args)}", f"Give {name}() {wanted}.")
