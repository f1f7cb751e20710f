"""A client of the HTTP API. It has no way to approve, reject, confirm or answer for a call, since no token may.

The server's refusals are raised as they came. A server that can't be reached is the refusal `unavailable`.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import IO, Any, Self, TypeVar, cast
from urllib.parse import quote

import httpx2

from plangate.agents.responses import (
    Effects,
    Event,
    Issue,
    ItemLeft,
    ListedPlan,
    Plan,
    PlanStatus,
    Routine,
    RunDetail,
    Tool,
)
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import quoted

Answer = TypeVar("Answer")

DEFAULT_URL = "http://127.0.0.1:8000"
_RESTART_SECONDS = 60
"""How long polling keeps trying a server that does not answer."""
_LONGEST_PAUSE_SECONDS = 1


class Client:
    def __init__(self, http: httpx2.AsyncClient) -> None:
        """`http` has the server's address as its base URL, and sends the token."""
        self._http = http
        self._answered_at = float("-inf")

    @classmethod
    def from_environment(cls) -> Self:
        url, token = os.environ.get("PLANGATE_URL") or DEFAULT_URL, os.environ.get("PLANGATE_TOKEN", "").strip()
        if not (token and token.isascii() and token.isprintable()):
            fix = "Set it to the last line that `plangate agent add NAME --owner PERSON` prints."
            raise Refusal("invalid_setting", "PLANGATE_TOKEN holds no token.", fix)
        with suppress(httpx2.InvalidURL):
            if (base := httpx2.URL(url)).scheme in ("http", "https") and base.host:
                headers, timeout = {"Authorization": f"Bearer {token}"}, httpx2.Timeout(120, connect=10)
                return cls(httpx2.AsyncClient(base_url=base, headers=headers, timeout=timeout))
        raise Refusal("invalid_setting", f"PLANGATE_URL is not a URL: {quoted(url)}.", f"Write it like {DEFAULT_URL}.")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def tools(self) -> list[Tool]:
        return await self._all_pages("/tools")

    async def models(self) -> list[JsonObject]:
        return await self._all_pages("/models")

    async def plans(self, search: str = "", offset: int = 0, limit: int = 50) -> tuple[list[ListedPlan], int | None]:
        """One page, newest first, and the offset of the next."""
        page = await self.get("/plans", search=search, offset=offset, limit=limit)
        return page["items"], page["next_offset"]

    async def create(self, document: Json, plan_id: str | None = None) -> Plan:
        return cast(Plan, await self._send("POST", "/plans", {"id": plan_id, "document": document}))

    async def replace(self, plan_id: str, document: Json) -> Plan:
        return cast(Plan, await self._send("PUT", _plan_path(plan_id, "/document"), {"document": document}))

    async def apply_ops(self, plan_id: str, ops: Json) -> list[Issue]:
        """Applies ops to a draft, and returns only the issues of merging them."""
        return cast(list[Issue], (await self._post(plan_id, "/ops", ops=ops))["issues"])

    async def plan(self, plan_id: str) -> Plan:
        return cast(Plan, await self.get(_plan_path(plan_id)))

    async def status(self, plan_id: str) -> PlanStatus:
        return cast(PlanStatus, await self.get(_plan_path(plan_id, "/status")))

    async def prose(self, plan_id: str) -> str:
        return cast(str, (await self.get(_plan_path(plan_id, "/prose")))["text"])

    async def freeze(self, plan_id: str, digest: str | None = None) -> Plan:
        return cast(Plan, await self._post(plan_id, "/freeze", digest=digest))

    async def effects(self, plan_id: str) -> Effects:
        return cast(Effects, await self.get(_plan_path(plan_id, "/effects")))

    async def unfreeze(self, plan_id: str) -> Plan:
        return cast(Plan, await self._post(plan_id, "/unfreeze"))

    async def clone(self, plan_id: str, clone_id: str | None = None) -> Plan:
        return cast(Plan, await self._post(plan_id, "/clone", id=clone_id))

    async def keep(self, plan_id: str, nodes: list[str] | None = None) -> Plan:
        return cast(Plan, await self._post(plan_id, "/keep", nodes=nodes))

    async def routines(self) -> list[Routine]:
        """The live routines that the token may use."""
        return await self._all_pages("/routines", usable="true")

    async def routine(self, routine_id: str) -> Routine:
        return cast(Routine, await self.get(_plan_path(routine_id).replace("/plans/", "/routines/", 1)))

    async def use(self, routine_id: str, run_input: Json = None, instance_id: str | None = None) -> Plan:
        """Starts an instance of the routine, or finds the one that has this id and input."""
        return cast(Plan, await self._post(routine_id, "/instances", input=run_input, id=instance_id))

    async def start(self, plan_id: str, run_input: Json = None) -> RunDetail:
        return cast(RunDetail, await self._post(plan_id, "/run", input=run_input))

    async def run(self, plan_id: str) -> RunDetail:
        return cast(RunDetail, await self.get(_plan_path(plan_id, "/run")))

    async def events(self, plan_id: str, after: int = 0) -> list[Event]:
        """One page of the run's events after this `seq`. It is empty at the end."""
        return cast(list[Event], (await self.get(_plan_path(plan_id, "/run/events"), after=after))["events"])

    async def items_left(self, plan_id: str, offset: int = 0) -> tuple[list[ItemLeft], int | None]:
        """One page of the run's failed and unattempted items, and the offset of the next."""
        page = await self.get(_plan_path(plan_id, "/run/items"), offset=offset)
        return page["items"], page["next_offset"]

    async def all_items_left(self, plan_id: str) -> list[ItemLeft]:
        return await self._all_pages(_plan_path(plan_id, "/run/items"))

    async def abort(self, plan_id: str, *, final: bool = False) -> RunDetail:
        return cast(RunDetail, await self._post(plan_id, "/run/abort", final=final))

    async def resume(self, plan_id: str) -> RunDetail:
        return cast(RunDetail, await self._post(plan_id, "/run/resume"))

    async def save_evidence(self, plan_id: str, file: IO[bytes]) -> None:
        """Streams the plan's evidence pack into the file, since it may be too large for memory."""
        path = _plan_path(plan_id, "/evidence")
        try:
            async with self._http.stream("GET", f"/api{path}") as response:
                if response.is_success and response.headers.get("Content-Type") == "application/jsonl":
                    async for chunk in response.aiter_bytes():
                        file.write(chunk)
                    return
            # It was no pack. Asking in the usual way raises the refusal.
            await self.get(path)
        except httpx2.RequestError as error:
            message = f"The pack did not arrive whole: {str(error) or type(error).__name__}."
        else:
            message = "The answer was no evidence pack."
        raise Refusal("unavailable", message, "Check PLANGATE_URL, and that `plangate serve` is running.")

    async def previewed(self, plan_id: str, seconds: float) -> PlanStatus:
        """The plan once no preview of it is pending, or as it stands when the time is up."""
        async for status in self._polling(lambda: self.status(plan_id), seconds):
            if not is_preview_pending(status):
                break
        return status

    async def decided(self, plan_id: str, seconds: float = float("inf")) -> PlanStatus:
        """The plan once it has left review, or as it stands when the time is up."""
        async for status in self._polling(lambda: self.status(plan_id), seconds):
            if status["state"] != "reviewable":
                break
        return status

    async def stopped_or_asking(self, plan_id: str, seconds: float, known: set[int] | None = None) -> RunDetail:
        """The run once it has stopped or begins to wait for a person, or as it stands when the time is up.

        `known` are the frames whose wait is no news. By default, they are those that wait already.
        """
        async for run in self._polling(lambda: self.run(plan_id), seconds):
            asking = {wait["frame"] for wait in run["waiting"] if wait["reason"] != "time"}
            known = asking if known is None else known
            if run["outcome"] != "running" or asking - known:
                break
        return run

    async def follow(self, plan_id: str) -> AsyncIterator[tuple[RunDetail, list[Event]]]:
        """Yields the run with its new events, until it has stopped."""
        seen = 0

        async def fetch() -> tuple[RunDetail, list[Event]]:
            # The run first: if it has stopped, the events read after it reach its end.
            run = await self.run(plan_id)
            events: list[Event] = []
            while page := await self.events(plan_id, events[-1]["seq"] if events else seen):
                events += page
                if run["outcome"] == "running":
                    break
            return run, events

        async for run, events in self._polling(fetch, float("inf")):
            yield run, events
            if run["outcome"] != "running":
                return
            seen = events[-1]["seq"] if events else seen

    async def get(self, path: str, **query: str | int) -> Json:
        return await self._send("GET", path, query=query)

    async def _polling(self, fetch: Callable[[], Awaitable[Answer]], seconds: float) -> AsyncIterator[Answer]:
        """Yields what `fetch` returns: at once, then less and less often, and a last time after `seconds`."""
        give_up, pause = time.monotonic() + seconds, 0.05
        while True:
            is_last = time.monotonic() >= give_up
            try:
                yield await fetch()
            except Refusal as refusal:
                if is_last or refusal.code != "unavailable" or time.monotonic() - self._answered_at > _RESTART_SECONDS:
                    raise
            if is_last:
                return
            await asyncio.sleep(min(pause, give_up - time.monotonic()))
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    async def _post(self, plan_id: str, action: str, /, **body: Json) -> Json:
        return await self._send("POST", _plan_path(plan_id, action), body or None)

    async def _all_pages(self, path: str, **query: str) -> list[Any]:
        items, offset = [], 0
        while offset is not None:
            page = await self.get(path, offset=offset, limit=1000, **query)
            items += page["items"]
            offset = page["next_offset"]
        return items

    async def _send(self, method: str, path: str, body: Json = None, query: JsonObject | None = None) -> Json:
        content, headers = (jsontext.encode(body), {"Content-Type": "application/json"}) if body else (None, {})
        server = f"{self._http.base_url.scheme}://{self._http.base_url.netloc.decode()}"
        try:
            response = await self._http.request(method, f"/api{path}", params=query, content=content, headers=headers)
        except httpx2.InvalidURL as error:
            raise Refusal("invalid_request", f"It can't be sent: {error}.", "Shorten the id or the search.") from None
        except httpx2.RequestError as error:
            message = f"{server} gave no answer: {str(error) or type(error).__name__}."
            raise Refusal("unavailable", message, "Check PLANGATE_URL, and that `plangate serve` is running.") from None
        with suppress(ValueError, TypeError, KeyError):
            answer = jsontext.decode(response.content)
            if response.is_success:
                self._answered_at = time.monotonic()
                return answer
            raise Refusal(**answer["error"])
        message = f"{server} answered {response.status_code} {response.reason_phrase}, and not as Plangate's API does."
        raise Refusal("unavailable", message, "Check that PLANGATE_URL is the console's address, with its https://.")


def is_preview_pending(plan: PlanStatus) -> bool:
    return bool(plan["preview"] and plan["preview"]["state"] == "pending")


def _plan_path(plan_id: str, tail: str = "") -> str:
    # An id that is a path of its own would send the request to another route.
    if plan_id in ("", ".", "..") or "/" in plan_id or not plan_id.isprintable():
        raise Refusal("not_found", f"There is no plan {quoted(plan_id)}.", "Check the id.")
    return f"/plans/{quote(plan_id, safe='')}{tail}"
