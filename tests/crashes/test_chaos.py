import pytest

from tests.crashes.chaos import run_chaos
from tests.crashes.chaos_service import CardService
from tests.crashes.chaos_workload import (
    TOTAL,
    Workload,
    broken_promises,
    wrong_charges,
    wrong_keys,
    wrong_reuse,
    wrong_waits,
)


@pytest.mark.usefixtures("postgres", "redis")  # for their skips: the chaos crashes servers of its own
def test_a_short_chaos_breaks_no_promise(tmp_path):
    wrong, counts = run_chaos(tmp_path, faults=20, seed=4)
    assert wrong == []
    assert counts["run_completed"] >= 9
    assert all(counts[each] for each in ("keys_in_progress", "confirm", "call_polled", "reused_results")), counts


def test_the_audit_notices_a_repeated_payment_and_a_fork():
    def entered(frame, node, value, attempt):
        return {"type": "node_entered", "frame": frame, "node": node, "args": {"value": value}, "attempt": attempt}

    events = [entered(1, "pay_a", 1, 1), entered(1, "pay_a", 1, 2), entered(2, "sync_total", TOTAL, 1)]
    ledger = [{"node": e["node"], "value": e["args"]["value"], "attempt": e["attempt"]} for e in events]
    assert [fault.split(":")[0] for fault in broken_promises(events, [*ledger, ledger[-1]], seen=events[1:])] == [
        "the history forked, or lost a commit",
        "invoked with no entry of its own",
        "paid again unasked",
    ]


def test_the_audit_notices_wrong_keys_and_a_second_charge():
    def line(node, key):
        return {"node": node, "value": 1, "key": key}

    ledgers = {"one": [line("a", "k1"), line("a", "k2"), line("b", "k3"), line("b", "k3")], "two": [line("b", "k3")]}
    assert [fault.split(":")[0] for fault in wrong_keys(ledgers)] == ["its key changed", "they share a key"]
    assert list(wrong_charges([line("pay_voucher", "k1")], [line("charge", "k2"), line("charge", "k3")])) == [
        "the card was charged 2 times",
        "paid by card and by voucher",
    ]


def test_the_audit_notices_a_wait_that_began_again_and_a_clone_that_paid_again():
    parked = {"type": "node_parked", "node": "nap"}
    assert list(wrong_waits([parked, parked])) == ["nap waited 2 times", "pay_confirmed waited 0 times"]
    assert list(wrong_reuse([{"node": "pay_a", "value": 1}])) == ["not reused: ('pay_a', 1)"]


def test_the_audit_fails_if_nothing_ran():
    with CardService() as cards:
        assert Workload(None, cards).audit()[0] == ["no run completed, so nothing was checked"]
