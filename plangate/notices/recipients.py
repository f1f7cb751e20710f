"""Which URLs are told about a plan, and which of them may learn its id."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from plangate.common.config import Section, section
from plangate.plans import access
from plangate.plans.models import Plan
from plangate.plans.policy import Rule, policy

Occasion: TypeAlias = Literal["waiting", "decided", "needs_person"]
Urls: TypeAlias = dict[str, str]
"""Each under its key in the settings. Errors name the key, as a URL may hold a secret."""


class Notices(Section):
    """Apprise URLs, in which `${NAME}` stands for an environment variable. `urls` get every notice."""

    urls: list[str] = []
    waiting: list[str] = []
    decided: list[str] = []
    needs_person: list[str] = []


class Recipients(NamedTuple):
    by_name: Urls
    without_name: Urls
    """They hear only that some restricted plan needs attention."""


def all_urls() -> Urls:
    return _general("waiting") | _general("decided") | _general("needs_person") | _of_rules(policy().rules)


def recipients(plan: Plan, rules: list[Rule], occasion: Occasion) -> Recipients:
    """`rules` are those that hold for the plan. Only the URLs of its approvers' rules learn of a restricted plan."""
    everyone = _general(occasion) | _of_rules(rules)
    if not (groups := access.restricted_to(plan)):
        return Recipients(_distinct(everyone), {})
    readers = _distinct(_of_rules(rule for rule in rules if groups.intersection(rule.approvers)))
    # The others hear of it only where it could otherwise be overlooked. Admins, who mend runs, have no rule.
    is_needed = occasion == "needs_person" or (occasion == "waiting" and not readers)
    others = {key: url for key, url in everyone.items() if is_needed and url not in readers.values()}
    return Recipients(readers, _distinct(others))


def _general(occasion: Occasion) -> Urls:
    notices = section("notices", Notices)
    return {f"notices.{key}[{n}]": url for key in ("urls", occasion) for n, url in enumerate(getattr(notices, key))}


def _of_rules(rules: Iterable[Rule]) -> Urls:
    places = ((policy().rules.index(rule), rule) for rule in rules if rule.notices)
    return {f"policy.rules.{place}.notices[{n}]": url for place, rule in places for n, url in enumerate(rule.notices)}


def _distinct(urls: Urls) -> Urls:
    """One notice for each URL, however many rules name it."""
    return {key: url for url, key in {url: key for key, url in urls.items()}.items()}
