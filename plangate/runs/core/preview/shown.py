"""Compares the calls of a run with those that its preview showed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from plangate.common.jsontext import Json
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.document import default_edge_id
from plangate.plans.core.preview import Lookup, Preview, ShownCall
from plangate.runs.core.frames import Frame, Route
from plangate.runs.core.handles import Handle
from plangate.runs.core.matching import CallIndex, by_content, signature
from plangate.runs.core.program import Program, Step
from plangate.runs.core.tables import Results


def way_of(route: Route) -> str:
    """What `Preview.routes` calls the route's last edge. It is not the edge's own id, which might be a join's too."""
    return default_edge_id(route.edge.source, route.edge.target, route.edge.handle)


class Shown:
    """What the approvers of one run were shown. With no preview, they saw only the plan's constants and guards."""

    def __init__(self, preview: Preview | None, program: Program) -> None:
        self.preview, self._program = preview, program
        shown = preview or Preview()
        self._entries: dict[tuple[str, int], list[ShownCall]] = defaultdict(list)
        for entry in shown.calls:
            for route in entry.routes:
                self._entries[entry.node, route].append(entry)
        self._route_after = {way: number for number, ways in enumerate(shown.routes, 1) for way in ways}
        self._numbers: dict[Route | None, int] = {None: 0}
        self._answers = {
            signature(lookup.node, by_content(lookup.args)): lookup
            for lookup in shown.lookups
            if lookup.status == "ok" and program.steps[lookup.node].model
        }

    def applies_to(self, step: Step) -> bool:
        """Whether any method below can find something for this step."""
        return self.preview is not None or step.id in self._program.unguarded

    def needing_a_person(self, frame: Frame, calls: Iterable[Json], results: Results) -> tuple[list[int], list[int]]:
        """Of one frame's calls, the positions of those that were not shown, and of those that were shown too little.

        Too little means that an argument was left to be known later, although no guard bounds it.
        """
        step, unguarded = frame.step, self._program.unguarded.get(frame.step.id, [])
        if not self.preview:
            return [], [position for position, _ in enumerate(calls)] if unguarded else []
        if not step.is_gated(self.preview.ungated):
            return [], []
        matches = list(enumerate(self._match(step, frame.route, calls, partial(results.may_open, frame.table))))
        changed = [position for position, entry in matches if not entry]
        return changed, [position for position, entry in matches if entry and _leaves_open(entry, unguarded)]

    def entries(self, step: Step, route: Route | None) -> list[ShownCall]:
        """What was shown for this node on this route."""
        return self._entries.get((step.id, self._number(route)), [])

    def _match(
        self, step: Step, route: Route | None, calls: Iterable[Json], is_real: Callable[[Handle], bool] = bool
    ) -> list[ShownCall | None]:
        """For the arguments of each of one frame's calls, the entry that showed it."""
        index: CallIndex[ShownCall] = CallIndex()
        for entry in self.entries(step, route):
            index.add(entry, "", by_content(entry.args), entry.later, step.max_items if entry.list_later else 1)
        return index.match("", [by_content(args, is_real) for args in calls])

    def unmatched(self, step: Step, route: Route | None, calls: Iterable[Json]) -> list[ShownCall]:
        """The entries of one frame that none of these calls matches."""
        used = set(map(id, self._match(step, route, calls)))
        return [entry for entry in self.entries(step, route) if id(entry) not in used]

    def answer(self, step: Step, args: Json) -> Lookup | None:
        """The look-up in which the step's model answered these same arguments."""
        return self._answers.get(signature(step.id, by_content(args)))

    def _number(self, route: Route | None) -> int:
        """The number that the preview gave this route.

        Where the run leaves the preview's routes, the number stays as it was. No entry behind that place has it,
        since the preview begins a new route at every node that several edges lead to.
        """
        ways: list[tuple[Route, str]] = []
        while route and route not in self._numbers:
            if fork := self._program.forks.get(join := route.edge.target):
                # Which arrival goes on from a join depends on timing, so only the way to its fork counts.
                ways.append((route, join))
                while route and route.edge.target != fork:
                    route = route.before
            else:
                ways.append((route, way_of(route)))
                route = route.before
        number = self._numbers[route]
        for later, way in reversed(ways):
            number = self._numbers[later] = self._route_after.get((number, way), number)
        return number


def _leaves_open(entry: ShownCall, arguments: list[str]) -> bool:
    return any(name in entry.later or ALL_ARGUMENTS in entry.later for name in arguments)
