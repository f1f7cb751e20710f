"""Counts votes: whose a frozen plan needs under today's policy, and whether those that it has still meet that."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.accounts.services import approvers
from plangate.common.chain import Actor
from plangate.common.errors import Refusal
from plangate.common.wording import listed
from plangate.plans import access
from plangate.plans.authorship import author_ids
from plangate.plans.core.amounts import decimal_text
from plangate.plans.core.checks.tools import tool_not_allowed
from plangate.plans.core.frozen import named_tools
from plangate.plans.core.issues import Issue, advisory
from plangate.plans.core.quorum import Quorum
from plangate.plans.core.records import MetRule
from plangate.plans.models import Plan
from plangate.plans.policy import Rule, policy
from plangate.plans.selectors import frozen_at, frozen_facts
from plangate.plans.totals import totals_of


@dataclass(frozen=True, slots=True)
class Tally:
    """The votes that a plan or a held call has, and those that it needs."""

    quorum: Quorum
    voters: list[Actor]
    """Whose votes count, in the order in which they were cast."""
    missing: Quorum
    """Whose votes it still needs."""

    @property
    def needed(self) -> int:
        """The fewest votes that it can pass with, counting those that it has."""
        return self.quorum.fewest_votes if self.missing.is_met else len(self.voters) + self.missing.fewest_votes

    def includes(self, account: Account) -> bool:
        return any(voter.id == account.pk for voter in self.voters)

    def is_last(self, account: Account) -> bool:
        """Whether this account's vote would be the last one needed."""
        return self.missing.after([] if self.includes(account) else [account.groups]).is_met

    def awaits(self, account: Account) -> bool:
        """Whether this account's vote would bring it nearer to passing."""
        return self.is_last(account) or (not self.includes(account) and self.missing.wants(account.groups))

    def voters_ending_with(self, account: Account) -> list[Actor]:
        return [*(voter for voter in self.voters if voter.id != account.pk), account.actor]


def count_votes(plan: Plan, quorum: Quorum, voter_ids: Collection[int]) -> Tally:
    """Counts the votes of these accounts on the plan or on one of its calls, under today's roles and groups."""
    accounts = Account.objects.in_bulk(voter_ids)
    voters = list(eligible([accounts[pk] for pk in dict.fromkeys(voter_ids)], plan, quorum)) if voter_ids else []
    return Tally(quorum, [voter.actor for voter in voters], quorum.after([voter.groups for voter in voters]))


def rules_of(plan: Plan, digest: str = "") -> list[Rule]:
    """The rules that hold for a frozen plan, or for one that was frozen with this digest until just now."""
    return policy().rules_for(frozen_facts(digest or plan.digest).tools.values(), totals_of(plan))


def quorum_of(plan: Plan) -> Quorum:
    return policy().votes_needed(frozen_facts(plan.digest).tools.values(), totals_of(plan))


def eligible(people: Iterable[Account], plan: Plan, quorum: Quorum) -> Iterator[Account]:
    """The people whose vote would count toward the quorum. It does not exclude the plan's authors."""
    voters = (each for each in people if access.may(each, Action.DECIDE, plan) and quorum.wants(each.groups))
    return access.readers_among(voters, plan) if policy().rules else voters


def why_not_asked(account: Account, quorum: Quorum, subject: str) -> Refusal | None:
    """The refusal for an approver who is in none of the groups whose votes are needed."""
    if quorum.wants(account.groups):
        return None
    message = f"{subject} needs {quorum}, and you are in no such group."
    return Refusal("forbidden", message, "Ask someone who is, or have an admin add you to the group.")


def why_votes_fall_short(plan: Plan, voters: Collection[Account]) -> str:
    """Why an approval by these people would not be enough today. Empty if it would."""
    quorum = quorum_of(plan)
    missing = quorum.after([voter.groups for voter in voters])
    if any(requirement.groups for requirement in missing.requirements):
        return f"under today's policy and groups it lacks {missing}"
    if not missing.is_met:
        return f"the policy now asks for {quorum.fewest_votes} approvals, and it had {len(voters)}"
    if lapsed := set(voters).difference(eligible(voters, plan, quorum)):
        return f"{min(voter.username for voter in lapsed)} can no longer approve"
    if barred := tools_not_allowed(plan):
        return f"{plan.author.username} may no longer use {listed(sorted(barred))}"
    return ""


def rules_met(plan: Plan, voters: list[Actor]) -> list[MetRule]:
    """For the approval's record: each rule that holds, with the votes that count toward it."""
    rules = rules_of(plan)
    accounts = Account.objects.in_bulk([voter.id for voter in voters]) if rules else {}
    return [
        MetRule(
            rule.tools,
            rule.approvals,
            [voter for voter in voters if rule.requirement.admits(accounts[voter.id].groups)],
            rule.approvers,
            rule.authors,
            None if rule.threshold is None else decimal_text(rule.threshold),
            rule.confirm,
        )
        for rule in rules
    ]


def tools_not_allowed(plan: Plan) -> set[str]:
    """The tools of a frozen plan that its author may not use, since the rules or the author's groups have changed."""
    return policy().hidden_from(plan.author.groups, frozen_facts(plan.digest).tools) if policy().hides_tools else set()


def author_issues(plan: Plan) -> list[Issue]:
    """A `tool_not_allowed` for the first call of each of the `tools_not_allowed`."""
    if not (barred := tools_not_allowed(plan)):
        return []
    first_calls = {tool: node for node, tool, _ in reversed(list(named_tools(frozen_at(plan.digest).document)))}
    return [tool_not_allowed(first_calls[tool], tool) for tool in sorted(barred)]


def approver_issues(plan: Plan) -> list[Issue]:
    """A `no_approver` if the people who exist could not approve the plan, even if all of them voted for it."""
    missing = quorum = quorum_of(plan)
    barred = set() if policy().allow_self_approval else author_ids(plan)
    # Without rules any approvers will do, so there is no need to load them all.
    people = approvers(None if policy().rules else quorum.fewest_votes + len(barred))
    for person in eligible((person for person in people if person.pk not in barred), plan, quorum):
        if (missing := missing.after([person.groups])).is_met:
            return []
    if missing == quorum:
        message = f"Nobody can approve this plan, which needs {quorum}."
    else:
        message = f"Too few people can approve this plan. It needs {quorum}, and would still lack {missing}."
    fix = "An admin can give more people the approver role, or add approvers to groups. The plan's authors don't count."
    return [advisory("no_approver", message, fix)]
