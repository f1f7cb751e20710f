"""The receivers that `plangate.toml` names: webhooks, and Apprise URLs for notices."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, TypeAlias, get_args
from urllib.parse import urlsplit

from pydantic import Field

from plangate.catalog.settings import SecretReference
from plangate.common.config import Section, section, tables
from plangate.plans.policy import Rule, policy

Occasion: TypeAlias = Literal["waiting", "decided", "needs_person"]
EventType: TypeAlias = Literal[
    "plan.waiting", "plan.approved", "plan.rejected", "run.waiting", "run.completed", "run.stopped"
]


class Notices(Section):
    """Apprise URLs, in which `${NAME}` stands for an environment variable. `urls` get every notice."""

    urls: list[str] = []
    waiting: list[str] = []
    decided: list[str] = []
    needs_person: list[str] = []


class Webhook(Section):
    url: str
    secret: SecretReference
    events: Annotated[list[EventType], Field(min_length=1)] = list(get_args(EventType))
    groups: list[str] = []
    """It is told of the plans that are restricted to these groups."""


class Receiver(NamedTuple):
    place: str
    """Its key in the settings. Messages name this, as a URL may hold a secret."""
    url: str
    webhook: Webhook | None = None

    @property
    def key(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:32]

    @property
    def host(self) -> str:
        """A webhook's host, by which an admin knows it. An Apprise URL may have a token in that position."""
        return (urlsplit(self.url).hostname or "") if self.webhook else ""


def has_receivers() -> bool:
    """Whether anyone may be told of anything. It is quick, and validates no receiver."""
    return bool(tables().get("webhooks") or tables().get("notices") or any(rule.notices for rule in policy().rules))


def receivers() -> dict[str, Receiver]:
    """Every receiver in the settings, by key."""
    return distinct([*webhooks(), *general_notices(*get_args(Occasion)), *notices_of(policy().rules)])


def webhooks() -> list[Receiver]:
    entries = section("webhooks", list[Webhook]) if "webhooks" in tables() else []
    return [Receiver(f"webhooks.{n}", entry.url, entry) for n, entry in enumerate(entries)]


def general_notices(*occasions: Occasion) -> list[Receiver]:
    notices = section("notices", Notices)
    lists = ((key, getattr(notices, key)) for key in ("urls", *occasions))
    return [Receiver(f"notices.{key}[{n}]", url) for key, urls in lists for n, url in enumerate(urls)]


def notices_of(rules: Iterable[Rule]) -> list[Receiver]:
    lists = ((policy().rules.index(rule), rule.notices) for rule in rules if rule.notices)
    return [Receiver(f"policy.rules.{place}.notices[{n}]", url) for place, urls in lists for n, url in enumerate(urls)]


def distinct(some: Iterable[Receiver]) -> dict[str, Receiver]:
    """One for each URL, however many rules name it."""
    return {receiver.key: receiver for receiver in some}
