"""The adapters under the real executor."""

import json

from tests.catalog.endpoint import DROP, completion, reply
from tests.support.documents import call, expr, plan
from tests.support.install import ok

TOKEN = "token-0123456789"


def settings(endpoint):
    return f"""
        [http."crm.note"]
        method = "POST"
        url = "{endpoint.url}/notes?key=${{CRM_TOKEN}}"
        effect = "write"
        args.text = {{ type = "string" }}
        [models.small]
        url = "{endpoint.url}/v1"
        model = "small"
        api_key = "${{CRM_TOKEN}}"
    """


def test_a_secret_that_is_echoed_is_stored_nowhere_and_a_dropped_write_waits_for_a_person(install, endpoint):
    own = install()
    own.configure(settings(endpoint))
    server = own.serve(CRM_TOKEN=TOKEN)
    endpoint.script = [completion('{"answer": "Hello"}'), reply({"key": TOKEN}), reply(f"Bad: {TOKEN}", 403), DROP]
    note = call("crm.note", {"text": expr("draft")}, guards={"text": True})
    draft = {"kind": "reason", "prompt": "Greet.", "output": {"type": "string"}}
    remote = own.start(plan("start>draft>a>b b:error>c", draft=draft, a=note, b=note, c=note))
    assert [place["node"] for place in remote.ends()["indeterminate"]] == ["c"]
    assert (endpoint.requests[1].path, endpoint.requests[1].body) == (f"/notes?key={TOKEN}", {"text": "Hello"})
    shown = json.dumps([remote.events(), remote.get(), ok(own.client("agent").get("/api/tools"))]) + server.output
    assert (shown.count("[secret:CRM_TOKEN]"), TOKEN in shown) == (2, False)
    assert not [file for file in own.home.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]


def test_the_tools_command_lists_the_catalog_and_says_what_is_down(install, endpoint):
    own = install()
    own.configure(settings(endpoint) + '[mcp.gone]\ncommand = ["no-such-program"]')
    listed = own.command("tools", check=False)
    assert (listed.returncode, "`gone` is unavailable" in listed.stderr) == (1, True)
    assert listed.stdout.splitlines()[1].split() == ["crm.note", "write", "no"]
    assert json.loads(own.command("tools", "--json", check=False).stdout)["models"][0]["default"] is True
