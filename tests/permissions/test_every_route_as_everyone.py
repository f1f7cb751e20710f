import re
from collections import defaultdict

import pytest
from django.db import transaction
from django.urls import get_resolver, resolve

from plangate.accounts import services
from plangate.accounts.models import Account
from plangate.api.root import api
from plangate.audit.erasure import holds
from plangate.console.runs.display import files_of
from plangate.plans.content import content_of
from plangate.review import clones
from plangate.runs import control
from tests.agents.agent import over_http
from tests.erasure.traces import erase, looked_up
from tests.permissions.table import AGENTS, ANYONE, API, GROUPS, MCP, PAGES, PEOPLE, RULE, SIGN_IN_STEPS, Row
from tests.routines.support import live, live_on
from tests.support.api import CSRF_TOKEN, Api
from tests.support.documents import call, plan, send
from tests.support.plans import approved, drafted, frozen
from tests.support.runs import Started

SECRET_TITLE = "Confidential merger"
HALTS = plan(
    "start>mail>file>pay",
    title=SECRET_TITLE,
    mail=send(),
    file=call("test.make_file", {"text": "minutes"}),
    pay=send(script=["unknown"]),
)
ROUTINE = HALTS | {"routine": {"days": 1, "runs_per_day": 9}}


VARYING = r'plan-[0-9a-f]{12}|\b[0-9A-Za-z]{64}\b|name="ticket" value="[^"]*"'
"""Plans' ids, CSRF tokens and forms' tickets."""


def filled(value, names):
    if isinstance(value, dict):
        return {key: filled(part, names) for key, part in value.items()}
    return re.sub(r"\{(\w+)\}", lambda name: str(names[name[1]]), value) if isinstance(value, str) else value


@pytest.fixture
def callers(cast):
    def account(name, role, owner=None):
        return Account.objects.create(username=name, roles=[role], owner=owner)

    return vars(cast) | {
        "nobody": None,
        "other_author": account("other_author", "author"),
        "other_agent": cast.owned_agent,
        "auditing_agent": account("auditing_agent", "auditor", cast.auditor),
    }


def plans_of(writer, runner):
    cast = runner.cast
    made = {"draft": drafted, "waiting": frozen, "approved": approved, "halted": approved}
    plans = {name: make(cast, HALTS, writer) for name, make in made.items()}
    control.start(writer, plans["halted"].pk, {})
    halted = Started(runner, plans["halted"].pk).ends("indeterminate_call")
    plans["asking"] = approved(cast, plan("start>pay", title=SECRET_TITLE, pay=send(confirm=True)), writer)
    control.start(writer, plans["asking"].pk, {})
    Started(runner, plans["asking"].pk).waits("confirm")
    plans["clone"], _ = clones.clone(writer, plans["halted"].pk)
    plans["routine"] = live(cast, ROUTINE, writer)
    names = {name: each.pk for name, each in plans.items()}
    names |= {f"{name}_digest": content_of(each).digest for name, each in plans.items()}
    names |= {name: drafted(cast, HALTS, writer).pk for name in ("held", "erased")} | {"lookup": looked_up(cast).pk}
    holds.hold_family(cast.admin, names["held"], "A dispute.")
    erase(cast, names["erased"])
    names["account_groups"] = ",".join(cast.second_approver.assigned_groups)
    names["last_event"] = len(halted.events())
    return names | {"file": next(iter(files_of(halted.history.frames[3]))).key, "account": cast.second_approver.pk}


def sent(caller, row, names):
    """The status and the body. Whatever the request changes is undone."""
    method, path = filled(row.request, names).split()
    body = filled(row.body or {}, names)
    with transaction.atomic():
        if path.startswith("/api/"):
            response = caller.send(method, path.removeprefix("/api"), body if row.body else b"")
        else:
            response = getattr(caller.client, method.lower())(path, body or None, headers=caller.headers)
        content = b"".join(response) if response.streaming else response.content
        transaction.set_rollback(True)
    to_sign_in = response.get("Location", "").startswith("/accounts/login/")
    return 401 if to_sign_in else response.status_code, content.decode()


@pytest.fixture
def under_a_rule(callers, configure):
    configure(RULE)
    for name, groups in GROUPS.items():
        services.set_groups(callers["admin"], callers[name], groups)


@pytest.mark.parametrize(
    ("name", "is_restricted"),
    [*((name, False) for name in sorted(ANYONE)), *((name, True) for name in sorted(PEOPLE))],
)
def test_each_url_gives_a_caller_what_the_table_says(name, is_restricted, callers, runner, request):
    if is_restricted:
        request.getfixturevalue("under_a_rule")
    names, caller = plans_of(callers["agent" if name == "agent" else "author"], runner), Api(callers[name])
    # Anyone can have a CSRF token, so the lack of one must not be what refuses them.
    caller.client.cookies["csrftoken"] = caller.headers["X-CSRFToken"] = CSRF_TOKEN
    wrong = []
    for row in API + PAGES:
        status, content = sent(caller, row, names)
        if not (status < 400 if name in row.allowed else status in (401, 403, 404)):
            wrong.append(f"{row.request}: {status}")
        if name in ("nobody", "other_author", "other_agent") and SECRET_TITLE in content:
            wrong.append(f"{row.request} shows another's plan")
    assert wrong == []


SEARCHES = [
    "/?show=all",
    "/?show=all&search=merger",
    "/?show=all&tool=test.send&outcome=halted",
    "/?author=author",
    "/runs/?tool=test.send&person=approver",
    "/runs/?since=2000-01-01",
    "/runs/calls.csv?tool=test.send",
    "/api/plans?tool=test.send",
]


@pytest.mark.usefixtures("under_a_rule")
def test_for_an_approver_of_another_group_restricted_plans_do_not_exist(callers, runner):
    """Each list, count and export is as it was before there were any, and each error is that of an unknown id."""

    def answers(rows, names):
        found = {f"{row.request} {row.body}": sent(caller, row, names) for row in rows}
        return {request: (status, re.sub(VARYING, "", body)) for request, (status, body) in found.items()}

    caller, searches = Api(callers["second_approver"]), [Row(f"GET {path}", set()) for path in SEARCHES]
    lists = [row for row in API + PAGES if row.request.startswith("GET") and "{" not in row.request] + searches
    before = answers(lists, {})
    names = plans_of(callers["author"], runner)
    assert answers(lists, {}) == before

    of_plans = [row for row in API + PAGES if "{" in row.request] + [Row("GET /workers/?run={halted}", set())]
    unknown = {name: "plan-000000000000" if str(value).startswith("plan-") else value for name, value in names.items()}
    assert answers(of_plans, names) == answers(of_plans, unknown)


@pytest.mark.parametrize("path", SIGN_IN_STEPS)
def test_a_step_of_signing_in_signs_no_stranger_in(db, client, path):
    assert client.get(path).status_code in (200, 302, 404)
    assert client.post(path).status_code < 500
    assert client.get("/api/plans").status_code == 401


def routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        yield from routes(pattern.url_patterns, route) if hasattr(pattern, "url_patterns") else [route]


def test_every_route_has_a_row():
    anything = defaultdict(lambda: "1")
    requests = [filled(row.request, anything).partition("?")[0].split() for row in API + PAGES]
    paths = [path for _, path in requests] + SIGN_IN_STEPS
    assert {resolve(path).route for path in paths} == set(routes(get_resolver().url_patterns))
    described = api.get_openapi_schema()["paths"]
    operations = [[method.upper(), filled(path, anything)] for path in described for method in described[path]]
    assert [operation for operation in operations if operation not in requests] == []


def test_each_mcp_tool_gives_an_agent_what_the_table_says_and_has_a_row(server):
    added = server.command("agent", "add", "auditing_agent", "--owner=auditor", "--role=auditor")
    server.credentials |= {"auditing_agent": added.stdout.split()[-1], "other_agent": server.token("owned_agent")}
    for name in sorted(AGENTS):
        plans = {"draft": server.submit(HALTS), "approved": server.approve(HALTS), "halted": server.start(HALTS)}
        plans["halted"].ends()
        plans["routine"] = live_on(server, ROUTINE)
        with over_http(server, name) as agent:
            assert {tool.name for tool in agent.tools()} == {row.request for row in MCP}
            for row in MCP:
                answer = agent(row.request, **filled(row.body or {}, {key: each.id for key, each in plans.items()}))
                expected = [None] if name in row.allowed else ["forbidden", "not_found"]
                assert answer.get("error", {}).get("code") in expected, (name, row.request, answer)


@pytest.mark.parametrize("name", [None, "approver", "admin"])
def test_mcp_takes_only_a_token(server, name):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_plans", "arguments": {}}}
    assert server.client(name).post("/mcp", json=request).status_code == 401
