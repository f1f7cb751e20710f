"""A log in the format of 0.1.0 folds and verifies as the same run. tests/stored has logs that 0.1.0 really wrote."""

from plangate.audit.evidence import pack
from plangate.runs.core.batches import Head, Row
from plangate.runs.core.events import AttemptEnded
from plangate.runs.core.history import History
from tests.evidence.packs import BUSY, exported, forged, verified, why_not


def folded(content, history):
    head = Head()
    for line in map(pack.read_line, content.splitlines()):
        if isinstance(line, pack.BatchLine):
            batch, head = head.read(Row(line.seq, line.text, line.hash))
            history.apply_batch(batch)
    return history


class Downgrade(History):
    """Having folded a log, it rewrites that log as 0.1.0 would have written it."""

    def __init__(self, program):
        super().__init__(program)
        self.frontiers = {}

    def apply(self, event):
        super().apply(event)
        if isinstance(event, AttemptEnded):
            self.frontiers[event.frame, event.attempt] = self.frontier.ranges()

    def __call__(self, records, batches):
        for batch in batches:
            del batch["format"]
            kept = [event for event in batch["events"] if event["type"] not in ("node_parked", "node_woken")]
            batch["events"] = [self.snapshot(event) if event["type"] == "attempt_ended" else event for event in kept]

    def snapshot(self, ended):
        unsettled = {name: ended[name] for name in ("frame", "attempt", "status", "error")}
        frames = self.frontiers[ended["frame"], ended["attempt"]]
        return {"type": "frontier_snapshot", "frames": frames, "unsettled": unsettled}


def summary(history):
    return [
        (frame.id, frame.status, frame.result, [(each.status, each.error, each.args) for each in frame.attempts])
        for frame in history.frames.values()
    ]


def test_attempts_and_joins_are_upgraded_and_keep_their_stored_numbers(runner, cast):
    run = runner.run(BUSY, cents=100)
    content, program = exported(cast, run.id), run.history.program
    old = forged(content, folded(content, Downgrade(program)))
    history, added = folded(old, History(program)), run.events("node_parked") + run.events("node_woken")
    assert summary(history) == summary(run.history)
    assert {"parked", "ok", "failed"} == {frame.status for frame in history.frames.values()}
    assert history.milestones[-1].seq == verified(old).head.seq == len(run.events()) - len(added)


def test_each_batch_is_held_to_the_format_that_it_names(runner, cast):
    run = runner.run(BUSY, cents=100)
    content = exported(cast, run.id)

    def old_events_in_a_new_batch(records, batches):
        folded(content, Downgrade(run.history.program))(records, batches)
        for batch in batches:
            batch["format"] = 2

    assert "is wrong" in why_not(forged(content, old_events_in_a_new_batch))
    assert "can't be read" in why_not(forged(content, lambda records, batches: [b.pop("format") for b in batches]))
    assert "newer Plangate" in why_not(forged(content, lambda records, batches: batches[-1].update(format=3)))
