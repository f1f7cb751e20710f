"""What Plangate adds to one call through `/mcp/tools`. The tools do nothing, so that is all of the time."""

import http.client
import json
from contextlib import closing, contextmanager
from itertools import count

from benchmarks.interfaces.figures import Figure, median_of, timed
from tests.support.documents import call, expr, plan

_HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "MCP-Protocol-Version": "2025-11-25"}


@contextmanager
def caller(server):
    """Gives a function that calls a tool by its name, on a kept connection."""

    def called(name, **arguments):
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        line.request("POST", "/mcp/tools", json.dumps(request).encode(), headers)
        answer = json.loads(line.getresponse().read())
        assert not answer["result"].get("isError"), answer

    headers = _HEADERS | {"Authorization": f"Bearer {server.token()}"}
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as line:
        yield called


def approve_payments(server, least, most, **terms):
    """Approves a routine that pays any number of cents in this range."""
    cents = {"type": "integer", "minimum": least, "maximum": most}
    pay = call("bench.pay", {"cents": expr("start.cents")}, guards={"cents": cents})
    terms = {"days": 1, "runs_per_day": 10_000, "amount_per_day": {"USD": 500_000_000}} | terms
    routine = server.submit(plan("start>pay", fields={"cents": cents}, pay=pay) | {"routine": terms})
    return routine.freeze().approve(acknowledge_routine=True)


def single_calls(server):
    server.restart()
    approve_payments(server, 1, 5000)
    amounts = count(1)
    with caller(server) as called:
        read = median_of(301, timed, called, "bench_list_orders", count=1)
        yield Figure("an ungated read through /mcp/tools", read, 3)
        under_a_routine = median_of(101, lambda: timed(called, "bench_pay", cents=next(amounts)))
        yield Figure("a call under a routine through /mcp/tools, from request to result", under_a_routine, 100)
