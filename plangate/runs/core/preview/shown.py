"""Compares the calls of a run with its preview: the list of expected calls that its approvers were shown.

An *entry* is one call in that list. Its `later` arguments were unknown at the time, and match any value. A *frame* is
one execution of a node (or *step*), and its *route* is the path of edges that led to it. Parallel routes split at a
*fork* and meet at a *join*. A *guard* is a schema with which the plan limits an argument.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from plangate.common.jsontext import Json
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.plans.core.document import default_edge_id
from plangate.plans.core.preview import Lookup, Preview, ShownCall
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.frames import Frame, Route
from plangate.runs.core.handles import Handle
from plangate.runs.core.history import FrameRecord, History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.matching import CallIndex, signature, without_file_locations
from plangate.runs.core.program import Program, Step
from plangate.runs.core.tables import Results


def last_edge_name(route: Route) -> str:
    """The name of the route's last edge in `Preview.routes`. Joins are named there too, and `edge.id` could clash."""
    return default_edge_id(route.edge.source, route.edge.target, route.edge.handle)


class Shown:
    """What a run's approvers were shown, by node and route. With no preview, that is only constants and guards."""

    def __init__(self, preview: Preview | None, program: Program) -> None:
        self.preview, self._program = preview, program
        shown = preview or Preview()
        self._entries: dict[tuple[str, int], list[ShownCall]] = defaultdict(list)
        for entry in shown.calls:
            for route in entry.routes:
                self._entries[entry.node, route].append(entry)
        self._number_after_hop = {hop: number for number, hops in enumerate(shown.routes, 1) for hop in hops}
        self._route_numbers: dict[Route | None, int] = {None: 0}
        self._model_answers = {
            signature(lookup.node, without_file_locations(lookup.args)): lookup
            for lookup in shown.lookups
            if lookup.status == "ok" and program.steps[lookup.node].model
        }

    def applies_to(self, step: Step) -> bool:
        """Whether the step's calls need comparing at all."""
        return self.preview is not None or step.id in self._program.unguarded

    def needing_a_person(self, frame: Frame, calls: Iterable[Json], results: Results) -> tuple[list[int], list[int]]:
        """Two lists of positions in `calls`: those that were not shown, and those that were shown only in part.

        In part means that an argument was unknown, and that the plan has no guard to limit its value.
        """
        step, unguarded = frame.step, self._program.unguarded.get(frame.step.id, [])
        if not self.preview:
            return [], [position for position, _ in enumerate(calls)] if unguarded else []
        if not step.is_gated(self.preview.ungated):
            return [], []  # It needs no approval, so the preview does not list it.
        matches = list(enumerate(self._match(step, frame.route, calls, partial(results.may_open, frame.table))))
        changed = [position for position, entry in matches if not entry]
        return changed, [position for position, entry in matches if entry and _has_unknown(entry, unguarded)]

    def entries(self, step: Step, route: Route | None) -> list[ShownCall]:
        """What was shown for this node on this route."""
        return self._entries.get((step.id, self._route_number(route)), [])

    def _match(
        self, step: Step, route: Route | None, calls: Iterable[Json], is_real: Callable[[Handle], bool] = bool
    ) -> list[ShownCall | None]:
        """The entry that matches each of a frame's `calls`, or None. `is_real` rejects a forged reference to a file."""
        index: CallIndex[ShownCall] = CallIndex()
        for entry in self.entries(step, route):
            index.add(
                entry, "", without_file_locations(entry.args), entry.later, step.max_items if entry.list_later else 1
            )
        return index.match("", [without_file_locations(args, is_real) for args in calls])

    def unmatched(self, step: Step, route: Route | None, calls: Iterable[Json]) -> list[ShownCall]:
        """The entries of one frame that none of these calls matches."""
        used = set(map(id, self._match(step, route, calls)))
        return [entry for entry in self.entries(step, route) if id(entry) not in used]

    def answer(self, step: Step, args: Json) -> Lookup | None:
        """The answer that the step's model gave to these same arguments while the preview was made."""
        return self._model_answers.get(signature(step.id, without_file_locations(args)))

    def _route_number(self, route: Route | None) -> int:
        """The number that the preview gave this route.

        A route that the preview did not take keeps the number that it had so far. No entry further on has that
        number, since the preview begins a new route at every node that several edges lead to.
        """
        hops: list[tuple[Route, str]] = []  # each route not yet numbered, with the name of its last edge or join
        while route and route not in self._route_numbers:
            if fork := self._program.forks.get(join := route.edge.target):
                # Timing decides which route continues from a join, so skip the edges between the fork and the join.
                hops.append((route, join))
                while route and route.edge.target != fork:
                    route = route.before
            else:
                hops.append((route, last_edge_name(route)))
                route = route.before
        number = self._route_numbers[route]
        for longer, hop in reversed(hops):
            number = self._route_numbers[longer] = self._number_after_hop.get((number, hop), number)
        return number


def _has_unknown(entry: ShownCall, arguments: list[str]) -> bool:
    return any(name in entry.later or ALL_ARGUMENTS in entry.later for name in arguments)


def shown_instead(preview: Preview, history: History, frame: Frame | FrameRecord, calls: list[Json]) -> list[ShownCall]:
    """What approvers saw in place of a frame's changed `calls`: the frame's entries that no call matches."""
    return Shown(preview, history.program).unmatched(frame.step, frame.route, calls)


def shown_but_not_made(preview: Preview, history: History, evaluator: Evaluator) -> list[ShownCall]:
    """The calls that were shown, and that the run has passed by or can no longer reach.

    A call that depended on an unknown condition or a failure is left out, unless the run reached its node.
    """
    shown = Shown(preview, history.program)
    reached: set[int] = set()
    passed_by: set[int] = set()
    for record in history.frames.values():
        if record.item is None and (entries := shown.entries(record.step, record.route)):
            reached.update(map(id, entries))
            if record.is_settled or history.is_over:
                frames = history.item_frames(record).values() or [record]
                calls = (each for each in frames if each.was_invoked or each.reused_from)
                made = [args for call in calls if (args := arguments_of(evaluator, call)) is not None]
                passed_by.update(
                    id(each) for each in shown.unmatched(record.step, record.route, made) if not each.list_later
                )
    return [
        entry
        for entry in preview.calls
        if id(entry) in passed_by or (history.is_over and entry.certain and id(entry) not in reached)
    ]
