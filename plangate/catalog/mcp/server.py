"""One MCP server as the catalog sees it: the tools that it last listed, and when to ask it again."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent import futures
from typing import Any

import msgspec

from plangate.catalog import remote, secrets
from plangate.catalog.calls import with_handles
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.entries import CallFailed, Listing, NothingSent, Tool, ToolSource
from plangate.catalog.mcp.client import ServerClient, ServerUnavailable
from plangate.catalog.mcp.offers import Offer, SavedOffers, facts_of
from plangate.catalog.settings import McpSettings, McpToolSettings
from plangate.catalog.targets import mcp_target, mcp_target_in_format_1
from plangate.common import jsontext
from plangate.common.jsontext import JsonObject
from plangate.common.schemas import InvalidSchema, Schema
from plangate.toolkit import CallContext, TryLater

logger = logging.getLogger(__name__)

FRESH_SECONDS = 10
"""How long a listing serves pages and freezes."""
FRESH_FOR_A_CALL_SECONDS = 1
_BRIEF_WAIT_SECONDS = 0.5
_LEAST_PAUSE_SECONDS = 0.5
_MAX_SKIP_LISTING_SECONDS = 120


class Server(ToolSource):
    def __init__(self, name: str, settings: McpSettings, mask: Callable[[str], str]) -> None:
        self._name, self._settings, self._mask = name, settings, mask
        self._client = ServerClient(name, settings, mask)
        self._target = mcp_target(settings)
        self._saved = SavedOffers(name, self._target)
        self.listing = Listing()
        self._last_known: dict[str, Tool] = {}
        """The tools of the last good listing. A run in progress can reconnect by calling one."""
        self._offers: list[Offer] | None = None
        self._listed_at = self._skip_listing_until = float("-inf")
        self._rate_limit: TryLater | None = None
        """The 429 that the latest request for a listing got. The listing before it still counts."""
        self._was_needed = False
        """Whether a page or a freeze has asked for its tools yet."""
        self._lock = threading.Lock()
        self._refreshing: futures.Future[None] | None = None
        self._wait_until = 0.0
        if settings.secret_names() and not secrets.missing(settings.secret_names()):
            self._refresh()  # Other processes may be waiting for the saved list.

    def find(self, name: str) -> Tool | None:
        return self._last_known.get(name)

    def refresh_for(self, names: Collection[str]) -> futures.Future[None] | None:
        return self._refresh() if any(name.partition(".")[0] == self._name for name in names) else None

    def _refresh(self) -> futures.Future[None]:
        """Starts to list its tools, unless that is under way."""
        with self._lock:
            if self._refreshing is None or self._refreshing.done():
                self._wait_until = time.monotonic() + self._seconds_to_wait()
                self._refreshing = remote.loop.submit(self._list())
            return self._refreshing

    def check(self) -> None:
        """Starts it, and logs what is unavailable once it has answered."""

        def log(refreshing: futures.Future[None]) -> None:
            for reason in () if refreshing.cancelled() else self.listing.unavailable.values():
                logger.warning("%s", reason)

        if not secrets.missing(self._settings.secret_names()):
            self._refresh().add_done_callback(log)

    def refresh_if_stale(self) -> None:
        # A server that was down at start-up may only have been starting too.
        is_due = self._offers is None and not self._was_needed
        if is_due or time.monotonic() - self._listed_at >= FRESH_SECONDS or self._awaits_saved_list():
            self._refresh()
        self._was_needed = True

    def wait_briefly(self) -> None:
        if self._refreshing and not self._refreshing.done():
            futures.wait([self._refreshing], max(0, self._wait_until - time.monotonic()))

    def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
            remote.loop.submit(self._client.close()).result()

    def _awaits_saved_list(self) -> bool:
        """Whether this process lacks the server's secret, and has not yet read a list that a worker saved."""
        return self._offers is None and bool(secrets.missing(self._settings.secret_names()))

    def _seconds_to_wait(self) -> float:
        """How long a page waits for a listing: long for the first, then briefly, and not for a server that is down."""
        if (self._offers is None and not self._was_needed) or self._awaits_saved_list():
            return self._settings.start_seconds + 10  # With time to stop one that hangs.
        return 0 if self._offers is None else _BRIEF_WAIT_SECONDS

    async def _list(self) -> None:
        rate_limit = None
        try:
            offers = await self._current_offers()
            if self._offers is None or not jsontext.same(offers, self._offers):
                if self._client.connected and self._settings.secret_names():
                    self._saved.write(offers)
                self.listing = self._listing_of(offers)
                self._offers, self._last_known = offers, self.listing.tools
        except TryLater as refusal:
            rate_limit = refusal
        except (ServerUnavailable, OSError, ValueError) as error:
            reason = self._mask(f"The MCP server `{self._name}` is unavailable: {error}.")
            self._offers, self.listing = None, Listing(unavailable={self._name: reason})
        self._listed_at, self._rate_limit = time.monotonic(), rate_limit

    async def _current_offers(self) -> list[Offer]:
        if absent := secrets.missing(self._settings.secret_names()):
            if (saved := self._saved.read()) is None:
                raise ServerUnavailable(
                    f"{absent[0]} is not set here, and no worker that has it has listed the tools yet"
                )
            return saved
        # A server may quote its secret in a schema, which would carry it into digests.
        masked = self._mask(jsontext.encode(await self._live_offers()).decode())
        return msgspec.json.decode(masked, type=list[Offer])

    async def _live_offers(self) -> list[Offer]:
        """Asks the server. With no earlier list to use, it waits out a rate limit for up to `start_seconds`."""
        deadline = time.monotonic() + self._settings.start_seconds
        while True:
            try:
                return await self._client.offers()
            except TryLater as refusal:
                if self._offers is not None:
                    raise
                pause = max(refusal.retry_after or 0, _LEAST_PAUSE_SECONDS)
                if time.monotonic() + pause > deadline:
                    raise ServerUnavailable(str(refusal)) from None
                await asyncio.sleep(pause)

    def _listing_of(self, offers: list[Offer]) -> Listing:
        listing, only = Listing(), self._settings.only
        for offer in offers:
            if only is not None and offer.name not in only:
                continue
            facts = facts_of(offer, self._name, self._target, self._settings)
            if offer.problem:
                listing.unavailable[facts.name] = f"The tool `{facts.name}` can't be used: {offer.problem}."
                continue
            try:
                Schema(facts.args_schema)
            except InvalidSchema as error:
                listing.unavailable[facts.name] = f"The argument schema of `{facts.name}` can't be used: {error}."
            else:
                listing.tools[facts.name] = self._tool(offer, facts)
        listing.faulty.update(listing.unavailable)
        for name in {*self._settings.tools, *(only or ())} - {offer.name for offer in offers}:
            reason = f"plangate.toml names the tool `{name}`, which the MCP server `{self._name}` does not offer."
            listing.unavailable[f"{self._name}.{name}"] = reason
        return listing

    def _tool(self, offer: Offer, facts: ToolFacts) -> Tool:
        async def request(ctx: CallContext, args: JsonObject) -> object:
            await self._check_before_call(facts, ctx.timeout)
            try:
                return await self._client.call(offer.name, args, ctx)
            except TryLater as refusal:
                # A listing before the retry might use up the one request that the server then allows.
                self._skip_listing_until = time.monotonic() + min(
                    (refusal.retry_after or 0) + 10, _MAX_SKIP_LISTING_SECONDS
                )
                raise
            except (remote.NoAnswer, CallFailed, asyncio.CancelledError):
                self._listed_at = self._skip_listing_until = float("-inf")  # The next call checks the connection first.
                raise

        def invoke(ctx: CallContext, args: dict[str, Any]) -> object:
            return remote.call(request(ctx, with_handles(args)), ctx, facts)

        declared = self._settings.tools.get(offer.name, McpToolSettings())
        gated = facts.effect != "read" or (self._settings.gate_reads if declared.gated is None else declared.gated)
        bare = msgspec.structs.replace(facts, target=mcp_target_in_format_1(self._settings), format=msgspec.UNSET)
        return Tool(facts, offer.description, invoke, declared.idempotency_hours, bare, gated, offer.details)

    async def _check_before_call(self, facts: ToolFacts, timeout: float) -> None:
        """Lists the tools again, so that a connection that died while idle is reopened and leaves no write in doubt."""
        secrets.require(self._settings.secret_names())
        fresh = time.monotonic() < max(self._listed_at + FRESH_FOR_A_CALL_SECONDS, self._skip_listing_until)
        if self._offers is None or self._rate_limit or not (fresh or self._client.busy):
            try:
                # It gives up before the call does, whose timeout would leave in doubt what was never sent.
                await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._refresh())), timeout * 0.9)
            except TimeoutError:
                raise NothingSent(
                    f"The MCP server `{self._name}` did not list its tools in time for the call."
                ) from None
            if limit := self._rate_limit:
                raise TryLater(f"The MCP server `{self._name}` is busy: {limit}.", retry_after=limit.retry_after)
        if reason := self.listing.unavailable.get(self._name):
            raise NothingSent(reason)
        current = self.listing.tools.get(facts.name)
        if current is None or not jsontext.same(current.facts, facts):
            raise NothingSent(f"The tool `{facts.name}` changed during the run.")
