"""The votes that something needs: so many from anyone, and so many from certain groups."""

from collections.abc import Collection, Iterable, Set
from typing import TypeAlias

import msgspec

from plangate.common.wording import counted, joined

Voters: TypeAlias = Collection[Set[str]]
"""The groups of each person who has voted."""


class Requirement(msgspec.Struct, frozen=True, order=True):
    """A number of votes by different people, each of whom is in one of the groups. With no groups, anyone's count."""

    groups: tuple[str, ...]
    approvals: int

    def admits(self, groups: Set[str]) -> bool:
        return not self.groups or not groups.isdisjoint(self.groups)

    def __str__(self) -> str:
        source = f" from {' or '.join(self.groups)}" if self.groups else ""
        return counted(self.approvals, "approval") + source


class Quorum(msgspec.Struct, frozen=True):
    """Requirements that must all be met. One vote counts toward every requirement that admits it."""

    requirements: tuple[Requirement, ...]

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> "Quorum":
        """Leaves out each requirement that is met whenever another one is."""
        distinct = sorted(set(requirements))
        return cls(tuple(one for one in distinct if not any(_implies(other, one) for other in distinct)))

    @property
    def fewest_votes(self) -> int:
        """A lower bound on the people needed. It takes more where nobody is in all the groups."""
        return max((requirement.approvals for requirement in self.requirements), default=0)

    @property
    def is_met(self) -> bool:
        return not self.requirements

    def after(self, voters: Voters) -> "Quorum":
        """What is still needed once these people have voted."""
        left = (
            Requirement(requirement.groups, requirement.approvals - sum(map(requirement.admits, voters)))
            for requirement in self.requirements
        )
        return Quorum.of(requirement for requirement in left if requirement.approvals > 0)

    def wants(self, groups: Set[str]) -> bool:
        """Whether one more vote, by a member of these groups, would bring it nearer to being met."""
        return any(requirement.admits(groups) for requirement in self.requirements)

    def __str__(self) -> str:
        """Such as `1 approval from finance and 2 approvals from it or security`."""
        return joined([*map(str, self.requirements)]) or "no approval"


def _implies(strict: Requirement, loose: Requirement) -> bool:
    is_narrower = not loose.groups or (bool(strict.groups) and set(strict.groups) <= set(loose.groups))
    return strict != loose and is_narrower and strict.approvals >= loose.approvals
