"""What any run store must do. Each check takes a `Bench`, and raises AssertionError if the store falls short."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

from django import db

from plangate.runs.core.batches import Row
from plangate.runs.store.contract import Append, Conflict, NewLease, Summary

NOW = datetime(2030, 1, 1, tzinfo=UTC)
STOPPED = Summary("halted", "indeterminate_call", NOW, seal="ab")
LONG = 3600


class Bench:
    """`connect()` gives the store for the calling thread, and `new_plan()` the id of a plan that has no run."""

    def __init__(self, connect, new_plan, account_id):
        self.connect, self.new_plan, self.account_id = connect, new_plan, account_id
        self.store = connect()

    def claim(self, plan_id=None, store=None):
        return (store or self.store).claim(plan_id or self.new_plan(), self.account_id, NOW, row(1))

    def log(self, run_id):
        return list(self.store.read(run_id))

    def winners(self, act, racers=6):
        """Has each racer `act(store, number)` at the same instant, and gives the numbers that met no Conflict."""
        start = threading.Barrier(racers)

        def race(number):
            store = self.connect()
            start.wait()
            try:
                return succeeds(act, store, number)
            finally:
                db.connections.close_all()

        with ThreadPoolExecutor(racers) as threads:
            return [number for number, won in enumerate(threads.map(race, range(racers))) if won]


def row(seq, text="{}"):
    return Row(seq, text, f"{seq:064}")


def succeeds(act, *arguments):
    with suppress(Conflict):
        act(*arguments)
        return True
    return False


def a_plan_is_claimed_once_ever(bench):
    plan_id = bench.new_plan()
    run_id = bench.claim(plan_id)
    bench.store.append(run_id, row(2), Summary("completed", stopped_at=NOW))
    assert not succeeds(bench.claim, plan_id)


def of_claims_at_once_one_wins(bench):
    plan_id = bench.new_plan()
    assert len(bench.winners(lambda store, _: bench.claim(plan_id, store))) == 1


def a_claim_and_its_first_batch_are_atomic(bench):
    plan_id = bench.new_plan()
    with suppress(Conflict, db.Error):
        bench.store.claim(plan_id, bench.account_id, NOW, row(1, text=None))
    assert succeeds(bench.claim, plan_id)


def a_batch_and_its_summary_are_atomic(bench):
    run_id = bench.claim()
    assert not succeeds(bench.store.append, run_id, row(1), STOPPED)
    with suppress(Conflict, db.Error):
        bench.store.append(run_id, row(2), STOPPED._replace(tools=None))
    assert (bench.log(run_id), bench.store.seal(run_id)) == ([row(1)], "")


def of_appends_at_one_place_one_wins(bench):
    run_id = bench.claim()
    winners = bench.winners(lambda store, number: store.append(run_id, row(2, str(number))))
    assert [row(2, str(number)) for number in winners] == bench.log(run_id)[1:]


def of_takers_at_once_one_wins(bench):
    run_id = bench.claim()
    winners = bench.winners(lambda store, number: store.take(run_id, row(2), str(number), LONG))
    assert [(str(number), False) for number in winners] == [bench.store.lease(run_id)]


def a_live_lease_can_not_be_taken(bench):
    run_id = bench.claim()
    bench.store.take(run_id, row(2), "first", LONG)
    assert not succeeds(bench.store.take, run_id, row(3), "second", LONG)
    assert (len(bench.log(run_id)), bench.store.due()) == (2, [])


def a_takeover_fences_the_last_holder(bench):
    store, run_id = bench.store, bench.claim()
    store.take(run_id, row(2), "first", -1)
    store.take(run_id, row(3, "takeover"), "second", -1)
    assert not succeeds(store.append, run_id, row(3, "stale"))
    store.renew({run_id: "first"}, LONG)
    store.release(run_id, "first")
    assert (store.lease(run_id), bench.log(run_id)[-1].text) == (("second", True), "takeover")


def a_lease_is_renewed_released_ended_and_made_due_again(bench):
    store, run_id = bench.store, bench.claim()
    assert [run.id for run in store.due()] == [run_id]
    store.take(run_id, row(2), "holder", -1)
    store.renew({run_id: "holder"}, LONG)
    store.append(run_id, row(3), Summary(tools=" a "))
    assert store.lease(run_id) == ("holder", False)
    store.release(run_id, "holder")
    assert store.lease(run_id) == ("", True)
    store.append(run_id, row(4), STOPPED)
    assert (store.due(), store.seal(run_id)) == ([], "ab")
    store.append(run_id, row(5), Summary())
    assert [run.id for run in store.due()] == [run_id]


def nobody_appends_during_another_s_turn(bench):
    run_id = bench.claim()
    with ThreadPoolExecutor(1) as thread:
        with bench.store.lock_log(run_id):
            rival = thread.submit(bench.winners, lambda store, _: store.append(run_id, row(2, "rival")), 1)
            with suppress(TimeoutError):
                rival.result(timeout=0.2)
            assert succeeds(bench.store.append, run_id, row(2, "mine"))
        assert rival.result() == []


def a_run_can_begin_leased_and_go_to_sleep(bench):
    store = bench.store
    run_id = store.claim(bench.new_plan(), bench.account_id, NOW, row(1), NewLease("holder", LONG))
    assert store.lease(run_id) == ("holder", False)
    store.append(run_id, row(2), Summary(), NewLease("", LONG))
    store.renew({run_id: "holder"}, -1)
    assert store.lease(run_id) == ("", False)
    store.append(run_id, row(3), Summary())
    assert store.lease(run_id) == ("", True)


def a_conflict_in_a_group_leaves_out_only_its_own_run(bench):
    store, (plain, stopping, beaten) = bench.store, [bench.claim() for _ in range(3)]
    store.append(beaten, row(2, "rival"))
    group = [Append(plain, row(2, "'%s")), Append(beaten, row(2), STOPPED), Append(stopping, row(2), STOPPED)]
    assert store.append_all(group) == {plain, stopping}
    assert [store.append_all([each]) for each in group] == [set()] * 3
    assert [bench.log(run_id)[1].text for run_id in (plain, stopping, beaten)] == ["'%s", "{}", "rival"]
    assert [store.seal(run_id) for run_id in (plain, stopping, beaten)] == ["", "ab", ""]


def a_group_is_atomic(bench):
    first, second = bench.claim(), bench.claim()
    with suppress(Conflict, db.Error):
        bench.store.append_all([Append(first, row(2)), Append(second, row(2), STOPPED._replace(tools=None))])
    assert bench.log(first) == bench.log(second) == [row(1)]


def batches_come_back_in_order_from_any_point(bench):
    run_id, other = bench.claim(), bench.claim()
    rows = [row(seq) for seq in range(4, 1800, 3)]
    with bench.store.lock_log(run_id):
        for each in rows:
            bench.store.append(run_id, each)
    assert bench.log(run_id) == [row(1), *rows]
    assert list(bench.store.read(run_id, after=1000)) == [each for each in rows if each.seq > 1000]
    assert [bench.store.read_batch(run_id, seq) for seq in (rows[5].seq, rows[6].seq - 1)] == [rows[5]] * 2
    assert bench.store.newest([run_id, other]) == {run_id: rows[-1].seq, other: 1}


def text_comes_back_exactly(bench):
    run_id, text = bench.claim(), '{"z":1.0, "a":9007199254740993,"z":"\\u0000 \u202e\U0001f9fe %s \'"} ' + "x" * 2**21
    bench.store.append(run_id, row(2, text))
    assert bench.log(run_id)[-1].text == text


CHECKS = [
    a_plan_is_claimed_once_ever,
    of_claims_at_once_one_wins,
    a_claim_and_its_first_batch_are_atomic,
    a_batch_and_its_summary_are_atomic,
    of_appends_at_one_place_one_wins,
    of_takers_at_once_one_wins,
    a_live_lease_can_not_be_taken,
    a_takeover_fences_the_last_holder,
    a_lease_is_renewed_released_ended_and_made_due_again,
    nobody_appends_during_another_s_turn,
    a_run_can_begin_leased_and_go_to_sleep,
    a_conflict_in_a_group_leaves_out_only_its_own_run,
    a_group_is_atomic,
    batches_come_back_in_order_from_any_point,
    text_comes_back_exactly,
]
