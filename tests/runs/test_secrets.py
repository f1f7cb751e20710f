"""A declared secret reaches tools whole, and no history or download."""

import json

import pytest
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from plangate import Artifact
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch, save_fingerprints
from plangate.catalog.secrets import Masker
from plangate.console.submissions import new_ticket
from plangate.runs.executor.results import ResultWriter
from tests.audit.pages import address
from tests.support.documents import call, expr, plan, send, transform
from tests.support.install import ok

TOKEN = "sk_live_<a&b>/0123456789"
KEY = {
    "type": "service_account",
    "private_key": "-----BEGIN KEY-----\nMIIEvQIBADANBg\n-----END KEY-----\n",
    "pin": "1234",
    "account": {"numbers": [4815162342], "packed": json.dumps({"password": "hunter2!"})},
}
SECRETS = {"TOKEN": TOKEN, "KEY": json.dumps(KEY, indent=2)}


@pytest.fixture
def mask(monkeypatch):
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)
    monkeypatch.setattr(catalog(), "mask", Masker(SECRETS))
    return catalog().mask


@pytest.mark.parametrize(
    ("returned", "stored"),
    [
        ({"settings": KEY}, {"settings": "[secret:KEY]"}),
        (dict(reversed(KEY.items())), "[secret:KEY]"),
        (f"bad credentials {KEY}", "bad credentials [secret:KEY]"),
        (json.dumps(KEY), "[secret:KEY]"),
        ({"key": KEY["private_key"]}, {"key": "[secret:KEY]\n"}),
        ([0.4815162342, 4815162342.0], [0.4815162342, "[secret:KEY].0"]),
        ([4815162342, "is hunter2!"], ["[secret:KEY]", "is [secret:KEY]"]),
        (TOKEN.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026"), "[secret:TOKEN]"),
        ({"type": "service_account", "private_key": 1234}, {"type": "service_account", "private_key": 1234}),
    ],
)
def test_a_secret_that_holds_json_is_masked_whole_and_in_parts(mask, returned, stored):
    assert json.loads(bytes(ResultWriter(mask).payload(returned).raw)) == stored


@pytest.mark.parametrize(
    ("content", "read", "value"),
    [
        (f"key={TOKEN}\n", "read_text(a)", "key=[secret:TOKEN]\n"),
        (
            json.dumps({"n": 4815162342, "key": KEY, "ok": 1}),
            "read_json(a)",
            {"n": "[secret:KEY]", "key": "[secret:KEY]", "ok": 1},
        ),
        (json.dumps([TOKEN]).replace("s", "\\u0073"), "read_json(a)", ["[secret:TOKEN]"]),
        ('{ "a" : "\\u00e9" }', "read_text(a)", '{ "a" : "\\u00e9" }'),
    ],
)
def test_an_artifact_is_whole_for_a_tool_and_masked_for_an_expression(mask, runner, behave, content, read, value):
    behave("test.send", lambda: Artifact.from_text(content))
    run = runner.run(
        plan("start>a>t>b", a=send(), t=transform(expr(read)), b=call("test.read_file", {"file": expr("a")}))
    )
    assert (run.value("t"), run.got("b")) == (value, [content])


@pytest.mark.parametrize("is_held", [True, False])
def test_a_stream_is_masked_wherever_it_is_cut(mask, monkeypatch, is_held):
    save_fingerprints(mask)
    if not is_held:
        monkeypatch.delenv("TOKEN")
        monkeypatch.delenv("KEY")
    search = SecretSearch(Masker(SECRETS))

    @given(
        st.lists(st.sampled_from([TOKEN, TOKEN[:-1], SECRETS["KEY"], "hunter2!", "é" * 200, " "])), st.integers(1, 900)
    )
    def check(parts, size):
        data = "".join(parts).encode()
        chunks = (data[at : at + size] for at in range(0, len(data), size))
        assert b"".join(search.masked(chunks)).decode() == mask("".join(parts))

    check()


def test_a_form_that_is_kept_for_an_ended_session_is_kept_without_its_secret(mask, cast, client):
    form = {"ticket": new_ticket(cast.approver.pk), "do": "approve", "comment": "Fine", "input-0": f"key={TOKEN}"}
    client.post("/plans/any/", form)
    _, kept, _ = cache.get(f"unsent-{cast.approver.pk}")
    assert (kept["comment"], "input-0" in kept) == ("Fine", False)


@pytest.mark.parametrize(("text", "is_kept"), [("title: Fine", True), (f"title: {TOKEN}", False)])
def test_a_file_that_is_kept_for_an_ended_session_holds_no_secret(mask, cast, client, text, is_kept):
    file = SimpleUploadedFile("plan.yaml", text.encode())
    client.post("/new/", {"ticket": new_ticket(cast.author.pk), "do": "save", "file": file})
    _, _, files = cache.get(f"unsent-{cast.author.pk}")
    assert ("file" in files) == is_kept


def test_a_web_process_without_the_secret_refuses_it_as_input_and_masks_it_in_a_download(install, redis):
    team = install(CELERY_BROKER_URL=redis.url)
    team.configure('secrets.names = ["TOKEN"]')
    team.web()
    team.worker(TOKEN=TOKEN)
    # The plan itself must not hold the secret, so it is put together in the run.
    make = call("test.make_file", {"text": expr("start.a + start.b")}, guards={"text": True})
    remote = team.submit(plan("start>make", fields={"a": True, "b": True}, make=make)).freeze()
    leaking = {"a": {"headers": [f"Bearer {TOKEN}"]}, "b": ""}
    refusals = [remote.post("approve", "approver", digest=remote.get()["digest"], input=leaking)]
    refusals.append(remote.approve().post("run", input=leaking))
    for refusal in refusals:
        assert refusal.json()["error"]["fields"] == {"a": "it holds the secret TOKEN"}
    assert not [file for file in team.home.rglob("*") if file.is_file() and TOKEN[8:].encode() in file.read_bytes()]

    ok(remote.post("run", input={"a": f"key={TOKEN[:9]}", "b": TOKEN[9:]}))
    assert remote.ends()["outcome"] == "completed"
    auditor = team.client("auditor")
    link = address(auditor.get(f"/plans/{remote.id}/run/frames/2/"), "/files/")
    assert auditor.get(link).text == "key=[secret:TOKEN]"

    halted = team.start(plan("start>a", a=send(script=["unknown"])))
    frame = halted.ends()["indeterminate"][0]["frame"]
    ok(halted.post("run/resolve", "admin", frame=frame, verdict="happened", value=[TOKEN], reason=f"Saw {TOKEN}"))
    (answer,) = halted.events("call_resolved")
    assert (answer["value"], answer["reason"]) == (["[secret:TOKEN]"], "Saw [secret:TOKEN]")
