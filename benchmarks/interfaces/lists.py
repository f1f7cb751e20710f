"""Lists and searches in an install with 100,000 plans, 1,000,000 calls and 50 rules.

A hundred plans go through the product. The rest are copies of them. Nine in ten are restricted to one of fifty teams.
10,000 wait for review, half of them with one of their two votes. `approver` is in every team, and so sees them all.
"""

import re
from datetime import UTC, datetime, timedelta
from itertools import cycle

from benchmarks.interfaces.copies import copy_plans
from benchmarks.interfaces.figures import Figure, answered, median_of
from benchmarks.team_tools import RULES, TEAMS, approvals_of
from tests.support.documents import call, plan

PLANS = 100_000
_MONTH_AGO = f"{datetime.now(UTC) - timedelta(30):%F}"

_PAGES = {
    "inbox": ("approver", "/"),
    "inbox of an approver who has given half of the votes": ("second_approver", "/"),
    "inbox of one team": ("author_approver", "/"),
    "inbox of one team, all plans": ("author_approver", "/?show=all"),
    "inbox, all plans": ("approver", "/?show=all"),
    "inbox, an author's own": ("author", "/"),
    "inbox, page 100": ("approver", "/?show=all&page=100"),
    "inbox, searched for one plan": ("approver", "/?show=all&search=order+77770."),
    "inbox, by a common tool": ("approver", "/?show=all&tool=bench.note"),
    "inbox, by a rare tool": ("approver", "/?show=all&tool=bench.report"),
    "inbox, by outcome and author": ("approver", "/?show=all&outcome=halted&author=agent"),
    "run list": ("auditor", "/runs/"),
    "run list of one team": ("author_approver", "/runs/"),
    "run list, an author's own": ("author", "/runs/"),
    "runs that need a person": ("admin", "/attention/"),
    "run search by tool and date": ("auditor", f"/runs/?tool=bench.note&until={_MONTH_AGO}"),
    "run search by person": ("auditor", "/runs/?person=approver"),
    "run search by a rare tool and a person": ("auditor", "/runs/?tool=bench.report&person=admin"),
    "API: list of plans": ("agent", "/api/plans"),
    "API: search for one plan": ("agent", "/api/plans?search=order+77770."),
}


def _chain(calls, last):
    nodes = {f"n{number}": call("bench.note", {"text": "Hello"}) for number in range(calls - 1)} | {"last": last}
    return plan(">".join(["start", *nodes]), **nodes)


def _waiting(server, team, document, by):
    """It lacks only the vote of `approver`."""
    frozen = server.submit(document, by).freeze()
    return frozen.approve("second_approver") if approvals_of(team) > 1 else frozen


def _originals(server):
    """Ten for each team, with 100 calls between them: eight that completed, one that halted, and one that waits."""
    halted = server.start(_chain(4, call("bench.stumble")))
    assert halted.ends()["outcome"] == "halted"
    for team, by in zip(TEAMS, cycle(["agent"] * 6 + ["author", "owned_agent"])):
        document = _chain(12, call(f"{team}.pay", {"dollars": 500}))
        completed = _waiting(server, team, document, by).approve().start()
        assert completed.ends()["outcome"] == "completed"
        yield from [*[completed.id] * 8, halted.id, _waiting(server, team, document, "agent").id]


def lists(server):
    server.env["PLANGATE_TOOLS"] = "benchmarks.tools,benchmarks.team_tools"
    server.configure(f"[limits]\nwaiting_plans = {PLANS}\n{RULES}")
    for name, teams in {"approver": TEAMS, "second_approver": TEAMS, "author_approver": TEAMS[:1]}.items():
        server.command("user", "groups", name, *(f"--group={team}" for team in teams))
    server.restart()
    copy_plans(server, list(_originals(server)), PLANS, "copy")
    server.restart()
    server.start(_chain(1, call("bench.report"))).ends()
    for path in ("/plans/copy-000000/", "/plans/copy-000000/run/?whole"):
        answered(server.client("auditor").get, path)
    for what, (reader, path) in _PAGES.items():
        assert re.search(r"/plans/(copy|plan)-", server.client(reader).get(path).text), f"{path} lists no plan"
        yield Figure(f"100,000 plans, 50 rules: {what}", median_of(5, answered, server.client(reader).get, path), 100)
