"""What a step costs, in commits, bytes and work. Times belong to the benchmarks."""

import random
import sys
from itertools import pairwise

from plangate.runs.executor.driver import Driver
from plangate.runs.models import Batch
from tests.runs.test_any_timing import Simulation
from tests.support.documents import JOIN, expr, look, plan, send, transform
from tests.support.programs import wait_for
from tests.support.tools import open_gate


def chain(length, node):
    names = [f"n{number:04}" for number in range(length)]
    return plan(">".join(["start", *names]), **{name: node(before) for before, name in pairwise(names)})


def test_a_chain_takes_one_commit_for_each_call_and_its_last_step_is_as_small_as_its_first(runner):
    runner.run(chain(1000, lambda before: look(expr(f"{before}.value"))))
    sizes = [len(text) for text in Batch.objects.order_by("seq").values_list("text", flat=True)]
    assert len(sizes) == 1000 + 2  # the start with its lease, and the entry of the first call
    assert max(sizes[2:]) < min(sizes[2:-1]) + 25  # the digits of larger numbers
    assert max(sizes[2:]) < 400


def test_pure_nodes_need_no_commit_of_their_own(runner):
    runner.run(chain(300, lambda before: transform(expr(f"[{before}][0]"))))
    assert Batch.objects.count() == 3


def test_a_wide_wave_is_named_by_ranges(runner):
    run = runner.run(plan(" ".join(f"start>n{number}>meet" for number in range(500)), meet=JOIN))
    assert max(len(event["frames"]) for event in run.events("frontier_snapshot")) <= 16 + 1


def function_calls(work):
    count = 0

    def on_event(*_):
        nonlocal count
        count += 1

    sys.setprofile(on_event)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


def diamonds(count):
    paths = [f"j{n}>{arm}{n}>j{n + 1}" for n in range(count) for arm in "lr"]
    nodes = {f"j{n + 1}": JOIN for n in range(count)} | {f"l{n}": look(expr("j0.value")) for n in range(count)}
    return plan(" ".join(["start>j0", *paths]), **nodes)


def test_ten_times_the_nodes_take_ten_times_the_work():
    for shape in (diamonds, lambda length: chain(length, lambda before: look(expr("n0000.value")))):
        small, large = (function_calls(Simulation(shape(size), 16, random.Random(1)).run) for size in (50, 500))
        assert large < 10.5 * small


def test_sibling_loops_leave_the_frontier_in_a_few_ranges(runner):
    loops = {f"n{number}": look(for_each={"items": [1], "max_items": 1}) for number in range(100)}
    run = runner.run(
        plan(" ".join(f"start>{name}>meet" for name in loops), limits={"max_parallel": 1}, meet=JOIN, **loops)
    )
    assert max(len(event["frames"]) for event in run.events("frontier_snapshot")) <= 2


def test_a_finished_call_is_committed_before_slow_work_and_with_quick_work(runner):
    nodes = {"quick": transform(expr("[paid.value]")), "slow": transform(expr("len('x' * 5000000)"))}
    run = runner.run(plan("start>paid>quick>slow", **nodes))
    batch = {event["node"]: event["batch"] for event in run.events("node_settled")}
    assert (batch["quick"], batch["slow"], run.value("slow")) == (batch["paid"], batch["paid"] + 1, 5_000_000)


def test_late_results_during_a_run_fold_nothing_again(runner, monkeypatch):
    reads = []
    monkeypatch.setattr(Driver, "_reload_state", lambda self: reads.append(self))
    slow = send(gate="late-many", timeout=0.05, on_indeterminate="skip", for_each={"items": [0] * 20, "max_items": 20})
    run = runner.start(plan("start>many>last", many=slow, last=look(gate="late-last"))).reaches("last")
    open_gate("late-many")
    wait_for(lambda: len(run.events("late_result")) == 20, "every late result")
    open_gate("late-last")
    assert (run.ends().row.skipped, reads) == (20, [])
