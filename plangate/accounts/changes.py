"""The transaction in which accounts are changed, and the log of those changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TypeAlias

from django.db import transaction
from django.db.models import QuerySet

from plangate.accounts.models import Account, Change
from plangate.accounts.permissions import Action, require


class Outside(StrEnum):
    """A source of changes that has no account. The names hold spaces, so no account can take one."""

    COMMAND_LINE = "the command line"
    IDENTITY_PROVIDER = "the identity provider"


Manager: TypeAlias = Account | Outside


@contextmanager
def managing(by: Manager, *subjects: Account) -> Iterator[None]:
    """Checks permission and lets one change through at a time, so that two admins can't remove each other."""
    with transaction.atomic():
        list(Account.objects.select_for_update(no_key=True).order_by("pk").values_list("pk")[:1])
        if not isinstance(by, Outside):
            by.refresh_from_db()
            require(by, Action.MANAGE_ACCOUNTS)
        for subject in subjects:
            subject.refresh_from_db()
        yield


def record(by: Manager, account: Account, action: str, detail: str = "") -> None:
    """Appends one change to the log."""
    who, name = (None, by.value) if isinstance(by, Outside) else (by, by.username)
    Change.objects.create(
        by=who, by_name=name, account=account, account_name=account.username, action=action, detail=detail
    )


def history(reader: Account) -> QuerySet[Change]:
    """The log of changes to accounts, newest first."""
    require(reader, Action.READ_ACCOUNT_CHANGES)
    return Change.objects.order_by("-pk")
