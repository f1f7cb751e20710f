"""When a step runs, in words: its "Only if" lines, and what the names in them stand for."""

from functools import cache
from itertools import chain, islice

from plangate.common.wording import counted
from plangate.plans.core.analysis import Analysis, Dependency
from plangate.plans.core.nodes import CASE, Call, Conditional
from plangate.review.core.prose.arguments import describe_dependencies
from plangate.review.core.prose.choices import Choice, Choices
from plangate.review.core.prose.node_words import OR, describe_choice
from plangate.review.core.prose.phrases import Code, Phrase, and_list, as_json, join_phrases

_MAX_CHOICES = 4
_MAX_CASES = 10
_MAX_NAMES = 6
_MAX_VALUE_CHARACTERS = 200


class Conditions:
    """Words the conditions of each step of a plan that has no blocking issue.

    A *choice* is a node taking certain handles. A *path* is a bit mask of the choices that lead to a step, so 0 is
    a path with no condition.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._choices = analysis, Choices(analysis.routes)
        self._choice_words = cache(self._describe_choice)
        self._name_words = cache(self._describe_name)
        self._names = cache(self._names_to_explain)
        self._success_choices = self._choices.where(lambda choice: choice.handles == {"ok"})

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
        choices = (
            choice for path in self._choices.preconditions[node].paths for choice in self._choices_to_mention(path)
        )
        names = sorted({name for choice in choices if choice.handles != {"error"} for name in self._names(choice.node)})
        parts = [[Code(name), " is ", *self._name_words(name)] for name in names[:_MAX_NAMES]]
        if names[_MAX_NAMES:]:
            parts.append(["other names here do not come straight from a tool either"])
        return ["here ", *join_phrases(parts, "; ")] if parts else []

    def _choices_to_mention(self, path: int) -> list[Choice]:
        """The choices to mention, in the plan's order. If there are too many, plain successes are left out."""
        along, position = self._choices.along, self._analysis.routes.position
        ranked = chain(along(path & ~self._success_choices), along(path & self._success_choices))
        return sorted(islice(ranked, _MAX_CHOICES), key=lambda choice: position[choice.node])

    def _describe_path(self, path: int) -> Phrase:
        parts = [self._choice_words(choice) for choice in self._choices_to_mention(path)]
        left_out = path.bit_count() - len(parts)
        rest = [f", and depending on {counted(left_out, 'other choice')}"] if left_out else []
        if path.bit_count() > 1:
            parts = [["(", *part, ")"] if OR in part else part for part in parts]
        return [*join_phrases(parts, ", and "), *rest]

    def _describe_choice(self, choice: Choice) -> Phrase:
        handles, fixed = sorted(choice.handles), self._analysis.fixed_handle(choice.node)
        cases = [describe_choice(self._analysis, choice.node, each) for each in handles if each.startswith(CASE)]
        options = [describe_choice(self._analysis, choice.node, each) for each in handles if not each.startswith(CASE)]
        if cases:
            labels = [case[-1:] for case in cases[:_MAX_CASES]]
            labels += [[f"one of {counted(len(cases[_MAX_CASES:]), 'other case')}"]] if cases[_MAX_CASES:] else []
            options.insert(0, [*cases[0][:-1], *and_list(labels, "or")])
        words = join_phrases(options, OR)
        return words if fixed is None else [*words, f" (this is {'always' if fixed in handles else 'never'} so)"]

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
