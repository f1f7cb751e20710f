"""The scheduler on random plans, with calls and waits ending in random orders and workers dying at random."""

from collections import Counter
from datetime import UTC, datetime

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from msgspec import Raw

from plangate.audit.evidence.evaluation import PackValues
from plangate.audit.evidence.replay import Replay
from plangate.catalog.registry import catalog
from plangate.common.chain import Actor
from plangate.common.jsontext import decode, encode
from plangate.plans.core.checks import check
from plangate.plans.core.document import parse_document
from plangate.plans.core.frozen import Frozen
from plangate.runs.core import events as ev
from plangate.runs.core.batches import Head
from plangate.runs.core.family_calls import Family, calls_of
from plangate.runs.core.frames import Frontier
from plangate.runs.core.history import History
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Program
from plangate.runs.core.scheduler import AttemptResult, Scheduler
from plangate.runs.core.state import RunState
from tests.support.documents import JOIN, branch, expr, look, plan, transform

POLL = {"until": "result.polls == 3", "every": 5, "max_seconds": 10**6}
ITEMS = {"items": [1, 2, 3], "max_items": 3}
APPROVER = Actor(2, "approver")


@st.composite
def documents(draw, waits=False):
    """Each node reads all that is upstream of it, so a wrong table shows in every later value.

    A label says how the simulation treats the node. Every failure is handled, or timing would decide where a run stops.
    """
    handles, upstream, nodes, paths = {"start": ["ok"]}, {"start": set()}, {}, []
    for name in draw(st.permutations("abcdefgh"))[: draw(st.integers(3, 8))]:
        parents = draw(st.lists(st.sampled_from(sorted(handles)), min_size=1, max_size=3, unique=True))
        paths += [f"{parent}:{draw(st.sampled_from(handles[parent]))}>{name}" for parent in parents]
        upstream[name] = set(parents).union(*(upstream[parent] for parent in parents))
        seen = expr(f"[{name!r}, {', '.join(f'default({other}, null)' for other in sorted(upstream[name]))}]")
        each = {
            "value": [seen, expr("item")],
            "for_each": ITEMS | {"max_parallel": draw(st.sampled_from([None, 1, 2]))},
        }
        goes_on = each | {"for_each": each["for_each"] | {"on_error": "continue"}}
        choices = [
            (look(seen), ["ok"]),
            (look(**each), ["ok"]),
            (look(**goes_on, label="item 2 fails"), ["ok"]),
            (transform(seen), ["ok"]),
            (branch(f"len(str({seen['$expr']})) % 2 == 0"), ["match", "no_match"]),
        ]
        waiting = [
            ({"kind": "wait", "seconds": draw(st.sampled_from([0, 7, 60]))}, ["ok"]),
            (look(seen, poll=POLL), ["ok"]),
            (look(**each, poll=POLL), ["ok"]),
            (look(seen, poll=POLL | {"until": "false", "max_seconds": 12}), ["error"]),
            (look(seen, confirm=True), ["ok"]),
            (look(**goes_on, confirm=True, poll=POLL, label="item 2 fails"), ["ok"]),
            (look(**each, confirm=True, label="declined"), ["error"]),
        ]
        joins = [(JOIN, ["ok"])] * (3 + 4 * waits) * (len(parents) > 1)
        nodes[name], handles[name] = draw(st.sampled_from(joins + choices + waiting * waits))
        paths += [f"{name}:error>{name}_failed"] * (handles[name] == ["error"])
    return plan(" ".join(paths), **nodes)


class Simulation:
    """Commits to a list, and lets `random` decide which calls end next, when time passes and when people answer."""

    def __init__(self, document, max_parallel, random, parent=None):
        """`parent` is the history of a run of the same family."""
        parsed = parse_document(document | {"limits": {"max_parallel": max_parallel}})
        name, relatives = ("clone", ("original",)) if parent else ("original", ())
        self.program = Program(Frozen(name, 1, parsed, None, dict(catalog().facts().tools), {}))
        self.safeguards = Safeguards(Family(calls_of(parent, None)) if parent else None)
        self.random, self.max_parallel, self.now = random, max_parallel, datetime.now(UTC)
        self.rows, self.head, self.invoked, self.returned = [], Head(), Counter(), Counter()
        self.commit([ev.RunStarted("digest", "approval", "seed", Actor(1, "agent"), Raw(b"{}"), relatives)])

    def commit(self, events):
        if events:
            row, self.head = self.head.write(events, self.now)
            self.rows.append(row)

    def batches(self):
        head = Head()
        for row in self.rows:
            batch, head = head.read(row)
            yield batch

    def fold(self, state_type=History):
        state = state_type(self.program)
        for batch in self.batches():
            state.apply_batch(batch)
        return state

    def verify(self):
        replay = Replay(self.program, PackValues())
        for batch in self.batches():
            for _, event in replay.state.events_of(batch):
                replay.follow(event)
            replay.end_batch()
        return replay

    def run(self, deaths=0):
        scheduler, in_flight, endings = self.take_over(), [], []
        while (state := scheduler.state).outcome == "running":
            state.now = self.now
            decision = scheduler.decide(endings)
            self.commit(decision.events)
            in_flight += decision.invocations
            self.invoked.update(call.key for call in decision.invocations)
            assert len(in_flight) <= self.max_parallel
            for loop, calls in Counter(frame.loop.frame for frame in state.in_flight.values() if frame.loop).items():
                assert calls <= (loop.step.node.for_each.max_parallel or calls)
            assert ids_in(state.frontier) == sorted(frame.id for frame in state.open_frames())
            if state.outcome == "running" and not in_flight:
                assert state.only_waits
                assert state.next_to_wake().until > self.now, "it stands still although a wait is over"
            if state.outcome == "running" and state.parked and not (in_flight and self.random.random() < 0.5):
                self.end_a_wait(state)
            if deaths and state.outcome == "running" and self.random.random() < 0.3:
                self.commit([ev.RunInterrupted("process_death", "")] * bool(in_flight))
                scheduler, in_flight, deaths = self.take_over(), [], deaths - 1
            self.random.shuffle(in_flight)
            ending = self.random.randint(1, len(in_flight)) if in_flight else 0
            endings = [self.result_of(call) for call in in_flight[:ending]]
            del in_flight[:ending]
        self.verify()
        return self.fold()

    def end_a_wait(self, state):
        frame = self.random.choice(list(state.parked.values()))
        if frame.id in state.held:
            is_declined = frame.step.node.label == "declined"
            verdict, voters = ("decline", ()) if is_declined else ("confirm", (APPROVER,))
            state.apply(vote := ev.ConfirmationVote(frame.id, frame.step.id, verdict, "", APPROVER, 1, voters))
            self.commit([vote])
        else:
            self.now = max(self.now, frame.until)

    def result_of(self, call):
        self.returned[call.key] += 1
        args = decode(call.arguments.json)
        if call.step.node.label == "item 2 fails" and args["value"][1] == 2:
            return AttemptResult(call, "failed", error=ev.Error("tool_failed", "No."))
        return AttemptResult(call, "ok", Payload(Raw(encode(args | {"polls": self.returned[call.key]}))))

    def take_over(self):
        return Scheduler(
            self.fold(RunState),
            artifact_store=None,
            ensure_tool_unchanged=lambda step: None,
            safeguards=self.safeguards,
        )


def ids_in(frontier):
    return [frame for first, last in frontier.ranges() for frame in range(first, last + 1)]


def observed(history):
    """In the order of entry: each frame's key, and what it settled with."""
    frames = [(frame.key, frame.step.id, frame.result and bytes(frame.result.raw)) for frame in history.frames.values()]
    return history.outcome, history.stop, frames


def results(history):
    """What the nodes settled with, in no order: when a wait ends decides which route is the last to reach a join."""
    settled = [frame for frame in history.frames.values() if frame.result]
    values = Counter((frame.step.id, frame.item, bytes(frame.result.raw)) for frame in settled)
    return history.outcome, history.failed_items, history.unattempted_items, values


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


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(documents(waits=True), st.integers(2, 6), st.randoms(use_true_random=True))
def test_it_gives_the_same_values_whenever_waits_end_and_a_clone_can_reuse_them_all(document, parallel, random):
    assume(freezes(document))
    original = Simulation(document, 1, random).run()
    assert results(Simulation(document, parallel, random).run(deaths=3)) == results(original)

    nodes = {name: node | {"reuse": True} if "tool" in node else node for name, node in document["nodes"].items()}
    clone = Simulation(document | {"nodes": nodes}, parallel, random, parent=original).run(deaths=2)
    assert results(clone) == results(original)
    assert {frame.status for frame in clone.frames.values() if frame.was_invoked} <= {"failed"}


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
