"""Asks for, stores and reads a plan's preview: a dry run that makes only look-ups, the calls of `ungated` tools.

Making one is in `runs.previews`.
"""

import secrets
from typing import cast

from django.utils import timezone

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, forbidden
from plangate.catalog.core.facts import Facts
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.jsontext import encode
from plangate.common.limits import MIB
from plangate.common.weighted_cache import cached_by_weight, text_weight
from plangate.plans import access, quotas, refusals
from plangate.plans.content import content_of
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.frozen import Frozen, digest_of
from plangate.plans.core.preview import Preview, read_preview
from plangate.plans.core.records import Previewed, Refreshed
from plangate.plans.log import act_of, append, locked
from plangate.plans.models import Plan, PlanRecord, PreviewState, PreviewText, State
from plangate.plans.restrictions import audience_of, restrict
from plangate.plans.selectors import damaged, frozen_at, log_of
from plangate.plans.totals import Estimate, previewed_totals

_CACHED_CHARACTERS = 24 * MIB


def new_preview_id(frozen: Frozen, ungated: frozenset[str]) -> str:
    """The id for a new preview of this content. It is empty where there is nothing to look up."""
    if ungated.isdisjoint([*frozen.tools, *frozen.models]):
        return ""
    plan = Analysis(frozen.document, Facts(frozen.tools, frozen.models, ungated=ungated), frozen.format)
    return secrets.token_hex(8) if plan.previewable.has_lookups else ""


def why_not_refresh(account: Account, plan: Plan) -> Refusal | None:
    """The refusal that this account would get for asking for a new preview, or None if it may."""
    if not (access.may(account, Action.DECIDE, plan) or access.may(account, Action.CONTROL, plan)):
        return forbidden(Action.CONTROL, plan.pk)
    return None if plan.state == State.REVIEWABLE else refusals.not_reviewable(plan)


def request_preview(account: Account, plan_id: str) -> Plan:
    """Asks for a new preview. A plan with no preview, and still nothing to look up, stays as it is."""
    plan = access.readable(account, plan_id)
    if refusal := why_not_refresh(account, plan):
        raise refusal
    digest = plan.digest
    preview_id = (
        secrets.token_hex(8) if plan.preview_id else new_preview_id(frozen_at(digest), catalog().facts().ungated)
    )
    with locked(plan):
        if plan.state != State.REVIEWABLE:
            raise refusals.not_reviewable(plan)
        if preview_id and plan.digest == digest:  # Otherwise it was frozen again, which asked for a new one.
            append(plan, Refreshed(**act_of(account), revision=plan.revision, digest=digest, preview=preview_id))
            quotas.enforce_storage(plan.author_id)
    return plan


def store_preview(plan: Plan, preview_id: str, preview: Preview) -> None:
    """Makes the preview ready, unless the plan no longer waits for it."""
    json = encode(preview)
    text = json.decode()
    content = content_of(plan)
    audience = audience_of(content, Estimate(previewed_totals(content.frozen, preview), is_final=True))
    with locked(plan):
        if (plan.preview_id, plan.preview_state) == (preview_id, PreviewState.PENDING):
            PreviewText.objects.create(id=preview_id, plan=plan, position=plan.log_length + 1, text=text)
            plan.stored_bytes += len(json)
            restrict(plan, audience)
            revision, digest, sha256 = plan.revision, plan.digest, digest_of(text)
            append(
                plan, Previewed(at=timezone.now(), revision=revision, digest=digest, preview=preview_id, sha256=sha256)
            )


def ready_preview_id(plan: Plan) -> str:
    """Empty while the plan's preview is being made, and if it has none."""
    return plan.preview_id if plan.preview_state == PreviewState.READY else ""


def preview_of(plan: Plan) -> Preview | None:
    """The plan's preview, if it has one that is ready."""
    return preview_at(preview_id) if (preview_id := ready_preview_id(plan)) else None


def previews_made(plan: Plan) -> list[Previewed]:
    """The record of each of the plan's previews, oldest first."""
    return [cast(Previewed, row.record) for row in log_of(plan).filter(type="previewed")]


@cached_by_weight(_CACHED_CHARACTERS)
def preview_at(preview_id: str) -> tuple[Preview, int]:
    """The stored preview with this id. Callers share it, and must not change it."""
    stored = PreviewText.objects.filter(pk=preview_id).first()
    row = stored and PlanRecord.objects.filter(plan=stored.plan_id, position=stored.position, type="previewed").first()
    if not (stored and row and cast(Previewed, row.record).sha256 == digest_of(stored.text)):
        raise damaged(f"The preview {preview_id}")
    return read_preview(stored.text), text_weight(len(stored.text), _CACHED_CHARACTERS)


def ensure_seen(plan: Plan, preview_id: str) -> None:
    """Refuses a vote that does not name the plan's ready preview, or that names one where the plan has none."""
    if plan.preview_state == PreviewState.PENDING:
        message = f"The preview of `{plan.pk}` is still being made."
        raise Refusal("preview_pending", message, "Wait until it is ready, read it, and approve again.")
    if preview_id != plan.preview_id:
        message = f"`{plan.pk}` has no preview, and the decision names one."
        if plan.preview_id:
            named = "another one" if preview_id else "none"
            message = f"The preview of `{plan.pk}` is {plan.preview_id}, and the decision names {named}."
        fix = "Read the plan's calls as they are now, and decide again with the id of its `preview`, if it has one."
        raise Refusal("preview_mismatch", message, fix)
