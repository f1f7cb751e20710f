"""Creating a plan and changing its content. Documents and ops come in as they were sent, and are parsed here."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from django.db import IntegrityError, transaction
from msgspec.structs import replace

from plangate.accounts.models import Account, accounts_with_ids
from plangate.accounts.permissions import Action, require
from plangate.common.chain import Actor
from plangate.common.errors import Refusal
from plangate.common.jsontext import malformed, same
from plangate.common.limits import MIB, Limit
from plangate.common.rows import insert_row
from plangate.plans import access, drafts, quotas, refusals
from plangate.plans.authorship import author_ids
from plangate.plans.content import Content, draft
from plangate.plans.core.document import Document, parse_document
from plangate.plans.core.fold import EMPTY, Folded, fold, fold_document, ops_between
from plangate.plans.core.frozen import Frozen, Provenance, digest_of
from plangate.plans.core.issues import Issue
from plangate.plans.core.merging import Merged, merge
from plangate.plans.core.ops import Op, parse_ops, with_ids_and_clocks
from plangate.plans.core.records import Created, Edited, ops_of
from plangate.plans.listing import refresh_columns
from plangate.plans.log import act_of, append, locked
from plangate.plans.models import Plan, State
from plangate.plans.restrictions import Audience, audience_of, restrict

OP_LOG = Limit("op_log", 128 * MIB, "characters", "Clone the plan: a clone starts a new log, with the same content.")


@dataclass(frozen=True, slots=True)
class Edit:
    """The result of applying ops."""

    plan: Plan
    digest: str
    clock: int
    """The highest logical clock of any op in the plan."""
    issues: list[Issue]
    """Only those found by applying the ops, such as `op_ignored`. No check has run."""


def create(account: Account, document: object, plan_id: str | None = None) -> tuple[Plan, bool]:
    """Creates a draft, and says whether it is new. An author who repeats a request gets the first one back."""
    require(account, Action.CREATE)
    return store_new_plan(account, parse_document(document), plan_id)


def store_new_plan(
    account: Account, document: Document, plan_id: str | None, provenance: Provenance | None = None
) -> tuple[Plan, bool]:
    """Stores a draft, or with `provenance` a clone, and says whether it is new. It checks no permission."""
    plan_id = checked_id(plan_id)
    plan = Plan(pk=plan_id, author=account, family=plan_id)
    inherited = []
    if provenance:
        parent = Plan.objects.get(pk=provenance.parent)
        plan.parent, plan.parent_digest, plan.family = parent, provenance.parent_digest, parent.family
        inherited = _authors(parent)

    created = Created(
        **act_of(account),
        revision=0,
        digest=draft(plan, EMPTY, 0).digest,
        plan=plan_id,
        nonce=plan.nonce,
        provenance=provenance,
        inherited_authors=inherited,
    )
    merged = merge(EMPTY, list, account.pk, ops_between(EMPTY, document), _id_prefix())
    content = draft(plan, merged.folded, 1)
    audience = audience_of(content)
    try:
        # The original's lock keeps a clone from slipping past the erasure of its family.
        with locked(Plan(pk=plan.family)) if provenance else transaction.atomic():
            plan.save(force_insert=True)
            append(plan, created)
            _store(account, plan, merged, content, audience, 0)
    except IntegrityError:
        return _created_before(plan, document), False
    return plan, True


@contextmanager
def creating_whole(account: Account, frozen: Frozen, digest: str, routine: Plan | None = None) -> Iterator[Plan]:
    """Stores a draft that Plangate wrote, for the `with` block to freeze: a run of `routine`, or else a single call.

    Call it in a transaction, which a taken id must undo.
    """
    plan = Plan(pk=frozen.plan, author=account, family=frozen.plan, routine=routine, is_single_call=not routine)
    try:
        insert_row(plan)
    except IntegrityError:
        raise refusals.plan_exists(plan.pk, "Choose another id, or send none.") from None
    empty, act = digest_of(Frozen(plan.pk, 0, Document(), None, {}, {}).text()), act_of(account)
    created = Created(**act, revision=0, digest=empty, plan=plan.pk, nonce=plan.nonce)
    created = replace(created, inherited_authors=_authors(routine)) if routine else replace(created, single_call=True)
    ops = with_ids_and_clocks(ops_between(EMPTY, frozen.document), 0, _id_prefix())
    with plan.storing_once():
        append(plan, created)
        append(plan, Edited(**act, revision=frozen.revision, digest=digest, ops=ops))
        yield plan


def _authors(plan: Plan) -> list[Actor]:
    return [author.actor for author in accounts_with_ids(author_ids(plan))]


def checked_id(plan_id: str | None) -> str:
    """The id that was asked for, if a plan can have it, or a new one if none was."""
    if plan_id is not None and not access.PLAN_ID.fullmatch(plan_id):
        fix = "Use up to 64 lower-case letters, digits, `-` and `_`, beginning with a letter or digit; or send no id."
        raise malformed("invalid_request", ["id"], "this can't be a plan's id", fix)
    return plan_id or new_plan_id()


def new_plan_id() -> str:
    return f"plan-{secrets.token_hex(6)}"


def _created_before(wanted: Plan, document: Document) -> Plan:
    """The plan that has this id, if the same request made it. Otherwise it refuses."""
    taken = Plan.objects.get(pk=wanted.pk)
    has_same_origin = (taken.author_id, taken.parent_id, taken.routine_id) == (wanted.author_id, wanted.parent_id, None)
    if has_same_origin and not taken.is_erased:
        first = fold(ops_of([taken.records.get(position=2).record]))
        if same(first.document, fold_document(document).document):
            return taken
    fix = "Choose another id, or send none. To change a plan of your own, replace its document."
    raise refusals.plan_exists(wanted.pk, fix)


def replace_document(account: Account, plan_id: str, document: object, revision: int | None = None) -> Plan:
    """Saves a whole document. With `revision`, it is refused if the plan has since changed to something else."""
    plan = access.authorize(account, Action.EDIT, plan_id)
    wanted = parse_document(document)

    def changes(before: Folded) -> Sequence[Op]:
        if ops := ops_between(before, wanted):
            _ensure_revision(plan, revision)
        return ops

    _edit(account, plan, changes)
    return plan


def _ensure_revision(plan: Plan, revision: int | None) -> None:
    if revision in (None, plan.revision):
        return
    editor = plan.records.filter(type="edited").order_by("-position").values_list("by__username", flat=True)[0]
    message = f"`{plan.pk}` has changed since you read it. It is at revision {plan.revision}, last edited by {editor}."
    raise Refusal("revision_mismatch", message, "Read it again, and redo your change there.", revision=plan.revision)


def apply_ops(account: Account, plan_id: str, ops: object, revision: int | None = None) -> Edit:
    """Stores all of the ops or none. With `revision`, none if the plan has changed since then."""
    plan = access.authorize(account, Action.EDIT, plan_id)
    parsed = parse_ops(ops)

    def changes(_: Folded) -> Sequence[Op]:
        _ensure_revision(plan, revision)
        return parsed

    return _edit(account, plan, changes)


def _id_prefix() -> str:
    """A prefix for the ids of ops that came without one. It is random, so that no client can take one first."""
    return secrets.token_hex(6)


def _edit(account: Account, plan: Plan, changes: Callable[[Folded], Sequence[Op]]) -> Edit:
    """Merges and stores an edit. Merging can be slow, so it holds no lock and is redone if the plan changed."""
    while True:
        if plan.state != State.EDITABLE:
            raise refusals.not_editable(plan)
        before = drafts.draft_of(plan)
        ops = changes(before.folded)
        merged = merge(before.folded, partial(drafts.logged_ops, plan), account.pk, ops, _id_prefix())
        content = draft(plan, merged.folded, plan.revision + bool(merged.ops))
        audience = audience_of(content)
        with locked(plan):
            if plan.head == before.head:
                if merged.ops:
                    _store(account, plan, merged, content, audience, before.characters)
                return Edit(plan, content.digest, merged.folded.clock, [*merged.folded.issues, *merged.ignored])


def _store(
    account: Account, plan: Plan, merged: Merged, content: Content, audience: Audience, characters_before: int
) -> None:
    refresh_columns(plan, content.frozen)
    restrict(plan, audience)
    edited = Edited(**act_of(account), revision=content.frozen.revision, digest=content.digest, ops=merged.ops)
    characters = characters_before + len(append(plan, edited).text)
    OP_LOG.enforce(characters, "The log of the plan's edits")
    quotas.enforce_storage(plan.author_id)
    drafts.keep(plan, merged.folded, characters)
