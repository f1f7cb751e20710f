"""What expires, holds, and the erasure of routines and look-ups."""

import pytest

from plangate.audit.erasure import cleanup, lookups, retention
from plangate.audit.evidence.report import report
from plangate.audit.models import Hold, PendingRemoval
from plangate.audit.people import people_of
from plangate.common.jsontext import encode
from plangate.plans import editing
from plangate.plans.models import Plan
from plangate.review import clones
from plangate.routines import budget
from plangate.routines.instances import use_routine
from plangate.runs.models import Lookup
from tests.audit.pages import browser, words
from tests.erasure.traces import ADDRESS, REASON, erase, looked_up, tables_holding, tombstone_of
from tests.evidence.packs import exported, verified, why_not
from tests.routines.support import later, live, member, napping, routine, use
from tests.support.api import Api, error, ok
from tests.support.documents import plan, send
from tests.support.plans import drafted, refused

DAYS = "[retention]\ndays = 3"


def erased():
    return set(Plan.objects.filter(is_erased=True).values_list("pk", flat=True))


def test_by_default_nothing_expires(cast):
    drafted(cast, plan("start>a"))
    with later(days=10_000):
        assert (retention.erase_expired(), erased()) == (0, set())


@pytest.mark.parametrize("days", ["0", "-1", "1.5", '"3"', "true", "99999999"])
def test_a_wrong_number_of_days_is_refused(configure, days):
    configure(f"[retention]\ndays = {days}")
    with refused("invalid_setting"):
        retention.retention_days()


def test_a_family_expires_by_its_last_change_unless_it_is_unfinished_live_or_held(runner, cast, configure):
    configure(DAYS)
    done, draft = runner.run(plan("start>a", a=send(ADDRESS))), drafted(cast, plan("start>a"))
    edited, cloned, held = (drafted(cast, plan("start>a")) for _ in range(3))
    halted, cancelled = (runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call") for _ in "ab")
    standing = live(cast, routine(days=7))
    ok(Api(cast.admin).post(f"/plans/{held.pk}/hold", reason="A dispute."))
    with later(days=2):
        assert retention.erase_expired() == 0
        editing.apply_ops(cast.agent, edited.pk, [{"op": "set_plan", "field": "title", "value": "New"}])
        clone, _ = clones.clone(cast.agent, cloned.pk)
        cancelled.abort(final=True)
    with later(days=4):
        assert (retention.erase_expired(), erased()) == (2, {done.id, draft.pk})
    with later(days=6):
        retention.erase_expired()
    assert erased() == {done.id, draft.pk, edited.pk, cloned.pk, clone.pk, cancelled.id}
    assert not erased() & {halted.id, standing.pk, held.pk}
    cleanup.finish(PendingRemoval.objects.all())
    assert (tombstone_of(done.id).erased_by, tables_holding(ADDRESS)) == (None, [])
    assert "erased by retention" in error(Api(cast.agent).get(f"/plans/{done.id}"), "erased", 410)["message"]


def test_a_hold_on_any_plan_keeps_its_family_and_stays_on_record(cast):
    original, admin = drafted(cast, plan("start>a")), Api(cast.admin)
    clone, _ = clones.clone(cast.agent, original.pk)
    ok(admin.post(f"/plans/{clone.pk}/hold", reason=f"{ADDRESS} has sued."))
    error(admin.post(f"/plans/{original.pk}/hold", reason="Again."), "on_hold")
    error(admin.post(f"/plans/{original.pk}/erase", reason=REASON), "on_hold")
    ok(admin.post(f"/plans/{original.pk}/release"))
    error(admin.post(f"/plans/{original.pk}/release"), "not_on_hold")
    erase(cast, original.pk)
    hold = Hold.objects.get()
    assert (hold.placed_by, hold.released_by, tables_holding(ADDRESS)) == (cast.admin, cast.admin, [])


def test_a_look_up_is_erased_by_itself_with_its_plan_or_by_retention(cast, configure):
    configure(DAYS)
    draft = drafted(cast, plan("start>a"))
    single, old, held, of_plan = looked_up(cast), *(looked_up(cast, pk, 4) for pk in (None, None, draft.pk))
    for each in (held, of_plan):
        lookups.hold_lookup(cast.admin, each.pk, "A dispute.")
    lookups.erase_lookup(cast.admin, single.pk, REASON)
    assert retention.erase_expired() == 1
    assert set(Lookup.objects.filter(args="", result_sha256="")) == {single, old}
    with refused("on_hold"):
        erase(cast, draft.pk)
    for each in (held, of_plan):
        lookups.release_lookup(cast.admin, each.pk)
    assert retention.erase_expired() == 1
    erase(cast, draft.pk)
    assert [each.erased_by for each in Lookup.objects.order_by("pk")] == [cast.admin, None, None, cast.admin]
    assert tables_holding(ADDRESS) == []


def test_erasing_a_live_routine_ends_it_and_its_instances_packs_still_verify(runner, cast):
    standing, other = live(cast, napping(callers=["support"]), cast.author), drafted(cast, plan("start>a"))
    instance = use(runner, standing, by=member(cast, "caller", "support")).until(lambda history: history.waiting())
    earlier = exported(cast, instance.id)
    for stored in (standing, other):
        erase(cast, stored.pk)
    instance.ends("cancelled")
    with refused("erased"):
        use(runner, standing, by=cast.author)
    for path in ("", "run/", "history/"):
        assert Api(cast.auditor).client.get(f"/plans/{instance.id}/{path}").status_code == 200
    assert [author.name for author in people_of(instance.row.plan).authors] == ["author", "caller"]
    assert verified(earlier).routine.approval
    later_pack = exported(cast, instance.id)
    assert "The routine was erased" in " ".join(report(verified(later_pack)))
    swapped = later_pack.splitlines(keepends=True)
    swapped[1] = b'{"type":"routine_tombstone","text":%s}\n' % encode(Plan.objects.get(pk=other.pk).tombstone.text)
    assert "its routine's tombstone" in why_not(b"".join(swapped))


def test_erasing_a_routine_does_not_make_a_writer_of_its_agents_owner(runner, cast):
    standing = live(cast, routine())
    instance = use(runner, standing).ends()
    erase(cast, standing.pk)
    page = words(browser(cast.auditor).get(f"/plans/{instance.id}/run/"))
    assert "admin, agent wrote its routine, or owned an agent that did" in page


def test_an_erased_instance_keeps_its_charge_and_never_runs_again(runner, cast):
    standing = live(cast, napping(runs_per_day=1, days=7))
    instance = use(runner, standing, plan_id="nightly").until(lambda history: history.waiting())
    instance.abort().ends("turn_abort")
    with later(days=2):
        erase(cast, instance.abort(final=True).id)
        assert budget.usage_of(standing).amounts == {"USD": 1}
        with refused("routine_exhausted"):
            use(runner, standing)
        with refused("erased"):
            use_routine(cast.agent, standing.pk, {"cents": 100}, "nightly")
    assert tombstone_of("nightly").routine.id == standing.pk
    assert "did not see this instance" in Api(cast.auditor).client.get("/plans/nightly/").text
