"""Python tools in a process of their own: what passes between it and the worker, and what follows when it dies."""

import hashlib
import json
import os
import signal
import time
from contextlib import ExitStack, closing
from unittest import mock

import psutil
import pytest

from plangate import CallContext
from plangate.catalog import registry
from plangate.catalog.calls import PROCESS_DIED, Call, call_tool
from plangate.catalog.entries import CallFailed
from plangate.catalog.python import child, process, source
from plangate.catalog.settings import CatalogSettings
from plangate.common.errors import Refusal
from plangate.runs import control
from plangate.runs.executor.pauses import LONGEST_BACKOFF_SECONDS, MOST_EXTRA_SECONDS
from plangate.site.logs import LineFormatter
from tests.catalog.endpoint import serving
from tests.support import tools
from tests.support.documents import call, expr, look, plan, send, store, transform
from tests.support.plans import approved, refused
from tests.support.programs import wait_for

MODULES = ["tests.support.tools", "tests.catalog.troubled_tools"]
SHOP = """
import os
from plangate import tool

@tool(name="shop.pid", effect="write", version="{version}")
def pid() -> int:
    return os.getpid()
"""
NOISY = """
import logging, os, threading, warnings
key = os.environ["SHOP_KEY"] = "open-sesame"
logging.getLogger("shop").addHandler(logging.StreamHandler())
logging.getLogger("shop").warning("Loaded %s", key)
warnings.warn(key)

def fail():
    raise ValueError(key)

(thread := threading.Thread(target=fail)).start()
thread.join()
"""
WITH_DJANGO = """
from asgiref.sync import sync_to_async
from django.conf import settings
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}})
from django.db import connection
from plangate import tool

@tool(name="shop.query", effect="write")
def query() -> None:
    connection.cursor().execute("SELECT 1")
    connection.connection.close()  # behind Django's back, as a restart of the database would

@tool(name="shop.async_query", effect="write")
async def async_query() -> None:
    await sync_to_async(query)()
"""


@pytest.fixture
def start_tools(configure, tmp_path, monkeypatch):
    """Makes a new tool process, in a folder of its own, the source of this process's catalog."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def start(toml="", modules=MODULES):
            configure(toml)
            settings = CatalogSettings.from_file()
            stack.enter_context(registry.using(registry.Catalog(source.ProcessTools(modules, settings), settings)))

        yield start


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def one(node):
    return plan("start>a", a=node)


def outcome_of(ctx, name, **args):
    return call_tool(registry.catalog().tool(name), Call(ctx, json.dumps(args).encode(), []), mock.Mock())


def pid_of(run):
    return run.invocations[0]["pid"]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: has_ended(pid), "the end of the tool process")


def test_variables_secrets_and_logs_pass_between_the_processes(runner, start_tools, tmp_path, monkeypatch, caplog):
    inherited = {"DATABASE_URL": "ours", "CELERY_BROKER_URL": "ours", "COLOUR": "red", "SHOP_KEY": "key-of-the-shop"}
    for name, value in (inherited | {"DJANGO_SETTINGS_MODULE": "plangate.site.settings"}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / ".env").write_text("LOADED_KEY=key-from-a-file")
    with serving() as crm:
        start_tools(f"""
            python.env = {{SIZE = "large", KEY = "${{SHOP_KEY}}"}}
            http.crm = {{method = "GET", url = "{crm.url}", headers.Key = "${{LOADED_KEY}}"}}
        """)
        names = ["DATABASE_URL", "CELERY_BROKER_URL", "DJANGO_SETTINGS_MODULE", "COLOUR", "SIZE", "KEY", "LOADED_KEY"]
        nodes = {"a": call("trouble.variables", {"names": names}), "b": call("crm"), "c": call("trouble.busy")}
        run = runner.run(plan("start>a>b>c>d", d=call("trouble.stop_a_program"), **nodes))
    assert run.value("a") == [None, None, None, "red", "large", "[secret:SHOP_KEY]", "[secret:LOADED_KEY]"]
    assert crm.requests[0].headers["Key"] == "key-from-a-file"
    assert (run.value("c"), run.value("d")) == (2, True)
    (record,) = [record for record in caplog.records if record.name == "shop"]
    line = LineFormatter(registry.catalog().mask, as_json=True).format(record)
    assert all(text in line for text in ("[secret:LOADED_KEY]", "ValueError: why"))
    assert "key-" not in line


def test_a_secret_is_masked_in_what_a_module_logs_by_itself(start_tools, tmp_path, capfd):
    (tmp_path / "noisy.py").write_text(NOISY)
    start_tools('secrets.names = ["SHOP_KEY"]', ["noisy"])
    written = capfd.readouterr().err
    assert all(f"{how} [secret:SHOP_KEY]" in written for how in ("Loaded", "UserWarning:", "ValueError:"))
    assert "open-sesame" not in written


def test_artifacts_pass_both_ways_and_a_resolver_shares_the_tools_state(runner, start_tools):
    start_tools('artifacts.resolvers.shelf = "tests.catalog.troubled_tools:Shelf"')
    files = [expr(f"made.{name}") for name in ("file", "memory", "shelf", "ready")]
    nodes = {"made": call("trouble.files", {"size": 700_000}), "read": call("trouble.digests", {"files": files})}
    run = runner.run(plan("start>made>read>size", size=transform(expr("len(read_text(read[1]))")), **nodes))
    assert run.value("read") == [[hashlib.sha256(b"x" * 700_000).hexdigest()] * 4, run.value("made")["ready"]]
    assert run.value("size") == 700_000
    assert "No such file" in run.value("made")["gone"]["$unstored"]


def test_a_crash_is_traced_to_its_tool_and_the_other_calls_are_spared(runner, start_tools, monkeypatch):
    monkeypatch.setattr("plangate.runs.core.frames.MAX_UNKNOWN_ATTEMPTS", 3)
    start_tools()
    between = [runner.start(plan("start>a>b", a=send(script=["cancelled ok"]), b=send())) for _ in range(8)]
    for run in between:
        run.reaches("a").abort().ends("turn_abort")
    safe, unsafe = (runner.start(one(kind(gate="crashed"))).reaches("a") for kind in (store, send))

    crashing = runner.start(one(call("trouble.crash")))
    assert "SIGSEGV during this call of `test.send`" in unsafe.ends("indeterminate_call").history.stop.message
    tools.open_gate("crashed")
    for run in between:
        run.resume()

    assert [run.ends().called for run in between] == [["a", "b"]] * 8
    assert "`trouble.crash` crashed its process" in crashing.ends("indeterminate_call").history.stop.message
    (shared,) = {run.invocations[1]["pid"] for run in between}
    assert safe.ends().invocations[1]["pid"] not in (shared, pid_of(safe))
    runner.run(one(call("trouble.crash", on_indeterminate="halt")), "indeterminate_call")
    assert pid_of(runner.run(one(send()))) == shared


@pytest.mark.parametrize("items", [["segfault", "no", "segfault"], ["exit", "exit"]], ids=" ".join)
def test_a_tool_that_keeps_crashing_ends_the_shared_process_only_once(runner, start_tools, items):
    start_tools()
    shared, listed = registry.catalog().python._shared, {"items": items, "max_items": 3}
    crashes = call("trouble.crash", {"how": expr("item")}, for_each=listed, on_indeterminate="skip")
    crashing = runner.start(plan("start>a", limits={"max_parallel": 1}, a=crashes))
    shared.ended.result(30)
    write = runner.start(one(send(gate="crashes-over")))
    crashing.ends()
    tools.open_gate("crashes-over")
    assert write.ends().called == ["a"]
    errors = [event["error"]["message"] for event in crashing.events("attempt_ended")]
    # An exit leaves no stack, so only its second time shows whose it was.
    assert ["`trouble.crash` crashed" in error for error in errors] == [items[0] == "segfault", True]


def test_a_tool_that_was_in_flight_at_an_unexplained_death_is_isolated_until_a_call_returns(runner, start_tools):
    start_tools()
    killed = runner.start(one(send(gate="never"))).reaches("a")
    kill(pid_of(killed))
    killed.ends("indeterminate_call")
    shared = pid_of(runner.run(one(look())))
    assert [pid_of(runner.run(one(send()))) == shared for _ in range(2)] == [False, True]


def test_an_isolated_process_outlasts_the_pause_before_the_attempt_that_will_use_it():
    assert source._ISOLATED_IDLE_SECONDS > LONGEST_BACKOFF_SECONDS + MOST_EXTRA_SECONDS


def test_a_call_that_the_dead_process_never_read_is_not_in_doubt(runner, start_tools):
    start_tools()
    first = pid_of(runner.run(one(send())))
    os.kill(first, signal.SIGSTOP)
    wait_for(lambda: psutil.Process(first).status() == psutil.STATUS_STOPPED, "the stop")
    unread = runner.start(plan("start>a start>b", a=send(), b=send()))
    wait_for(lambda: len(registry.catalog().python._shared._calls) == 2, "the sending of both calls")
    kill(first)
    assert sorted(unread.ends().called) == ["a", "b"]


def test_a_death_is_seen_while_a_forked_process_holds_the_sockets(runner, start_tools, pipe):
    start_tools()
    try:
        run = runner.run(one(call("trouble.fork_and_exit", {"pipe": str(pipe)})), "indeterminate_call")
    finally:
        pipe.write_text(".")
    assert "exited with status 3" in run.history.stop.message


def test_code_that_changed_or_broke_before_a_restart_is_never_called(runner, start_tools, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "shop.py").write_text(SHOP.format(version=1))
    start_tools(modules=["shop"])
    document = one(call("shop.pid"))
    first, waiting = runner.run(document).value("a"), approved(runner.cast, document)

    (tmp_path / "shop.py").write_text("def (")
    kill(first)
    halted = runner.run(document, "tool_changed")
    assert "SyntaxError" in halted.history.stop.message
    (tmp_path / "shop.py").write_text(SHOP.format(version=1))
    second = halted.resume().ends().value("a")

    (tmp_path / "shop.py").write_text(SHOP.format(version=2))
    kill(second)
    assert runner.run(document, "tool_changed").events("node_settled", node="a") == []
    with refused("tool_changed"):
        control.start(runner.cast.agent, waiting.pk, {})


def test_one_death_while_a_new_process_loads_halts_no_run(runner, start_tools, tmp_path):
    dies_once = "if os.path.exists('doomed'): os.remove('doomed'); os.kill(os.getpid(), 9)"
    (tmp_path / "shop.py").write_text(SHOP.format(version=1) + dies_once)
    start_tools(modules=["shop"])
    document = one(call("shop.pid"))
    first = runner.run(document).value("a")

    (tmp_path / "doomed").touch()
    kill(first)
    assert runner.run(document).value("a") != first
    assert not (tmp_path / "doomed").exists()


def test_a_module_that_kills_its_process_or_does_not_import_stops_the_start(start_tools, tmp_path):
    (tmp_path / "dies.py").write_text("import os; os._exit(7)")
    with pytest.raises(Refusal, match="exited with status 7 while it imported"):
        start_tools(modules=["dies"])
    with pytest.raises(Refusal, match="No module named 'nowhere'"):
        start_tools(modules=["nowhere"])


def test_a_process_with_too_many_hung_calls_is_drained_and_replaced(runner, start_tools, monkeypatch):
    monkeypatch.setattr(process, "HUNG_SECONDS", 0)
    monkeypatch.setattr(source, "MOST_HUNG_CALLS", 3)
    start_tools()
    healthy = runner.start(one(send(gate="drained"))).reaches("a")
    hung = [runner.run(one(call("trouble.hang", timeout=0.05)), "indeterminate_call") for _ in range(3)]
    wait_for(lambda: pid_of(runner.run(one(look()))) != pid_of(healthy), "a new process")
    assert not has_ended(pid_of(healthy))

    tools.open_gate("drained")
    healthy.ends()
    wait_for(lambda: has_ended(pid_of(healthy)), "the end of the old process")
    for run in hung:
        (late,) = wait_for(lambda run=run: run.events("late_result"), "the end of a hung call")
        assert (late["status"], "hung" in late["value"]["error"]["message"]) == ("unknown", True)


def test_a_process_whose_gil_is_held_for_good_is_replaced(runner, start_tools, monkeypatch, pipe):
    monkeypatch.setattr(process, "HUNG_SECONDS", 0.1)
    start_tools()
    held = runner.run(one(call("trouble.hold_gil", {"pipe": str(pipe)}, timeout=0.3)), "indeterminate_call")
    wait_for(lambda: held.invocations and has_ended(pid_of(held)), "the end of the process")
    runner.run(one(send()))


def test_a_call_that_timed_out_behind_a_held_gil_never_begins(runner, start_tools, pipe):
    start_tools()
    held = runner.start(one(call("trouble.hold_gil", {"pipe": str(pipe)}))).reaches("a")
    waiting = runner.run(one(send(timeout=1.1)), "indeterminate_call")
    pipe.write_text(".")
    (late,) = wait_for(lambda: waiting.events("late_result"), "the end of the call")
    assert (late["value"]["error"]["code"], waiting.called) == ("not_started", [])
    held.ends()


def test_the_servers_own_secrets_are_masked_in_what_a_tool_returns(runner, start_tools, monkeypatch):
    names = ["SSO_SECRET", "PLANGATE_METRICS_TOKEN"]
    for name in names:
        monkeypatch.setenv(name, f"the value of {name}")
    start_tools('sign_in = {issuer = "https://id.example.com", client_id = "p", client_secret_env = "SSO_SECRET"}')
    assert runner.run(one(call("trouble.variables", {"names": names}))).value("a") == [f"[secret:{n}]" for n in names]


def test_a_cancellation_may_overtake_its_call_and_late_ones_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(child, "_MOST_CANCELLED", 2)
    monkeypatch.setattr(child, "_cancelled", {})
    monkeypatch.setattr(child, "call_tool", lambda tool, call, artifacts: call.ctx.cancelled.is_set())
    handler = child._Handler(None, None, mock.MagicMock(), mock.Mock())
    for number in (1, 2, 3):
        child._cancel(number)
    were_cancelled = [handler.call(n, time.monotonic(), "t", ("p", "a", 1, "key", 60), b"{}", []) for n in (3, 4)]
    assert (were_cancelled, list(child._cancelled), child._cancellations) == ([True, False], [2, 3], {})


def test_the_keys_of_retries_that_never_come_back_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(source, "_MOST_SUSPECT_CALLS", 2)
    with closing(source.ProcessTools([], CatalogSettings())) as python:
        monkeypatch.setattr(python, "_start", mock.Mock(side_effect=source.NotDelivered))
        for key in "abc":
            with pytest.raises(CallFailed, match="No tool process was ready"):
                python.call(mock.Mock(), Call(CallContext("p", "a", 2, key, 0), b"{}", [], PROCESS_DIED), None)
        assert list(python._suspect_calls) == ["b", "c"]


def test_a_broken_connection_of_the_tools_own_django_fails_no_later_call(start_tools, tmp_path, ctx):
    (tmp_path / "with_django.py").write_text(WITH_DJANGO)
    start_tools(modules=["with_django"])
    for name in ["shop.query", "shop.async_query"] * 2:
        assert outcome_of(ctx, name) == b"null"


def test_what_a_failed_call_left_uncommitted_is_not_committed_by_the_next(start_tools, ctx):
    start_tools()
    assert outcome_of(ctx, "trouble.pay", payee="barred").message == "ValueError: barred"
    assert outcome_of(ctx, "trouble.pay", payee="ada") == b'["ada"]'


def test_a_change_of_folder_or_an_alarm_harms_no_later_call(start_tools, tmp_path, ctx, caplog):
    start_tools()
    folders = [json.loads(outcome_of(ctx, "trouble.work_in_a_temporary_folder")) for _ in range(2)]
    assert folders == [str(tmp_path)] * 2
    assert int(outcome_of(ctx, "trouble.alarm")) == int(outcome_of(ctx, "trouble.alarm"))
    wait_for(lambda: "a signal can't interrupt a call" in caplog.text, "the log of the alarm")


def test_a_tool_has_no_access_to_its_workers_input(start_tools, ctx):
    reader, writer = os.pipe()
    os.write(writer, b"yes\n")
    with ExitStack() as restored:
        own_input = os.dup(0)
        for descriptor in (reader, writer, own_input):
            restored.callback(os.close, descriptor)
        restored.callback(os.dup2, own_input, 0)
        os.dup2(reader, 0)
        start_tools()
    failure = outcome_of(ctx, "trouble.ask")
    assert (failure.message, failure.diagnosis.doubt) == ("EOFError: EOF when reading a line", None)


def test_an_import_that_hangs_at_a_restart_is_named_and_given_up(start_tools, tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SHOP.format(version=1) + "while os.path.exists('slow'): os.system('sleep 0.1')")
    start_tools(modules=["shop"])
    (tmp_path / "slow").touch()
    python = registry.catalog().python
    python._shared.close()
    failure = outcome_of(CallContext("p", "a", 1, "key", 0.1), "shop.pid")
    assert (failure.code, "still importing" in failure.message) == ("not_started", True)

    monkeypatch.setattr(source, "_LONGEST_IMPORT_SECONDS", 0)
    python._shared.close()
    assert "did not import within" in str(python._shared_process().tools.exception(10))
