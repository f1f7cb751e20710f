from enum import StrEnum

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

from plangate.common.chain import Actor


class Role(StrEnum):
    AUTHOR = "author"
    APPROVER = "approver"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Account(AbstractBaseUser):
    """A person, who signs in with a browser, or an agent, which has a token and a person as its owner."""

    username = models.CharField(max_length=64, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    owner = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="agents")
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects: "BaseUserManager[Account]" = BaseUserManager()

    USERNAME_FIELD = "username"

    @property
    def is_agent(self) -> bool:
        return self.owner_id is not None

    @property
    def actor(self) -> Actor:
        return Actor(self.pk, self.username)

    def has_role(self, *roles: Role) -> bool:
        return self.is_active and any(role in self.roles for role in roles)
