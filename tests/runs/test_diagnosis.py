"""Which errors of real clients leave a write in doubt."""

import asyncio
import errno
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import grpc
import psycopg
import pytest
from django.db import transaction
from mcp import types

from plangate import OutcomeUnknown
from plangate.catalog.diagnosis import diagnose
from plangate.catalog.entries import CallFailed
from plangate.catalog.mcp.results import result_value
from plangate.catalog.remote import NoAnswer
from tests.runs.services import (
    CLIENTS,
    HTTP_CLIENTS,
    OPENINGS,
    REJECTIONS,
    grpc_call,
    http_answer,
    serving,
    serving_grpc,
)
from tests.support.documents import plan, send, store

PATIENT, IMPATIENT = 30, 0.1


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    for name, value in {"no_proxy": "*", "NO_PROXY": "*", "AWS_EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(name, value)


def diagnosis(function, *args):
    try:
        function(*args)
    except Exception as error:
        print(error)
        return diagnose(error, tool_module=__name__)
    pytest.fail("It did not raise.")


def against(client, ending, seconds=PATIENT):
    with serving(ending, OPENINGS.get(client)) as port:
        return diagnosis(CLIENTS[client], port, seconds)


@pytest.mark.parametrize("ending", ["close", "reset"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_lost_connection_is_doubt(client, ending):
    assert against(client, ending).doubt


@pytest.mark.parametrize("client", [name for name in CLIENTS if name != "psycopg"])  # which has no read timeout
def test_a_timeout_is_doubt(client):
    assert against(client, "hang", IMPATIENT).doubt == "timeout"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_refused_connection_is_not(client):
    assert against(client, "refuse").doubt is None


@pytest.mark.parametrize("client", REJECTIONS)
def test_nor_is_a_server_s_own_refusal(client, capsys):
    assert against(client, REJECTIONS[client]).doubt is None
    assert "thanks" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("status", "doubt"), [(408, "timeout"), (409, None), (429, None), (500, "server_error"), (503, "server_error")]
)
@pytest.mark.parametrize("client", HTTP_CLIENTS)
def test_a_status_and_its_retry_after_are_found(client, status, doubt):
    assert against(client, http_answer(status)) == (doubt, status == 429, 7)


@pytest.mark.parametrize("client", ["stripe", "openai"])
def test_a_conflict_over_an_idempotency_key_is_doubt(client):
    assert against(client, http_answer(409, "A request with this Idempotent Key is in progress.")).doubt


def test_a_5xx_that_a_client_has_retried_is_doubt():
    assert against("urllib3", http_answer(503)).doubt == "server_error"


@pytest.mark.parametrize("client", [name for name in (*HTTP_CLIENTS, "urllib3") if name != "xmlrpc"])
def test_an_answer_that_breaks_off_is_doubt(client):
    assert against(client, http_answer(200, declared=5000)).doubt == "connection_dropped"


@pytest.mark.parametrize(
    ("code", "doubt"),
    [
        ("INTERNAL", "server_error"),
        ("UNAVAILABLE", "connection_dropped"),
        ("CANCELLED", "timeout"),
        ("ALREADY_EXISTS", None),
        ("NOT_FOUND", None),
    ],
)
def test_grpc_statuses(code, doubt):
    with serving_grpc(
        lambda server, context: context.abort(grpc.StatusCode[code], "upstream connect error or reset")
    ) as port:
        assert diagnosis(grpc_call, port, PATIENT).doubt == doubt


def test_grpc_connections():
    finished = threading.Event()
    with serving_grpc(lambda server, context: (server.stop(0), finished.wait(PATIENT))) as port:
        assert diagnosis(grpc_call, port, PATIENT).doubt
        finished.set()
    for ending, seconds, doubt in (("hang", IMPATIENT, "timeout"), ("refuse", PATIENT, None)):
        with serving(ending) as port:
            assert diagnosis(grpc_call, port, seconds).doubt == doubt


def test_a_real_postgresql(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        assert diagnosis(connection.execute, "SELECT 1 / 0").doubt is None
        assert diagnosis(connection.execute, "SELECT pg_terminate_backend(pg_backend_pid())").doubt


def test_a_refusal_hides_no_other_request_s_doubt():
    def with_a_fallback(first, second):
        with serving(first) as port, serving(second) as other:
            try:
                CLIENTS["requests"](port, PATIENT)
            except OSError:
                CLIENTS["httpx"](other, PATIENT)

    assert diagnosis(with_a_fallback, "refuse", "close").doubt
    assert diagnosis(with_a_fallback, "close", "refuse").doubt
    assert diagnosis(with_a_fallback, "refuse", "refuse").doubt is None


def test_nor_do_the_words_of_a_command():
    assert diagnose(subprocess.TimeoutExpired(["mail", "-s", "Connection refused"], 1), __name__).doubt == "timeout"


@pytest.mark.parametrize(
    ("script", "doubt"),
    [
        ("kill -9 $$", "interrupted"),
        ("sh -c 'kill $$'; exit $?", "interrupted"),
        ("exit 124", "interrupted"),
        ("cat >&2; exit 52", "connection_dropped"),
        ("cat >&2; echo 'No such order.' >&2; exit 1", None),
        ("exit 128", None),
    ],
)
def test_a_command_that_is_killed_or_loses_its_connection_is_doubt(script, doubt):
    options = {"input": b"curl: (52) Empty reply from server\n", "capture_output": True}
    assert diagnosis(lambda: subprocess.run(script, shell=True, check=True, **options)).doubt == doubt


def test_so_is_a_broken_process_pool_or_a_cancelled_task():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert diagnosis(pool.submit(os._exit, 1).result).doubt == "interrupted"
    assert diagnose(asyncio.CancelledError(), __name__).doubt == "interrupted"


def test_so_is_an_answer_that_breaks_off_in_its_first_line():
    assert against("urllib", b"HTT").doubt


@pytest.mark.parametrize(
    "message",
    ["network error", "TSocket read 0 bytes", "The requested URL returned error: 503", "Timeout was reached"],
)
def test_a_library_s_message_counts_also_in_a_built_in_exception(message):
    library = {"__name__": "shop_sdk.client"}
    exec(compile("def pay(why): raise OSError(why)", "/lib/site-packages/shop_sdk/client.py", "exec"), library)
    with pytest.raises(OSError, match=message) as raised:
        library["pay"](message)
    assert diagnose(raised.value, __name__).doubt
    assert diagnose(raised.value, "shop_sdk.tools").doubt is None


@pytest.mark.parametrize(
    ("text", "is_doubt"),
    [
        ('Post "http://bank/pay": context deadline exceeded', True),
        ('Post "http://bank/pay": EOF', True),
        ("read tcp 127.0.0.1:80: i/o timeout", True),
        ("connect ETIMEDOUT", True),
        ("Request failed with status code 408", True),
        ("Network Error", True),
        ("Timeout", True),
        ("signal: killed", True),
        ("The order is not completed.", False),
        ("The timeout must be under 500.", False),
    ],
)
def test_an_mcp_tool_s_error_is_read_by_the_same_words(text, is_doubt):
    with pytest.raises(NoAnswer if is_doubt else CallFailed):
        result_value(types.CallToolResult(is_error=True, content=[types.TextContent(text=text)]))


def test_so_is_one_that_has_only_structured_content():
    with pytest.raises(NoAnswer, match="timed out"):
        result_value(types.CallToolResult(is_error=True, content=[], structured_content={"error": "timed out"}))


def test_a_route_that_is_lost_is_doubt():
    assert diagnose(OSError(errno.EHOSTUNREACH, "No route to host"), __name__).doubt


@pytest.mark.parametrize("status", [0, None])
def test_an_exit_that_reports_success_is_doubt(status):
    assert diagnose(SystemExit(status), __name__).doubt == "interrupted"


def test_a_connection_of_another_event_loop_is_doubt():
    """An async client that outlives one `asyncio.run` sends its next request, and then fails to read the answer."""

    async def wait(event):
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), 0.001)
        return asyncio.get_running_loop()

    closed = asyncio.run(wait(event := asyncio.Event()))
    assert diagnosis(closed.call_soon, print).doubt == "connection_dropped"
    assert diagnosis(asyncio.run, wait(event)).doubt == "connection_dropped"


@pytest.mark.django_db(transaction=True)
def test_an_error_after_djangos_commit_is_doubt():
    assert diagnosis(transaction.atomic(lambda: transaction.on_commit(lambda: 1 / 0))).doubt == "interrupted"
    assert diagnosis(transaction.atomic(lambda: 1 / 0)).doubt is None


class Declined(Exception):
    pass


class Hostile(Exception):
    __module__ = "a_library"

    @property
    def response(self):
        raise RuntimeError

    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error",
    [RuntimeError("The session timed out."), Declined("connection lost: 503 error"), SystemExit(503), Hostile()],
)
def test_a_tool_s_own_exception_is_a_failure_whatever_it_says(error):
    assert diagnose(error, __name__) == (None, False, 0)


@pytest.mark.parametrize(("given", "seconds"), [(2.5, 2.5), ("30", 30), (float("inf"), 0), (float("nan"), 0), (-1, 0)])
def test_any_retry_after_is_a_number_that_a_log_can_hold(given, seconds):
    assert diagnose(OutcomeUnknown(retry_after=given), __name__).retry_after == seconds


def test_a_command_that_times_out_halts_a_run_and_one_that_exits_fails_it(runner, behave):
    for code, seconds, stop in (
        ("import time; time.sleep(60)", IMPATIENT, "indeterminate_call"),
        ("1/0", 60, "node_failed"),
    ):
        command = [sys.executable, "-c", code]
        behave("test.send", lambda: subprocess.run(command, timeout=seconds, check=True))  # noqa: B023
        runner.run(plan("start>a", a=send()), stop)


def test_a_library_s_429_repeats_only_a_function_that_is_replay_safe(runner, behave):
    with serving(http_answer(429).replace(b"Retry-After: 7", b"Retry-After: 0")) as port:
        for name, node, attempts in (("test.store", store(), 7), ("test.send", send(), 1)):
            behave(name, lambda: CLIENTS["requests"](port, PATIENT))
            assert len(runner.run(plan("start>a", a=node), "node_failed").history.calls) == attempts
