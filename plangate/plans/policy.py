"""`[policy]` in `plangate.toml`: who may use a tool, whose votes it needs, and for how long an approval holds."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Set
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fnmatch import translate
from functools import cached_property, lru_cache
from typing import Annotated, TypeAlias

from pydantic import Field

from plangate.catalog.core.facts import Effect, Facts, ToolFacts
from plangate.common.config import Section, section
from plangate.common.wording import counted
from plangate.plans.core.amounts import UNBOUNDED, amount_words
from plangate.plans.core.checks import check
from plangate.plans.core.document import Document
from plangate.plans.core.fold import Folded
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.core.quorum import Quorum, Requirement

_DAY = 24 * 60 * 60

Approvals = Annotated[int, Field(ge=1)]
Names = Annotated[list[str], Field(min_length=1)]
Amounts: TypeAlias = Mapping[str, Decimal]
"""Totals by unit. One that has no bound is `UNBOUNDED`, or is left out."""


@lru_cache(maxsize=1024)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))


class Rule(Section):
    """One of `[[policy.rules]]`. Only the groups in `authors` may use its tools.

    Once a plan's total is `above` an amount, it needs so many `approvals` from the groups in `approvers`, and with
    `confirm` a person confirms each call.
    """

    tools: Names
    """Names, or patterns as in a shell."""
    authors: Names = []
    approvers: Names = []
    approvals: Approvals = 1
    above: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    confirm: bool = False
    notices: list[str] = []

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return _any_of(tuple(self.tools))

    @cached_property
    def requirement(self) -> Requirement:
        return Requirement(tuple(sorted(set(self.approvers))), self.approvals)

    @cached_property
    def threshold(self) -> Decimal | None:
        """`above`, as the decimal that was written."""
        return None if self.above is None else Decimal(repr(self.above))

    def matches(self, tool: str) -> bool:
        return bool(self._pattern.match(tool))

    def holds_for(self, tool: ToolFacts, totals: Amounts) -> bool:
        """Whether it applies to this tool in a plan with these totals."""
        if not self.matches(tool.name):
            return False
        # A plan that was frozen before its tool had an amount has no bound.
        return self.threshold is None or not tool.unit or totals.get(tool.unit, UNBOUNDED) > self.threshold


class Policy(Section):
    """`[policy]`. docs/policy.md describes each setting."""

    approvals: Approvals = 1
    approvals_by_effect: dict[Effect, Approvals] = {}
    approvals_by_tool: dict[str, Approvals] = {}
    approval_lifetime_seconds: float = Field(7 * _DAY, gt=0, le=36_500 * _DAY)
    allow_self_approval: bool = False
    routine_days: int = Field(30, ge=0)
    rules: list[Rule] = []

    @property
    def approval_lifetime(self) -> timedelta:
        return timedelta(seconds=self.approval_lifetime_seconds)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the policy, to tell whether something that was cached under it is stale."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    @property
    def groups(self) -> list[str]:
        """Every group that a rule names."""
        return sorted({group for rule in self.rules for group in (*rule.authors, *rule.approvers)})

    @cached_property
    def hides_tools(self) -> bool:
        return any(rule.authors for rule in self.rules)

    def why_no_routine(self, days: int) -> str:
        """Why a routine may not last so many days. Empty if it may."""
        if not self.routine_days:
            return "the policy allows no routines"
        most = counted(self.routine_days, "day")
        return f"the policy allows a routine {most}, and this one asks for {days:,}" if days > self.routine_days else ""

    def routine_issues(self, document: Document) -> list[Issue]:
        if not (document.routine and (problem := self.why_no_routine(document.routine.days))):
            return []
        most = self.routine_days
        fix = f"Set `days` to {most} or less." if most else "Remove the key `routine`, and submit a plan for each use."
        return [blocking("routine_not_allowed", f"{problem.capitalize()}.", fix).at("routine", "days")]

    def approvals_for(self, tools: Iterable[ToolFacts]) -> int:
        """How many approvals these tools need apart from the rules: the highest of each one's most specific setting."""
        needs = (
            self.approvals_by_tool.get(tool.name) or self.approvals_by_effect.get(tool.effect) or self.approvals
            for tool in tools
        )
        return max(needs, default=self.approvals)

    def rules_for(self, tools: Collection[ToolFacts], totals: Amounts) -> list[Rule]:
        """The rules that hold for these tools at these totals."""
        return [rule for rule in self.rules if any(rule.holds_for(tool, totals) for tool in tools)]

    def votes_needed(self, tools: Collection[ToolFacts], totals: Amounts) -> Quorum:
        """All the votes that these tools need at these totals."""
        of_rules = (rule.requirement for rule in self.rules_for(tools, totals))
        return Quorum.of([Requirement((), self.approvals_for(tools)), *of_rules])

    def confirmed_tools(self, tools: Iterable[ToolFacts], totals: Amounts) -> frozenset[str]:
        """The names of those tools whose every call waits for a person, at these totals."""
        rules = [rule for rule in self.rules if rule.confirm]
        return frozenset(tool.name for tool in tools if any(rule.holds_for(tool, totals) for rule in rules))

    def hidden_from(self, groups: Set[str], tools: Iterable[str]) -> set[str]:
        """Those of the tools that a member of these groups neither sees nor uses. No role makes a difference."""
        barring = (rule for rule in self.rules if rule.authors and groups.isdisjoint(rule.authors))
        patterns = tuple(pattern for rule in barring for pattern in rule.tools)
        return set(filter(_any_of(patterns).match, tools)) if patterns else set()

    def may_use(self, groups: Set[str], tool: str) -> bool:
        return not self.hidden_from(groups, [tool])


def policy() -> Policy:
    return section("policy", Policy)


def issues_of_unsaved(folded: Folded, facts: Facts) -> list[Issue]:
    """What a freeze would find now in a document that is not stored: the policy's issues, and the checks'."""
    document = folded.document
    return [*policy().routine_issues(document), *check(document, facts, folded.issues, now=datetime.now(UTC))]


def condition_of(rule: Rule, unit: str) -> str:
    """The rule's condition in words, such as `above $500.00`. Empty for a rule that holds at any total."""
    return "" if rule.threshold is None else f"above {amount_words(rule.threshold, unit)}"


def demands_of(rule: Rule) -> str:
    """What the rule asks for, such as `2 approvals from finance, and a confirmation of each call`. It may be empty."""
    votes = str(rule.requirement) if rule.approvers or rule.approvals > 1 else ""
    return ", and ".join(filter(None, [votes, "a confirmation of each call" * rule.confirm]))


def users_of(rules: Iterable[Rule]) -> str:
    """Who may use a tool that these rules name, such as `members of hr or it`. Empty if every author may."""
    groups = sorted({" or ".join(sorted(set(rule.authors))) for rule in rules if rule.authors})
    return f"members of {' who are also in '.join(groups)}" if groups else ""
