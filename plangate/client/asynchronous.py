"""A method for each request that a token may send, and the waits that are built from them."""

from collections.abc import AsyncIterator
from datetime import date
from math import inf
from typing import IO, Literal, Self, cast
from urllib.parse import quote

import httpx2

from plangate.client.connection import Connection, checked_settings, http_client
from plangate.client.responses import (
    Applied,
    CallAnswer,
    Edit,
    Effects,
    Event,
    ItemLeft,
    ListedPlan,
    ListedRun,
    Model,
    Plan,
    PlanStatus,
    Routine,
    RoutineDetail,
    RunDetail,
    State,
    Tool,
    is_preview_pending,
)
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import quoted

PREVIEW_SECONDS = 75
"""A little longer than a worker may take over a preview."""


class AsyncClient:
    """A client of Plangate's API, for use with `async with`. `url` and `token` default to PLANGATE_URL and
    PLANGATE_TOKEN. In their place, `http` may be a client that has the server as its base URL and sends the token.

    A refused request raises `Refusal`. A method that lists things gives them all, or `limit` of them from `offset` on.
    Nothing here approves, rejects, confirms or answers for a call, since no token may.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, http: httpx2.AsyncClient | None = None):
        self._api = Connection(http or http_client(*checked_settings(url, token)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._api.close()

    # What there is to call

    async def tools(self, *, offset: int = 0, limit: int | None = None) -> list[Tool]:
        """The tools that the token may use."""
        return await self._api.pages("/tools", offset, limit)

    async def models(self, *, offset: int = 0, limit: int | None = None) -> list[Model]:
        """The models that `reason` nodes may ask."""
        return await self._api.pages("/models", offset, limit)

    async def schema(self) -> JsonObject:
        """The JSON Schema of a plan document."""
        return cast(JsonObject, await self._api.get("/schema"))

    async def call(
        self,
        tool: str,
        args: JsonObject,
        *,
        key: str | None = None,
        reason: str | None = None,
        wait_seconds: float | None = None,
    ) -> CallAnswer:
        """Calls one tool. While `status` is `pending`, a person has to approve it at `url`: send the same call again.

        The same `key` always finds the same call. `reason` is shown to the approver. The answer waits for up to
        `wait_seconds` (default 0, at most 300) for the call to end.
        """
        body = {"tool": tool, "args": args, "key": key, "reason": reason, "wait_seconds": wait_seconds}
        return cast(CallAnswer, await self._api.send("POST", "/calls", may_be_held=True, **body))

    # Writing a plan

    async def submit(self, document: JsonObject | str, plan_id: str | None = None) -> Plan:
        """Stores a plan, puts it up for review and waits for its preview. A person approves it at its `url`.

        `document` is a dict, or YAML or JSON text. The same document under the same id finds the same plan. After the
        refusal `blocking_issues`, the plan stays a draft.
        """
        plan = await self.create(document, plan_id)
        if plan["state"] == "editable":
            plan = await self.freeze(plan["id"], plan["digest"])
        return cast(Plan, {**plan, **await self.wait_for_preview(plan["id"])})

    async def create(self, document: JsonObject | str, plan_id: str | None = None) -> Plan:
        """Stores a draft, and gives it with its `issues`."""
        return cast(Plan, await self._api.send("POST", "/plans", id=plan_id, document=document))

    async def replace(self, plan_id: str, document: JsonObject | str, revision: int | None = None) -> Plan:
        """Replaces a draft's document. With `revision`, it is refused if the draft has changed since."""
        path = _path(plan_id, "/document")
        return cast(Plan, await self._api.send("PUT", path, document=document, revision=revision))

    async def apply_ops(self, plan_id: str, ops: list[JsonObject]) -> Applied:
        """Edits a draft with all of the ops or none. The `issues` that it gives are only those of merging them."""
        return cast(Applied, await self._post(plan_id, "/ops", ops=ops))

    async def freeze(self, plan_id: str, digest: str | None = None) -> Plan:
        """Puts a draft up for review. With `digest`, it is refused if the draft has changed since."""
        return cast(Plan, await self._post(plan_id, "/freeze", digest=digest))

    async def unfreeze(self, plan_id: str) -> Plan:
        """Makes a plan a draft again, and withdraws any approval."""
        return cast(Plan, await self._post(plan_id, "/unfreeze"))

    async def withdraw_all(self, author: str) -> int:
        """With an admin's token: unfreezes all of that author's plans that wait for review, and counts them."""
        return cast(int, (await self._api.send("POST", "/withdrawals", author=author))["withdrawn"])

    async def clone(self, plan_id: str, clone_id: str | None = None) -> Plan:
        """Copies a plan into a new draft, which needs its own approval."""
        return cast(Plan, await self._post(plan_id, "/clone", id=clone_id))

    async def keep(self, plan_id: str, nodes: list[str] | None = None) -> Plan:
        """Makes a clone reuse the calls that its family has completed, in these nodes or in all."""
        return cast(Plan, await self._post(plan_id, "/keep", nodes=nodes))

    # Reading plans

    async def plans(
        self,
        *,
        state: State | None = None,
        author: str | None = None,
        tool: str | None = None,
        search: str | None = None,
        mentions: str | None = None,
        order: Literal["newest", "oldest"] = "newest",
        offset: int = 0,
        limit: int | None = None,
    ) -> list[ListedPlan]:
        """The plans that match. `search` is part of an id or a title. `mentions` is for admins and auditors."""
        filters = {"state": state, "author": author, "tool": tool, "search": search, "mentions": mentions}
        return await self._api.pages("/plans", offset, limit, order=order, **filters)

    async def plan(self, plan_id: str) -> Plan:
        """The plan, with its document and its issues."""
        return cast(Plan, await self._api.get(_path(plan_id)))

    async def status(self, plan_id: str) -> PlanStatus:
        """The plan without its content."""
        return cast(PlanStatus, await self._api.get(_path(plan_id, "/status")))

    async def prose(self, plan_id: str) -> str:
        """The plan as numbered sentences."""
        return cast(str, (await self._api.get(_path(plan_id, "/prose")))["text"])

    async def edits(self, plan_id: str, *, offset: int = 0, limit: int | None = None) -> list[Edit]:
        """Who edited the plan, and with which ops, oldest first."""
        return await self._api.pages(_path(plan_id, "/ops"), offset, limit)

    # Review

    async def effects(self, plan_id: str) -> Effects:
        """A frozen plan's preview: the calls that it would make, their totals, and what was looked up."""
        return cast(Effects, await self._api.get(_path(plan_id, "/effects")))

    async def refresh_preview(self, plan_id: str) -> Plan:
        """Has everything looked up again. Votes on the old preview stop counting."""
        return cast(Plan, await self._post(plan_id, "/preview"))

    async def wait_for_preview(self, plan_id: str, seconds: float = PREVIEW_SECONDS) -> PlanStatus:
        """The plan once no preview of it is pending, or as it stands when the time is up."""
        async for status in self._api.polling(lambda: self.status(plan_id), seconds):
            if not is_preview_pending(status):
                break
        return status

    async def wait(self, plan_id: str, seconds: float = inf) -> PlanStatus:
        """Waits for the decision. The plan's `state` is then `executable` if it was approved, `editable` if it was
        rejected or withdrawn, and still `reviewable` if the time is up."""
        async for status in self._api.polling(lambda: self.status(plan_id), seconds):
            if status["state"] != "reviewable":
                break
        return status

    # Runs

    async def run(self, plan_id: str, run_input: JsonObject | None = None, seconds: float = inf) -> RunDetail:
        """Starts an approved plan, and waits as `wait_for_run` does."""
        await self.start(plan_id, run_input)
        return await self.wait_for_run(plan_id, seconds)

    async def start(self, plan_id: str, run_input: JsonObject | None = None) -> RunDetail:
        """Starts an approved plan, and does not wait. A plan runs once, ever."""
        return cast(RunDetail, await self._post(plan_id, "/run", input=run_input))

    async def run_status(self, plan_id: str) -> RunDetail:
        """The plan's run, as it stands."""
        return cast(RunDetail, await self._api.get(_path(plan_id, "/run")))

    async def wait_for_run(self, plan_id: str, seconds: float = inf) -> RunDetail:
        """The run once it has stopped, for whatever reason, or as it stands when the time is up. See its `outcome`."""
        async for run in self._api.polling(lambda: self.run_status(plan_id), seconds):
            if run["outcome"] != "running":
                break
        return run

    async def wait_for_stop_or_question(
        self, plan_id: str, seconds: float = inf, known: set[int] | None = None
    ) -> RunDetail:
        """Like `wait_for_run`, but it also ends when the run begins to wait for a person.

        `known` are the frames whose wait is no news. By default, they are those that wait already.
        """
        async for run in self._api.polling(lambda: self.run_status(plan_id), seconds):
            asking = {wait["frame"] for wait in run["waiting"] if wait["reason"] != "time"}
            known = asking if known is None else known
            if run["outcome"] != "running" or asking - known:
                break
        return run

    async def follow(self, plan_id: str) -> AsyncIterator[tuple[RunDetail, list[Event]]]:
        """Yields the run with its new events, from the first one until the run has stopped."""
        seen = 0

        async def fetch() -> tuple[RunDetail, list[Event]]:
            # The run first: if it has stopped, the events read after it reach its end.
            run = await self.run_status(plan_id)
            events: list[Event] = []
            while page := await self.events(plan_id, events[-1]["seq"] if events else seen):
                events += page
                if run["outcome"] == "running":
                    break
            return run, events

        async for run, events in self._api.polling(fetch, inf):
            yield run, events
            if run["outcome"] != "running":
                return
            seen = events[-1]["seq"] if events else seen

    async def events(self, plan_id: str, after: int = 0) -> list[Event]:
        """One page of the run's events after this `seq`. It is empty at the end."""
        return cast(list[Event], (await self._api.get(_path(plan_id, "/run/events"), after=after))["events"])

    async def items_left(self, plan_id: str, *, offset: int = 0, limit: int | None = None) -> list[ItemLeft]:
        """The items of the run's lists that failed, and then those that were not attempted."""
        return await self._api.pages(_path(plan_id, "/run/items"), offset, limit)

    async def abort(self, plan_id: str, *, final: bool = False) -> RunDetail:
        """Has the run stop once its calls in flight have ended. With `final`, it can never be resumed."""
        return cast(RunDetail, await self._post(plan_id, "/run/abort", final=final))

    async def resume(self, plan_id: str) -> RunDetail:
        """Resumes a stopped run. If it is still stopped, its `interruption` says why."""
        return cast(RunDetail, await self._post(plan_id, "/run/resume"))

    async def runs(
        self,
        *,
        tool: str | None = None,
        person: str | None = None,
        part: Literal["wrote", "approved", "started"] | None = None,
        outcome: Literal["running", "completed", "failed", "halted", "aborted"] | None = None,
        since: date | None = None,
        until: date | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[ListedRun]:
        """The runs that match, newest first. `part` is what `person` did. The days are in UTC, and both included."""
        days = {"since": since and since.isoformat(), "until": until and until.isoformat()}
        return await self._api.pages(
            "/runs", offset, limit, tool=tool, person=person, part=part, outcome=outcome, **days
        )

    async def export(self, plan_id: str, file: IO[bytes]) -> None:
        """With an auditor's token: streams the plan's evidence pack into the file."""
        await self._api.download(_path(plan_id, "/evidence"), "application/jsonl", file)

    # Routines

    async def routines(self, *, usable: bool = True, offset: int = 0, limit: int | None = None) -> list[Routine]:
        """The live routines that the token may use, or with `usable=False` all that it may use or read."""
        return await self._api.pages("/routines", offset, limit, usable=usable)

    async def routine(self, routine_id: str) -> RoutineDetail:
        """One routine, with its steps in words."""
        return cast(RoutineDetail, await self._api.get(_path(routine_id, under="/routines")))

    async def use(self, routine_id: str, run_input: JsonObject | None = None, instance_id: str | None = None) -> Plan:
        """Starts an instance of the routine, or finds the one that has this id and input. It does not wait."""
        return cast(Plan, await self._post(routine_id, "/instances", input=run_input, id=instance_id))

    async def instances(self, routine_id: str, *, offset: int = 0, limit: int | None = None) -> list[ListedPlan]:
        """The routine's instances that the token may read, newest first."""
        return await self._api.pages(_path(routine_id, "/instances"), offset, limit)

    async def _post(self, plan_id: str, action: str, /, **body: Json) -> Json:
        return await self._api.send("POST", _path(plan_id, action), **body)


def _path(plan_id: str, tail: str = "", under: str = "/plans") -> str:
    # An id that is a path of its own would send the request to another route.
    if plan_id in ("", ".", "..") or "/" in plan_id or not plan_id.isprintable():
        raise Refusal("not_found", f"There is no plan {quoted(plan_id)}.", "Check the id.")
    return f"{under}/{quote(plan_id, safe='')}{tail}"
