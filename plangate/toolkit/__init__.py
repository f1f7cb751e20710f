"""What the author of a tool works with. Kept light, because every command imports it."""

from plangate.toolkit.artifact import Artifact
from plangate.toolkit.calls import CallContext, OutcomeUnknown, TryLater
from plangate.toolkit.declaration import tool

__all__ = ["Artifact", "CallContext", "OutcomeUnknown", "TryLater", "tool"]
