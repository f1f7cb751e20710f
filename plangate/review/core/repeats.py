"""What running a plan would do again, given what the other plans of its family have done."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from plangate.common.jsontext import Json, encode
from plangate.common.wording import quoted
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis
from plangate.plans.core.frozen import Frozen, named_tools
from plangate.plans.core.issues import Issue
from plangate.review.core.past_calls import CompletedNode, PastCall, signature, written_signature

_MAX_NAMED = 3


@dataclass(frozen=True, slots=True)
class MarkedCall:
    """One call of a plan, with the earlier calls of its family that it resembles."""

    node: str
    tool: str
    mark: Literal["repeat", "changed", "new"]
    """`repeat`: the family invoked this tool with these arguments. `changed`: it invoked this id with others."""
    earlier: list[PastCall]
    repeats_effect: bool
    """Whether it resembles an earlier call, and does more than read."""


@dataclass(frozen=True, slots=True)
class Repeats:
    """A plan's calls compared with all that its family has done."""

    calls: list[MarkedCall]
    """Each call of the plan. Empty for an original whose family has run nothing."""
    completed: list[CompletedNode]
    past: list[PastCall]

    @property
    def calls_made(self) -> int:
        return sum(call.attempts for call in self.past)

    @property
    def uncertain(self) -> list[PastCall]:
        """The family's calls that did not complete, but may have happened."""
        return [call for call in self.past if call.outcome in ("failed", "unknown", "running")]

    @property
    def effects(self) -> list[MarkedCall]:
        """The calls that would repeat an effect, which an approver must acknowledge."""
        return [call for call in self.calls if call.repeats_effect]

    @property
    def listed(self) -> dict[str, list[int]]:
        """By plan, the frames of the family's calls that an acknowledgement covers."""
        frames: dict[str, set[int]] = defaultdict(set)
        for past in (past for call in self.effects for past in call.earlier):
            frames[past.plan].update(past.frames)
        return {plan: sorted(ids) for plan, ids in frames.items()}

    @property
    def fingerprint(self) -> str:
        """A hash of `effects`, which also changes when the family has another effect. Empty if nothing is repeated."""
        nodes = sorted(call.node for call in self.effects)
        attempts = sum(call.attempts for call in self.past if call.effect != "read")
        return hashlib.sha256(encode([nodes, attempts])).hexdigest() if nodes else ""

    @property
    def issues(self) -> list[Issue]:
        return [_issue(call) for call in self.effects]


def signatures_of(plan: Frozen) -> dict[str, set[str]]:
    """The signatures of each call: as it is written, and as it will be sent if that is known before the run."""
    analysis = Analysis(plan.document, plan.facts, plan.format)
    return {
        node: {written_signature(written), *(signature(tool, args) for args in _known_arguments(analysis, node))}
        for node, tool, written in named_tools(plan.document)
    }


def mark_calls(plan: Frozen, planned: dict[str, set[str]], past: list[PastCall]) -> list[MarkedCall]:
    """Marks each of the plan's calls as a repeat, changed or new. `planned` is `signatures_of(plan)`."""
    by_node, by_signature = defaultdict(list), defaultdict(list)
    for call in past:
        by_node[call.node].append(call)
        for each in call.signatures:
            by_signature[each].append(call)

    marked = []
    for node, tool, _ in named_tools(plan.document):
        signatures = planned[node]
        own, alike = by_node[node], list({id(c): c for each in sorted(signatures) for c in by_signature[each]}.values())
        earlier = own if not alike or any(signatures & call.signatures for call in own) else alike
        only_reads = tool in plan.tools and plan.tools[tool].effect == "read"
        mark: Literal["repeat", "changed", "new"] = "repeat" if alike else "changed" if own else "new"
        marked.append(MarkedCall(node, tool, mark, earlier, bool(earlier) and not only_reads))
    return marked


def _known_arguments(analysis: Analysis, node: str) -> list[Json]:
    """The arguments of each call that the node will make, or nothing unless they all follow from constants."""
    origins = analysis.arguments(node)
    if node not in analysis.nodes or not all(origin.values for origin in origins.values()):
        return []
    calls = range(max((len(origin.values) for origin in origins.values()), default=1))
    each = [{name: origin.values[n if origin.per_item else 0] for name, origin in origins.items()} for n in calls]
    return [args.get(ALL_ARGUMENTS, args) for args in each]


def _issue(call: MarkedCall) -> Issue:
    outcomes = [
        f"in `{past.plan}`{'' if past.node == call.node else f', as `{past.node}`,'} it {past.how_it_ended}"
        for past in call.earlier[-_MAX_NAMED:]
    ]
    if (more := len(call.earlier) - _MAX_NAMED) > 0:
        outcomes.append(f"and there are {more:,} more")
    before = "the same tool and arguments" if call.mark == "repeat" else "this node, written differently"
    message = f"{quoted(call.node)} calls {quoted(call.tool)}, and the family has already invoked {before}"
    fix = (
        "If it must not happen again, keep its recorded result in place of the call, or remove the node. "
        "Otherwise the approver acknowledges the repeat."
    )
    return Issue("repeats_effect", "advisory", f"{message}: {'; '.join(outcomes)}.", fix, node=call.node)
