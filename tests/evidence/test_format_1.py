"""A log in the format of 0.1.0 folds and verifies as the same run. tests/stored has logs that 0.1.0 really wrote."""

from plangate.audit.evidence import pack
from plangate.runs.core.batches import Head, Row
from plangate.runs.core.history import History
from tests.evidence.packs import BUSY, exported, forged, verified, why_not


def in_format_1(records, batches):
    for batch in batches:
        del batch["format"]
        batch["events"] = [
            as_it_was(each) for each in batch["events"] if each["type"] not in ("node_parked", "node_woken")
        ]


def as_it_was(found):
    if found["type"] != "attempt_ended":
        return found
    unsettled = {name: found[name] for name in ("frame", "attempt", "status", "error")}
    return {"type": "frontier_snapshot", "frames": [], "unsettled": unsettled}


def summary(history):
    return [
        (frame.id, frame.status, frame.result, [(each.status, each.error, each.args) for each in frame.attempts])
        for frame in history.frames.values()
    ]


def test_attempts_and_joins_are_upgraded_and_keep_their_stored_numbers(runner, cast):
    run = runner.run(BUSY, cents=100)
    content, added = forged(exported(cast, run.id), in_format_1), run.events("node_parked") + run.events("node_woken")
    history, head = History(run.history.program), Head()
    for line in map(pack.read_line, content.splitlines()):
        if isinstance(line, pack.BatchLine):
            batch, head = head.read(Row(line.seq, line.text, line.hash))
            history.apply_batch(batch)
    assert summary(history) == summary(run.history)
    assert {"parked", "ok", "failed"} == {frame.status for frame in history.frames.values()}
    assert history.milestones[-1].seq == verified(content).head.seq == len(run.events()) - len(added)


def test_each_batch_is_held_to_the_format_that_it_names(runner, cast):
    content = exported(cast, runner.run(BUSY, cents=100).id)

    def old_events_in_a_new_batch(records, batches):
        in_format_1(records, batches)
        for batch in batches:
            batch["format"] = 2

    assert "is wrong" in why_not(forged(content, old_events_in_a_new_batch))
    assert "can't be read" in why_not(forged(content, lambda records, batches: [b.pop("format") for b in batches]))
    assert "newer Plangate" in why_not(forged(content, lambda records, batches: batches[-1].update(format=3)))
