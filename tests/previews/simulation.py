"""Previews and runs with no database and no threads. `data` stands for the world that look-ups read."""

from datetime import UTC, datetime

from msgspec import Raw

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.common.chain import Actor
from plangate.common.jsontext import decode, encode
from plangate.plans.core.document import parse_document
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.preview import read_preview
from plangate.runs.core import events as ev
from plangate.runs.core.heavy import Job
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.payloads import Payload
from plangate.runs.core.preview import stopping
from plangate.runs.core.preview.walk import Walk
from plangate.runs.core.program import Program
from plangate.runs.core.scheduler import AttemptResult, Scheduler
from plangate.runs.core.state import RunState
from tests.support.documents import call, expr

NOW = datetime(2030, 1, 1, tzinfo=UTC)
EFFECTS = {"t.look": "read", "t.fetch": "read", "t.pay": "write"}
FACTS = Facts(
    {name: ToolFacts(name, {"type": "object"}, effect, True, "1", name) for name, effect in EFFECTS.items()},
    {name: ModelFacts(name, "m", "nowhere") for name in ("open", "closed")},
    ungated=frozenset({"t.look", "open"}),
)


def _calls_to(tool):
    def node(fields=None, /, **args):
        """An argument that begins with = is an expression."""
        is_expression = {name for name, value in args.items() if isinstance(value, str) and value.startswith("=")}
        return call(tool, args | {name: expr(args[name][1:]) for name in is_expression}, **fields or {})

    return node


look, fetch, pay = map(_calls_to, EFFECTS)


def ask(model, **args):
    return {"kind": "reason", "model": model, "prompt": "Write.", "output": True, "args": look(**args)["args"]}


def each(items, most=50, **options):
    return {"for_each": {"items": expr(items) if isinstance(items, str) else items, "max_items": most, **options}}


class Simulation:
    def __init__(self, document):
        self.program = Program(Frozen("simulated", 1, parse_document(document), None, FACTS.tools, FACTS.models))
        self.looked_up, self.made, self.held = [], [], []

    def preview(self, data=None, **options):
        walk, results = Walk(self.program, FACTS.ungated, _NoArtifacts(), lambda job: job.evaluate(), **options), []
        walk.state.now = NOW
        while not walk.is_over:
            calls = walk.decide(results).invocations
            self.looked_up += calls
            results = [_result(each, data or {}) for each in calls]
        self.shown = read_preview(encode(walk.preview()))
        return self.shown

    def expected_stop(self):
        could = stopping.could_stop(self.shown, self.program.analysis)
        stop = stopping.expected_stop(self.shown, self.program, _NoArtifacts(), Job.evaluate, NOW, Safeguards())
        assert could or not stop
        return stop

    def run(self, data=None, random=None, **run_input):
        """Confirms whatever waits. With `random`, calls end in any order. Gives the reasons of each wait."""
        state, results, in_flight = RunState(self.program), [], []
        state.now, self.made, self.held, self.failed = NOW, [], [], set()
        state.apply(ev.RunStarted("", "", "", Actor(1, "agent"), Raw(encode(run_input))))
        scheduler = Scheduler(state, _NoArtifacts(), lambda step: None, safeguards=Safeguards(preview=self.shown))
        while state.outcome == "running":
            decision = scheduler.decide(results)
            self.failed |= {e.node for e in decision.events if isinstance(e, ev.NodeSettled) and e.status == "failed"}
            for each in decision.invocations:
                self.made.append((state.in_flight[each.frame], decode(each.arguments.json)))
                in_flight.append(each)
            for frame in list(state.held.values()):
                self.held.append(frame)
                bo = Actor(2, "bo")
                state.apply(ev.ConfirmationVote(frame.id, frame.step.id, "confirm", "", bo, 1, (bo,)))
            if random:
                random.shuffle(in_flight)
            ending = random.randint(1, len(in_flight)) if random and in_flight else len(in_flight)
            results, in_flight = [_result(each, data or {}) for each in in_flight[:ending]], in_flight[ending:]
        self.state = state
        return [(frame.step.id, frame.hold.why) for frame in self.held]


def _result(invocation, data):
    """A call gives `data[key]`, and fails if there is none. With no `key`, it gives `data[node]` or its arguments."""
    args = decode(invocation.arguments.json)
    if "key" in args and args["key"] not in data:
        return AttemptResult(invocation, "failed", error=ev.Error("tool_failed", f"No {args['key']}."))
    return AttemptResult(invocation, "ok", Payload(Raw(encode(data.get(args.get("key", invocation.step.id), args)))))


class _NoArtifacts:
    read = read_masked = check = None

    def put(self, json):
        return None
