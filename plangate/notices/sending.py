"""Tells people, through Apprise, that a plan waits, that one was decided, or that a run needs a person.

A notice holds no text from a plan but its id, whose few characters can't form a mention or a link. So nothing has to be
escaped for each service's own markup, and no argument leaves the install.
"""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from django.db import transaction

from plangate.catalog import secrets
from plangate.common.config import Section, section
from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.common.offload import in_parent
from plangate.plans.core.records import Approved, Expired, Froze, Record, Rejected
from plangate.plans.models import Plan

if TYPE_CHECKING:
    from apprise import Apprise

logger = logging.getLogger(__name__)

Occasion: TypeAlias = Literal["waiting", "decided", "needs_person"]

_TIMEOUT_SECONDS = 30
_NOTICE_FOR_RECORD: dict[type[Record], tuple[Occasion, str]] = {
    Froze: ("waiting", "waits for review"),
    Approved: ("decided", "was approved"),
    Rejected: ("decided", "was rejected"),
    Expired: ("decided", "has not started, and needs a new approval"),
}

courier = ThreadPoolExecutor(1, thread_name_prefix="notices")
"""Delivers notices. It has one thread, so that they arrive in order."""


class Notices(Section):
    """Apprise URLs, in which `${NAME}` stands for an environment variable. `urls` get every notice."""

    urls: list[str] = []
    waiting: list[str] = []
    decided: list[str] = []
    needs_person: list[str] = []


def _templates(occasion: Occasion) -> dict[str, str]:
    """The URLs to notify, each under its key in the settings. Errors name the key, as a URL may hold a secret."""
    notices = section("notices", Notices)
    return {f"notices.{key}[{n}]": url for key in ("urls", occasion) for n, url in enumerate(getattr(notices, key))}


def _services(key: str, template: str) -> "Apprise":
    from apprise import Apprise

    if absent := secrets.missing(secrets.REFERENCE.findall(template)):
        raise Refusal("invalid_setting", f"plangate.toml, {key}: {absent[0]} is not set.", f"Set {absent[0]}.")
    services = Apprise()
    if not services.add(secrets.filled(template)):
        raise Refusal("invalid_setting", f"plangate.toml, {key}: Apprise can't use this URL.", f"Correct `{key}`.")
    return services


def check_settings() -> None:
    """Refuses a wrong `[notices]` section at start-up. Later, a failure would only show in the log."""
    templates = _templates("waiting") | _templates("decided") | _templates("needs_person")
    if templates and not environment().public_url:
        fix = "Set it to the console's address, such as http://127.0.0.1:8000."
        raise Refusal("invalid_setting", "Notices carry a link, and PLANGATE_PUBLIC_URL is not set.", fix)
    for key, template in templates.items():
        _services(key, template)


def on_record(plan: Plan, record: Record, **_: Any) -> None:
    # Nobody is asked about an instance, and nobody decides on it.
    if not plan.routine_id and (notice := _NOTICE_FOR_RECORD.get(type(record))):
        occasion, words = notice
        if plan.is_routine and isinstance(record, Expired):
            words = "has ended as a routine, and needs a new approval"
        transaction.on_commit(lambda: _enqueue(occasion, f"Plan {plan.pk} {words}", plan.console_path), robust=True)


def on_run_stopped(plan_id: str, kind: str | None, needs_person: bool, **_: Any) -> None:
    if needs_person:
        _enqueue("needs_person", f"The run of plan {plan_id} needs a person ({kind})", Plan(pk=plan_id).console_path)


@in_parent
def _enqueue(occasion: Occasion, title: str, path: str) -> None:
    for key, template in _templates(occasion).items():
        courier.submit(_deliver, key, template, title, environment().public_url + path)


def _deliver(key: str, template: str, title: str, link: str) -> None:
    try:
        if not _services(key, template).notify(link, title, body_format="text", timeout=_TIMEOUT_SECONDS):
            logger.warning("%s did not take the notice: %s", key, title)
    except Exception:
        logger.exception("The notice to %s failed: %s", key, title)
