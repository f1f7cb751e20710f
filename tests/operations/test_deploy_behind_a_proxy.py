"""Two web processes behind a real nginx with TLS, configured with the text of docs/deploy.md."""

import os
import re
import shutil
import ssl
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from tests.support.documents import plan
from tests.support.install import ROOT, new_client, ok, sign_in
from tests.support.programs import free_port, listens, wait_for
from tests.support.seed import PASSWORD

_FRAME = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; {temporary}
    upstream web {{ server 127.0.0.1:{first}; server 127.0.0.1:{second}; }}
    {server}
}}
"""


@pytest.fixture
def site(install, tmp_path):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (nginx and shutil.which("openssl")):
        pytest.skip("nginx is missing: apt install nginx-light openssl")
    port, second = free_port(), free_port()
    url = f"https://localhost:{port}"
    team = install(PLANGATE_PUBLIC_URL=url)
    other = team.spawn("web", f"--port={second}")
    team.web()
    other.says("Plangate is at")

    make_certificate = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run([*make_certificate.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=tmp_path, check=True)
    documented = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.S)[1]
    server = (
        documented.replace("443", f"127.0.0.1:{port}")
        .replace("127.0.0.1:8000", "web")
        .replace("/etc/ssl/plangate/", "")
    )
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        _FRAME.format(temporary=temporary, first=team.port, second=second, server=server)
    )
    trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")

    def visitor(address="127.0.0.1"):
        return new_client(url, headers={"Origin": url}, transport=httpx.HTTPTransport(trust, local_address=address))

    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            wait_for(lambda: listens(port), "nginx starting")
            yield SimpleNamespace(team=team, url=url, visitor=visitor)
        finally:
            proxy.terminate()


def test_a_person_works_over_https_and_only_over_https(site):
    browser = site.visitor()
    answer = sign_in(browser, "author", PASSWORD)
    assert answer.status_code == 302
    assert answer.headers["Strict-Transport-Security"] == "max-age=31536000"
    assert {cookie.name for cookie in browser.cookies.jar if cookie.secure} >= {"sessionid", "csrftoken"}

    large = {"document": plan("start>a") | {"title": "Large"}}
    large["document"]["nodes"]["a"]["args"]["value"] = "x" * 2_000_000
    ok(browser.post("/api/plans", json=large))
    assert browser.post("/api/plans", json=large, headers={"Origin": "https://elsewhere.example"}).status_code == 403

    plain = site.team.client().get("/accounts/login/")
    assert (plain.status_code, plain.headers["Location"]) == (301, f"{site.url}/accounts/login/")
    assert site.team.client().get("/healthz").status_code == 200


def test_sign_in_attempts_are_counted_for_each_visitor_across_processes(site):
    guesser = site.visitor("127.0.0.2")
    form = {"password": "a guess", "csrfmiddlewaretoken": guesser.get("/accounts/login/").cookies["csrftoken"]}
    for number in range(10):  # nginx sends these to the two processes in turn
        claimed = {"X-Forwarded-For": f"192.0.2.{number}"}
        guesser.post("/accounts/login/", data=form | {"login": f"name{number}"}, headers=claimed)
    assert "Too many failed login attempts" in sign_in(guesser, "author", PASSWORD).text
    assert sign_in(site.visitor(), "author", PASSWORD).status_code == 302


@pytest.mark.parametrize("public_url", ["", "https://plangate.example.com"])
def test_djangos_deployment_checks_find_nothing(public_url):
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    done = subprocess.run(command, env=os.environ | {"PLANGATE_PUBLIC_URL": public_url}, capture_output=True, text=True)
    assert "no issues" in done.stdout, done.stderr
