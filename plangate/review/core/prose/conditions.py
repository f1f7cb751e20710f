"""When a step runs, in words: its "Only if" lines, and what the names in them stand for."""

from functools import cache
from itertools import islice

from plangate.plans.core.analysis import Analysis, Dependency
from plangate.plans.core.nodes import Call, Conditional
from plangate.review.core.prose.arguments import describe_dependencies
from plangate.review.core.prose.choices import Choice, Choices
from plangate.review.core.prose.node_words import OR, describe_choice
from plangate.review.core.prose.phrases import Code, Phrase, as_json, counted, join_phrases

_MAX_CHOICES = 4
_MAX_NAMES = 6
_MAX_VALUE_CHARACTERS = 200


class Conditions:
    """Words the conditions of each step of a plan that has no blocking issue."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._choices = analysis, Choices(analysis.routes)
        self._choice_words = cache(self._describe_choice)
        self._name_words = cache(self._describe_name)
        self._names = cache(self._names_to_explain)

    def when(self, node: str) -> list[Phrase]:
        """A line for each path to the node. One of them must hold, and each says so if it leaves conditions out."""
        needed = self._choices.preconditions[node]
        if needed.paths == {0}:
            return [["Always, unless the run stops earlier" if needed.complete else "Depending on earlier choices"]]
        first, *others = map(self._describe_path, sorted(needed.paths))
        more = [] if needed.complete else [", and depending on other earlier choices"]
        return [["Only if ", *first, *more], *(["or if ", *path, *more] for path in others)]

    def legend(self, node: str) -> Phrase:
        """Says what each name in `when` stands for, unless it is a tool's result.

        The author chooses the names, so `manager.approved` may be nothing but a constant of theirs.
        """
        choices = (choice for path in self._choices.preconditions[node].paths for choice in self._nearest(path))
        names = sorted({name for choice in choices if choice.handle != "error" for name in self._names(choice.node)})
        parts = [[Code(name), " is ", *self._name_words(name)] for name in names[:_MAX_NAMES]]
        if names[_MAX_NAMES:]:
            parts.append(["more names are no tool's result either"])
        return ["here ", *join_phrases(parts, "; ")] if parts else []

    def _nearest(self, path: int) -> list[Choice]:
        return list(islice(self._choices.along(path), _MAX_CHOICES))

    def _describe_path(self, path: int) -> Phrase:
        parts = [self._choice_words(choice) for choice in reversed(self._nearest(path))]
        earlier = path.bit_count() - len(parts)
        rest = [f", and depending on {counted(earlier, 'earlier choice')}"] if earlier else []
        if path.bit_count() > 1:
            parts = [["(", *part, ")"] if OR in part else part for part in parts]
        return [*join_phrases(parts, ", and "), *rest]

    def _describe_choice(self, choice: Choice) -> Phrase:
        words, fixed = describe_choice(self._analysis, *choice), self._analysis.fixed_handle(choice.node)
        return words if fixed is None else [*words, f" (this is {'always' if fixed == choice.handle else 'never'} so)"]

    def _names_to_explain(self, node: str) -> list[str]:
        nodes = self._analysis.nodes
        if not isinstance(nodes[node], Conditional):
            return []
        (condition,) = self._analysis.parsed.values[node].values()
        assert condition
        names = sorted(name for name in condition.references if name in nodes and not isinstance(nodes[name], Call))
        return names[: _MAX_NAMES + 1]

    def _describe_name(self, name: str) -> Phrase:
        origin = self._analysis.value(name)
        if origin.dependencies == (Dependency("input", name),):
            return ["the input of whoever starts the run"]
        if origin.dependencies == (Dependency("reason", name),):
            return ["a model's answer"]
        if origin.dependencies:
            return ["computed from ", *describe_dependencies(origin)]
        text = as_json(origin.values[0]) if origin.values else ""
        return ["fixed by the author", *([" as ", text] if 0 < len(text) <= _MAX_VALUE_CHARACTERS else [])]
