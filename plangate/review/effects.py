"""What a plan would do: the calls that it may make, with their real arguments as far as those are known."""

from collections.abc import Hashable
from threading import Lock

from cachetools import LRUCache, cached

from plangate.catalog.registry import catalog
from plangate.common.caches import holds_content
from plangate.common.jsontext import encode
from plangate.common.limits import MIB
from plangate.plans import refusals
from plangate.plans.content import Content, content_of
from plangate.plans.core.preview import Preview
from plangate.plans.models import Plan, State
from plangate.plans.previews import preview_of
from plangate.runs.core.family_calls import Family
from plangate.runs.core.program import Program
from plangate.runs.journal import program_at
from plangate.runs.previews import family_to_reuse, walk_without_lookups

_CACHED_BYTES = 24 * MIB


def effects_of(plan: Plan) -> Preview:
    """A frozen plan's preview. Where it has none, or none that is ready, this is the same walk with nothing invoked."""
    if plan.state == State.EDITABLE:
        raise refusals.not_frozen(plan)
    return preview_of(plan) or effects_without_lookups(plan, content_of(plan))


def effects_without_lookups(plan: Plan, content: Content) -> Preview:
    """What the content alone says of its calls. It may be a draft's, if that has no blocking issue."""
    frozen = content.frozen
    ungated = catalog().facts().ungated.intersection([*frozen.tools, *frozen.models])
    return _walked(content, ungated, family_to_reuse(plan, frozen))


def _key(content: Content, ungated: frozenset[str], family: Family | None) -> Hashable:
    return content.digest, ungated, family and tuple(call.ref for call in family.calls if family.is_reusable(call))


def _size(preview: Preview) -> int:
    return min(len(encode(preview)) + 16 * 1024, _CACHED_BYTES)


@holds_content
@cached(LRUCache(_CACHED_BYTES, getsizeof=_size), key=_key, lock=Lock())
def _walked(content: Content, ungated: frozenset[str], family: Family | None) -> Preview:
    program = Program(content.frozen) if content.is_draft else program_at(content.digest)
    return walk_without_lookups(program, ungated, family)
