import pytest

from plangate.common.errors import Refusal

HTTP = '[http."crm.get"]\nmethod = "GET"\n'
MODEL = '[models.{}]\nurl = "http://127.0.0.1/v1"\nmodel = "m"\n'


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[mcp.git]", "mcp.git: give either `command` or `url`"),
        ('[mcp.git]\ncommand = "uvx mcp-server-git"', "mcp.git.command: Input should be a valid list"),
        ('[mcp."a.b"]\ncommand = ["x"]', "mcp.a.b"),
        ('[mcp.git]\ncommand = ["x"]\ntools.log.efect = "read"', "mcp.git.tools.log.efect"),
        (f'{HTTP}url = "file:///notes"', "starts with http"),
        (f'{HTTP}url = "http://{{host}}/a"', "must see the host"),
        (f'{HTTP}url = "http://me:pass@127.0.0.1/a"', "put the password in `headers`"),
        (f'{HTTP}url = "http://127.0.0.1:port/a"', "http.crm.get.url"),
        (f'{HTTP}url = "http://127.0.0.1/{{id}}"', "`id` needs a schema"),
        (f'{HTTP}url = "http://127.0.0.1/"\nargs.id.type = "whole"', "args.id: not a JSON Schema"),
        (f'{HTTP}url = "http://127.0.0.1/"\n[mcp.crm]\ncommand = ["x"]', "belongs to the MCP server `crm`"),
        (f'{HTTP}url = "http://127.0.0.1/a#b"', "nothing after a `#`"),
        (f'{HTTP}url = "http://127.0.0.1/"\nresponse_headers = ["Next page"]', "response_headers.0"),
        (f'{HTTP}url = "http://127.0.0.1/"\nidempotency_hours = 0', "idempotency_hours"),
        (MODEL.format("a") + 'api_key = "sk-pasted"', "keep the key in an environment variable"),
        (MODEL.format("a") + "parameters.tools = []", "`tools` can't be set"),
        (f"{MODEL.format('a')}default = true\n{MODEL.format('b')}default = true", "only one model"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place(load, toml, message):
    with pytest.raises(Refusal) as refusal:
        load(toml)
    assert message in refusal.value.message
