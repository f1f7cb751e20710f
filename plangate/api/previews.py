"""A plan's preview: the calls that it would make, and asking for it again."""

from collections import defaultdict
from decimal import Decimal

import msgspec
from ninja import Router

from plangate.api import answers
from plangate.api.plans import PLAN
from plangate.api.wire import Request, answer
from plangate.catalog.core.facts import ToolFacts
from plangate.common.jsontext import JsonObject
from plangate.plans.access import readable
from plangate.plans.content import content_of
from plangate.plans.core.amounts import LOSSLESS, add_up, amount_of, decimal_text, sentence_of
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.preview import Cause, Failure, Lookup, PreviewLimit, ShownCall
from plangate.plans.previews import ready_preview_id, request_preview
from plangate.review.core.prose.phrases import to_text
from plangate.review.core.prose.stops import describe_stop
from plangate.review.effects import effects_of, stop_of
from plangate.runs.core.stops import StopKind

router = Router(tags=["review"])


class PlannedCall(msgspec.Struct):
    """A gated call that may be made. `args` are those that are known, and `later` names the others.

    It stands for up to `times` calls, as where its list is known only later. `amount` is that of one call.
    """

    node: str
    item: int | None
    tool: str
    args: JsonObject
    later: list[str]
    why_later: list[Cause]
    says: str | None
    amount: str | None
    unit: str | None
    times: int
    list_later: bool
    certain: bool
    on_failure: bool


class Stop(msgspec.Struct):
    """Where and why a run is sure to stop early, if the looked-up data stays the same and no other step fails."""

    kind: StopKind
    node: str
    message: str


class Effects(msgspec.Struct):
    """`totals` adds up the known amounts of `calls`. `reused` are the calls whose results come from the family.

    `failures` are the steps that would fail as things stand, and `cut_short` is the limit that the preview reached.
    The `value` of a look-up that failed is `{"error": {"code", "message"}}`.
    """

    preview: answers.PreviewStatus | None
    lookups: list[Lookup]
    calls: list[PlannedCall]
    totals: dict[str, str | None]
    reused: list[PlannedCall]
    failures: list[Failure]
    expected_stop: Stop | None
    cut_short: PreviewLimit | None


@router.get("/plans/{plan_id}/effects", response=answer(Effects))
def get_effects(request: Request, plan_id: str) -> Effects:
    """What a frozen plan would do. Until its preview is ready, this holds only what needs no look-up."""
    plan = readable(request.auth, plan_id)
    found, content = effects_of(plan), content_of(plan)
    frozen, stop = content.frozen, stop_of(plan, content, ready_preview_id(plan), found)
    calls = [_planned(frozen, entry) for entry in found.calls]
    for at in stop.uncertain_calls if stop else ():
        calls[at].certain = False
    amounts: dict[str, list[Decimal]] = defaultdict(list)
    for entry, call in zip(found.calls, calls, strict=True):
        if call.unit and call.amount and not entry.list_later:
            amounts[call.unit].append(LOSSLESS.multiply(Decimal(call.amount), entry.times))
    return Effects(
        answers.preview_status(plan),
        found.lookups,
        calls,
        {unit: decimal_text(add_up(each)) for unit, each in amounts.items()},
        [_planned(frozen, entry) for entry in found.reused],
        found.failures,
        Stop(stop.place.kind, stop.place.node, to_text(describe_stop(stop, Analysis.of(frozen)))) if stop else None,
        found.cut_short,
    )


def _planned(frozen: Frozen, entry: ShownCall) -> PlannedCall:
    node = frozen.document.nodes[entry.node]
    says, amount, unit = _described(frozen.tools[entry.tool], entry) if "tool" in node else (None, None, None)
    causes = dict.fromkeys(cause for each in (entry.list_later, *entry.later.values()) for cause in each)
    times = entry.times * (node["for_each"]["max_items"] if entry.list_later else 1)
    call = entry.node, entry.item, entry.tool, entry.args
    when = times, bool(entry.list_later), entry.certain, entry.on_failure
    return PlannedCall(*call, [*entry.later], [*causes], says, amount, unit, *when)


def _described(tool: ToolFacts, entry: ShownCall) -> tuple[str | None, str | None, str | None]:
    amount = amount_of(tool, entry.args, entry.later)
    return (
        sentence_of(tool, entry.args, entry.later),
        None if amount is None else decimal_text(amount),
        tool.unit or None,
    )


@router.post("/plans/{plan_id}/preview", response=PLAN)
def preview_plan(request: Request, plan_id: str) -> answers.PlanDetail:
    """Has everything looked up again for a plan that waits for review. Votes on another preview stop counting."""
    return answers.plan_detail(request, request_preview(request.auth, plan_id))
