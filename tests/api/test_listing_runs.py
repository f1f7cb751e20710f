from datetime import UTC, datetime
from typing import get_args

import pytest
import time_machine

from plangate.api.run_search import RunQuery
from plangate.audit.search import OUTCOMES, PARTS
from plangate.console.runs.lists import SearchForm
from tests.audit.pages import browser
from tests.support.api import Api, error, ok
from tests.support.documents import plan, send


def found(caller, **query):
    return [run["plan"] for run in ok(caller.get("/runs", **query))["items"]]


def test_runs_are_found_as_the_console_finds_them_and_only_by_their_readers(runner, cast, agent):
    with time_machine.travel(datetime(2026, 3, 31, 20, tzinfo=UTC)):
        failed = runner.run(plan("start>a", title="Mail", a=send(script=["fail"])), "node_failed").id
    done = runner.run(plan("start>a")).id
    held = runner.start(plan("start>a", a=send(confirm=True)))
    held.waits("confirm")
    console = browser(cast.auditor)
    for query, expected in [
        ({}, [held.id, done, failed]),
        ({"tool": " T.SEN "}, [failed]),
        ({"outcome": "running"}, [held.id]),
        ({"person": "approver", "part": "approved", "outcome": "completed"}, [done]),
        ({"person": "approver", "part": "wrote"}, []),
        ({"since": "2026-03-31", "until": "2026-03-31"}, [failed]),
        ({"until": "2026-03-30"}, []),
    ]:
        assert found(agent, **query) == expected, query
        assert [row["run"].plan_id for row in console.get("/runs/", query).context["rows"]] == expected, query
    assert found(Api(cast.owned_agent)) == []

    first, last = (ok(agent.get("/runs", offset=offset, limit=1)) for offset in (0, 2))
    assert (first["next_offset"], first["items"][0]["needs_person"], last["next_offset"]) == (1, True, None)
    detail, [listed] = ok(agent.get(f"/plans/{failed}/run")), last["items"]
    assert all(listed[name] == detail[name] for name in listed.keys() & detail.keys())
    shown = [listed[name] for name in ("title", "stop_kind", "tools", "started_by", "approved_by", "routine")]
    assert shown == ["Mail", "node_failed", ["test.send"], "agent", ["approver"], None]


@pytest.mark.one_database
def test_the_filters_are_the_console_s():
    fields = RunQuery.model_fields
    assert fields.keys() - {"offset", "limit"} == SearchForm.base_fields.keys()
    assert [get_args(fields[name].annotation) for name in ("part", "outcome")] == [("", *PARTS), ("", *OUTCOMES)]


@pytest.mark.one_database
def test_a_wrong_filter_is_refused_by_its_name(agent):
    for query in ({"outcome": "good"}, {"until": "9999-12-31"}, {"since": "2026-02-02", "until": "2026-02-01"}):
        assert next(iter(query)) in error(agent.get("/runs", **query), "invalid_request", 422)["message"]
