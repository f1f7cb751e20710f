"""What an erasure removes, what it leaves, and what it refuses."""

import json
import random
import secrets
import sqlite3
from contextlib import closing

import pytest
from django.apps import apps
from django.db import IntegrityError, connection, transaction
from django.db.models import CharField, JSONField, TextField
from msgspec.structs import replace

from plangate.audit.erasure import cleanup, families, lookups
from plangate.audit.evidence.pack import Unproven
from plangate.audit.evidence.report import match_report
from plangate.audit.evidence.tombstone import read_tombstone
from plangate.audit.models import PendingRemoval
from plangate.common.keys import signing_key
from plangate.plans import editing, lifecycle
from plangate.plans.models import Plan
from plangate.review import clones, gate
from plangate.runs import control
from plangate.runs.artifacts.resolvers import FileResolver
from plangate.runs.artifacts.storage import ARTIFACT_STORE, persist
from plangate.runs.core.handles import as_handle
from plangate.runs.core.stops import RunBlocked
from plangate.toolkit import Artifact
from tests.erasure import bucket
from tests.erasure.traces import (
    ADDRESS,
    REASON,
    erase,
    files_holding,
    modules_holding,
    personal,
    tables_holding,
    tombstone_of,
)
from tests.evidence.packs import exported, verified
from tests.permissions.table import API, PAGES
from tests.support.api import Api, error, ok
from tests.support.documents import call, plan, send
from tests.support.plans import drafted, frozen, refused
from tests.support.runs import Started


@pytest.fixture
def address():
    """One that no other test has left in the home."""
    return f"{secrets.token_hex(6)}@example.com"


def test_nothing_of_a_family_is_left_in_any_table_file_or_cache(runner, cast, address, client):
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA secure_delete = OFF")  # as most builds have it, and 0.1.0 left it
    other = runner.run(personal("someone-else@example.com"))
    run = runner.run(personal(address))
    rejected = lifecycle.freeze(cast.agent, clones.clone(cast.agent, run.id)[0].pk)
    gate.reject(cast.approver, rejected.pk, rejected.digest, f"Ask {address} first.")
    editing.replace_document(cast.agent, rejected.pk, plan("start>a", title="Nothing personal now"))
    persist(Artifact.from_text(f"A crash kept {address} out of the log"), run.id)
    client.force_login(cast.admin)
    for path in (f"{run.id}/", f"{run.id}/run/", f"{rejected.pk}/", f"{rejected.pk}/history/"):
        assert client.get(f"/plans/{path}").status_code == 200
    assert tables_holding(address)
    assert len(files_holding(address)) >= 4
    assert modules_holding(address)

    answer = ok(Api(cast.admin).post(f"/plans/{rejected.pk}/erase", reason=REASON))
    assert ([stone["plan"] for stone in answer["tombstones"]], answer["pending"]) == ([run.id, rejected.pk], [])
    assert (tables_holding(address), files_holding(address), modules_holding(address)) == ([], [], [])
    assert verified(exported(cast, other.id)).is_sealed
    assert ARTIFACT_STORE.read(as_handle(other.value("file"))) == b"Dear someone-else@example.com"


@pytest.mark.one_database
def test_the_copies_that_sqlite_leaves_when_it_moves_rows_between_pages_are_removed(db, address):
    """Some of these outlast their rows even under `secure_delete`."""
    chance = random.Random(0)
    erased = chance.sample(range(10_000), 5000)
    texts = dict.fromkeys(range(10_000), "") | dict.fromkeys(erased, address)
    rows = [(n, text.ljust(chance.randrange(50, 600))) for n, text in texts.items()]
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA secure_delete = ON")
        cursor.execute("CREATE TABLE notes (id integer PRIMARY KEY, text text)")
        try:
            with transaction.atomic():
                cursor.executemany("INSERT INTO notes VALUES (%s, %s)", rows)
                cursor.executemany("DELETE FROM notes WHERE id = %s", [(n,) for n in erased])
            cleanup.schedule("notes", ())
            cleanup.finish_for("notes")
            assert files_holding(address) == []
        finally:
            cursor.execute("DROP TABLE notes")


# What becomes of each text column. A new one fails the next test until someone has decided that here.
EMPTIED = {
    "plans.Plan": families.BLANKED,
    "runs.Batch": ("text", "hash"),
    "runs.Run": ("seal",),
    "runs.Lookup": lookups.BLANKED,
    "audit.Hold": ("reason",),
}
NO_CONTENT = {
    "plans.Plan": ("id", "state", "parent_digest", "family"),
    "plans.Restriction": ("family", "group", "until_known"),
    "plans.TombstoneText": ("text",),
    "runs.Run": ("outcome", "stop_kind", "tools", "held_tools", "holder"),
    "runs.Lookup": ("tool", "status", "erasure_reason"),
    "runs.WorkerSeen": ("name", "report"),
    "notices.Delivery": ("message_id", "event", "path", "content", "receiver", "place", "error"),
    "routines.Charge": ("amounts",),
    "routines.Balance": ("amounts",),
    "calls.SingleCall": ("identity", "fingerprint"),
    "audit.Hold": ("subject",),
}
CLEARED_BY_THE_CLEANUP = ("audit.PendingRemoval", "sessions.Session")
ABOUT_ACCOUNTS = ("accounts", "account", "auth", "contenttypes", "mfa", "socialaccount")


def test_every_table_and_text_column_is_classified(db):
    unclassified = []
    for model in apps.get_models(include_auto_created=True):
        label = model._meta.label
        if model in families.DELETED or label in CLEARED_BY_THE_CLEANUP or model._meta.app_label in ABOUT_ACCOUNTS:
            continue
        known = {*EMPTIED.get(label, ()), *NO_CONTENT.get(label, ())}
        texts = {field.name for field in model._meta.fields if isinstance(field, CharField | TextField | JSONField)}
        unclassified += [f"{label}.{name}" for name in texts ^ known] if known else [label]
    assert unclassified == []
    others = set(connection.introspection.table_names()) - set(connection.introspection.django_table_names())
    assert others == {"django_migrations", "plangate_cache"}


def test_a_tombstone_says_what_there_was_and_an_earlier_pack_matches_it(runner, cast):
    waiting = frozen(cast, plan("start>a>b", a=send(ADDRESS), b=call("test.make_file", {"text": "x"})))
    early = verified(exported(cast, waiting.pk))
    gate.approve(cast.approver, waiting.pk, waiting.digest)
    control.start(cast.agent, waiting.pk, {})
    events = len(Started(runner, waiting.pk).ends().events())
    whole, foreign = exported(cast, waiting.pk), verified(exported(cast, drafted(cast, plan("start>a")).pk))
    erase(cast, waiting.pk)

    stone, proved = tombstone_of(waiting.pk), verified(whole)
    assert (stone.digest, stone.head, stone.run_head) == (waiting.digest, proved.log.head, proved.head.hash)
    assert (stone.tools, stone.outcome, stone.reason) == (["test.make_file", "test.send"], "completed", REASON)
    assert (stone.counts.records, stone.counts.events, stone.counts.calls, stone.counts.artifacts) == (4, events, 2, 1)
    assert (stone.erased_by.name, stone.approvals[0].voters) == ("admin", [cast.approver.actor])
    assert "the whole history" in list(match_report(proved, stone))[-1]
    assert f"1 record and {events} events came after it" in list(match_report(early, stone))[-1]
    with pytest.raises(Unproven, match="another plan"):
        list(match_report(foreign, stone))
    proved.head = replace(proved.head, hash="of a restored copy that ran again")
    with pytest.raises(Unproven, match="not the one that was erased"):
        list(match_report(proved, stone))


@pytest.mark.one_database
def test_a_tombstone_verifies_in_any_layout_and_not_after_any_change(cast):
    erase(cast, (draft := drafted(cast, plan("start>a"))).pk)
    answer, key = Api(cast.agent).get(f"/plans/{draft.pk}").json(), signing_key().public_key()
    assert read_tombstone(json.dumps(answer, indent=2, sort_keys=True).encode("utf-8-sig"), key).plan == draft.pk
    stone = answer["error"]["tombstone"]
    for changed in [*(stone | {name: "00"} for name in stone), stone | {"more": 1}, [], {}, "error"]:
        with pytest.raises(Unproven):
            read_tombstone(json.dumps(changed), key)


def test_every_address_of_an_erased_plan_gives_its_tombstone_to_those_who_could_read_it(runner, cast):
    run = runner.run(plan("start>a", title=ADDRESS, a=send(script=["fail"])), "node_failed")
    erase(cast, run.id)
    admin, stranger = Api(cast.admin), Api(cast.author)
    rows = [row for row in API + PAGES if "/plans/{" in row.request and "/tombstone/" not in row.request]
    for row in rows:
        method, path = row.request.replace("{file}", "key").split()
        before, _, rest = path.partition("{")
        path = before + run.id + rest.partition("}")[2]
        for caller, status in ((admin, 410), (stranger, 404)):
            if path.startswith("/api/"):
                response = caller.send(method, path.removeprefix("/api"), row.body or b"")
            else:
                response = getattr(caller.client, method.lower())(path, row.body, headers=caller.headers)
            assert (response.status_code, tombstone_of(run.id).digest in response.text) == (status, status == 410), row
    for path in ("/?show=all", "/runs/", "/attention/", "/runs/calls.jsonl", "/api/plans"):
        for reader in (admin, Api(cast.approver)):
            assert run.id.encode() not in b"".join(reader.client.get(path)), path
    error(Api(cast.agent).get(f"/plans/{run.id}/run"), "erased", 410)
    with refused("plan_exists"):
        editing.create(cast.agent, plan("start>a", title=ADDRESS, a=send(script=["fail"])), run.id)


def test_a_family_with_a_run_that_runs_or_could_be_resumed_stays_whole(runner, cast):
    run = runner.start(plan("start>a", a=send(ADDRESS, script=["cancelled unknown"]))).reaches("a")
    clone, _ = clones.clone(cast.agent, run.id)
    with refused("run_unfinished") as raised:
        erase(cast, clone.pk)
    assert raised.value.details == {"plans": [run.id]}
    run.abort().until(lambda history: history.stop)
    with refused("run_unfinished"):
        erase(cast, clone.pk)
    assert verified(exported(cast, run.id)).is_sealed
    run.abort(final=True).ends("cancelled")
    erase(cast, clone.pk)
    assert (tombstone_of(run.id).stop, tables_holding(ADDRESS)) == ("cancelled", [])


@pytest.mark.parametrize("reason", ["", " \n", "x" * 1001])
def test_an_erasure_needs_a_reason(cast, reason):
    draft = drafted(cast, plan("start>a"))
    error(Api(cast.admin).post(f"/plans/{draft.pk}/erase", reason=reason), "invalid_request", 422)
    ok(Api(cast.admin).post(f"/plans/{draft.pk}/erase", reason="NUL \0 is only text"))


def test_no_token_erases_not_even_with_the_admin_role(cast):
    cast.agent.roles = ["author", "admin"]
    cast.agent.save()
    error(Api(cast.agent).post(f"/plans/{drafted(cast, plan('start>a')).pk}/erase", reason=REASON), "forbidden", 403)


def test_the_logs_stay_append_only_for_all_but_the_erased(runner, cast):
    kept, gone = runner.run(plan("start>a")), runner.run(plan("start>a"))
    erase(cast, gone.id)
    Plan.objects.filter(pk=kept.id).update(is_erased=True)  # a flag is no record
    statements = [
        *(f"DELETE FROM {table}" for table in ("plans_planrecord", "plans_frozentext", "plans_tombstonetext")),
        *(f"UPDATE {table} SET text = ''" for table in ("plans_planrecord", "plans_frozentext", "plans_tombstonetext")),
        f"UPDATE runs_batch SET text = '', hash = '' WHERE run_id = {kept.row.pk}",
        f"UPDATE runs_batch SET text = 'forged' WHERE run_id = {gone.row.pk}",
        f"UPDATE runs_batch SET seq = seq + 1000 WHERE run_id = {gone.row.pk}",
        *(f"DELETE FROM runs_batch WHERE run_id = {run.row.pk}" for run in (kept, gone)),
    ]
    if connection.vendor == "postgresql":
        statements += [f"TRUNCATE {table}" for table in ("plans_planrecord", "plans_frozentext", "runs_batch")]
    for statement in statements:
        with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
            cursor.execute(statement)


def stored_in(runner, tag, text):
    run = runner.run(plan("start>a", a=call("test.make_file", {"text": text, "tag": tag})))
    return run, as_handle(run.value("a"))


def test_an_artifact_that_two_families_share_goes_with_the_second(runner, cast, configure):
    configure('[artifacts.resolvers]\nbucket = "tests.erasure.bucket:Bucket"')
    (first, handle), (second, same) = (stored_in(runner, "bucket", "shared") for _ in range(2))
    assert handle == same
    # Anyone can type a handle. That neither protects an artifact nor gets one erased.
    typed = [runner.run(plan("start>a", a=send(handle.as_value()))) for _ in range(2)]
    for run in (typed[0], first):
        erase(cast, run.id)
        assert ARTIFACT_STORE.read(handle) == b"shared"
    erase(cast, second.id)
    assert (bucket.path_of(handle.locator).exists(), PendingRemoval.objects.count()) == (False, 0)


def test_what_a_resolver_can_not_erase_is_reported_and_goes_once_it_can(runner, cast, configure):
    configure('[artifacts.resolvers]\nbucket = "tests.erasure.bucket:OldBucket"')
    run, handle = stored_in(runner, "bucket", ADDRESS)
    admin = Api(cast.admin)
    assert "unless the resolver can erase them" in admin.client.get(f"/plans/{run.id}/erase/").text
    [step] = ok(admin.post(f"/plans/{run.id}/erase", reason=REASON))["pending"]
    assert (step["tag"], step["locator"], "erase" in step["problem"]) == ("bucket", handle.locator, True)
    assert handle.locator in admin.client.get(f"/plans/{run.id}/").text
    assert handle.locator not in Api(cast.auditor).client.get(f"/plans/{run.id}/").text

    configure('[artifacts.resolvers]\nbucket = "tests.erasure.bucket:Bucket"')
    cleanup.finish(PendingRemoval.objects.all())
    assert (bucket.path_of(handle.locator).exists(), tables_holding(handle.locator), files_holding(handle.locator)) == (
        False,
        [],
        [],
    )


def test_an_artifact_in_memory_goes_too(runner, cast):
    run, handle = stored_in(runner, "memory", ADDRESS)
    erase(cast, run.id)
    with pytest.raises(RunBlocked):
        ARTIFACT_STORE.read(handle)


def test_a_file_from_before_files_were_named_after_their_plan_goes_too(runner, cast, monkeypatch, address):
    monkeypatch.setattr(FileResolver, "_new_name", lambda _: secrets.token_hex(16))
    erase(cast, runner.run(personal(address)).id)
    assert files_holding(address) == []


@pytest.mark.one_database
def test_a_long_read_delays_the_rewrite_of_sqlites_files_and_the_admin_is_told(runner, cast, address, monkeypatch):
    monkeypatch.setattr(cleanup, "_READER_WAIT_MILLISECONDS", 1)
    run, admin = runner.run(personal(address)), Api(cast.admin)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as backup:
        backup.executescript("BEGIN; SELECT count(*) FROM plans_plan")
        [step] = ok(admin.post(f"/plans/{run.id}/erase", reason=REASON))["pending"]
        assert "(1 step)" in admin.client.get("/search/erasures/").text
        assert ("such as a backup" in step["problem"], bool(files_holding(address))) == (True, True)
    cleanup.finish(PendingRemoval.objects.all())
    assert (files_holding(address), PendingRemoval.objects.count()) == ([], 0)
