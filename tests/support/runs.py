"""Runs in this process, on a real worker and the suite's database, without a server or a broker."""

import uuid

import pytest
from django.db import connections

from plangate.plans import lifecycle
from plangate.review import confirmations, gate
from plangate.runs import control, faults, selectors, tasks
from plangate.runs.executor import pauses
from plangate.runs.executor.worker import Worker
from plangate.runs.models import Run
from tests.support import tools
from tests.support.plans import approved
from tests.support.programs import wait_for


class Runner:
    def __init__(self, cast, worker):
        self.cast, self.worker = cast, worker

    def start(self, document, **run_input):
        plan = approved(self.cast, document, plan_id=f"plan-{uuid.uuid4().hex[:12]}")
        control.start(self.cast.agent, plan.pk, run_input)
        return Started(self, plan.pk)

    def start_draft(self, draft, **run_input):
        """Takes a draft, such as a clone, through the gate, with whatever it repeats accepted."""
        waiting = lifecycle.freeze(draft.author, draft.pk)
        gate.approve(self.cast.approver, draft.pk, waiting.digest, "", True)
        control.start(self.cast.agent, draft.pk, run_input)
        return Started(self, draft.pk)

    def run(self, document, stop=None, **run_input):
        """Runs it to its end, which must be completion or else this kind of stop."""
        return self.start(document, **run_input).ends(stop)


class Started:
    def __init__(self, runner, plan_id):
        self.cast, self.id = runner.cast, plan_id

    @property
    def row(self):
        return Run.objects.get(plan=self.id)

    @property
    def history(self):
        """A fold of its own, which later events do not change."""
        return selectors.history_as_of(self.row, None)

    def ends(self, stop=None):
        wait_for(lambda: self.row.outcome != "running", "the run's end", 120)
        history = self.history
        assert (history.stop.kind if history.stop else None) == stop, history.stop
        return self

    def reaches(self, node):
        wait_for(lambda: node in self.called, f"the call of {node}")
        return self

    def until(self, condition):
        wait_for(lambda: condition(self.history), "that point in the run")
        return self

    def waits(self, reason):
        """Until its latest wait has this reason, and it has nothing else to do."""

        def is_waiting():
            parked = self.events("node_parked")
            return parked and parked[-1]["reason"] == reason and self.history.only_waits

        wait_for(is_waiting, f"a wait for {reason}")
        return self

    def votes(self, verdict="confirm", by=None, comment=""):
        """On the frame that was held last."""
        frame = [event for event in self.events("node_parked") if "calls" in event][-1]["frame"]
        confirmations.answer(by or self.cast.approver, self.id, frame, verdict, comment)
        return self

    def settles(self, node):
        wait_for(lambda: self.events("node_settled", node=node), f"the settling of {node}")
        return self

    @property
    def invocations(self):
        return tools.invocations(self.id)

    @property
    def called(self):
        return [line["node"] for line in self.invocations]

    def got(self, node):
        return [line["value"] for line in self.invocations if line["node"] == node]

    def events(self, of_type=None, **fields):
        found, row = [], self.row
        while page := selectors.events_after(row, len(found)):
            found += page
        return [e for e in found if of_type in (None, e["type"]) and fields.items() <= e.items()]

    def value(self, node):
        return self.events("node_settled", node=node)[-1]["value"]

    def abort(self, by=None, **options):
        control.abort(by or self.cast.agent, self.id, **options)
        return self

    def resume(self, by=None):
        control.resume(by or self.cast.agent, self.id)
        return self

    def answer(self, verdict, **options):
        history = self.history
        frame = (history.indeterminate() or history.answered())[0]
        control.resolve(self.cast.admin, self.id, frame.id, verdict, "Checked the ledger.", **options)
        return self


@pytest.fixture
def worker(db, monkeypatch):
    """It waits only a moment between attempts."""
    for left_open in tools.ledger_folder().glob("*.gate"):  # by an earlier test, which may have used the same name
        left_open.unlink()
    working = Worker(lease_seconds=30)
    monkeypatch.setattr(tasks, "local_workers", [working])
    monkeypatch.setattr(pauses, "LONGEST_BACKOFF_SECONDS", 0.001)
    working.start()
    yield working
    working.stop(grace_seconds=0.2)


@pytest.fixture
def runner(cast, worker):
    return Runner(cast, worker)


@pytest.fixture
def at_fault_point(monkeypatch):
    """`at_fault_point(point, action, when=…)` calls `action` once, on the executor's own thread."""
    monkeypatch.setattr(faults, "listeners", [])

    def once(point, action, when=lambda subject: True):
        def listener(reached, plan_id, subject):
            if reached == point and when(subject):
                faults.listeners.remove(listener)
                action()
                connections.close_all()

        faults.listeners.append(listener)

    return once
