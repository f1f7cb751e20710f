import http.server
import threading
from pathlib import Path

import pytest
from django.core.files.storage import storages

from plangate import Artifact
from plangate.runs.artifacts.storage import ARTIFACT_STORE, open_artifact, persist
from plangate.runs.core.stops import RunBlocked
from tests.support.documents import call, expr, look, plan, send, transform
from tests.support.programs import wait_for

READ_IT = call("test.read_file", {"file": expr("made")})
VAULT = '[artifacts.resolvers]\nvault = "tests.runs.vault:Vault"'


def make(text, tag="file"):
    return call("test.make_file", {"text": text, "tag": tag})


def paused_after_making(runner, tag="file"):
    nodes = {
        "made": make("minutes", tag),
        "pause": send(script=["cancelled ok"]),
        "read": transform(expr("read_text(made)")),
    }
    return runner.start(plan("start>made>pause>read", **nodes)).reaches("pause").abort().ends("turn_abort")


@pytest.mark.parametrize("tag", ["file", "memory"])
def test_the_log_holds_a_handle_and_tools_and_expressions_read_the_content(runner, tag):
    nodes = {"made": make('{"rows": 3}', tag), "read": READ_IT, "rows": transform(expr("read_json(made).rows"))}
    run = runner.run(plan("start>made>read>rows", **nodes))
    assert (run.got("read"), run.value("rows")) == (['{"rows": 3}'], 3)
    assert run.value("made")["$artifact"].items() >= {"tag": tag, "size": 11}.items()


def test_a_handle_from_another_run_opens_nothing(runner):
    stolen = runner.run(plan("start>made", made=make("payroll"))).value("made")
    nodes = {"made": transform(stolen), "read": READ_IT, "peek": transform(expr("read_text(made)"))}
    run = runner.run(plan("start>made>read:error>peek", **nodes), "node_failed")
    assert run.called == []
    assert [run.value(node)["error"]["code"] for node in ("read", "peek")] == ["invalid_args", "expression_failed"]


def test_an_unregistered_tag_halts_the_run_before_anything_is_invoked(runner, configure, at_fault_point):
    configure(VAULT)
    run = paused_after_making(runner, "vault")
    at_fault_point("after_take", lambda: configure(""))
    message = run.resume().ends("artifact_unavailable").history.stop.message
    assert "E_NO_READER_RESOLVER" in message
    assert "`vault`" in message
    assert len(run.resume().events("run_resumed")) == 1
    configure(VAULT)
    assert run.resume().ends().value("read") == "minutes"


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("MINUTES")])
def test_a_lost_or_changed_artifact_halts_the_run_until_it_is_back(runner, damage):
    run = paused_after_making(runner)
    path = Path(storages["default"].path(run.value("made")["$artifact"]["locator"]))
    damage(path)
    run.resume().ends("artifact_unavailable")
    assert len(run.resume().events("run_resumed")) == 1
    path.write_text("minutes")
    assert run.resume().ends().value("read") == "minutes"


def test_a_value_over_a_mebibyte_stays_out_of_the_log_and_is_read_back(runner):
    nodes = {"big": look(expr("'x' * 1100000")), "size": transform(expr("len(big.value)"))}
    run = runner.run(plan("start>big>size", **nodes))
    assert run.value("size") == 1_100_000
    assert max(len(batch.text) for batch in run.row.batches.all()) < 2000


def test_a_large_result_goes_into_the_log_if_storage_refuses_it(runner, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(storages["default"], "save", full_disk)
    assert len(runner.run(plan("start>big", big=send(expr("'x' * 1100000")))).value("big")["value"]) == 1_100_000


@pytest.fixture
def site():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/report")
            self.end_headers()
            self.wfile.write(b"the report")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_fetch_reads_only_listed_hosts_and_follows_no_redirect(site, configure):
    with pytest.raises(PermissionError, match="fetch_hosts"):
        persist(Artifact.at("fetch", f"http://{site.host}/report"))
    configure(f'[artifacts]\nfetch_hosts = ["{site.host}"]')
    with pytest.raises(OSError, match="302"):
        persist(Artifact.at("fetch", f"http://{site.host}/moved"))
    assert site.paths == ["/moved"]

    handle = persist(Artifact.at("fetch", f"http://{site.host}/report"))
    with open_artifact(handle) as reader:
        assert (reader.seekable(), reader.read()) == (True, b"the report")
    configure("")
    with pytest.raises(RunBlocked, match="fetch_hosts"):
        ARTIFACT_STORE.read(handle)


def test_an_artifact_waits_out_a_full_disk(runner, monkeypatch):
    save, failures = storages["default"].save, [OSError("No space left on device")] * 2

    def filling_up(*arguments):
        if failures:
            raise failures.pop()
        return save(*arguments)

    monkeypatch.setattr(storages["default"], "save", filling_up)
    monkeypatch.setattr("plangate.runs.artifacts.storage.RETRY_SECONDS", 0)
    assert runner.run(plan("start>made>read", made=make("minutes"), read=READ_IT)).got("read") == ["minutes"]


@pytest.mark.parametrize(
    ("result", "reading"), [(b"late", "len(read_text(a))"), ("x" * 2**21, "len(a)")], ids=["file", "large"]
)
def test_answering_with_a_late_result_brings_its_content(runner, behave, result, reading):
    returns = threading.Event()
    behave("test.send", lambda: returns.wait() and result)
    run = runner.run(plan("start>a>b", a=send(timeout=0.05), b=transform(expr(reading))), "indeterminate_call")
    returns.set()
    (late,) = wait_for(lambda: run.events("late_result"), "the late result")
    assert run.answer("happened", value=late["value"]).resume().ends().value("b") == len(result)
