import signal
import socket

import pytest

from plangate.common.limits import MIB, REQUEST
from tests.support.documents import plan, send
from tests.support.install import new_client
from tests.support.programs import free_port, wait_for


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def refusal_of(process):
    assert process.wait() == 2, process.output
    assert len(process.output.splitlines()) == 2, process.output
    return process.output


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PLANGATE_LEASE_SECONDS", "soon"),
        ("PLANGATE_PUBLIC_URL", "plangate.example.com"),
        ("PLANGATE_PUBLIC_URL", "https://example.com/plangate"),
        ("PLANGATE_HOME", "/dev/null/home"),
        ("PLANGATE_TOOLS", "no_such_module"),
        ("CELERY_BROKER_URL", "127.0.0.1:{port}"),
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1:{port}/plangate"),
        ("DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:{port}"),
    ],
)
def test_a_wrong_variable_stops_the_start_with_its_name(install, closed_port, variable, value):
    said = refusal_of(install().spawn("serve", "--port=0", **{variable: value.format(port=closed_port)}))
    assert variable in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("[polcy]", "[polcy]"),
        ("[policy]\napprovals = 1\napprovals = 2", "line 3"),
        ("[policy]\naprovals = 2", "policy.aprovals"),
        ("[artifacts]\nfetch_hosts = 1", "artifacts.fetch_hosts"),
        ("[notices]\nnothing = 1", "notices.nothing"),
        ("[secrets]\nnothing = 1", "secrets.nothing"),
        ('[sign_in]\nissuer = "https://id.example.com"\nclient_id = "a"\nclient_secret_env = "UNSET"', "UNSET"),
    ],
)
def test_a_wrong_plangate_toml_stops_the_start_with_the_place(install, text, place):
    wrong = install()
    wrong.configure(text + "\n")
    assert place in refusal_of(wrong.spawn("worker"))


@pytest.mark.parametrize("command", ["serve", "web"])
def test_a_misspelled_tool_in_the_policy_stops_a_process_that_takes_approvals(install, command):
    wrong = install()
    wrong.configure('[policy]\napprovals_by_tool = {"test.sned" = 2}\n')
    assert "policy.approvals_by_tool" in refusal_of(wrong.spawn(command, "--port=0"))


def test_a_database_that_does_not_answer_stops_the_start(install, closed_port):
    url = f"postgresql://user:hunter2@127.0.0.1:{closed_port}/plangate"
    said = refusal_of(install().spawn("web", "--port=0", DATABASE_URL=url))
    assert "Connection refused" in said
    assert "hunter2" not in said


def test_a_port_in_use_stops_the_start(install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = refusal_of(install().spawn("serve", f"--port={port}"))
    assert f"Port {port}" in said
    assert "--port" in said


def test_other_machines_are_let_in_only_with_a_public_url(install):
    assert "PLANGATE_PUBLIC_URL" in refusal_of(install().spawn("web", "--host=0.0.0.0", "--port=0"))


def test_processes_that_start_together_set_up_one_install_for_its_owner_only(install):
    fresh = install(empty=True)
    fresh.home.mkdir(mode=0o755)
    for process in [fresh.spawn("web", f"--port={free_port()}") for _ in range(3)]:
        process.says("Plangate is at")
    assert not [path for path in fresh.home.rglob("*") if path.stat().st_mode & 0o077 and path.stat().st_size]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_call_in_flight_finish_and_the_next_start_goes_on(install, number):
    solo = install()
    process = solo.serve()
    running = solo.start(plan("start>slow>last", slow=send(gate="slow"), last=send())).reaches("slow")
    process.signal(number)
    process.says("Stopping")
    process.signal(signal.SIGTERM)  # as when a wrapper passes on what the whole group was sent
    solo.open_gate("slow")
    assert process.wait() == 0
    assert "Traceback" not in process.output

    solo.serve()
    assert running.ends()["outcome"] == "completed"
    assert [call["node"] for call in running.invocations()] == ["slow", "last"]


def test_a_call_that_outlasts_the_grace_period_does_not_keep_the_process(install):
    solo = install(PLANGATE_GRACE_SECONDS="0")
    process = solo.serve()
    solo.start(plan("start>stuck", stuck=send(gate="never"))).reaches("stuck")
    assert process.stop() == 0


def test_pressing_ctrl_c_again_does_not_wait_for_calls(install):
    solo = install(PLANGATE_GRACE_SECONDS="3600")
    process = solo.serve()
    solo.start(plan("start>stuck", stuck=send(gate="never"))).reaches("stuck")
    wait_for(lambda: process.signal(signal.SIGINT) or not process.alive, "the end of the process")
    assert process.wait() == 130


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as line:
        line.sendall(b"POST /api/plans HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (REQUEST.most + 1))
        assert line.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_body_is_read_up_to_the_limit(server):
    def post(chunks):
        headers = {"Content-Type": "application/json"}
        return server.client("agent").post("/api/plans", content=iter(chunks), headers=headers)

    assert post([b'{"document": {"title": "Chunked",', b" " * MIB, b'"nodes": {}, "edges": []}}']).status_code == 201
    too_much = post([b" " * MIB] * 17)
    assert (too_much.status_code, too_much.json()["error"]["limit"]) == (413, "request")


def test_static_files_need_no_collecting(server):
    for path in ("plangate/console.js", "django_htmx/django-htmx.js", "ninja/swagger-ui.css"):
        assert server.client().get(f"/static/{path}").status_code == 200


def test_a_page_is_served_only_under_a_known_host_name(server):
    elsewhere = new_client(server.url, headers={"Host": "elsewhere.example.com"})
    assert (elsewhere.get("/accounts/login/").status_code, elsewhere.get("/healthz").status_code) == (400, 200)


def test_a_worker_starts_without_the_tools_that_a_rule_names(install):
    team = install()
    team.configure('[[policy.rules]]\ntools = ["payroll.*"]\napprovers = ["finance"]')
    assert team.worker().alive
    refused = team.command("web", check=False)
    assert (refused.returncode, "policy.rules.0.tools" in refused.stderr) == (2, True)
