"""The scheduler on random plans, with calls ending in random orders and workers dying at random."""

from collections import Counter
from datetime import UTC, datetime

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from msgspec import Raw

from plangate.catalog.registry import catalog
from plangate.common.chain import Actor
from plangate.plans.core.checks import check
from plangate.plans.core.document import parse_document
from plangate.plans.core.frozen import Frozen
from plangate.runs.core import events as ev
from plangate.runs.core.batches import Head
from plangate.runs.core.frames import Frontier
from plangate.runs.core.history import History
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Program
from plangate.runs.core.scheduler import AttemptResult, Scheduler
from plangate.runs.core.state import RunState
from tests.support.documents import JOIN, branch, expr, look, plan, transform


@st.composite
def documents(draw):
    """Each node reads all that is upstream of it, so a wrong table shows in every later value."""
    handles, upstream, nodes, paths = {"start": ["ok"]}, {"start": set()}, {}, []
    for name in draw(st.permutations("abcdefgh"))[: draw(st.integers(3, 8))]:
        parents = draw(st.lists(st.sampled_from(sorted(handles)), min_size=1, max_size=3, unique=True))
        paths += [f"{parent}:{draw(st.sampled_from(handles[parent]))}>{name}" for parent in parents]
        upstream[name] = set(parents).union(*(upstream[parent] for parent in parents))
        seen = expr(f"[{name!r}, {', '.join(f'default({other}, null)' for other in sorted(upstream[name]))}]")
        choices = [
            (look(seen), ["ok"]),
            (look(seen, for_each={"items": [1, 2], "max_items": 2}), ["ok"]),
            (transform(seen), ["ok"]),
            (branch(f"len(str({seen['$expr']})) % 2 == 0"), ["match", "no_match"]),
        ]
        nodes[name], handles[name] = draw(st.sampled_from([(JOIN, ["ok"])] * 3 * (len(parents) > 1) + choices))
    return plan(" ".join(paths), **nodes)


class Simulation:
    """Commits to a list, and lets `random` decide which calls end next."""

    def __init__(self, document, max_parallel, random):
        parsed = parse_document(document | {"limits": {"max_parallel": max_parallel}})
        self.program = Program(Frozen("simulated", 1, parsed, None, dict(catalog().facts().tools), {}))
        self.random, self.max_parallel = random, max_parallel
        self.rows, self.head, self.invoked = [], Head(), Counter()
        self.commit([ev.RunStarted("digest", "approval", "seed", Actor(1, "agent"), Raw(b"{}"))])

    def commit(self, events):
        row, self.head = self.head.write(events, datetime.now(UTC))
        self.rows.append(row)

    def fold(self, state_type=History):
        state, head = state_type(self.program), Head()
        for row in self.rows:
            batch, head = head.read(row)
            state.apply_batch(batch)
        return state

    def run(self, deaths=0):
        scheduler, in_flight, endings = self.take_over(), [], []
        while scheduler.state.outcome == "running":
            decision = scheduler.decide(endings)
            if decision.events:
                self.commit(decision.events)
            in_flight += decision.invocations
            self.invoked.update(call.key for call in decision.invocations)
            assert len(in_flight) <= self.max_parallel
            assert ids_in(scheduler.state.frontier) == sorted(frame.id for frame in scheduler.state.open_frames())
            if deaths and in_flight and self.random.random() < 0.3:
                self.commit([ev.RunInterrupted("process_death", "")])
                scheduler, in_flight, deaths = self.take_over(), [], deaths - 1
            self.random.shuffle(in_flight)
            ending = self.random.randint(1, len(in_flight)) if in_flight else 0
            endings = [AttemptResult(call, "ok", Payload(Raw(call.arguments.json))) for call in in_flight[:ending]]
            del in_flight[:ending]
        return self.fold()

    def take_over(self):
        return Scheduler(self.fold(RunState), artifact_store=None, check_facts=lambda step: None)


def ids_in(frontier):
    return [frame for first, last in frontier.ranges() for frame in range(first, last + 1)]


def observed(history):
    """In the order of entry: each frame's key, and what it settled with."""
    frames = [(frame.key, frame.step.id, frame.result and bytes(frame.result.raw)) for frame in history.frames.values()]
    return history.outcome, history.stop, frames


def freezes(document):
    return all(issue.severity != "blocking" for issue in check(parse_document(document), catalog().facts()))


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(documents(), st.integers(2, 6), st.randoms(use_true_random=True))
def test_a_plan_that_freezes_gives_the_same_values_at_any_max_parallel_and_through_deaths(document, parallel, random):
    assume(freezes(document))
    serial = Simulation(document, 1, random)
    expected = observed(serial.run())
    assert set(serial.invoked.values()) <= {1}
    assert observed(Simulation(document, parallel, random).run()) == expected
    assert observed(Simulation(document, parallel, random).run(deaths=3)) == expected


@given(st.lists(st.none() | st.integers(0, 50)))
def test_the_frontier_s_ranges_are_the_fewest_that_name_its_frames(moves):
    frontier, expected = Frontier(), []
    for move in moves:
        if move is None or not expected:
            expected.append(frontier.new_id())
        else:
            frontier.remove(expected.pop(move % len(expected)))
    assert ids_in(frontier) == expected
    assert len(frontier.ranges()) == sum(frame - 1 not in expected for frame in expected)
