"""Values: JSON in which `{$expr: …}` stands for an expression's result and `{$literal: …}` for its content."""

from operator import is_

from plangate.common.jsontext import Json, place
from plangate.common.limits import EXPRESSION
from plangate.common.schemas import UNKNOWN
from plangate.plans.core.expressions import Evaluation, Expression, InvalidExpression, Scope
from plangate.plans.core.expressions.evaluation import Compiled
from plangate.plans.core.nodes import Conditional, FieldPath, Node, class_of


class InvalidValue(InvalidExpression):
    """A value with invalid expressions. Its message is the first one's, and `faults` lists them all."""

    def __init__(self, faults: list[tuple[FieldPath, InvalidExpression]]) -> None:
        super().__init__(faults[0][1].message, faults[0][1].fix)
        self.faults = faults


class Value:
    """A compiled template, ready to be evaluated.

    A result shares lists and objects with the template and the scope, so copy it before handing it to other code.
    """

    __slots__ = ("_faults", "_prepared", "expressions", "references")

    def __init__(self, template: Json) -> None:
        self.expressions: list[tuple[FieldPath, Expression]] = []
        self._faults: list[tuple[FieldPath, InvalidExpression]] = []
        self._prepared = self._prepare(template, ())
        if self._faults:
            raise InvalidValue(self._faults)
        self.references = frozenset(name for _, expression in self.expressions for name in expression.references)

    @property
    def is_constant(self) -> bool:
        return not self.expressions

    @property
    def paths(self) -> set[tuple[str, str | None]]:
        """The `paths` of all its expressions."""
        return {path for _, expression in self.expressions for path in expression.paths}

    def evaluate(self, scope: Scope) -> Json:
        return self.evaluate_in(Evaluation(scope)) if self.expressions else self._prepared

    def evaluate_in(self, evaluation: Evaluation) -> Json:
        """Evaluates the value. Its expressions share the evaluation's work limit, and its size is limited as a
        whole."""
        return evaluation.check_size(self._prepared(evaluation)) if self.expressions else self._prepared

    def _prepare(self, template: Json, path: FieldPath) -> Json | Compiled:
        """Gives a function that computes the value, or with no expression its JSON, copied only to unwrap literals."""
        before = len(self.expressions)
        if type(template) is list:
            parts = [self._prepare(part, (*path, position)) for position, part in enumerate(template)]
            if len(self.expressions) == before:
                return template if all(map(is_, parts, template)) else parts
            return lambda evaluation: [part(evaluation) if callable(part) else part for part in parts]
        if type(template) is not dict:
            return template
        if is_expr_or_literal(template):
            try:
                return self._prepare_expr_or_literal(template, path)
            except InvalidExpression as fault:
                self._faults.append((path, fault))
                return None
        fields = {key: self._prepare(part, (*path, key)) for key, part in template.items()}
        if len(self.expressions) == before:
            return template if all(map(is_, fields.values(), template.values())) else fields
        return lambda evaluation: {key: part(evaluation) if callable(part) else part for key, part in fields.items()}

    def _prepare_expr_or_literal(self, template: dict[str, Json], path: FieldPath) -> Json | Compiled:
        if len(template) > 1:
            raise InvalidExpression(
                "`$expr` or `$literal` must be the only key of its object",
                "Remove the other keys, or wrap the object in `{$literal: …}` to pass it on as it is.",
            )
        if "$literal" in template:
            return template["$literal"]
        if type(template["$expr"]) is not str:
            raise InvalidExpression("`$expr` takes a string", 'Put the expression in quotes: `{$expr: "[a, b]"}`.')
        expression = Expression(template["$expr"])
        self.expressions.append((path, expression))
        return expression.evaluate_in


def is_expr_or_literal(template: dict[str, Json]) -> bool:
    """Whether the object is `{$expr: …}` or `{$literal: …}`, whose keys are not the keys of the result."""
    return "$expr" in template or "$literal" in template


def known_parts(template: Json) -> Json:
    """The value with UNKNOWN for each expression."""
    if type(template) is list:
        return list(map(known_parts, template))
    if type(template) is not dict:
        return template
    if is_expr_or_literal(template):
        return template.get("$literal", UNKNOWN)
    return {key: known_parts(part) for key, part in template.items()}


def ensure_expressions_fit(value: Json, at: FieldPath = ()) -> None:
    """Refuses an overlong expression in a node's definition, or in a part of one, before the draft is stored."""
    if type(value) is list:
        for position, part in enumerate(value):
            ensure_expressions_fit(part, (*at, position))
    elif type(value) is dict and "$literal" not in value:
        kind = class_of(value)
        field = kind.expression_field if kind and issubclass(kind, Conditional) else None
        for key, part in value.items():
            if type(part) is not str:
                ensure_expressions_fit(part, (*at, key))
            elif key in ("$expr", field) and len(part) > EXPRESSION.most:
                refusal = EXPRESSION.refusal(f"The expression at {place((*at, key))}")
                refusal.details["path"] = [*at, key]
                raise refusal


def reads(node: Node, values: dict[FieldPath, Value]) -> frozenset[str]:
    """The nodes whose values this node reads, given its compiled `templates()`."""
    return frozenset(name for path, value in values.items() for name in value.references - {*node.local_names(path)})
