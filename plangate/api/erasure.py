"""Erasing a family, and holding one."""

import msgspec
from ninja import Router
from pydantic import Field

from plangate.api.wire import Body, Request, answer
from plangate.audit.erasure import cleanup, families, holds
from plangate.audit.evidence.tombstone import Tombstone
from plangate.plans.models import TombstoneText

router = Router(tags=["erasure"])


class Reason(Body):
    reason: str = Field(description="Why. An erasure's reason stays for good, so name no person in it.")


class Pending(msgspec.Struct):
    """A step that failed, and is tried again by itself. One with a `tag` is the removal of that artifact."""

    tag: str
    locator: str
    problem: str


class Erased(msgspec.Struct):
    """Each tombstone also has its `signature`."""

    tombstones: list[Tombstone]
    pending: list[Pending]


@router.post("/plans/{plan_id}/erase", response=answer(Erased))
def erase_plan(request: Request, plan_id: str, body: Reason) -> dict[str, object]:
    """For a signed-in admin: removes the content of the plan's whole family, for good."""
    family = families.erase_family(request.auth, plan_id, body.reason)
    texts = TombstoneText.objects.filter(plan__family=family).order_by("pk").values_list("text", flat=True)
    pending = [Pending(row.tag, row.locator, row.problem) for row in cleanup.pending_for(family)]
    return {"tombstones": list(map(msgspec.Raw, texts)), "pending": pending}


class Held(msgspec.Struct):
    on_hold: bool


@router.post("/plans/{plan_id}/hold", response=answer(Held))
def hold_plan(request: Request, plan_id: str, body: Reason) -> Held:
    """For a signed-in admin: keeps the plan's family from being erased, by retention or by anyone."""
    holds.hold_family(request.auth, plan_id, body.reason)
    return Held(True)


@router.post("/plans/{plan_id}/release", response=answer(Held))
def release_plan(request: Request, plan_id: str) -> Held:
    """For a signed-in admin: ends the hold on the plan's family."""
    holds.release_family(request.auth, plan_id)
    return Held(False)
