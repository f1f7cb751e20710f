"""`[policy]` in `plangate.toml`: who may use a tool, whose votes it needs, and for how long an approval holds."""

import re
from collections.abc import Collection, Iterable, Mapping, Set
from datetime import timedelta
from decimal import Decimal
from fnmatch import translate
from functools import cached_property
from typing import Annotated, TypeAlias

from pydantic import Field

from plangate.catalog.core.facts import Effect, ToolFacts
from plangate.catalog.registry import catalog
from plangate.common.config import Section, section
from plangate.common.errors import Refusal
from plangate.common.wording import nearest, quoted
from plangate.plans.core.quorum import Quorum, Requirement

_DAY = 24 * 60 * 60

Approvals = Annotated[int, Field(ge=1)]
Names = Annotated[list[str], Field(min_length=1)]
Totals: TypeAlias = Mapping[str, Decimal | None]
"""Amounts by unit. None is an amount with no bound."""


class Rule(Section):
    """One of `[[policy.rules]]`."""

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
        return re.compile("|".join(map(translate, self.tools)))

    @cached_property
    def requirement(self) -> Requirement:
        return Requirement(tuple(sorted(set(self.approvers))), self.approvals)

    @property
    def threshold(self) -> Decimal | None:
        """`above`, as the decimal that was written."""
        return None if self.above is None else Decimal(repr(self.above).removesuffix(".0"))

    def names(self, tool: str) -> bool:
        return bool(self._pattern.match(tool))

    def holds_for(self, tool: ToolFacts, totals: Totals) -> bool:
        """Whether it applies to this tool in a plan with these totals."""
        if not self.names(tool.name):
            return False
        # A plan that was frozen before its tool had an amount has no bound.
        if (threshold := self.threshold) is None or not (unit := getattr(tool, "unit", None)):
            return True
        total = totals.get(unit, Decimal())
        return total is None or total > threshold


class Policy(Section):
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

    def why_no_routine(self, days: int) -> str:
        """Why a routine may not last so many days. Empty if it may."""
        if not self.routine_days:
            return "the policy allows no routines"
        most = f"{self.routine_days:,} day{'s' * (self.routine_days > 1)}"
        return f"the policy allows a routine {most}, and this one asks for {days:,}" if days > self.routine_days else ""

    def approvals_for(self, tools: Iterable[ToolFacts]) -> int:
        """How many approvals these tools need apart from the rules: the highest of each one's most specific setting."""
        needs = (
            self.approvals_by_tool.get(tool.name) or self.approvals_by_effect.get(tool.effect) or self.approvals
            for tool in tools
        )
        return max(needs, default=self.approvals)

    def rules_for(self, tools: Collection[ToolFacts], totals: Totals) -> list[Rule]:
        """The rules that hold for these tools at these totals."""
        return [rule for rule in self.rules if any(rule.holds_for(tool, totals) for tool in tools)]

    def votes_needed(self, tools: Collection[ToolFacts], totals: Totals) -> Quorum:
        """All the votes that these tools need at these totals."""
        of_rules = (rule.requirement for rule in self.rules_for(tools, totals))
        return Quorum.of([Requirement((), self.approvals_for(tools)), *of_rules])

    def confirmed_tools(self, tools: Iterable[ToolFacts], totals: Totals) -> frozenset[str]:
        """The names of those tools whose every call waits for a person, at these totals."""
        rules = [rule for rule in self.rules if rule.confirm]
        return frozenset(tool.name for tool in tools if any(rule.holds_for(tool, totals) for rule in rules))

    def may_use(self, groups: Set[str], tool: str) -> bool:
        """Whether a member of these groups sees and uses the tool. No role makes a difference."""
        return not any(rule.authors and groups.isdisjoint(rule.authors) and rule.names(tool) for rule in self.rules)


def policy() -> Policy:
    return section("policy", Policy)


def check_settings() -> None:
    """Refuses a policy that names an unknown tool, since a misspelt one would quietly need fewer approvals."""
    for name in policy().approvals_by_tool:
        facts = catalog().facts()
        if (
            name not in facts.tools
            and name.partition(".")[0] not in facts.unavailable
            and not catalog().is_faulty(name)
        ):
            message = f"plangate.toml, policy.approvals_by_tool: there is no tool {quoted(name)}."
            raise Refusal("invalid_setting", message, f"{nearest(name, facts.tools)}Correct the name, or remove it.")
