"""The Python tools of a server: which process makes a call, and what follows when a process dies.

One shared process serves all modules, so that the state which they share works. Once it has died, whatever may have
killed it goes to isolated processes, which make one call at a time, so that a second crash harms no other call:

- the retries of the calls that were in flight;
- for a while, every call of a tool that is known to have crashed a process;
- if none is known, the calls of each tool that was in flight, until one of them returns.
"""

import logging
import os
import resource
import threading
import time
from collections.abc import Collection, Iterable
from concurrent import futures
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

from cachetools import LRUCache

from plangate.catalog import secrets
from plangate.catalog.calls import PROCESS_DIED, ArtifactAccess, Call, Failure
from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.diagnosis import Diagnosis
from plangate.catalog.entries import CallFailed, Listing, NothingSent, Resolver, Tool, ToolSource
from plangate.catalog.python.channel import Channel, ContentSender, Disconnected, NotDelivered
from plangate.catalog.python.process import Launch, ToolDescription, ToolProcess
from plangate.catalog.settings import CatalogSettings
from plangate.common.config import limits
from plangate.common.environment import home
from plangate.common.errors import Refusal

logger = logging.getLogger(__name__)

MOST_HUNG_CALLS = 20
_MOST_ISOLATED = 8
_MOST_SUSPECT_CALLS = 10_000
_ISOLATED_IDLE_SECONDS = 90
"""Longer than any backoff, so that an attempt which gave up while the process loaded leaves it ready for the next."""
_QUARANTINE_SECONDS = 600
"""How long all calls of a tool are isolated, after it has crashed a process."""
_RESTART_SECONDS = 5
_LONGEST_IMPORT_SECONDS = 600
"""For a restart, which nobody watches. An import that hung would keep every tool away for good."""
_LONGEST_WAIT_SECONDS = 10
_OPEN_FILES = 16384
_WITHHELD_VARIABLES = ("DATABASE_URL", "CELERY_BROKER_URL")


class ProcessTools(ToolSource):
    def __init__(self, module_names: Iterable[str], settings: CatalogSettings) -> None:
        """Starts the shared process if there are modules, and does not wait for it."""
        self.listing, self.mask = Listing(), secrets.Masker(settings.secret_names())
        self._last_known: dict[str, Tool] = {}
        self._missing_secrets = secrets.missing(settings.python.secret_names())
        names, environment = sorted(settings.secret_names()), _environment(settings.python.env)
        self._launch = Launch(list(module_names), names, environment, Path.cwd(), home())
        self._lock = threading.RLock()
        self._processes: set[ToolProcess] = set()
        self._shared: ToolProcess | None = None
        self._listed: futures.Future[None] = futures.Future()
        """Done once the listing is that of the latest shared process."""
        self._failed_loads = 0
        """How many processes in a row have ended before they had loaded the modules."""
        self._idle_isolated: list[ToolProcess] = []
        self._isolated_slots = threading.Semaphore(_MOST_ISOLATED)
        self._suspect_calls: LRUCache[str, None] = LRUCache(_MOST_SUSPECT_CALLS)
        """The idempotency keys of the retries that still wait for an isolated process. Some never come back."""
        self._suspect_tools: set[str] = set()
        self._quarantined_until: dict[str, float] = {}
        self._resolvers: dict[str, Resolver] = {}
        self._is_closed = False
        if self._launch.module_names:
            _allow_many_open_files()
            self._shared_process()

    def wait_until_loaded(self) -> None:
        """For start-up. Raises a `Refusal` if the modules don't load."""
        if self._shared:
            self._shared.tools.result()
            self._listed.result()

    def find(self, name: str) -> Tool | None:
        return self._last_known.get(name)

    def refresh_for(self, names: Collection[str]) -> futures.Future[None] | None:
        if self.listing.unavailable.keys().isdisjoint(names):
            return None
        self._shared_process()
        return self._listed

    def resolver(self, reference: str) -> Resolver:
        """An artifact resolver of the operator's. It runs beside the tools, whose modules and state it may share."""
        if reference not in self._resolvers:
            with closing(self.new_channel()) as channel:
                channel.request("load_resolver", reference)
            self._resolvers[reference] = _RemoteResolver(self, reference)
        return self._resolvers[reference]

    def new_channel(self) -> Channel:
        process = self._shared_process()
        try:
            process.tools.result()
        except Refusal as refusal:
            raise OSError(refusal.message) from None
        return process.new_channel()

    def close(self) -> None:
        with self._lock:
            self._is_closed, processes = True, list(self._processes)
        for process in processes:
            process.close()
        secrets.set_by_tools.clear()

    def call(self, facts: ToolFacts, call: Call, artifacts: ArtifactAccess) -> bytes | Failure:
        """Makes one attempt. Raises `CallFailed` if no process could be given the call."""
        if self._missing_secrets:
            raise secrets.not_set(self._missing_secrets[0])
        ctx = call.ctx
        # The wait counts toward the call's timeout, so after a small part of that the attempt is given up unsent.
        give_up_at = time.monotonic() + min(ctx.timeout / 10, _LONGEST_WAIT_SECONDS)
        is_suspect = call.previous_error == PROCESS_DIED or ctx.idempotency_key in self._suspect_calls
        while True:
            try:
                if not (is_suspect or self._must_isolate(facts.name)):
                    return self._call_in(self._shared_process(), facts, call, artifacts, give_up_at)
                with self._lock:
                    self._suspect_calls.pop(ctx.idempotency_key, None)
                return self._call_in_isolation(facts, call, artifacts, give_up_at)
            except NotDelivered:
                if ctx.cancelled.wait(0.02) or time.monotonic() >= give_up_at:
                    break
        if is_suspect:
            with self._lock:
                self._suspect_calls[ctx.idempotency_key] = None
        is_loading = any(not process.tools.done() for process in self._processes.copy())
        cause = " One is still importing the tools modules." if is_loading else ""
        raise CallFailed(f"No tool process was ready for the call, so nothing was sent.{cause}", "not_started")

    def _must_isolate(self, name: str) -> bool:
        return name in self._suspect_tools or time.monotonic() < self._quarantined_until.get(name, 0)

    def _call_in_isolation(
        self, facts: ToolFacts, call: Call, artifacts: ArtifactAccess, give_up_at: float
    ) -> bytes | Failure:
        if not self._isolated_slots.acquire(timeout=max(give_up_at - time.monotonic(), 0)):
            raise NotDelivered
        with ExitStack() as held:
            held.callback(self._isolated_slots.release)
            with self._lock:
                idle = self._idle_isolated = [process for process in self._idle_isolated if process.takes_calls]
                process = idle.pop() if idle else self._start(most_hung=1, idle_seconds=_ISOLATED_IDLE_SECONDS)
            held.callback(self._release_isolated, process)
            return self._call_in(process, facts, call, artifacts, give_up_at, is_isolated=True)

    def _release_isolated(self, process: ToolProcess) -> None:
        with self._lock:
            self._idle_isolated.append(process)

    def _call_in(
        self,
        process: ToolProcess,
        facts: ToolFacts,
        call: Call,
        artifacts: ArtifactAccess,
        give_up_at: float,
        *,
        is_isolated: bool = False,
    ) -> bytes | Failure:
        try:
            loaded = process.tools.result(give_up_at - time.monotonic()).get(facts.name)
        except TimeoutError:
            raise NotDelivered from None
        except Refusal as refusal:
            if self._failed_loads < 2:  # One may be an accident, such as a kill when memory ran short.
                raise NotDelivered from None
            raise NothingSent(refusal.message) from None
        if not loaded or (loaded.facts is not facts and loaded.facts.comparable_to(facts) != facts):
            raise NothingSent(f"The tool `{facts.name}` was gone or different when its module was loaded again.")
        if not is_isolated and self._must_isolate(facts.name):  # It fell under suspicion while the process loaded.
            raise NotDelivered
        try:
            outcome = process.call(facts.name, call, artifacts)
        except NotDelivered:
            raise
        except Disconnected:
            return self._death_during(facts.name, process, is_isolated)
        if is_isolated:
            self._suspect_tools.discard(facts.name)
        return outcome

    def _death_during(self, name: str, process: ToolProcess, is_isolated: bool) -> Failure:
        how, code = process.ended.result(), PROCESS_DIED
        if self._is_closed:
            _leave_to_the_next_worker()
        if process.was_replaced:
            message, code = f"`{name}` hung, and was ended with its process.", "timeout"
        elif is_isolated or process.culprit == name:
            message = f"`{name}` crashed its process, which {how}."
            self._quarantined_until[name] = time.monotonic() + _QUARANTINE_SECONDS
            logger.error("%s", message)
        elif process.culprit:
            message = f"The tool process {how} during this call of `{name}`. The crash was in `{process.culprit}`."
        else:
            self._suspect_tools.add(name)
            message = f"The tool process {how} during this call of `{name}`. Any call that it was making may be why."
        return Failure(message, Diagnosis(code, is_rate_limited=False, retry_after=0))

    def _shared_process(self) -> ToolProcess:
        """The one that takes calls, which may still be loading."""
        if (process := self._shared) and process.takes_calls:
            return process
        with self._lock:
            if not (self._shared and self._shared.takes_calls):
                most_hung = min(MOST_HUNG_CALLS, limits().calls)  # or they could fill the worker first
                self._shared, self._listed = self._start(most_hung=most_hung), futures.Future()
                self._shared.tools.add_done_callback(partial(self._list, self._listed))
                self._shared.ended.add_done_callback(partial(self._restart_later, self._shared))
            return self._shared

    def _start(self, *, most_hung: int, idle_seconds: float = float("inf")) -> ToolProcess:
        if self._is_closed:
            raise NotDelivered
        launch = self._launch._replace(import_seconds=_LONGEST_IMPORT_SECONDS if self._last_known else None)
        try:
            process = ToolProcess(launch, self._learn_secrets, most_hung=most_hung, idle_seconds=idle_seconds)
        except (OSError, RuntimeError):  # the system gives no more sockets or threads
            raise NotDelivered from None
        self._processes.add(process)
        process.tools.add_done_callback(self._count_load)
        process.ended.add_done_callback(lambda _: self._processes.discard(process))
        return process

    def _count_load(self, loading: futures.Future[dict[str, ToolDescription]]) -> None:
        self._failed_loads = self._failed_loads + 1 if loading.exception() else 0

    def _list(self, listed: futures.Future[None], loading: futures.Future[dict[str, ToolDescription]]) -> None:
        try:
            self.listing = Listing({name: self._tool(described) for name, described in loading.result().items()})
            self._last_known = self.listing.tools
        except Refusal as refusal:
            self.listing = Listing(unavailable=dict.fromkeys(self._last_known, self.mask(refusal.message)))
        listed.set_result(None)

    def _tool(self, described: ToolDescription) -> Tool:
        facts, description, facts_in_format_1, gated, hours = described
        return Tool(facts, description, self, hours, facts_in_format_1, gated)

    def _restart_later(self, process: ToolProcess, ended: futures.Future[str]) -> None:
        """A call starts the next process at once. With none, the pause keeps a broken module from loading in a loop."""
        if self._is_closed or not (self._last_known or self._resolvers):
            return
        if not process.was_replaced:
            logger.warning("%s", process.tools.exception() or f"The tool process {ended.result()}, and starts again.")
        timer = threading.Timer(_RESTART_SECONDS, self._restart)
        timer.daemon = True
        timer.start()

    def _restart(self) -> None:
        with suppress(NotDelivered):
            self._shared_process()

    def _learn_secrets(self, values: dict[str, str]) -> None:
        """A tools module may have set some as it loaded, as from a .env file."""
        self.mask.add(values)
        given = self._launch.environment
        secrets.set_by_tools.update({name: value for name, value in values.items() if value != given.get(name)})


class _RemoteResolver(NamedTuple):
    tools: ProcessTools
    reference: str

    def open(self, locator: str) -> IO[bytes]:
        with ExitStack() as opened:
            channel = opened.enter_context(closing(self.tools.new_channel()))
            channel.request("open_with_resolver", self.reference, locator)
            return channel.reader(on_close=opened.pop_all().close)

    def save(self, content: IO[bytes]) -> str:
        sender = ContentSender(lambda: nullcontext(content))
        sender.open()
        with closing(self.tools.new_channel()) as channel:
            return str(channel.request("save_with_resolver", self.reference, handler=sender))

    def erase(self, locator: str) -> None:
        with closing(self.tools.new_channel()) as channel:
            channel.request("erase_with_resolver", self.reference, locator)


def _environment(added: dict[str, str]) -> dict[str, str]:
    """This process's own, without what leads to Plangate's data."""
    inherited = {name: value for name, value in os.environ.items() if name.upper() not in _WITHHELD_VARIABLES}
    if inherited.get("DJANGO_SETTINGS_MODULE", "").startswith("plangate."):
        del inherited["DJANGO_SETTINGS_MODULE"]
    return inherited | added_variables(added)


def added_variables(env: dict[str, str]) -> dict[str, str]:
    """`[python] env`, with its secrets filled in. A variable whose secret this process lacks is left out."""
    return {
        name: secrets.filled(text) for name, text in env.items() if not secrets.missing(secrets.REFERENCE.findall(text))
    }


def _allow_many_open_files() -> None:
    """Each call in flight holds a socket in both processes, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard))


def _leave_to_the_next_worker() -> NoReturn:
    """This worker has given up its runs and is exiting, so it records nothing more about their calls."""
    while True:
        threading.Event().wait()
