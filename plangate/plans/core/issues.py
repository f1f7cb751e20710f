"""A finding about a plan, written for the model or person who must act on it."""

from typing import Literal

import msgspec


class Issue(msgspec.Struct, frozen=True):
    code: str
    severity: Literal["blocking", "advisory"]
    message: str
    fix: str
    node: str | None = None
    edge: str | None = None
