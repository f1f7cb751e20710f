"""Which receivers are told about a plan, and which of them may learn its id."""

from typing import NamedTuple

from plangate.notices.receivers import Occasion, Receiver, distinct, general_notices, notices_of, webhooks
from plangate.plans.policy import Rule, policy


class Recipients(NamedTuple):
    by_name: list[Receiver]
    without_name: list[Receiver]
    """They hear only that some restricted plan needs attention."""


def for_notice(occasion: Occasion, rules: list[Rule], restricted_to: frozenset[str]) -> Recipients:
    """`rules` are those that hold for the plan. Only the URLs of its approvers' rules learn of a restricted plan."""
    everyone = list(distinct([*general_notices(occasion), *notices_of(rules)]).values())
    if not restricted_to:
        return Recipients(everyone, [])
    readers = distinct(notices_of(rule for rule in rules if restricted_to.intersection(rule.approvers)))
    return _restricted(occasion, list(readers.values()), [each for each in everyone if each.key not in readers])


def for_webhook(event: str, occasion: Occasion | None, restricted_to: frozenset[str]) -> Recipients:
    """Only a webhook that lists one of its groups learns of a restricted plan."""
    everyone = [each for each in webhooks() if each.webhook and event in each.webhook.events]
    if not restricted_to:
        return Recipients(everyone, [])
    readers = [each for each in everyone if may_name(each, restricted_to)]
    return _restricted(occasion, readers, [each for each in everyone if each not in readers])


def may_name(receiver: Receiver, restricted_to: frozenset[str]) -> bool:
    """Whether the receiver may learn the id of a plan that is restricted to these groups."""
    if not restricted_to:
        return True
    if receiver.webhook:
        return not restricted_to.isdisjoint(receiver.webhook.groups)
    return any(receiver.url in rule.notices for rule in policy().rules if restricted_to.intersection(rule.approvers))


def _restricted(occasion: Occasion | None, readers: list[Receiver], others: list[Receiver]) -> Recipients:
    # The others hear of it only where it could otherwise be overlooked. Admins, who mend runs, have no rule.
    is_needed = occasion == "needs_person" or (occasion == "waiting" and not readers)
    return Recipients(readers, others if is_needed else [])
