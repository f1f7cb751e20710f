"""What an agent or a script learns of a preview, of a run that waits, and of a list that is left unfinished."""

import json
import uuid

import pytest

from plangate.agents.summaries import PAGE_BYTES
from tests.agents.agent import over_http
from tests.agents.test_client_commands import plangate, saved  # noqa: F401
from tests.agents.test_mcp_server import agent, approved, pages  # noqa: F401
from tests.support.documents import call, expr, look, plan, send
from tests.support.install import RemotePlan, ok


def one_by_one(count, failing, **options):
    """A list of sends, of which some fail. Its failure is handled, so the run completes."""
    for_each = {"items": list(range(count)), "max_items": count, "max_parallel": 1, **options}
    args = {"value": expr("item"), "script": expr(f"['fail'] if item in {failing} else []")}
    return plan("start>pay pay:error>tell", pay=call("test.send", args, for_each=for_each))


def confirm(remote):
    (wait,) = (each for each in remote.get("/run")["waiting"] if each["reason"] == "confirm")
    ok(remote.post("run/confirm", "approver", frame=wait["frame"], verdict="confirm"))


def test_a_script_sees_the_items_left_and_finishes_them_with_a_clone(server, plangate):  # noqa: F811
    first = server.approve(one_by_one(4, [1]))
    done = plangate("run", first.id)
    assert done.returncode == 6
    assert done.stdout.splitlines()[-4:] == [
        "Failed items: 1. Items not attempted: 2.",
        '  pay[1] {"script":["fail"],"value":1} failed: RuntimeError: scripted fail',
        '  pay[2] {"script":[],"value":2} was not attempted',
        '  pay[3] {"script":[],"value":3} was not attempted',
    ]
    shown = json.loads(plangate("show", first.id, "--json").stdout)["run"]
    assert (shown["failed_items"], [item["item"] for item in shown["items_left"]]) == (1, [1, 2, 3])

    again = RemotePlan(server, f"again-{uuid.uuid4().hex}")
    assert "repeats_effect" in plangate("clone", first.id, "--id", again.id).stdout
    mended = {"op": "set_field", "node": "pay", "field": "args", "value": {"value": expr("item"), "script": []}}
    ok(again.post("ops", ops=[mended]))
    assert "has completed: `pay`" in plangate("keep", again.id, "pay").stdout
    assert plangate("freeze", again.id).returncode == 0
    again.approve(acknowledge_repeats=True)
    done = plangate("run", again.id)
    assert (done.returncode, done.stdout.count("reused  pay")) == (0, 1)
    assert [line["value"] for line in again.invocations()] == [1, 2, 3]


def test_an_agent_is_told_of_every_item_left_and_keeps_the_others(server, agent):  # noqa: F811
    plan_id = approved(agent, server, one_by_one(300, [1]))
    run = agent("start_run", plan_id=plan_id)
    assert (run["outcome"], run["failed_items"], run["unattempted_items"]) == ("completed", 1, 298)
    assert (run["items_left"][0]["error"]["code"], "NOT done" in run["next"]) == ("tool_failed", True)
    assert run["more_items"].endswith(f"offset {len(run['items_left'])}")
    listed = [
        item for page in pages(agent, "list_items_left", "offset", plan_id=plan_id) for item in page["items_left"]
    ]
    assert [item["args"]["value"] for item in listed] == list(range(1, 300))

    clone = agent("keep_results", plan_id=agent("clone_plan", plan_id=plan_id)["id"])
    assert agent("get_plan", plan_id=clone["id"])["document"]["nodes"]["pay"]["reuse"] is True


@pytest.mark.parametrize(
    ("document", "statuses"),
    [
        (one_by_one(4, [0, 2], on_error="continue"), ["failed"] * 2),
        (
            plan(
                "start>a>b",
                a=look([1, 9, 1]),
                b=send(
                    expr("item"), guards={"value": {"maximum": 5}}, for_each={"items": expr("a.value"), "max_items": 5}
                ),
            ),
            ["unattempted"] * 3,
        ),
    ],
    ids=["continue", "a miss before any call"],
)
def test_the_items_are_those_that_are_counted(server, document, statuses):
    remote = server.start(document)
    run, items = remote.ends(), remote.get("/run/items")["items"]
    assert [item["status"] for item in items] == statuses
    assert (run["failed_items"], run["unattempted_items"]) == tuple(map(statuses.count, ("failed", "unattempted")))


def test_an_agent_learns_at_once_what_a_run_waits_for(server, agent):  # noqa: F811
    document = plan("start>nap start>a>ask", nap={"kind": "wait", "seconds": 3600}, ask=send("hi", confirm=True))
    remote = RemotePlan(server, approved(agent, server, document))
    run = agent("start_run", plan_id=remote.id, wait_seconds=50)
    ask, nap = run["waiting"]["steps"]
    assert (run["outcome"], run["url"]) == ("running", f"{server.url}/plans/{remote.id}/run/")
    assert (ask["reason"], ask["calls"], nap["reason"]) == ("confirm", [{"value": "hi"}], "time")
    assert (nap["until"] < ask["until"], "Give your user the url" in run["next"]) == (True, True)
    frame = remote.get("/run")["frontier"][-1]["frame"]
    assert remote.post("run/confirm", frame=frame, verdict="confirm").status_code == 403
    confirm(remote)
    remote.reaches("ask")
    assert "goes on by itself" in agent("get_run", plan_id=remote.id, wait_seconds=0)["next"]
    agent("abort_run", plan_id=remote.id, final=True)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_followed_run_says_once_who_it_waits_for_and_goes_on(server, options):
    remote = server.approve(plan("start>ask", ask=send("hi", confirm=True)))
    following = server.spawn("run", remote.id, *options, PLANGATE_TOKEN=server.token())
    following.says(f'for a person to confirm it.\n  {{"value":"hi"}}\n  An approver answers at {server.url}/plans/')
    confirm(remote)
    assert (following.wait(), following.output.count("ask waits until 20")) == (0, 1)


def test_a_freeze_gives_the_preview(install, saved):  # noqa: F811
    own = install(PLANGATE_TOOLS="tests.runs.counted_tools", PRICES=json.dumps([55510] * 200), PRICE="55510")
    own.serve()
    pay = call("t.pay", {"cents": expr("int(price)")})
    one = plan("start>price>pay", price=call("t.peek", {"key": "PRICE"}), pay=pay)
    submitted = own.command("submit", saved(one), PLANGATE_TOKEN=own.token()).stdout
    assert submitted.splitlines()[:5] == [
        "Looked up:",
        '  t.peek {"key":"PRICE"} gave "55510"',
        "It would call:",
        '  Pay $555.10: t.pay {"cents":55510}',
        "Total of the known amounts: $1,110.20",
    ]

    pay = call("t.pay", {"cents": expr("item")}, for_each={"items": expr("parse_json(prices)"), "max_items": 200})
    nodes = {"prices": call("t.peek", {"key": "PRICES"}), "pay": pay, "typo": call("t.peek", {"key": "PRIZE"})}
    with over_http(own) as mcp:
        plan_id = mcp(
            "submit_plan",
            document=plan("start>prices>pay start>typo typo:error>j", j={"kind": "transform", "value": 1}, **nodes),
        )["id"]
        shown = mcp("freeze_plan", plan_id=plan_id)["preview"]
        assert mcp.answer_size < 2 * PAGE_BYTES
        assert (shown["call_count"], float(shown["totals"]["USD"])) == (200, 222040)
        assert (shown["calls"][0]["says"], shown["lookups"][0]["tool"]) == ("Pay $555.10", "t.peek")
        assert [failure["node"] for failure in shown["failures"]] == ["typo"]
        rest = mcp("get_preview", plan_id=plan_id, offset=shown["next_offset"])["preview"]
        assert [each["item"] for each in shown["calls"] + rest["calls"]] == list(range(200))


def test_an_author_is_told_of_a_run_that_would_stop_early(server, agent, plangate, saved):  # noqa: F811
    document = plan("start>a>b", limits={"max_steps": 2}, a=send(1), b=send(2))
    why = "As things stand, the run would stop at `b`, because it would go past `max_steps`, which is 2."

    shown = agent("freeze_plan", plan_id=agent("submit_plan", document=document)["id"])["preview"]

    assert shown["expected_stop"] == {"kind": "budget_exhausted", "node": "b", "message": why}
    assert [each.get("certain", True) for each in shown["calls"]] == [True, False]
    assert f"The run is expected to stop before it is done. {why}" in plangate("submit", saved(document)).stdout
    assert server.submit(plan("start>a", a=send(1))).freeze().get("/effects")["expected_stop"] is None
