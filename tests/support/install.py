"""The real product in real processes, with a temporary home and the suite's kind of database.

def test_a_plan_runs(server):                        # one `plangate serve` for the whole session
    plan = server.start(documents.plan("start>a"))   # submitted by `agent`, approved by `approver`
    assert plan.ends()["outcome"] == "completed"

def test_a_worker_dies(install, redis):              # an install of its own, with nothing running yet
    team = install(CELERY_BROKER_URL=redis.url)
    team.web()
    team.worker().kill()
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import pytest

from tests.support import tools
from tests.support.programs import free_port, wait_for
from tests.support.seed import AGENTS

ROOT = Path(__file__).parents[2]
PLANGATE = os.environ.get("TEST_PLANGATE") or Path(sys.executable).with_name("plangate")
_CSRF = "a" * 32


def ok(response):
    assert response.is_success, f"{response.request.url.path}: {response.status_code} {response.text[:2000]}"
    return response.json()


class Process:
    """One `plangate` command that keeps running, in a process group of its own."""

    def __init__(self, command, env, log):
        self.log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log.read_text()

    @property
    def alive(self):
        return self.popen.poll() is None

    def says(self, text):
        wait_for(lambda: text in self.output or not self.alive, f"{text!r} in {self.log}", 90)
        assert text in self.output, self.output
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        """Its exit status."""
        return self.popen.wait(60)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def _command(arguments, wrapper):
    """A `wrapper` is a module that puts its hooks into the process, and then runs the command."""
    return [sys.executable, "-m", wrapper, *arguments] if wrapper else [PLANGATE, *arguments]


class Install:
    """Keyword arguments, here and on each command, are environment variables."""

    def __init__(self, folder, credentials=None, **env):
        self.folder, self.home, self.credentials = folder, folder / "home", credentials or {}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes, self._clients = [], {}
        self.env = os.environ | {
            "PLANGATE_HOME": str(self.home),
            "PLANGATE_URL": self.url,
            "PLANGATE_LEASE_SECONDS": "2",
            "PYTHONDONTWRITEBYTECODE": "",  # or every process would compile the package again
            "PYTHONPATH": str(ROOT),
            "TEST_LEDGER": str(folder),
            **env,
        }

    def seeded(self):
        """Makes the tables and the cast."""
        printed = subprocess.check_output([sys.executable, "-m", "tests.support.seed"], env=self.env)
        self.credentials = json.loads(printed)
        return self

    def close(self):
        for process in self.processes:
            process.kill()
        for client in self._clients.values():
            client.close()

    def configure(self, text):
        """Writes `plangate.toml`, for the processes that start after this."""
        self.home.mkdir(exist_ok=True)
        (self.home / "plangate.toml").write_text(text)

    def command(self, *arguments, stdin="", check=True, wrapper=None, **env):
        command = _command(arguments, wrapper)
        done = subprocess.run(command, env=self.env | env, input=stdin, text=True, capture_output=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def spawn(self, *arguments, wrapper=None, **env):
        log = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(Process(_command(arguments, wrapper), self.env | env, log))
        return self.processes[-1]

    def serve(self, **env):
        return self.spawn("serve", f"--port={self.port}", **env).says("Plangate is at")

    def web(self, **env):
        return self.spawn("web", f"--port={self.port}", **env).says("Plangate is at")

    def worker(self, **env):
        return self.spawn("worker", **env).says("The worker is ready")

    def token(self, agent="agent"):
        return self.credentials[agent]

    def client(self, name=None):
        """An httpx client for one of the cast, signed in or with its token; with no name, for a stranger."""
        if name not in self._clients:
            self._clients[name] = self.connect(name)
        return self._clients[name]

    def connect(self, name=None):
        """Like `client`, but a new one each time."""
        headers, cookies = {}, {}
        if name in AGENTS:
            headers = {"Authorization": f"Bearer {self.token(name)}"}
        elif name:
            headers, cookies = {"X-CSRFToken": _CSRF}, {"csrftoken": _CSRF, "sessionid": self.credentials[name]}
        return new_client(self.url, headers=headers, cookies=cookies)

    def submit(self, document, by="agent"):
        body = {"id": f"plan-{uuid.uuid4().hex[:12]}", "document": document}
        return RemotePlan(self, ok(self.client(by).post("/api/plans", json=body))["id"], by)

    def approve(self, document, by="agent"):
        return self.submit(document, by).freeze().approve()

    def start(self, document, by="agent", **run_input):
        return self.approve(document, by).start(**run_input)

    def open_gate(self, name):
        tools.open_gate(name, self.folder)


def new_client(url, **options):
    """It keeps no connection, because servers are killed under it."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=url, timeout=60, limits=limits, **{"trust_env": False, "verify": _tls()} | options)


def sign_in(client, name, password):
    """Fills in the sign-in form, and gives the answer: a redirect if it worked."""
    form = {
        "login": name,
        "password": password,
        "csrfmiddlewaretoken": client.get("/accounts/login/").cookies["csrftoken"],
    }
    answer = client.post("/accounts/login/", data=form)
    client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
    return answer


@cache
def _tls():
    return httpx.create_ssl_context()  # slow to make, so made once


class RemotePlan:
    def __init__(self, install, plan_id, author="agent"):
        self.install, self.id, self.author = install, plan_id, author

    def get(self, tail="", **params):
        return ok(self.install.client("auditor").get(f"/api/plans/{self.id}{tail}", params=params))

    def post(self, action, by=None, **body):
        """The response, whatever its status."""
        return self.install.client(by or self.author).post(f"/api/plans/{self.id}/{action}", json=body)

    def freeze(self):
        ok(self.post("freeze"))
        return self

    def approve(self, by="approver", **body):
        """It waits for the preview, if the plan has one."""

        def ready():
            return (not (plan := self.get())["preview"] or plan["preview"]["state"] == "ready") and plan

        plan = wait_for(ready, "the preview")
        seen = {"preview": plan["preview"]["id"]} if plan["preview"] else {}
        ok(self.post("approve", by, digest=plan["digest"], **seen | body))
        return self

    def start(self, **run_input):
        ok(self.post("run", input=run_input))
        return self

    def clone(self, document=None):
        """A draft of the same family, with another document if one is given."""
        clone = RemotePlan(self.install, ok(self.post("clone"))["id"], self.author)
        if document:
            ok(self.install.client(self.author).put(f"/api/plans/{clone.id}/document", json={"document": document}))
        return clone

    def evidence(self):
        response = self.install.client("auditor").get(f"/api/plans/{self.id}/evidence")
        assert response.is_success, response.text
        return response.content

    def ends(self, seconds=60):
        """The run, once it has stopped."""
        return wait_for(lambda: (run := self.get("/run"))["outcome"] != "running" and run, "the run's end", seconds)

    def events(self, of_type=None):
        found = []
        while page := self.get("/run/events", after=found[-1]["seq"] if found else 0)["events"]:
            found += page
        return [event for event in found if of_type in (None, event["type"])]

    def invocations(self):
        return tools.invocations(self.id, self.install.folder)

    def reaches(self, node):
        """Waits until that node's tool has been invoked."""
        wait_for(lambda: any(call["node"] == node for call in self.invocations()), f"the call of {node}", 60)
        return self


@pytest.fixture(scope="session")
def _new_install(request, tmp_path_factory, on_postgres):
    """Migrating and hashing a password are slow, so they are done once, and each install is a copy."""
    cluster = request.getfixturevalue("postgres") if on_postgres else None

    def database(template=None):
        return {"DATABASE_URL": cluster.new_database(template)} if cluster else {}

    @cache
    def original():
        return Install(tmp_path_factory.mktemp("original"), **database()).seeded()

    @contextmanager
    def new(empty=False, **env):
        folder = tmp_path_factory.mktemp("install")
        if empty:
            made = Install(folder, **database() | env)
        else:
            seeded = original()
            made = Install(folder, seeded.credentials, **database(seeded.env.get("DATABASE_URL")) | env)
            shutil.copytree(seeded.home, made.home)
        try:
            yield made
        finally:
            made.close()
            for process in made.processes:
                print(f"--- {process.log}\n{process.output[-5000:]}")

    return new


@pytest.fixture
def install(_new_install):
    """Makes installs that hold the cast, or with `empty=True` not even a table. They end with the test."""
    with ExitStack() as made:
        yield lambda **options: made.enter_context(_new_install(**options))


@pytest.fixture(scope="session")
def server(_new_install):
    """A running `plangate serve` that tests share. A test that kills or configures one uses `install`."""
    with _new_install(PLANGATE_LEASE_SECONDS="15") as shared:
        shared.serve()
        yield shared
