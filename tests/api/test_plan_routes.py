from tests.support.api import Api, error, ok
from tests.support.documents import call, plan, send
from tests.support.plans import drafted, frozen

SIMPLE = plan("start>a", a=send("hello"))
RETITLE = {"op": "set_plan", "field": "title", "value": "Other"}


def test_an_agent_reads_a_rejection_and_mends_its_plan(agent, approver):
    ok(agent.post("/plans", id="p", document=SIMPLE), 201)
    ok(agent.post("/plans", id="p", document=SIMPLE), 200)
    waiting = ok(agent.send("POST", "/plans/p/freeze"))
    assert waiting["url"] == "http://testserver/plans/p/"
    assert waiting["votes"] == {"needed": 1, "given": [], "missing": [{"groups": [], "approvals": 1}]}
    ok(approver.post("/plans/p/reject", digest=waiting["digest"], comment="Say hi."))

    rejection = ok(agent.get("/plans/p/status"))["decisions"][-1]
    assert (rejection["type"], rejection["by"]["name"], rejection["comment"]) == ("rejected", "approver", "Say hi.")
    mended = ok(agent.put("/plans/p/document", document=plan("start>a", a=send("hi")), revision=2))
    ok(agent.post("/plans/p/freeze", digest=mended["digest"]))
    passed = ok(approver.post("/plans/p/approve", digest=mended["digest"]))
    assert (passed["state"], passed["has_run"], passed["votes"]["given"][0]["name"]) == (
        "executable",
        False,
        "approver",
    )
    assert ok(agent.post("/plans/p/unfreeze"))["votes"] is None


def test_the_document_that_is_read_can_be_sent_back_unchanged(agent):
    document = plan("start>a", a=send([9007199254740993, 10**100, 1.0, "\x00\u202e😀"]))
    created = ok(agent.post("/plans", document=document), 201)
    assert created["document"]["nodes"] == document["nodes"]
    assert ok(agent.put(f"/plans/{created['id']}/document", document=created["document"])) == created


def test_a_draft_with_issues_is_stored_and_cannot_be_frozen(agent):
    created = ok(agent.post("/plans", id="p", document=plan("start>a", a=call("test.sned"))), 201)
    assert [(issue["code"], issue["node"], issue["edge"]) for issue in created["issues"]] == [
        ("unknown_tool", "a", None)
    ]
    assert error(agent.post("/plans/p/freeze"), "blocking_issues", 422)["issues"] == created["issues"]


def test_ops_are_answered_briefly_and_kept_in_the_log(cast, agent):
    drafted(cast, SIMPLE, plan_id="p")
    applied = ok(Api(cast.admin).post("/plans/p/ops", ops=[RETITLE | {"id": "mine"}]))
    assert applied == {"revision": 2, "digest": ok(agent.get("/plans/p"))["digest"], "clock": 5, "issues": []}
    [edit] = ok(agent.get("/plans/p/ops", offset=1))["items"]
    assert (edit["by"]["name"], edit["ops"]) == ("admin", [RETITLE | {"id": "mine", "clock": 5}])


def test_plans_are_listed_in_pages_newest_first(cast, agent, approver):
    for plan_id in "abc":
        frozen(cast, SIMPLE, plan_id=plan_id)
    drafted(cast, SIMPLE, by=cast.author, plan_id="theirs")
    first = ok(agent.get("/plans", limit=2))
    last = ok(agent.get("/plans", limit=2, offset=first["next_offset"]))
    assert ([item["id"] for item in first["items"] + last["items"]], last["next_offset"]) == (["c", "b", "a"], None)
    oldest = ok(approver.get("/plans", state="reviewable", order="oldest"))["items"][0]
    assert (oldest["id"], oldest["changes"]) == ("a", [{"tool": "test.send", "effect": "write", "calls": 1}])


def test_cloning(cast, agent):
    parent = frozen(cast, SIMPLE, plan_id="p")
    clone = ok(agent.post("/plans/p/clone", id="q"), 201)
    assert clone["provenance"] == {"parent": "p", "parent_digest": parent.digest}
    assert ok(agent.post("/plans/p/clone", id="q"), 200) == clone
    error(agent.post("/plans/q/keep"), "cannot_keep")


def test_an_author_can_learn_what_to_write(agent):
    tools = {tool["name"]: tool for tool in ok(agent.get("/tools"))["items"]}
    assert (tools["test.charge"]["effect"], tools["test.charge"]["description"]) == ("write", "Charges an amount.")
    assert "nodes" in ok(agent.get("/schema"))["properties"]
