"""What a step costs, in commits, bytes and work. Times belong to the benchmarks."""

import random
import sys
from itertools import pairwise

from plangate.runs.models import Batch
from tests.runs.test_any_timing import Simulation
from tests.support.documents import JOIN, expr, look, plan, transform


def chain(length, node):
    names = [f"n{number:04}" for number in range(length)]
    return plan(">".join(["start", *names]), **{name: node(before) for before, name in pairwise(names)})


def test_a_chain_takes_one_commit_for_each_call_and_its_last_step_is_as_small_as_its_first(runner):
    runner.run(chain(1000, lambda before: look(expr(f"{before}.value"))))
    sizes = [len(text) for text in Batch.objects.order_by("seq").values_list("text", flat=True)]
    assert len(sizes) == 1000 + 3  # the start, the lease, and the entry of the first call
    assert max(sizes[3:]) < min(sizes[3:-1]) + 25  # the digits of larger numbers
    assert max(sizes[3:]) < 400


def test_pure_nodes_need_no_commit_of_their_own(runner):
    runner.run(chain(300, lambda before: transform(expr(f"[{before}][0]"))))
    assert Batch.objects.count() == 4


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
