"""A rule of the policy in words, for the Tools page and `plangate policy`."""

from collections.abc import Iterable

from plangate.plans.core.amounts import amount_words
from plangate.plans.policy import Rule


def condition_of(rule: Rule, unit: str) -> str:
    """Such as `above $500.00`. Empty for a rule that holds at any total."""
    return "" if rule.threshold is None else f"above {amount_words(rule.threshold, unit)}"


def demands_of(rule: Rule) -> str:
    """Such as `2 approvals from finance, and a confirmation of each call`. Empty if it asks for nothing more."""
    votes = str(rule.requirement) if rule.approvers or rule.approvals > 1 else ""
    return ", and ".join(filter(None, [votes, "a confirmation of each call" * rule.confirm]))


def users_of(rules: Iterable[Rule]) -> str:
    """Who may use a tool that these rules name, such as `members of hr or it`. Empty if every author may."""
    groups = sorted({" or ".join(sorted(set(rule.authors))) for rule in rules if rule.authors})
    return f"members of {' who are also in '.join(groups)}" if groups else ""
