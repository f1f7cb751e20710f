"""How the author of tools tests them in whole plans. Run `pytest` in this folder."""

from datetime import timedelta
from pathlib import Path

import pytest
from company import database

from plangate.testing import run_plan

HERE = Path(__file__).parent
DRAFT = {"draft": {"body": "We are sorry about the kettle. Your refund is on its way."}}


@pytest.fixture(autouse=True)
def new_company(tmp_path, monkeypatch):
    monkeypatch.setenv("EXAMPLE_DATABASE", str(tmp_path / "company.sqlite3"))


def run(name, **options):
    return run_plan(HERE / f"{name}.yaml", tools=[f"{name}_tools", "mail_tools"], **options)


def sql(statement):
    with database() as company:
        return [tuple(row) for row in company.execute(statement)]


def test_half_of_an_order_is_refunded_and_the_customer_is_told():
    assert run("refund", input={"percent": 50}, answers=DRAFT).outcome == "completed"
    assert sql("SELECT order_id, cents FROM refunds") == [(1042, 2450)]
    assert sql("SELECT recipient, body FROM outbox") == [("buyer@example.com", DRAFT["draft"]["body"])]


def test_a_refund_above_the_approved_bound_is_not_made():
    sql("UPDATE orders SET cents = 90000")
    result = run("refund", answers=DRAFT)
    assert result.values["refund"]["error"]["code"] == "guard_failed"
    assert [call.node for call in result.calls] == ["order", "alert"]


def test_addresses_are_normalised():
    assert run("migration").values["sound"] is True
    assert sql("SELECT email FROM customers WHERE id = 1") == [("buyer@example.com",)]


def test_a_migration_that_makes_two_customers_alike_is_rolled_back():
    sql("INSERT INTO customers VALUES (3, 'OTHER@example.com')")
    before = sql("SELECT * FROM customers")
    assert run("migration").outcome == "completed"
    assert sql("SELECT * FROM customers") == before
    assert sql("SELECT recipient FROM outbox") == [("oncall@example.com",)]


def test_someone_who_leaves_loses_access_everywhere():
    assert run("offboarding").values["revoke"] == ["billing", "website"]
    assert sql("SELECT can_sign_in FROM staff") == [(0,)]
    assert sql("SELECT * FROM repository_access") == []
    assert sql("SELECT body FROM outbox") == [("Repositories closed: 2. Documents that are now yours: 1.",)]


def test_with_the_approval_of_two_teams_their_salary_stops_too():
    tools, policy = ["offboarding_tools", "payroll_tools"], (HERE / "two_teams.toml").read_text()
    assert run_plan(HERE / "offboarding_with_pay.yaml", tools=tools, toml=policy).outcome == "completed"
    assert sql("SELECT can_sign_in, is_paid FROM staff JOIN salaries USING (login)") == [(0, 0)]


def test_three_expired_cards_do_not_stop_the_other_refunds():
    result = run("recall")
    assert result.shown[0].says == "Refund $39.00 on order 2001"
    assert (result.outcome, result.failed_items, result.unattempted_items) == ("completed", 3, 0)
    assert [row["item"]["id"] for row in result.values["refund"]["failed"]] == [2007, 2019, 2033]
    assert sql("SELECT count(*) FROM refunds") == [(37,)]


def test_a_healthy_canary_is_rolled_out_once_someone_confirms_it():
    result = run("canary", confirm={"roll_out": True})
    assert result.questions == [("roll_out", "confirm", [{"version": "2.4", "percent": 100}])]
    assert sql("SELECT percent FROM traffic") == [(5,), (100,)]


def test_it_is_rolled_back_if_they_decline():
    assert run("canary", confirm={"roll_out": False}).values["roll_out"]["error"]["code"] == "declined"
    assert sql("SELECT percent FROM traffic") == [(5,), (0,)]


def test_a_canary_that_stays_unhealthy_is_rolled_back_with_no_question():
    sql("UPDATE health SET healthy = 0")
    result = run("canary")
    assert result.values["health"]["error"]["code"] == "poll_timeout"
    assert result.duration > timedelta(minutes=2)
    assert sql("SELECT percent FROM traffic") == [(5,), (0,)]


def test_a_blocked_account_stops_the_payments_after_it():
    result = run("payouts")
    assert (result.stop, result.failed_items, result.unattempted_items) == ("node_failed", 1, 2)
    assert sql("SELECT invoice_id FROM transfers") == [(1,), (2,)]
