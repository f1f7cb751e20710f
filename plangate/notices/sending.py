"""Tells people, through Apprise, that a plan waits, that one was decided, or that a run needs a person.

A notice holds no text from a plan but its id, whose few characters can't form a mention or a link. So nothing has to be
escaped for each service's own markup, and no argument leaves the install.
"""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING, Any

from django.db import connection, transaction

from plangate.catalog import secrets
from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.common.offload import in_parent
from plangate.notices.recipients import Occasion, Urls, all_urls, recipients
from plangate.plans.core.records import Approved, Expired, Froze, Previewed, Record, Rejected
from plangate.plans.models import Plan
from plangate.plans.policy import Rule
from plangate.plans.votes import rules_of
from plangate.review.confirmations import rules_of_held_calls
from plangate.review.undone import item_notes

if TYPE_CHECKING:
    from apprise import Apprise

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_NOTICE_FOR_RECORD: dict[type[Record], tuple[Occasion, str]] = {
    Froze: ("waiting", "waits for review"),
    Previewed: ("waiting", "waits for review"),
    Approved: ("decided", "was approved"),
    Rejected: ("decided", "was rejected"),
    Expired: ("decided", "has not started, and needs a new approval"),
}

courier = ThreadPoolExecutor(1, thread_name_prefix="notices")
"""Delivers notices. It has one thread, so that they arrive in order."""


def _services(key: str, template: str) -> "Apprise":
    from apprise import Apprise

    if absent := secrets.missing(secrets.REFERENCE.findall(template)):
        raise Refusal("invalid_setting", f"plangate.toml, {key}: {absent[0]} is not set.", f"Set {absent[0]}.")
    services = Apprise()
    if not services.add(secrets.filled(template)):
        raise Refusal("invalid_setting", f"plangate.toml, {key}: Apprise can't use this URL.", f"Correct `{key}`.")
    return services


def check_settings() -> None:
    """Refuses a wrong URL at start-up. Later, a failure would only show in the log."""
    templates = all_urls()
    if templates and not environment().public_url:
        fix = "Set it to the console's address, such as http://127.0.0.1:8000."
        raise Refusal("invalid_setting", "Notices carry a link, and PLANGATE_PUBLIC_URL is not set.", fix)
    for key, template in templates.items():
        _services(key, template)


def on_record(plan: Plan, record: Record, **_: Any) -> None:
    if isinstance(record, Froze) and record.preview:  # Approvers are told once that is ready.
        return
    # Nobody is asked about an instance, and nobody decides on it.
    if not plan.routine_id and (notice := _NOTICE_FOR_RECORD.get(type(record))):
        occasion, words = notice
        if plan.is_routine and isinstance(record, Expired):
            words = "has ended as a routine, and needs a new approval"

        def announce() -> None:
            if all_urls():
                _announce(plan, rules_of(plan, record.digest), occasion, f"Plan {plan.pk} {words}")

        transaction.on_commit(announce, robust=True)


def on_run_stopped(plan_id: str, kind: str | None, needs_person: bool, **_: Any) -> None:
    if needs_person and all_urls():
        with closing(connection):  # This is an executor's thread, which keeps none.
            plan = Plan.objects.get(pk=plan_id)
            title = f"The run of plan {plan_id} needs a person ({kind})"
            _announce(plan, rules_of(plan), "needs_person", ", ".join([title, *item_notes(plan.run)]))


def on_calls_held(plan_id: str, **_: Any) -> None:
    if all_urls():
        with closing(connection):
            plan = Plan.objects.get(pk=plan_id)
            rules = [*rules_of(plan), *rules_of_held_calls(plan)]
            _announce(plan, rules, "needs_person", f"The run of plan {plan_id} waits for a confirmation", plan.run_path)


def _announce(plan: Plan, rules: list[Rule], occasion: Occasion, title: str, path: str = "") -> None:
    by_name, without_name = recipients(plan, rules, occasion)
    _enqueue(by_name, title, path or plan.console_path)
    _enqueue(
        without_name, f"A restricted plan {'waits for review' if occasion == 'waiting' else 'needs a person'}", "/"
    )


@in_parent
def _enqueue(urls: Urls, title: str, path: str) -> None:
    for key, template in urls.items():
        courier.submit(_deliver, key, template, title, environment().public_url + path)


def _deliver(key: str, template: str, title: str, link: str) -> None:
    try:
        if not _services(key, template).notify(link, title, body_format="text", timeout=_TIMEOUT_SECONDS):
            logger.warning("%s did not take the notice: %s", key, title)
    except Exception:
        logger.exception("The notice to %s failed: %s", key, title)
