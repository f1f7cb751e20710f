"""What a tools module imports, and the client of the API. These names load without Django."""

from typing import TYPE_CHECKING

from plangate.common.errors import Refusal
from plangate.toolkit import Artifact, CallContext, OutcomeUnknown, TryLater, tool

__all__ = ["Artifact", "AsyncClient", "CallContext", "Client", "OutcomeUnknown", "Refusal", "TryLater", "tool"]

if TYPE_CHECKING:
    from plangate.client import AsyncClient, Client
else:

    def __getattr__(name: str) -> type:
        """Loads the client when it is first asked for, so that a tools module does not load an HTTP library."""
        if name not in ("AsyncClient", "Client"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from plangate import client

        return getattr(client, name)
