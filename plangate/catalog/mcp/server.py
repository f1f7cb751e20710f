"""One MCP server as the catalog sees it: the tools that it last listed, and when to ask it again."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

import msgspec

from plangate.catalog import remote, secrets
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.entries import CallFailed, NothingSent, Tool
from plangate.catalog.mcp.link import Down, Link
from plangate.catalog.mcp.offers import Offer, SavedOffers, facts_of
from plangate.catalog.settings import McpSettings
from plangate.common import jsontext
from plangate.common.jsontext import JsonObject
from plangate.common.schemas import InvalidSchema, Schema
from plangate.toolkit import CallContext

FRESH_SECONDS = 10
"""How long a listing serves pages and freezes."""
FRESH_FOR_A_CALL_SECONDS = 1
_PATIENCE_SECONDS = 0.5


@dataclass(frozen=True)
class Listing:
    tools: dict[str, Tool] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """Reasons, by the name of the server or of one of its tools."""


class Server:
    def __init__(self, name: str, settings: McpSettings, mask: Callable[[str], str]) -> None:
        self._name, self._settings, self._mask = name, settings, mask
        self._link = Link(name, settings, mask)
        self._saved = SavedOffers(name, settings)
        self.listing = Listing()
        self.last_known: dict[str, Tool] = {}
        """These outlast an outage, so that a run in progress can reconnect by calling one."""
        self._offers: list[Offer] | None = None
        self._listed_at = float("-inf")
        self._lock = threading.Lock()
        self._asking: futures.Future[None] | None = None
        self._worth_waiting_until = 0.0
        if settings.secret_names() and not secrets.missing(settings.secret_names()):
            self.ask()  # Other processes may be waiting for the saved list.

    def ask(self) -> futures.Future[None]:
        """Starts to list its tools, unless that is under way."""
        with self._lock:
            if self._asking is None or self._asking.done():
                self._worth_waiting_until = time.monotonic() + self._patience()
                self._asking = remote.loop.submit(self._list())
            return self._asking

    def ask_if_stale(self) -> None:
        if time.monotonic() - self._listed_at >= FRESH_SECONDS or self._awaits_saved_list():
            self.ask()

    def wait_briefly(self) -> None:
        if self._asking and not self._asking.done():
            futures.wait([self._asking], max(0, self._worth_waiting_until - time.monotonic()))

    def close(self) -> None:
        if self._asking:
            self._asking.cancel()
            remote.loop.submit(self._link.close()).result()

    def _awaits_saved_list(self) -> bool:
        return self._offers is None and bool(secrets.missing(self._settings.secret_names()))

    def _patience(self) -> float:
        """Its first start is waited for. After that, nobody waits long, and nobody waits for a server that is down."""
        if self._asking is None or self._awaits_saved_list():
            return self._settings.start_seconds + 10  # With time to stop one that hangs.
        return 0 if self._offers is None else _PATIENCE_SECONDS

    async def _list(self) -> None:
        try:
            offers = await self._current_offers()
            if self._offers is None or not jsontext.same(offers, self._offers):
                if self._link.connected and self._settings.secret_names():
                    self._saved.write(offers)
                self.listing = self._listing_of(offers)
                self._offers, self.last_known = offers, self.listing.tools
        except (Down, OSError, ValueError) as error:
            reason = self._mask(f"The MCP server `{self._name}` is unavailable: {error}.")
            self._offers, self.listing = None, Listing(unavailable={self._name: reason})
        self._listed_at = time.monotonic()

    async def _current_offers(self) -> list[Offer]:
        if absent := secrets.missing(self._settings.secret_names()):
            if (saved := self._saved.read()) is None:
                raise Down(f"{absent[0]} is not set here, and no worker that has it has listed the tools yet")
            return saved
        # A server may quote its secret in a schema, which would carry it into digests.
        masked = self._mask(jsontext.encode(await self._link.offers()).decode())
        return msgspec.json.decode(masked, type=list[Offer])

    def _listing_of(self, offers: list[Offer]) -> Listing:
        listing, only = Listing(), self._settings.only
        for offer in offers:
            if only is not None and offer.name not in only:
                continue
            facts = facts_of(offer, self._name, self._settings)
            try:
                Schema(facts.args_schema)
            except InvalidSchema as error:
                listing.unavailable[facts.name] = f"The argument schema of `{facts.name}` can't be used: {error}."
            else:
                listing.tools[facts.name] = self._tool(offer, facts)
        for name in {*self._settings.tools, *(only or ())} - {offer.name for offer in offers}:
            reason = f"plangate.toml names the tool `{name}`, which the MCP server `{self._name}` does not offer."
            listing.unavailable[f"{self._name}.{name}"] = reason
        return listing

    def _tool(self, offer: Offer, facts: ToolFacts) -> Tool:
        async def request(ctx: CallContext, args: JsonObject) -> object:
            await self._confirm(facts)
            try:
                return await self._link.call(offer.name, args, ctx.idempotency_key)
            except (remote.NoAnswer, CallFailed, asyncio.CancelledError):
                self._listed_at = float("-inf")  # The next call checks the connection first.
                raise

        def invoke(ctx: CallContext, args: dict[str, Any]) -> object:
            return remote.call(request(ctx, remote.with_handles(args)), ctx, facts)

        return Tool(facts, offer.description, invoke)

    async def _confirm(self, facts: ToolFacts) -> None:
        """Asks before a call, so that a connection that died while idle is reopened and leaves no write in doubt."""
        secrets.require(self._settings.secret_names())
        fresh = time.monotonic() - self._listed_at < FRESH_FOR_A_CALL_SECONDS
        if self._offers is None or not (fresh or self._link.busy):
            await asyncio.shield(asyncio.wrap_future(self.ask()))
        if reason := self.listing.unavailable.get(self._name):
            raise NothingSent(reason)
        current = self.listing.tools.get(facts.name)
        if current is None or not jsontext.same(current.facts, facts):
            raise NothingSent(f"The tool `{facts.name}` changed during the run.")
