"""CELERY_BROKER_URL: what is refused, and whom a connection with TLS trusts."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import pytest
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import Redis

from plangate.common import broker_url
from plangate.runs import tasks
from tests.support.documents import plan
from tests.support.programs import free_port, listens, wait_for


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sentinel://:hunter2@localhost:26379", "must begin with"),
        ("redis://localhost;sentinel://localhost", "must begin with"),
        ("sqs://", "must begin with"),
        ("redis://:hunter2@localhost/plangate", "is a number"),
        ("redis://:hunter2@localhost:port/0", "host or port"),
        ("redis://:hunter2/x@localhost/0", "percent-encode"),
        ("redis://:hunter2#@localhost/0", "percent-encode"),
        ("redis://localhost:65536", "host or port"),
        ("redis://local host", "host or port"),
        ("redis://localhost?db=1", "takes no options"),
        ("redis://localhost?ssl_cert_reqs=required", "takes no options"),
        ("redis+socket://redis.sock", "whole path"),
        ("redis+socket:///run/redis.sock?virtual_host=a", "is a number"),
        ("rediss://localhost?ssl_ca_certs=/no/such.pem", "ssl_ca_certs names no file"),
        ("rediss://localhost?ssl_cert_reqs=yes", "required or none"),
        ("amqp://localhost?heartbeat=often", "whole number"),
        ("amqps://localhost:1;amqps://localhost:2", "one broker"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(url, cause):
    with pytest.raises(ValueError, match=cause) as refused:
        broker_url.parse(url)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    "url",
    [
        "redis://",
        "redis://user:p%2Fss@[::1]:6380/15",
        "redis+socket:///run/redis.sock?virtual_host=1",
        "amqp://guest:guest@localhost:5672//?heartbeat=30",
        "amqp://localhost:1/shop;amqp://localhost:2/shop",
    ],
)
def test_a_plain_url_is_passed_on_as_it_is(url):
    assert broker_url.parse(url) == (url, None)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Self-signed, and for the name `localhost` only. Its key is beside it."""
    folder = tmp_path_factory.mktemp("tls")
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run([*make.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=folder, check=True)
    return folder / "cert.pem"


@pytest.fixture(scope="module")
def tls_redis(certificate):
    """Its port."""
    port = free_port()
    command = f"redis-server --bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no"
    files = ["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem", "--save", ""]
    with subprocess.Popen([*command.split(), *files], cwd=certificate.parent, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: listens(port), "Redis starting")
            yield port
        finally:
            server.kill()


def connect(url):
    broker = broker_url.parse(url)
    with Connection(broker.url, ssl=broker.tls) as connection:
        connection.ensure_connection(max_retries=0)


CASES = [
    ("localhost", "", "self-signed"),
    ("localhost", "?ssl_cert_reqs=CERT_OPTIONAL", "self-signed"),
    ("localhost", "?ssl_check_hostname=false", "self-signed"),
    ("127.0.0.1", "?ssl_ca_certs={trusted}", "mismatch"),
    ("localhost", "?ssl_ca_certs={trusted}", None),
    ("127.0.0.1", "?ssl_ca_certs={trusted}&ssl_check_hostname=false", None),
    ("127.0.0.1", "?ssl_cert_reqs=none", None),
]


@pytest.mark.parametrize(("host", "query", "fault"), CASES)
def test_rediss_checks_the_certificate_and_the_name(tls_redis, certificate, host, query, fault):
    url = f"rediss://{host}:{tls_redis}/0{query.format(trusted=certificate)}"
    if fault:
        with pytest.raises(OperationalError, match=fault):
            connect(url)
    else:
        connect(url)


@pytest.mark.parametrize(("host", "query", "fault"), CASES)
def test_amqps_greets_only_a_server_whose_certificate_and_name_hold(certificate, host, query, fault):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))

    def greeting():
        with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as line:
            return line.recv(4)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(30)
        heard = threads.submit(greeting)
        with pytest.raises(OperationalError, match=fault):  # this server hangs up after the greeting
            connect(f"amqps://{host}:{listener.getsockname()[1]}//{query.format(trusted=certificate)}")
        assert heard.result() == (None if fault else b"AMQP")


def test_an_install_sends_wake_ups_only_to_a_redis_that_it_trusts(install, tls_redis, certificate):
    url = f"rediss://localhost:{tls_redis}/1"
    queue = Redis.from_url(url, ssl_ca_certs=certificate)
    team = install(CELERY_BROKER_URL=f"{url}?ssl_ca_certs={certificate}")
    wary = team.spawn("worker", CELERY_BROKER_URL=url)
    team.web()
    wary.says("CERTIFICATE_VERIFY_FAILED")
    assert team.start(plan("start>a")).ends()["outcome"] == "completed"  # the sweep found it
    assert queue.llen("plangate") == 1
    team.worker()
    wait_for(lambda: not queue.llen("plangate"), "the wake-up being taken")


def test_a_silent_broker_does_not_hold_up_every_request(monkeypatch):
    now, tried_at = [0], []

    def time_out(*_, **__):
        tried_at.append(now[0])
        now[0] += 5
        raise TimeoutError

    monkeypatch.setattr(tasks, "environment", lambda: mock.Mock(broker_url="redis://127.0.0.1"))
    monkeypatch.setattr(tasks, "time", mock.Mock(monotonic=lambda: now[0]))
    monkeypatch.setattr(tasks, "_skip_broker_until", 0)
    monkeypatch.setattr(tasks.app.tasks[tasks.drive.name], "apply_async", time_out)
    for now[0] in (0, 6, 30, 60):
        tasks.send(tasks.drive.name, [1])
    assert tried_at == [0, 60]
