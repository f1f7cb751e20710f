"""A plan's *effects*: the calls that it may make, with their real arguments as far as those are known.

They come from its preview: a dry run before approval, which makes only *look-ups*. Those are the calls of `ungated`
tools, which need no approval. A `family` holds the calls that earlier copies of the plan made, for reuse of results.
"""

from collections.abc import Hashable

from plangate.catalog.registry import catalog
from plangate.common.jsontext import encode
from plangate.common.limits import MIB
from plangate.common.weighted_cache import cached_by_weight
from plangate.plans import refusals
from plangate.plans.content import Content, content_of
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.preview import Preview
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.previews import preview_at, ready_preview_id
from plangate.runs.core.family_calls import Family
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.preview.stopping import ExpectedStop, could_stop
from plangate.runs.core.program import Program
from plangate.runs.journal import program_at
from plangate.runs.previews import family_to_reuse, rehearse, walk_without_lookups

_CACHE_BYTES = 24 * MIB


def effects_of(plan: Plan) -> Preview:
    """The preview of a plan that is no longer editable. If none is ready, a dry run with no look-ups."""
    if plan.state == State.EDITABLE:
        raise refusals.not_frozen(plan)
    return effects_at(plan, content_of(plan), ready_preview_id(plan))


def effects_at(plan: Plan, content: Content, preview_id: str) -> Preview:
    """The stored preview with this id. With no id, a dry run that calls nothing, also of a valid draft."""
    if preview_id:
        return preview_at(preview_id)
    frozen = content.frozen
    ungated = catalog().facts().ungated.intersection([*frozen.tools, *frozen.models])
    return _dry_run(content, ungated, family_to_reuse(plan, frozen))


def stop_of(plan: Plan, content: Content, preview_id: str, preview: Preview) -> ExpectedStop | None:
    """Where a run of `content` is sure to stop early. None once there is a run, whose own page says how it went.

    `preview` is what `effects_at` gives for the other three arguments.
    """
    if plan.has_run:
        return None
    frozen = content.frozen
    safeguards = Safeguards(family_to_reuse(plan, frozen), policy().confirmed_tools(frozen.tools.values(), {}))
    return _rehearsed(content, preview_id, preview, safeguards)


def _rehearsal_key(content: Content, preview_id: str, preview: Preview, safeguards: Safeguards) -> Hashable:
    made_from = preview_id or frozenset(preview.ungated)
    return content.digest, made_from, _reusable_calls(safeguards.family), safeguards.tools_to_confirm


@cached_by_weight(_CACHE_BYTES, key=_rehearsal_key)
def _rehearsed(content: Content, _: str, preview: Preview, safeguards: Safeguards) -> tuple[ExpectedStop | None, int]:
    """Gives the stop, and the bytes that it counts for in the cache."""
    may_stop = could_stop(preview, Analysis.of(content.frozen))
    stop = rehearse(_program(content), preview, safeguards) if may_stop else None
    return stop, 16 * 1024 + 100 * len(preview.calls)


def _reusable_calls(family: Family | None) -> Hashable:
    """All that a dry run takes from the family, as a key for a cache."""
    return family and tuple(call.ref for call in family.calls if family.is_reusable(call))


def _program(content: Content) -> Program:
    return Program(content.frozen) if content.is_draft else program_at(content.digest)


@cached_by_weight(_CACHE_BYTES, key=lambda content, ungated, family: (content.digest, ungated, _reusable_calls(family)))
def _dry_run(content: Content, ungated: frozenset[str], family: Family | None) -> tuple[Preview, int]:
    """Gives the preview, and the bytes that it counts for in the cache."""
    preview = walk_without_lookups(_program(content), ungated, family)
    return preview, min(len(encode(preview)) + 16 * 1024, _CACHE_BYTES)
