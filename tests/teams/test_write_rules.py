"""An operator writes rules: mistakes stop start-up, and `plangate policy` says what they ask of a plan."""

import json

import pytest
from typer.testing import CliRunner

from plangate.catalog import registry
from plangate.catalog.entries import Listing
from plangate.cli import build_app
from plangate.common.errors import Refusal
from plangate.notices import sending as notices
from plangate.plans.startup_checks import check_rules
from tests.support.documents import call, plan
from tests.support.plans import refused
from tests.teams.company import LOCK, PAYROLL, RULES, STOP, refunds


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("approvals = 2", "1.tools: Field required"),
        ("tools = []", "1.tools: List should have at least 1 item"),
        ('tools = ["it.lock", "payrol.*"]', "1.tools: no tool matches `payrol.*`"),
        ('tools = ["payroll"]', "1.tools: no tool matches `payroll`"),
        ('tools = ["it.lock"]\napprover = ["it"]', "1.approver: Extra inputs"),
        ('tools = ["it.lock"]\napprovers = []', "1.approvers: List should have at least 1 item"),
        ('tools = ["it.lock"]\napprovers = "it"', "1.approvers: Input should be a valid list"),
        ('tools = ["it.lock"]\nauthors = ["hr "]', "1.authors: `hr ` can't be a group's name"),
        ('tools = ["it.lock"]\napprovals = 0', "1.approvals: Input should be greater"),
        ('tools = ["shop.refund"]\nabove = nan', "1.above: Input should be a finite number"),
        ('tools = ["shop.refund"]\nabove = -1', "1.above: Input should be greater"),
        ('tools = ["shop.*"]\nabove = 5', "1.above: there is no amount to compare it with for `shop.price`"),
        ('tools = ["shop.re*"]\nabove = 5', "1.above: the rule's tools count different units: `USD`, `points`"),
    ],
)
def test_a_mistake_stops_start_up_with_its_place(configure, rule, said):
    configure(f"{PAYROLL}[[policy.rules]]\n{rule}")
    with refused("invalid_setting") as raised:
        check_rules()
    assert f"plangate.toml, policy.rules.{said}" in raised.value.message


def test_a_notice_url_of_a_rule_is_checked_too(configure):
    configure(f'{PAYROLL}notices = ["json://127.0.0.1/finance"]')
    with refused("invalid_setting") as raised:
        notices.check_settings()
    assert "PLANGATE_PUBLIC_URL" in raised.value.message


def test_a_server_that_is_down_does_not_stop_start_up(configure, monkeypatch):
    python = registry.catalog().python
    monkeypatch.setattr(python, "listing", Listing(python.listing.tools, {"crm": "It is down."}))
    configure('[[policy.rules]]\ntools = ["crm.delete_*", "shop.refund"]\nabove = 5')
    check_rules()


def report(document):
    done = CliRunner().invoke(build_app(), ["policy", "-"], json.dumps(document), catch_exceptions=False)
    return done.output.splitlines()


def test_the_command_says_which_rules_hold_and_whose_votes_a_plan_needs(configure):
    configure(f"{RULES}confirm = true")
    pay = call("shop.refund", {"cents": 12_050})
    assert report(plan("start>stop>lock>pay", stop=STOP, lock=LOCK, pay=pay)) == [
        "Before any look-up, it comes to at most $120.50.",
        "policy.rules.0 holds: payroll.stop",
        "    Only for members of hr.",
        "    It asks for 1 approval from finance.",
        "policy.rules.1 holds: it.lock",
        "    It asks for 1 approval from it.",
        "policy.rules.2 does not hold at this total: shop.refund",
        "    It asks for 1 approval from finance, and a confirmation of each call, above $1,000.00.",
        "It needs 1 approval from finance and 1 approval from it.",
        "Only its authors, approvers in finance or it, auditors and admins read it.",
    ]
    assert "Each call of shop.refund waits for a person." in report(refunds(1001))
    assert report(plan("start>a")) == ["No rule names any of its tools.", "It needs 1 approval."]
    with pytest.raises(Refusal, match="not in the catalog"):
        report(plan("start>a", a=call("payrol.stop")))


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (plan("start>a") | {"routine": {"days": 31, "runs_per_day": 1}}, "allows a routine 30 days"),
        (plan("start>a", a={"kind": "wait", "until": "2999-01-01T00:00:00Z"}), "too far off"),
    ],
)
def test_the_command_refuses_what_a_freeze_would(document, said):
    with pytest.raises(Refusal, match=said):
        report(document)


def test_the_command_names_a_wrong_amount(install):
    own = install(empty=True, PLANGATE_TOOLS="")
    own.configure('http.pay = {method = "POST", url = "http://127.0.0.1/", amount = "cents /", unit = "USD"}')
    (file := own.home / "plan.json").write_text(json.dumps(plan("start>a", a=call("pay", {}))))
    done = own.command("policy", file, check=False)
    assert (done.returncode, "http.pay: `amount` can't be read" in done.stderr) == (2, True), done.stdout + done.stderr
