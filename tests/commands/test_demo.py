"""`plangate demo`, from a folder outside the checkout. CI runs these on the installed wheel too."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.install import Install, new_client, ok, sign_in
from tests.support.programs import wait_for


@pytest.fixture
def demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real = Install(tmp_path, DATABASE_URL=f"sqlite:///{tmp_path}/real.sqlite3", PYTHONPATH="")
    try:
        process = real.spawn("demo", "--port=0").says("Ctrl-C")
        url, password, shop = re.search(
            r"is at (\S+).*Password +(\S+).*The shop +([^\n]+)", process.output, re.S
        ).groups()

        def as_role(name):
            client = new_client(url)
            assert sign_in(client, name, password).status_code == 302
            return client

        yield SimpleNamespace(process=process, shop=Path(shop), as_role=as_role, url=url, password=password)
        assert process.stop() == 0
        assert not Path(shop).parent.exists()
        assert [path.name for path in tmp_path.iterdir()] == [process.log.name]
    finally:
        real.close()


def refunds(demo, order_id):
    with closing(sqlite3.connect(demo.shop / "shop.sqlite3")) as books:
        return [cents for (cents,) in books.execute("SELECT cents FROM refunds WHERE order_id = ?", [order_id])]


def mail(demo):
    return "".join(message.read_text() for message in (demo.shop / "outbox").iterdir())


def approve_and_run(approver, plan_id):
    path = f"/api/plans/{plan_id}"
    plan = wait_for(lambda: (plan := ok(approver.get(path)))["preview"]["state"] == "ready" and plan, "the preview")
    seen = {"digest": plan["digest"], "preview": plan["preview"]["id"], "acknowledge_repeats": True}
    ok(approver.post(f"{path}/approve", json=seen))
    ok(approver.post(f"{path}/run", json={}))
    wait_for(lambda: ok(approver.get(f"{path}/run"))["outcome"] == "completed", "the run's end")


def test_it_opens_with_a_plan_in_each_situation_and_approving_changes_the_shop(demo):
    approver = demo.as_role("approver")
    draft = ok(approver.get("/api/plans/cancel-unpaid"))
    assert {issue["code"] for issue in draft["issues"]} == {"unknown_tool", "unguarded_argument"}
    assert ok(approver.get("/api/plans/teapot-delay/run"))["outcome"] == "completed"
    assert "Told 3 customers of the delay. Their orders are worth $186." in mail(demo)
    assert ok(approver.get("/api/plans/return-1038/run"))["interruption"]["kind"] == "node_failed"

    misleading = ok(approver.get("/api/plans/refund-1043/effects"))
    assert misleading["calls"][0]["says"] == "Refund $489.00 on order 1034"

    page = approver.get("/", follow_redirects=True).text
    assert "Refund order 1042" in page
    assert {approver.get(path).status_code for path in re.findall(r'"(/static/[^"]+)"', page)} == {200}

    assert refunds(demo, 1042) == []
    approve_and_run(approver, "refund-1042")
    assert refunds(demo, 1042) == [4900]
    assert "Your refund for order 1042" in mail(demo)


def test_the_return_that_failed_is_finished_by_a_clone_and_the_money_moves_once(demo):
    admin = demo.as_role("admin")
    ok(admin.post("/api/plans/return-1038/clone", json={"id": "again"}))
    ok(admin.post("/api/plans/again/keep", json={"nodes": ["refund"]}))
    fix = {"op": "set_field", "node": "restock", "field": "args", "value": {"sku": "MUG-BLUE", "quantity": 1}}
    ok(admin.post("/api/plans/again/ops", json={"ops": [fix]}))
    ok(admin.post("/api/plans/again/freeze", json={}))
    approve_and_run(demo.as_role("approver"), "again")
    assert refunds(demo, 1038) == [1400]
    assert "We have your return" in mail(demo)
