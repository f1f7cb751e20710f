"""Erasing a family that has previews, look-ups, rules, waits, confirmations, lists and reused results."""

import secrets
import threading

import pytest

from plangate.audit.erasure import cleanup
from plangate.audit.models import PendingRemoval
from plangate.plans import editing, lifecycle, previews
from plangate.review import clones, confirmations
from plangate.runs.models import Lookup
from tests.console.pages import addresses
from tests.erasure.traces import erase, files_holding, modules_holding, tables_holding, tombstone_of
from tests.previews.conftest import shop  # noqa: F401
from tests.previews.plans import previewed, ready, started
from tests.support.api import Api, error, ok
from tests.support.documents import call, expr, plan
from tests.support.plans import frozen
from tests.support.programs import wait_for

pytestmark = pytest.mark.usefixtures("shop")
FINANCE = '[[policy.rules]]\ntools = ["s.refund"]\napprovers = ["finance"]'


def found(cast, text):
    return [each["id"] for each in ok(Api(cast.auditor).get("/plans", mentions=text))["items"]]


def read_every_page(reader, plan_id):
    """Follows the links under the plan's address, so that each cache gets its turn."""
    seen, pending = set(), {f"/plans/{plan_id}/"}
    while pending and len(seen) < 30:
        seen.add(path := pending.pop())
        if (page := reader.client.get(path)).get("Content-Type", "").startswith("text/html"):
            pending |= {each for each in addresses(page) if each.startswith(f"/plans/{plan_id}/")} - seen


def test_nothing_is_left_and_the_tombstone_is_hidden_from_the_same_people(runner, cast, configure, shop):  # noqa: F811
    name = secrets.token_hex(6)
    configure(FINANCE)
    cast.approver.assigned_groups = ["finance"]
    cast.approver.save()
    shop.data |= {"rows": [f"{name}-row-{n}" for n in range(3)], f"{name}-key": f"{name}-in-a-file"}
    each_row = {"items": expr("rows"), "max_items": 9, "on_error": "continue"}
    nodes = {
        "rows": call("s.look", {"key": "rows"}),
        "report": call("s.report", {"key": f"{name}-key"}),
        "nap": {"kind": "wait", "seconds": 0.01},
        "pay": call("s.refund", {"order": expr("item"), "cents": 5}, for_each=each_row, confirm=True, reuse=True),
    }
    waiting = previewed(cast, plan("start>rows>report>nap>pay", title=name, **nodes))
    assert [found(cast, f"{name}-{where}") for where in ("row-2", "in-a-file")] == [[waiting.pk]] * 2
    waiting = ready(previews.request_preview(cast.approver, waiting.pk))
    run = started(runner, waiting).waits("confirm")
    read_every_page(Api(cast.approver), run.id)
    confirmations.answer(cast.approver, run.id, next(iter(run.history.held)), "confirm", f"{name} agreed.")
    run.ends()
    clone, _ = clones.clone(cast.agent, run.id)
    shop.data["rows"] += [f"{name}-new"]
    editing.apply_ops(cast.agent, clone.pk, [{"op": "set_plan", "field": "goal", "value": f"{name} again"}])
    ready(lifecycle.freeze(cast.agent, clone.pk))
    for reader in (Api(cast.approver), Api(cast.admin)):
        for plan_id in (run.id, clone.pk):
            read_every_page(reader, plan_id)
        assert reader.client.get("/").status_code == 200
    shop.data.clear()
    shop.calls.clear()

    erase(cast, run.id)
    assert (tables_holding(name), files_holding(name), modules_holding(name)) == ([], [], [])
    assert (tombstone_of(run.id).counts.lookups, Lookup.objects.filter(erased_at=None).count()) == (4, 0)
    error(Api(cast.approver).get(f"/plans/{clone.pk}"), "erased", 410)
    error(Api(cast.second_approver).get(f"/plans/{clone.pk}"), "not_found", 404)
    for path in ("/", "/runs/lookups/", "/routines/", "/attention/", "/search/erasures/"):
        assert Api(cast.admin).client.get(path).status_code == 200


def test_a_preview_that_is_under_way_stores_nothing_after_the_erasure(runner, cast, shop):  # noqa: F811
    name, has_begun, may_end = secrets.token_hex(6), threading.Event(), threading.Event()
    shop.data[name] = lambda _: has_begun.set() or (may_end.wait() and name.encode())  # bytes become a file
    waiting = frozen(cast, plan("start>a>b", a=call("s.look", {"key": name}), b=call("s.look", {"key": name})))
    assert has_begun.wait(30)
    erase(cast, waiting.pk)
    may_end.set()
    wait_for(PendingRemoval.objects.exists, "the look-up's end")
    wait_for(lambda: not runner.worker.previewer._making, "the preview's end")
    cleanup.finish(PendingRemoval.objects.all())
    assert (tables_holding(name), files_holding(name), shop.calls) == ([], [], [("look", name)])
