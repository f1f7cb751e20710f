from collections.abc import Collection
from enum import StrEnum

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from plangate.common.chain import Actor
from plangate.common.rows import rows_where


class Role(StrEnum):
    AUTHOR = "author"
    APPROVER = "approver"
    AUDITOR = "auditor"
    ADMIN = "admin"


AGENT_ROLES = (Role.AUTHOR, Role.AUDITOR)


class Account(AbstractBaseUser):
    """A person, who signs in with a browser, or an agent, which has a token and a person as its owner."""

    username = models.CharField(max_length=64, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    assigned_groups = models.JSONField(db_default=[], default=list)
    """The groups that an admin gave it."""
    claimed_groups = models.JSONField(db_default=[], default=list)
    """The groups that the identity provider named at the last sign-in."""
    owner = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="agents")
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)
    session_epoch = models.PositiveIntegerField(db_default=0, default=0)
    """Raising it ends every session of the person."""

    objects = BaseUserManager()

    USERNAME_FIELD = "username"

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="one_account_for_a_name_in_any_case")]

    @property
    def is_agent(self) -> bool:
        return self.owner_id is not None

    @property
    def is_stopped(self) -> bool:
        """Whether it is deactivated, or is an agent whose owner is."""
        return not (self.is_active and (self.owner is None or self.owner.is_active))

    @property
    def actor(self) -> Actor:
        return Actor(self.pk, self.username)

    @property
    def groups(self) -> frozenset[str]:
        """Every group that it belongs to. An agent has none of its owner's."""
        return frozenset((*self.assigned_groups, *self.claimed_groups))

    @property
    def group_names(self) -> list[str]:
        return sorted(self.groups)

    def has_role(self, *roles: Role) -> bool:
        return self.is_active and any(role in self.roles for role in roles)

    def get_session_auth_hash(self) -> str:
        """Django keeps this in each session, and ends a session in which it differs."""
        of_password = super().get_session_auth_hash()
        return f"{of_password} {self.session_epoch}" if self.session_epoch else of_password

    def end_sessions(self) -> None:
        Account.objects.filter(pk=self.pk).update(session_epoch=models.F("session_epoch") + 1)
        self.refresh_from_db(fields=["session_epoch"])


def accounts_with_ids(ids: Collection[int]) -> list[Account]:
    """In the order of their ids."""
    return rows_where(Account, f"id IN ({', '.join(['%s'] * len(ids))}) ORDER BY id", *ids) if ids else []


class Token(models.Model):
    """An agent's credential. Only its hash is kept."""

    agent = models.ForeignKey(Account, models.PROTECT, related_name="tokens")
    sha256 = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=4)
    """Its last characters, by which a person tells an agent's tokens apart."""
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)


class Invitation(models.Model):
    """A link that ties an identity at the provider to a person, once. Only the hash of its secret is kept."""

    person = models.OneToOneField(Account, models.PROTECT, related_name="+")
    sha256 = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class Change(models.Model):
    """One thing that was done to an account, with the names as they were then. Append-only."""

    at = models.DateTimeField(default=timezone.now)
    by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+")
    """Null where the change came from outside the console; `by_name` then says from where."""
    by_name = models.CharField(max_length=64)
    account = models.ForeignKey(Account, models.PROTECT, related_name="changes")
    account_name = models.CharField(max_length=64)
    action = models.CharField(max_length=32)
    detail = models.TextField(blank=True)
