"""What ten times as many items, routines and rules cost."""

from itertools import count

from benchmarks.interfaces.figures import Figure, Gauge, median_of, tenfold, timed
from benchmarks.interfaces.single_calls import approve_payments, caller
from tests.support.documents import call, expr, plan
from tests.support.install import ok

_CENTS_A_ROUTINE = 10_000


def items(server):
    """A list that is looked up: from its freeze, through its preview and its approval, to the end of its run."""

    def whole_job(size):
        for_each = {"items": expr("orders"), "max_items": size}
        refund = call("bench.refund", {"order_id": expr("item.id"), "cents": expr("item.cents")}, for_each=for_each)
        orders = call("bench.list_orders", {"count": size})
        document = plan("start>orders>refund", limits={"max_steps": 2 * size}, orders=orders, refund=refund)
        draft = server.submit(document)

        def finish():
            draft.freeze()
            server.hears("previewed")
            draft.approve().start()
            server.hears("completed")

        return timed(finish)

    costs = []
    for size in (1_000, 10_000):
        gauge = Gauge(server.restart())
        whole_job(10)
        costs.append(gauge.cost_of(3, whole_job, size))
        yield Figure(f"preview, approve and run a list of {size:,} items", costs[-1].milliseconds)
    yield from tenfold("ten times the items", *costs)


def routines(server):
    """The worst case: every routine has the call's tool, and only the newest takes its arguments."""
    server.restart()
    live, times = [], []
    for size in (50, 500):
        while len(live) < size:
            least = (len(live) + 1) * _CENTS_A_ROUTINE
            live.append(approve_payments(server, least, least + _CENTS_A_ROUTINE - 1))
        with caller(server) as called:
            times.append(median_of(9, lambda cents: timed(called, "bench_pay", cents=next(cents)), count(least)))
        yield Figure(f"a call that only the last of {size} routines takes", times[-1])
    yield Figure("ten times the routines: time", times[1] / times[0], 12, "times")
    for routine in live:
        ok(routine.post("unfreeze"))


def rules(server):
    """The worst case: every rule holds for the plan."""

    def whole_job():
        server.start(plan("start>pay", pay=call("bench.pay", {"cents": 100_000})))
        server.hears("completed")

    times = []
    for size in (50, 500):
        server.configure("".join(f'[[policy.rules]]\ntools = ["bench.pay"]\nabove = {n}\n' for n in range(size)))
        server.restart()
        times.append(median_of(9, timed, whole_job))
        yield Figure(f"submit, approve and run a payment under {size} rules", times[-1])
    yield Figure("ten times the rules: time", times[1] / times[0], 12, "times")
    server.configure("")
