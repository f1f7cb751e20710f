"""Three examples on real processes. The worker is killed half-way, and the company's tables are the ledger."""

import io
import os
import sqlite3
from contextlib import closing

import pytest

from plangate.audit.evidence.verify import read_key, verify
from tests.support.install import ROOT, ok
from tests.support.programs import wait_for

pytestmark = pytest.mark.one_database

EXAMPLES = ROOT / "examples"


class Company:
    def __init__(self, install):
        self.install, self.worker = install, None
        self.key = read_key(install.command("public-key").stdout.encode())

    def replace_worker(self, die_at=""):
        if self.worker:
            self.worker.kill()
        self.worker = self.install.worker(wrapper="tests.crashes.tripwire", TEST_DIE_AT=die_at)

    def start(self, name):
        return self.install.start((EXAMPLES / f"{name}.yaml").read_text())

    def sql(self, statement):
        with closing(sqlite3.connect(self.install.env["EXAMPLE_DATABASE"], isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def ending(self, run):
        """Its outcome and its counts of items, once its evidence has been verified."""
        ended = run.ends()
        verify(io.BytesIO(run.evidence()), self.key)
        return ended["outcome"], ended["failed_items"], ended["unattempted_items"]


@pytest.fixture(scope="module")
def company(_new_install, tmp_path_factory):
    env = {
        "PLANGATE_TOOLS": "mail_tools,recall_tools,canary_tools,payouts_tools",
        "PLANGATE_LEASE_SECONDS": "1",
        "PYTHONPATH": f"{ROOT}{os.pathsep}{EXAMPLES}",
        "EXAMPLE_DATABASE": str(tmp_path_factory.mktemp("company") / "company.sqlite3"),
    }
    with _new_install(**env) as install:
        install.web()
        yield Company(install)


def test_37_of_40_orders_are_refunded_once_and_the_other_3_are_reported(company):
    company.replace_worker(die_at="after_call refund 20")
    # One at a time, or a refund that fails might be in flight at the kill, and would rightly stay in doubt.
    run = company.install.start((EXAMPLES / "recall.yaml").read_text().replace("max_parallel: 4", "max_parallel: 1"))
    company.worker.wait()
    assert company.sql("SELECT count(*), max(order_id) FROM refunds") == [(18, 2020)]
    company.replace_worker()

    assert company.ending(run) == ("completed", 3, 0)
    refunded = [order for order in range(2001, 2041) if order not in (2007, 2019, 2033)]
    assert company.sql("SELECT order_id FROM refunds ORDER BY 1") == [(order,) for order in refunded]
    *letters, report = company.sql("SELECT recipient, body FROM outbox ORDER BY 1")
    assert [to for to, _ in letters] == [f"buyer{order}@example.com" for order in refunded]
    assert report == ("support@example.com", "Please call the buyers of these orders: 2007, 2019, 2033")


def test_a_canary_is_rolled_out_once_it_is_healthy_and_someone_says_so(company):
    company.replace_worker(die_at="after_call health 1")
    run = company.start("canary")
    wait_for(lambda: run.events("node_parked"), "the warm-up")
    company.sql("UPDATE health SET healthy = 0")
    company.worker.wait()
    company.replace_worker()
    wait_for(lambda: run.events("call_polled"), "a poll")
    company.sql("UPDATE health SET healthy = 1")
    (wait,) = wait_for(lambda: [w for w in run.get("/run")["waiting"] if w["reason"] == "confirm"], "the question")
    assert (wait["calls"], company.sql("SELECT percent FROM traffic")) == ([{"version": "2.4", "percent": 100}], [(5,)])
    ok(run.post("run/confirm", "approver", frame=wait["frame"], verdict="confirm"))

    assert company.ending(run) == ("completed", 0, 0)
    assert company.sql("SELECT percent FROM traffic") == [(5,), (100,)]


def test_a_clone_finishes_the_payments_and_pays_nobody_twice(company):
    company.replace_worker(die_at="after_call pay 5")
    first = company.start("payouts")
    assert company.ending(first) == ("aborted", 1, 2)
    company.sql("UPDATE invoices SET account_is_blocked = 0")

    clone = first.clone()
    ok(clone.post("keep"))
    clone.freeze().approve(acknowledge_repeats=True).start()  # The refused payment is tried again.
    company.worker.wait()
    company.replace_worker()
    (in_doubt,) = clone.ends()["indeterminate"]
    assert company.sql("SELECT invoice_id FROM transfers") == [(1,), (2,), (3,), (4,)]
    answer = {"verdict": "happened", "value": {"transfer": 4}, "reason": "It is on the bank statement."}
    ok(clone.post("run/resolve", "admin", frame=in_doubt["frame"], **answer))
    ok(clone.post("run/resume"))

    assert company.ending(clone) == ("completed", 0, 0)
    assert company.sql("SELECT * FROM transfers") == [(invoice, invoice * 12000) for invoice in range(1, 6)]
    assert clone.events("node_settled")[-1]["value"] == [{"transfer": transfer} for transfer in range(1, 6)]
