"""Runs that could take a server's memory or its GIL: a list of large results, and heavy expressions."""

from benchmarks.interfaces.figures import Figure, Gauge, answered, command, median_of, timed
from tests.support.documents import call, expr, plan, transform
from tests.support.programs import wait_for

_RESULT_BYTES = 100_000


def large_results(server, items=4000):
    what = f"{items:,} results of 100 KB"
    gauge = Gauge(server.restart())
    each = call("bench.text", {"size": _RESULT_BYTES}, for_each={"items": [0] * items, "max_items": items})
    running = server.start(plan("start>each", each=each))
    assert running.ends(600)["outcome"] == "completed"
    yield Figure(f"{what}, followed through the API: peak memory", gauge.peak_megabytes, 300, "MB")

    gauge, auditor, pack = Gauge(server.restart()), server.client("auditor"), server.folder / "large.jsonl"
    answered(auditor.get, f"/api/plans/{running.id}/run", timeout=120)
    with auditor.stream("GET", f"/api/plans/{running.id}/evidence", timeout=120) as answer, pack.open("wb") as file:
        file.writelines(answer.iter_bytes())
    yield Figure(f"{what}, folded afresh and exported: peak memory", gauge.peak_megabytes, 300, "MB")

    (key := server.folder / "key.pem").write_text(server.command("public-key").stdout)
    yield Figure(f"{what}, verified: peak memory", command(server, "verify", pack, "--key", key).megabytes, 200, "MB")
    pack.unlink()


def heavy_expressions(server, size=800):
    """Each of a heavy run's steps adds up `size` times `size` products."""
    server.restart()
    steps = [f"n{number}" for number in range(20)]
    chain = plan(">".join(["start", *steps]), **{name: call("bench.step") for name in steps})

    def one_run():
        approved = server.approve(chain)
        return timed(lambda: (server.post(f"/api/plans/{approved.id}/run"), server.hears("completed")))

    def measure():
        return median_of(9, one_run), median_of(9, answered, server.client("approver").get, "/")

    usual = measure()
    numbers = transform(list(range(size)))
    total = transform(expr("sum([sum([a * b + start.n for a in numbers]) for b in numbers])"))
    steps = [f"n{number}" for number in range(2000)]
    heavy = plan(
        ">".join(["start", "numbers", *steps]),
        fields={"n": {"type": "integer"}},
        limits={"max_steps": 3000},
        numbers=numbers,
        **dict.fromkeys(steps, total),
    )
    runs = [each.start(n=1) for each in [server.approve(heavy) for _ in range(4)]]
    wait_for(lambda: all(each.get("/run")["steps"] > 2 for each in runs), "the first heavy steps")
    loaded = measure()
    for each in runs:
        assert each.get("/run")["outcome"] == "running"
        each.post("run/abort", final=True)
        each.ends()
    for what, before, during in zip(("a run of 20 calls", "the inbox"), usual, loaded, strict=True):
        yield Figure(f"{what}, beside four runs of heavy expressions", during / before, 3, "times")
