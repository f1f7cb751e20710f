"""What a plan means, worked out once for each digest."""

from dataclasses import dataclass
from operator import attrgetter, itemgetter
from threading import Lock

from cachetools import LRUCache, cached

from plangate.accounts.models import Account
from plangate.common.limits import MIB
from plangate.plans import access
from plangate.plans.content import Content, content_of, findings
from plangate.plans.core.analysis import Analysis
from plangate.review.core.effects import Effects
from plangate.review.core.prose import as_text, opening, warning
from plangate.review.core.steps import Step, steps_of
from plangate.review.repeats import repeats_of

_CACHED_CHARACTERS = 6 * MIB


@dataclass(frozen=True, slots=True)
class Meaning:
    """Shared between readers, who must not change it. A draft with blocking issues has no steps and no effects."""

    steps: dict[str, Step]
    effects: Effects | None


def meaning_of(content: Content) -> Meaning:
    if any(issue.severity == "blocking" for issue in findings(content)):
        return Meaning({}, None)
    return _worked_out(content)[0]


@cached(LRUCache(_CACHED_CHARACTERS, itemgetter(1)), key=attrgetter("digest"), lock=Lock())
def _worked_out(content: Content) -> tuple[Meaning, int]:
    """With its weight in the cache. A small plan counts for more than its length, which bounds their number too."""
    steps = steps_of(Analysis(content.document, content.frozen.facts, content.frozen.format))
    return Meaning(steps, Effects(list(steps.values()))), len(content.frozen.text()) + 50_000


def prose(account: Account, plan_id: str) -> str:
    plan = access.readable(account, plan_id)
    content = content_of(plan)
    meaning, frozen = meaning_of(content), content.frozen
    return as_text(
        [warning(frozen, repeats_of(plan, frozen)), opening(frozen, meaning.effects)], meaning.steps.values()
    )
