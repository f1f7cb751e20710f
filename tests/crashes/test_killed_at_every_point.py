"""SIGKILL before and after every commit and every call, in plans with every kind of node and of wait."""

import io
from collections import Counter

import pytest

from plangate.audit.evidence.verify import read_key, verify
from tests.catalog.endpoint import completion, serving
from tests.support.documents import JOIN, branch, call, expr, look, plan, select, send, store, transform
from tests.support.install import ok
from tests.support.programs import wait_for

TRIPWIRE = {"wrapper": "tests.crashes.tripwire"}
NOT_REPLAY_SAFE = {"pay", "each", "flop"}

EVERY_KIND = plan(
    "start>order>due:match>pay>meet>note>each>pick:case:on>flop:error>file>text>end order>save>meet pick:default>never",
    limits={"max_parallel": 1},
    order=look(7),
    due=branch("order.value > 0"),
    pay=send(expr("order.value")),
    save=store("saved"),
    meet=JOIN,
    note={"kind": "reason", "prompt": "Say on.", "output": {"type": "object"}},
    each=send(expr("item"), for_each={"items": expr("[pay.value, save.value]"), "max_items": 2}),
    pick=select("note.say"),
    flop=send(script=["fail", "fail"]),
    file=call("test.draft_file", {"text": "receipt"}),
    text=transform(expr("read_text(file)")),
    end=look(expr("[each, len(flop.error.code), text]")),
)

FIRST_ITEM = plan("start>each", each=send("a"))
EVERY_WAIT = plan(
    "start>nap>up>pay>each",
    nap={"kind": "wait", "seconds": 1.5},
    up=call("test.count", poll={"until": "result >= 2", "every": 0.05, "max_seconds": 600}),
    pay=send("paid", confirm=True),
    each=call(
        "test.send",
        expr("{'value': item, 'script': ['fail']} if item == 'b' else {'value': item}"),
        for_each={"items": ["a", "b", "c"], "max_items": 3, "on_error": "continue", "max_parallel": 1},
        on_indeterminate="fail",
        reuse=True,
    ),
)


def points(run):
    path = run.install.folder / f"{run.id}.points"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def answer_truthfully(run, frame):
    """As a person would, from the ledger of effects."""
    entered = [event for event in run.events("node_entered") if event["node"] == frame["node"] and "args" in event]
    lines = [line for line in run.invocations() if line["node"] == frame["node"]]
    answer = {"verdict": "did_not_happen"}
    if len(lines) == len(entered):
        answer = {"verdict": "happened", "value": {"value": lines[-1]["value"]}}
        answer = {"verdict": "failed"} if frame["node"] == "flop" else answer
    ok(run.post("run/resolve", "admin", frame=frame["frame"], reason="From the ledger.", **answer))
    ok(run.post("run/resume"))


def effects(run):
    return Counter((line["node"], str(line["value"])) for line in run.invocations() if line["node"] in NOT_REPLAY_SAFE)


@pytest.fixture
def team(install):
    with serving() as model:
        model.script = [completion('{"say": "on"}')] * 1000
        made = install(PLANGATE_TOOLS="tests.support.tools,tests.crashes.tripwire")
        made.configure(f'[models.small]\nurl = "{model.url}"\nmodel = "small"')
        made.web()
        yield made


def test_the_run_ends_as_it_would_have_or_halts_on_exactly_the_call_in_flight(team):
    doomed = team.worker(**TRIPWIRE)
    undisturbed = team.start(EVERY_KIND)
    assert undisturbed.ends()["outcome"] == "completed"
    trace = wait_for(lambda: points(undisturbed)[-1] == ["after_commit", "-"] and points(undisturbed), "its last point")
    assert sum(point == "before_call" for point, _ in trace) == 9

    runs = [team.approve(EVERY_KIND) for _ in trace]
    for number, run in enumerate(runs, 1):
        (team.folder / f"{run.id}.stop").write_text(str(number))
        run.start()
    wait_for(lambda: all(len(points(run)) == n for n, run in enumerate(runs, 1)), "every run reaching its point")
    doomed.kill()
    team.worker()

    for run, (point, node) in zip(runs, trace, strict=True):
        where, stopped = f"killed at {point} of {node}", run.ends()
        assert [frame["node"] for frame in stopped["indeterminate"]] == [node] * (node in NOT_REPLAY_SAFE), where
        if stopped["indeterminate"]:
            answer_truthfully(run, stopped["indeterminate"][0])

    for run, (point, node) in zip(runs, trace, strict=True):
        where = f"killed at {point} of {node}"
        assert run.ends()["outcome"] == "completed", where
        assert effects(run) == effects(undisturbed), where
        repeated = Counter(line["key"] for line in run.invocations())
        assert {line["node"] for line in run.invocations() if repeated[line["key"]] > 1} <= {node}, where
        assert run.invocations()[-1]["value"] == undisturbed.invocations()[-1]["value"], where


def confirm(run):
    for wait in run.get("/run")["waiting"]:
        if wait["reason"] != "time":
            assert (wait["reason"], wait["calls"]) == ("confirm", [{"value": "paid"}])
            ok(run.post("run/confirm", "approver", frame=wait["frame"], verdict="confirm"))


@pytest.mark.one_database
def test_a_death_cuts_no_wait_short_asks_nobody_twice_and_repeats_nothing_that_is_reused(team):
    def clones(count):
        parents = [team.start(FIRST_ITEM) for _ in range(count)]
        return [parent.ends() and parent.clone(EVERY_WAIT).freeze().approve() for parent in parents]

    def confirm_until(runs, is_done):
        pending = list(runs)

        def look_again():
            pending[:] = [run for run in pending if not is_done(run)]
            for run in pending:
                confirm(run)
            return not pending

        wait_for(look_again, "every run getting there", 60)

    def has_stopped(run):
        return run.get("/run")["outcome"] != "running"

    doomed = team.worker(**TRIPWIRE)
    (undisturbed,) = clones(1)
    confirm_until([undisturbed.start()], has_stopped)
    trace = wait_for(lambda: points(undisturbed)[-1] == ["after_commit", "-"] and points(undisturbed), "its last point")
    assert [node for point, node in trace if point == "before_call"] == ["up", "up", "pay", "each", "each"]

    runs = clones(len(trace))
    for number, run in enumerate(runs, 1):
        (team.folder / f"{run.id}.stop").write_text(str(number))
        run.start()
    confirm_until(runs, lambda run: len(points(run)) == runs.index(run) + 1)
    doomed.kill()
    team.worker()
    confirm_until(runs, has_stopped)

    key = read_key(team.command("public-key").stdout.encode())
    for run, (point, node) in zip(runs, trace, strict=True):
        where, in_doubt = f"killed at {point} of {node}", run.ends()["indeterminate"]
        assert [frame["node"] for frame in in_doubt] == [node] * (node == "pay"), where
        if in_doubt:
            answer_truthfully(run, in_doubt[0])
        assert run.ends()["outcome"] == "completed", where
        value = run.events("node_settled")[-1]["value"]
        unknown = [("each", row["item"]) for row in value["failed"] if row["error"]["code"] == "outcome_unknown"]
        assert (len(unknown), value["done"][0]["value"]) == (node == "each", {"value": "a"}), where
        assert effects(run) | Counter(unknown) == {("pay", "paid"): 1, ("each", "b"): 1, ("each", "c"): 1}, where
        parked = Counter(event["node"] for event in run.events("node_parked"))
        assert (parked["nap"], parked["pay"]) == (1, 1), where
        verify(io.BytesIO(run.evidence()), key)


@pytest.mark.parametrize(("point", "deaths"), [("before_take", 0), ("after_take", 1)])
def test_a_death_around_the_taking_of_the_lease_loses_nothing(team, point, deaths):
    run = team.start(plan("start>pay", pay=send()))
    team.spawn("worker", TEST_DIE_AT=point, **TRIPWIRE).wait()
    team.worker()
    assert run.ends()["outcome"] == "completed"
    assert (len(run.invocations()), len(run.events("run_interrupted"))) == (1, deaths)
