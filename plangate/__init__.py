"""What a tools module imports. These names load without Django."""

from plangate.toolkit import Artifact, CallContext, OutcomeUnknown, TryLater, tool

__all__ = ["Artifact", "CallContext", "OutcomeUnknown", "TryLater", "tool"]
