"""`[policy]` in `plangate.toml`: how many must approve, and for how long an approval holds."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from plangate.catalog.core.facts import Effect, ToolFacts
from plangate.catalog.registry import catalog
from plangate.common.config import Section, section
from plangate.common.errors import Refusal
from plangate.common.wording import nearest, quoted

_DAY = 24 * 60 * 60

Approvals = Annotated[int, Field(ge=1)]


class Policy(Section):
    approvals: Approvals = 1
    approvals_by_effect: dict[Effect, Approvals] = {}
    approvals_by_tool: dict[str, Approvals] = {}
    approval_lifetime_seconds: float = Field(7 * _DAY, gt=0, le=36_500 * _DAY)
    allow_self_approval: bool = False

    @property
    def approval_lifetime(self) -> timedelta:
        return timedelta(seconds=self.approval_lifetime_seconds)

    def approvals_for(self, tools: Iterable[ToolFacts]) -> int:
        """How many approvals a plan with these tools needs: the highest of each tool's most specific setting."""
        needs = (
            self.approvals_by_tool.get(tool.name) or self.approvals_by_effect.get(tool.effect) or self.approvals
            for tool in tools
        )
        return max(needs, default=self.approvals)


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
