import subprocess
import sys

from tests.support.install import new_client, sign_in
from tests.support.seed import PASSWORD


def test_an_operator_sets_up_the_first_admin_and_an_agent(install):
    fresh = install(empty=True)
    assert "plangate user add" in fresh.serve().says("allow_self_approval = true").output

    fresh.command("user", "add", "first", "--role=admin", "--role=approver", "--password-stdin", stdin=PASSWORD + "\n")
    token = fresh.command("agent", "add", "helper", "--owner=first").stdout.splitlines()[-1]
    agent = new_client(fresh.url, headers={"Authorization": f"Bearer {token}"})
    assert agent.get("/api/plans").status_code == 200
    assert sign_in(new_client(fresh.url), "first", PASSWORD).status_code == 302

    fresh.command("agent", "revoke", "helper")
    assert agent.get("/api/plans").status_code == 401
    agent.headers["Authorization"] = f"Bearer {fresh.command('agent', 'token', 'helper').stdout.splitlines()[-1]}"
    assert agent.get("/api/plans").status_code == 200


def test_an_operator_lets_someone_back_in(install):
    team = install()
    team.web()
    team.command("user", "deactivate", "author")
    assert team.client("author").get("/api/plans").status_code == 401
    team.command("user", "reactivate", "author")
    team.command("user", "roles", "author", "--role=admin")
    team.command("user", "password", "author", "--password-stdin", stdin="quite another password")
    assert sign_in(new_client(team.url), "author", "quite another password").status_code == 302
    assert ["author", "admin"] in [line.split() for line in team.command("user", "list").stdout.splitlines()]


def test_a_password_is_never_read_from_a_pipe_unasked(install):
    done = install().command("user", "add", "new", "--role=author", stdin=PASSWORD, check=False)
    assert (done.returncode, "--password-stdin" in done.stderr) == (2, True)


def test_help_loads_nothing_slow():
    script = "import sys, atexit, plangate.cli; atexit.register(lambda: print(*sys.modules)); plangate.cli.main()"
    loaded = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).splitlines()[-1].split()
    assert "typer" in loaded
    assert not {"django", "pydantic", "httpx", "celery", "cryptography", "mcp", "rich"}.intersection(loaded)
