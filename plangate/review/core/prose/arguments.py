"""Describes a call's arguments: the value if it is known now, and otherwise what it depends on and its bounds.

A `Phrase` is a list of pieces of text, of which the `Code` pieces quote the plan. A *template* is a value as the plan's
author wrote it: JSON that may contain expressions.
"""

from dataclasses import dataclass

from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import UNKNOWN
from plangate.common.subschemas import Subschemas
from plangate.plans.core.analysis import ALL_ARGUMENTS, Dependency, Origin
from plangate.plans.core.values import is_expr_or_literal
from plangate.review.core.prose.bounds import Bound, describe_guard
from plangate.review.core.prose.defaults import Default
from plangate.review.core.prose.phrases import Code, Phrase, and_list, as_json

_NO_SCHEMA = Subschemas.root(True)  # allows anything
_MAX_DEPENDENCIES_SHOWN = 6
_MAX_EXTRA_CHARACTERS = 2_000
"""By how many characters a value may be longer than its template, and still be shown."""


@dataclass(frozen=True, slots=True)
class Argument:
    """One argument of a call, as a reviewer is told about it."""

    name: str
    origin: Origin
    """Its value if that is known before the run, and otherwise what it depends on."""
    template: Json
    bound: Bound | None = None
    """The values allowed by the plan's guard (a JSON Schema) and the tool's schema. Set only if the run decides it."""
    default: Default | None = None
    """Set where the plan omits the argument, so that the tool's own default applies."""

    @property
    def value(self) -> Json:
        """Its value if it `is_known`. If the value varies over a `for_each`, a list with each call's value."""
        return list(self.origin.values) if self.origin.per_item else self.origin.values[0]

    @property
    def is_known(self) -> bool:
        return bool(self.origin.values) or self.origin.per_item

    @property
    def remark(self) -> Phrase:
        """The words that go beside the value or the bound, such as where it comes from."""
        if self.default:
            whose = "the tool's default" if self.is_known else "the tool works out a default of its own"
            return [whose, "" if self.default.is_certain else ", wherever it is left out"]
        if self.origin.dependencies:
            sources = describe_dependencies(self.origin)
            return ["decided during the run from ", *sources, ", as ", as_written(self.template)]
        if self.origin.per_item:
            return ["one for each call"]
        if not self.is_known:
            return ["it can't be worked out, so this step fails: ", Code(self.origin.failure)]
        return []

    @property
    def line(self) -> Phrase:
        """The whole description: the name, the value or its bound, and the remark."""
        absent = ["left out" if self.default else "nothing"]
        what = self.bound.words if self.bound else format_value(self.value, self.template) if self.is_known else absent
        remark = ["; ", *self.remark] if self.remark else []
        return [Code(self.name), ": ", *what, *remark]


def describe_dependencies(origin: Origin) -> Phrase:
    """Lists what a value depends on. Each kind of source is shown, so that many tool calls can't hide a model."""
    first_of_kind = {dependency.kind: dependency for dependency in reversed(origin.dependencies)}
    ranked = sorted(origin.dependencies, key=lambda dependency: dependency != first_of_kind[dependency.kind])
    shown = [_describe_dependency(dependency) for dependency in sorted(ranked[:_MAX_DEPENDENCIES_SHOWN])]
    return and_list([*shown, ["more"]] if ranked[_MAX_DEPENDENCIES_SHOWN:] else shown)


def _describe_dependency(dependency: Dependency) -> Phrase:
    """Turns `str(dependency)`, which has at most one name in backticks, into a phrase."""
    before, named, rest = str(dependency).partition("`")
    name, _, after = rest.rpartition("`")
    return [before, Code(name), after] if named else [before]


def as_written(template: Json) -> Code:
    """A value as its author wrote it: the bare text of an expression, or else its JSON."""
    is_expression = isinstance(template, dict) and "$expr" in template
    return Code(template["$expr"]) if is_expression else as_json(template)


def format_value(value: Json, template: Json) -> Phrase:
    """The value as JSON. If that is much longer than its template, the template and the value's length instead.

    Otherwise one long constant that a thousand steps read would be written out a thousand times.
    """
    text = as_json(value)
    if template is None or len(text) <= len(as_written(template)) + _MAX_EXTRA_CHARACTERS:
        return [text]
    return [as_written(template), f", which comes to {len(text):,} characters"]


def argument_label(name: str) -> str:
    return "all arguments" if name == ALL_ARGUMENTS else name


def arguments_of(
    args: JsonObject, origins: dict[str, Origin], guards: JsonObject, args_schema: Subschemas = _NO_SCHEMA
) -> list[Argument]:
    """The arguments that a node gives. `args` are as written, and `guards` has the schema that limits each one."""
    return [
        Argument(
            argument_label(name),
            origin,
            args if is_expr_or_literal(args) else args[name],
            describe_guard(guards.get(name, True), name, args_schema) if origin.dependencies else None,
        )
        for name, origin in origins.items()
    ]


def default_argument(default: Default) -> Argument:
    return Argument(default.path, Origin(() if default.value == UNKNOWN else (default.value,)), None, default=default)
