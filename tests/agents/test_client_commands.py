import json
import uuid

import pytest

from tests.support.documents import call, expr, look, plan, send
from tests.support.install import RemotePlan, ok
from tests.support.programs import free_port


@pytest.fixture
def plangate(server):
    def command(*arguments, **env):
        return server.command(*arguments, check=False, **{"PLANGATE_TOKEN": server.token()} | env)

    return command


@pytest.fixture
def saved(tmp_path):
    def save(document):
        (tmp_path / "plan.json").write_text(json.dumps(document, indent=1))
        return str(tmp_path / "plan.json")

    return save


@pytest.fixture
def plan_id():
    return f"plan-{uuid.uuid4().hex}"


def test_a_faulty_file_is_corrected_and_submitted_again(plangate, saved, plan_id):
    faulty = plangate("submit", saved(plan("start>a", a=call("test.lok"))), "--id", plan_id)
    assert faulty.returncode == 1
    assert "plan.json:8:3: blocking unknown_tool" in faulty.stdout
    assert f"--id {plan_id} --replace" in faulty.stdout
    mended = plangate("submit", saved(plan("start>a")), "--id", plan_id, "--replace", "--json")
    assert (mended.returncode, json.loads(mended.stdout)["state"]) == (0, "reviewable")


@pytest.mark.parametrize(("action", "code", "said"), [("approve", 0, "Approved"), ("reject", 3, "Rejected")])
def test_submit_waits_for_the_decision(server, saved, plan_id, action, code, said):
    file = saved(plan("start>a"))
    waiting = server.spawn("submit", file, "--id", plan_id, "--wait", PLANGATE_TOKEN=server.token())
    waiting.says("is reviewable")
    remote = RemotePlan(server, plan_id)
    ok(remote.post(action, "approver", digest=remote.get()["digest"], comment="Seen\x1b[2J"))
    assert waiting.wait() == code
    assert f"{said} by approver: Seen\\u001b[2J" in waiting.output


def test_a_run_is_followed_step_by_step_and_happens_once(plangate, server):
    remote = server.approve(plan("start>a", fields={"text": {"type": "string"}}, a=look(expr("start.text"))))
    done = plangate("run", remote.id, "--input", '{"text": "[red]\\u202e"}')
    assert done.returncode == 0
    assert done.stdout.splitlines()[1:] == ['ok      a  {"value":"[red]\\u202e"}', "Run: completed. Steps: 2."]
    again = plangate("run", remote.id, "--json")
    assert (again.returncode, json.loads(again.stdout)["error"]["code"]) == (2, "run_exists")


@pytest.mark.parametrize(("ending", "code", "kind"), [("unknown", 4, "indeterminate_call"), ("fail", 5, "node_failed")])
def test_the_exit_code_says_whether_a_stopped_run_can_go_on(plangate, server, ending, code, kind):
    remote = server.start(plan("start>a", a=send(script=[ending])))
    done = plangate("run", remote.id, "--attach", "--json")
    assert (done.returncode, json.loads(done.stdout)["interruption"]["kind"]) == (code, kind)


def test_show_gives_the_plan_in_words_with_its_run(plangate, server):
    remote = server.start(plan("start>a", title="Tidy\x1b[2J up"))
    remote.ends()
    shown = plangate("show", remote.id).stdout
    assert "\x1b" not in shown
    assert "It would call" not in shown
    assert all(part in shown for part in ("Tidy", "test.look", "Approved by approver", "Run: completed"))


def test_a_wait_outlasts_a_restart_of_the_server(install, saved, plan_id):
    own = install()
    first = own.serve()
    waiting = own.spawn("submit", saved(plan("start>a")), "--id", plan_id, "--wait", PLANGATE_TOKEN=own.token())
    waiting.says("is reviewable")
    first.kill()
    own.serve()
    RemotePlan(own, plan_id).approve()
    assert waiting.wait() == 0


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"PLANGATE_TOKEN": ""}, "PLANGATE_TOKEN holds no token"),
        ({"PLANGATE_TOKEN": "wrong"}, "The token is unknown"),
        ({"PLANGATE_URL": "localhost:8000"}, "PLANGATE_URL is not a URL"),
        ({"PLANGATE_URL": "http://127.0.0.1:{port}"}, "gave no answer"),
    ],
)
def test_a_wrong_setting_is_named(plangate, env, message):
    done = plangate("show", "any", **{name: value.format(port=free_port()) for name, value in env.items()})
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
