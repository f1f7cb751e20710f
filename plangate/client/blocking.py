"""`Client`, which runs the methods of `AsyncClient` on an event loop in another thread and waits for them."""

import atexit
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial, wraps
from typing import Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from plangate.client.asynchronous import AsyncClient
from plangate.client.connection import checked_settings

Parameters = ParamSpec("Parameters")
Answer = TypeVar("Answer")


class _Session(NamedTuple):
    """An `AsyncClient`, and the portal to the loop on which it runs."""

    portal: BlockingPortal
    client: AsyncClient

    def result_of(self, work: Callable[[], Awaitable[Answer]]) -> Answer:
        future = self.portal.start_task_soon(work)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the work must not go on unseen.


@contextmanager
def _new_session(url: str, token: str) -> Iterator[_Session]:
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        client = stack.enter_context(portal.wrap_async_context_manager(AsyncClient(url, token)))
        # Python would close a forgotten session only after freezing the loop's thread, and wait for it forever.
        stack.callback(atexit.unregister, atexit.register(stack.close))
        yield _Session(portal, client)


def _blocking(
    method: Callable[Concatenate[AsyncClient, Parameters], Awaitable[Answer]],
) -> Callable[Concatenate["Client", Parameters], Answer]:
    @wraps(method)
    def blocking(self: "Client", /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Answer:
        with self._session() as session:
            return session.result_of(partial(method, session.client, *args, **kwargs))

    return blocking


def _iterating(
    method: Callable[Concatenate[AsyncClient, Parameters], AsyncIterator[Answer]],
) -> Callable[Concatenate["Client", Parameters], Iterator[Answer]]:
    @wraps(method)
    def iterating(self: "Client", /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Iterator[Answer]:
        with self._session() as session:
            answers = method(session.client, *args, **kwargs)
            while (answer := session.result_of(lambda: anext(answers, None))) is not None:
                yield answer

    return iterating


class Client:
    """A client of Plangate's API. `url` and `token` default to PLANGATE_URL and PLANGATE_TOKEN.

    It has the methods of `AsyncClient`, and each one blocks. Threads may share it, and it works inside a running event
    loop. In a `with` block it keeps its connections. Otherwise each method opens its own, and nothing needs closing.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._settings = checked_settings(url, token)
        self._kept: _Session | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._kept = self._stack.enter_context(self._session())
        return self

    def __exit__(self, *_: object) -> None:
        self._kept = None
        self._stack.close()

    def _session(self) -> AbstractContextManager[_Session]:
        return nullcontext(self._kept) if self._kept else _new_session(*self._settings)

    tools = _blocking(AsyncClient.tools)
    models = _blocking(AsyncClient.models)
    schema = _blocking(AsyncClient.schema)
    call = _blocking(AsyncClient.call)
    submit = _blocking(AsyncClient.submit)
    create = _blocking(AsyncClient.create)
    replace = _blocking(AsyncClient.replace)
    apply_ops = _blocking(AsyncClient.apply_ops)
    freeze = _blocking(AsyncClient.freeze)
    unfreeze = _blocking(AsyncClient.unfreeze)
    withdraw_all = _blocking(AsyncClient.withdraw_all)
    clone = _blocking(AsyncClient.clone)
    keep = _blocking(AsyncClient.keep)
    plans = _blocking(AsyncClient.plans)
    plan = _blocking(AsyncClient.plan)
    status = _blocking(AsyncClient.status)
    prose = _blocking(AsyncClient.prose)
    edits = _blocking(AsyncClient.edits)
    effects = _blocking(AsyncClient.effects)
    refresh_preview = _blocking(AsyncClient.refresh_preview)
    wait_for_preview = _blocking(AsyncClient.wait_for_preview)
    wait = _blocking(AsyncClient.wait)
    run = _blocking(AsyncClient.run)
    start = _blocking(AsyncClient.start)
    run_status = _blocking(AsyncClient.run_status)
    wait_for_run = _blocking(AsyncClient.wait_for_run)
    wait_for_stop_or_question = _blocking(AsyncClient.wait_for_stop_or_question)
    follow = _iterating(AsyncClient.follow)
    events = _blocking(AsyncClient.events)
    items_left = _blocking(AsyncClient.items_left)
    abort = _blocking(AsyncClient.abort)
    resume = _blocking(AsyncClient.resume)
    runs = _blocking(AsyncClient.runs)
    export = _blocking(AsyncClient.export)
    routines = _blocking(AsyncClient.routines)
    routine = _blocking(AsyncClient.routine)
    use = _blocking(AsyncClient.use)
    instances = _blocking(AsyncClient.instances)
