import pytest
from django.db import IntegrityError, connection

from plangate.common import caches
from plangate.common.chain import link
from plangate.plans import editing, lifecycle
from plangate.plans.core.fold import fold
from plangate.plans.core.records import authors_of, ops_of
from plangate.plans.models import FrozenText
from plangate.plans.selectors import frozen_at, log_of
from plangate.review import gate
from tests.support.database import logs_unprotected
from tests.support.documents import plan, send
from tests.support.plans import approved, frozen, refused

SIMPLE = plan("start>a", a=send({"z": 1, "a": "\x00"}))


def test_the_log_alone_proves_what_was_approved_and_by_whom(cast):
    stored = frozen(cast, SIMPLE, by=cast.owned_agent)
    gate.reject(cast.approver, stored.pk, stored.digest, "Shorter, please.")
    editing.apply_ops(cast.admin, stored.pk, [{"op": "set_plan", "field": "title", "value": "Short"}])
    stored = gate.approve(cast.approver, stored.pk, lifecycle.freeze(cast.admin, stored.pk).digest)

    head = ""
    for row in log_of(stored):
        head = link(head, row.text.encode())
        assert row.hash == head
    assert head == stored.head
    records = [row.record for row in log_of(stored)]
    assert [(record.type, record.by.name, record.revision) for record in records] == [
        ("created", "owned_agent", 0),
        ("edited", "owned_agent", 1),
        ("froze", "owned_agent", 1),
        ("rejected", "approver", 1),
        ("edited", "admin", 3),
        ("froze", "admin", 3),
        ("approved", "approver", 3),
    ]
    assert fold(ops_of(records)).document == frozen_at(records[-1].digest).document
    assert {author.name for author in authors_of(records)} == {"owned_agent", "author_approver", "admin"}


@pytest.mark.parametrize("table", ["plans_planrecord", "plans_frozentext"])
@pytest.mark.parametrize("statement", ["UPDATE {} SET text = ''", "DELETE FROM {}"])
def test_the_database_refuses_to_change_a_log(cast, table, statement):
    approved(cast, SIMPLE)
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(statement.format(table))


def test_a_frozen_text_that_was_changed_in_the_database_is_never_used(cast):
    stored = frozen(cast, SIMPLE)
    with logs_unprotected():
        FrozenText.objects.update(text=FrozenText.objects.get().text.replace('"z":1', '"z":9'))
    caches.clear_content_caches()  # as in a process that has not read the true text
    with refused("damaged_plan"):
        gate.approve(cast.approver, stored.pk, stored.digest)
