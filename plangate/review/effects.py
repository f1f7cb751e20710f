"""A plan's *effects*: the calls that it may make, with their real arguments as far as those are known.

They come from its preview: a dry run before approval, which makes only *look-ups*. Those are the calls of `ungated`
tools, which need no approval. A `family` holds the calls that earlier copies of the plan made, for reuse of results.
"""

import time
from collections.abc import Hashable
from contextlib import suppress

from django.utils import timezone

from plangate.catalog.registry import catalog
from plangate.common.jsontext import encode
from plangate.common.limits import MIB
from plangate.common.weighted_cache import cached_by_weight
from plangate.plans import refusals
from plangate.plans.content import Content, content_of
from plangate.plans.core.preview import Preview
from plangate.plans.models import Plan, State
from plangate.plans.previews import preview_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import DeferToNextBatch
from plangate.runs.core.family_calls import Family
from plangate.runs.core.heavy import Job
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.preview.stopping import ExpectedStop, expected_stop
from plangate.runs.core.preview.unknowns import LimitReached
from plangate.runs.core.program import Program
from plangate.runs.journal import program_at
from plangate.runs.offloading import evaluate_in_child
from plangate.runs.previews import family_to_reuse, walk_without_lookups

_CACHE_BYTES = 24 * MIB
_SECONDS_FOR_SLOW_EXPRESSIONS = 5


def effects_of(plan: Plan) -> Preview:
    """The preview of a plan that is no longer editable. If none is ready, a dry run with no look-ups."""
    if plan.state == State.EDITABLE:
        raise refusals.not_frozen(plan)
    return preview_of(plan) or effects_without_lookups(plan, content_of(plan))


def effects_without_lookups(plan: Plan, content: Content) -> Preview:
    """A dry run that calls nothing. `content` may be a draft, provided that it passes the checks."""
    frozen = content.frozen
    ungated = catalog().facts().ungated.intersection([*frozen.tools, *frozen.models])
    return _dry_run(content, ungated, family_to_reuse(plan, frozen))


def rehearse(content: Content, preview: Preview, safeguards: Safeguards) -> ExpectedStop | None:
    """Where a run of `content` is sure to stop, going by this preview of it. It calls nothing."""
    deadline = time.monotonic() + _SECONDS_FOR_SLOW_EXPRESSIONS

    def offload(job: Job) -> bytes:
        with suppress(DeferToNextBatch):
            if time.monotonic() < deadline:
                return evaluate_in_child(job, lambda: time.monotonic() >= deadline)
        raise LimitReached("seconds")

    return expected_stop(preview, _program(content), ARTIFACT_STORE, offload, timezone.now(), safeguards)


def reusable_calls(family: Family | None) -> Hashable:
    """All that a dry run takes from the family, as a key for a cache."""
    return family and tuple(call.ref for call in family.calls if family.is_reusable(call))


def _program(content: Content) -> Program:
    return Program(content.frozen) if content.is_draft else program_at(content.digest)


@cached_by_weight(_CACHE_BYTES, key=lambda content, ungated, family: (content.digest, ungated, reusable_calls(family)))
def _dry_run(content: Content, ungated: frozenset[str], family: Family | None) -> tuple[Preview, int]:
    """Gives the preview, and the bytes that it counts for in the cache."""
    preview = walk_without_lookups(_program(content), ungated, family)
    return preview, min(len(encode(preview)) + 16 * 1024, _CACHE_BYTES)
