"""Works out when each node of a plan runs, and puts that into words: its "Only if" lines.

A node leaves by a *handle*, such as `match` or `error`. A *choice* is a node taking certain handles. A *path* is the
choices that lead to a node, as an integer with a bit for each, so 0 is a path with no condition. A `Phrase` is the
parts of a sentence, as a list of strings.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, reduce
from itertools import chain, islice
from operator import and_
from typing import NamedTuple

from plangate.common.wording import counted
from plangate.plans.core.analysis import Analysis, Dependency
from plangate.plans.core.analysis.routes import Routes
from plangate.plans.core.nodes import CASE, Call, Conditional
from plangate.review.core.prose.arguments import describe_dependencies
from plangate.review.core.prose.node_words import OR, describe_choice
from plangate.review.core.prose.phrases import Code, Phrase, and_list, as_json, join_phrases

_MAX_PATHS = 4  # kept for one node
_MAX_CHOICES = 4  # mentioned for one path
_MAX_CASES = 10  # of a `select` node, mentioned for one choice
_MAX_NAMES = 6  # explained in one legend
_MAX_VALUE_CHARACTERS = 200  # of a constant that a legend quotes


class Choice(NamedTuple):
    """A node taking any one of these handles. There are several where, say, two cases lead to the same node."""

    node: str
    handles: frozenset[str]


@dataclass(frozen=True, slots=True)
class Precondition:
    """What a run needs in order to reach a node: all the choices of at least one of these paths."""

    paths: frozenset[int]
    complete: bool = True
    """False if there were too many paths to keep, so that only the choices common to all of them are left."""


class Choices:
    """Works out each node's precondition from `routes`, the plan's graph, and gives each choice its bit."""

    def __init__(self, routes: Routes) -> None:
        self._choices: list[Choice] = []
        self._bits: dict[Choice, int] = {}
        self._routes = routes
        self.preconditions: dict[str, Precondition] = {}
        for node in routes.order:
            arrivals = [Choice(source, frozenset(handles)) for source, handles in routes.arrivals[node].items()]
            by_source = list(map(self._after, arrivals)) or [Precondition(frozenset([0]))]
            self.preconditions[node] = (
                reduce(self._reached_by_both, by_source) if routes.is_join(node) else self._reached_by_any(by_source)
            )
            targets = {target for each in routes.targets[node].values() for target in each}
            # A target that every possible handle leads to involves no choice, so it gets no bit.
            handle_sets = {frozenset(routes.arrivals[target][node]) for target in targets}
            for handles in sorted(handle_sets - {frozenset(routes.possible_handles(node))}, key=sorted):
                self._bits[Choice(node, handles)] = 1 << len(self._choices)
                self._choices.append(Choice(node, handles))

    def choices_on(self, path: int) -> Iterator[Choice]:
        """The choices of a path, latest first."""
        while path:
            position = path.bit_length() - 1
            yield self._choices[position]
            path ^= 1 << position

    def mask_of(self, is_wanted: Callable[[Choice], bool]) -> int:
        """The bits of all the choices that `is_wanted` accepts."""
        return sum(bit for choice, bit in self._bits.items() if is_wanted(choice))

    def _after(self, choice: Choice) -> Precondition:
        """The precondition of the choice's node, with that choice added to each path."""
        before, bit = self.preconditions[choice.node], self._bits.get(choice, 0)
        return Precondition(frozenset(path | bit for path in before.paths), before.complete) if bit else before

    def _reached_by_any(self, options: list[Precondition]) -> Precondition:
        if len(options) == 1:
            return options[0]
        paths = {path for option in options for path in option.paths}
        return self._simplified(paths, all(option.complete for option in options))

    def _reached_by_both(self, one: Precondition, other: Precondition) -> Precondition:
        paths = {first | second for first in one.paths for second in other.paths}
        return self._simplified(paths, one.complete and other.complete)

    def _simplified(self, paths: set[int], complete: bool) -> Precondition:
        """Merges the paths as far as that keeps their meaning. If too many are left, keeps only what they share."""
        if len(paths) <= _MAX_PATHS**3:  # With more, merging them is too slow to try.
            while shorter := self._without_last_choices(paths) - paths:
                paths |= shorter
            paths = {path for path in paths if not any(other != path and other & path == other for other in paths)}
        if len(paths) > _MAX_PATHS:
            return Precondition(frozenset([reduce(and_, paths)]), complete=False)
        return Precondition(frozenset(paths), complete)

    def _without_last_choices(self, paths: set[int]) -> set[int]:
        """Shortens the paths whose last choice does not matter, because the paths cover every handle of its node."""
        covered: defaultdict[tuple[int, str], set[str]] = defaultdict(set)
        for path in paths - {0}:
            last = next(self.choices_on(path))
            covered[path ^ self._bits[last], last.node] |= last.handles
        return {before for (before, node), handles in covered.items() if handles >= self._routes.possible_handles(node)}


class Conditions:
    """Puts each node's precondition into words. The plan must have passed validation."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._choices = analysis, Choices(analysis.routes)
        self._choice_words = cache(self._describe_choice)
        self._name_words = cache(self._describe_name)
        self._names = cache(self._names_to_explain)
        self._successes = self._choices.mask_of(lambda choice: choice.handles == {"ok"})

    def when(self, node: str) -> list[Phrase]:
        """An "Only if" or "or if" line for each path to the node. A line that omits some choices says so."""
        needed = self._choices.preconditions[node]
        if needed.paths == {0}:
            return [["Always, unless the run stops earlier" if needed.complete else "Depending on earlier choices"]]
        first, *others = map(self._describe_path, sorted(needed.paths))
        more = [] if needed.complete else [", and depending on other earlier choices"]
        return [["Only if ", *first, *more], *(["or if ", *path, *more] for path in others)]

    def legend(self, node: str) -> Phrase:
        """Says what each name in the lines from `when` stands for, unless it is a tool's result.

        The plan's author chooses the names, so `manager.approved` may be a mere constant that misleads the approver.
        """
        paths = self._choices.preconditions[node].paths
        choices = (choice for path in paths for choice in self._choices_to_mention(path))
        names = sorted({name for choice in choices if choice.handles != {"error"} for name in self._names(choice.node)})
        parts = [[Code(name), " is ", *self._name_words(name)] for name in names[:_MAX_NAMES]]
        if names[_MAX_NAMES:]:
            parts.append(["other names here do not come straight from a tool either"])
        return ["here ", *join_phrases(parts, "; ")] if parts else []

    def _choices_to_mention(self, path: int) -> list[Choice]:
        """The choices to mention, in the plan's order. If there are too many, "it succeeded" is dropped first."""
        choices_on, position = self._choices.choices_on, self._analysis.routes.position
        ranked = chain(choices_on(path & ~self._successes), choices_on(path & self._successes))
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
        """The nodes, other than tool calls, that this node's condition reads."""
        nodes = self._analysis.nodes
        if not isinstance(nodes[node], Conditional):
            return []
        (condition,) = self._analysis.parsed.values[node].values()
        assert condition
        names = sorted(name for name in condition.references if name in nodes and not isinstance(nodes[name], Call))
        return names[: _MAX_NAMES + 1]

    def _describe_name(self, name: str) -> Phrase:
        """Says where the value of the node `name` comes from."""
        origin = self._analysis.value(name)
        if origin.dependencies == (Dependency("input", name),):
            return ["the input of whoever starts the run"]
        if origin.dependencies == (Dependency("reason", name),):
            return ["a model's answer"]
        if origin.dependencies:
            return ["computed from ", *describe_dependencies(origin)]
        text = as_json(origin.values[0]) if origin.values else ""
        return ["fixed by the author", *([" as ", text] if 0 < len(text) <= _MAX_VALUE_CHARACTERS else [])]
