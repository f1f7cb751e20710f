import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from plangate.common.errors import Refusal

SECRET = 's3cr/t "kéy"+?>>~'
NAMED = '[secrets]\nnames = ["SHOP_KEY", "LONGER_KEY"]'


@pytest.fixture
def mask(load, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    monkeypatch.setenv("LONGER_KEY", f"{SECRET}-and-more")
    return load(NAMED).mask


@pytest.mark.parametrize(
    "written",
    [
        SECRET,
        quote(SECRET),
        quote_plus(SECRET),
        json.dumps(SECRET)[1:-1],
        base64.b64encode(SECRET.encode()).decode(),
        html.escape(SECRET),
        repr(SECRET.encode())[2:-1],
        json.dumps(json.dumps(SECRET)[1:-1])[1:-1],
    ],
)
def test_a_secret_is_masked_however_it_is_written(mask, written):
    assert mask(f"<{written}>") == "<[secret:SHOP_KEY]>"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_secret_is_masked_inside_longer_base64(mask, user, encode):
    before, after = mask(encode(f"{user}{SECRET}!".encode()).decode()).split("[secret:SHOP_KEY]")
    assert len(before + after) <= 12


def test_a_secret_that_holds_another_is_masked_whole(mask):
    assert mask(f"{SECRET}-and-more") == "[secret:LONGER_KEY]"


@pytest.mark.parametrize(
    "toml",
    [
        'webhooks = [{url = "http://127.0.0.1/", secret = "${SHOP_KEY}"}]',
        'notices.waiting = ["json://127.0.0.1/${SHOP_KEY}"]',
        'policy.rules = [{tools = ["*"], notices = ["json://127.0.0.1/${SHOP_KEY}"]}]',
    ],
)
def test_the_secret_of_a_webhook_or_a_notice_is_masked_too(load, monkeypatch, toml):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    assert load(toml).mask(SECRET) == "[secret:SHOP_KEY]"


def test_a_secret_too_short_to_mask_is_refused(load, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "e")
    with pytest.raises(Refusal, match="SHOP_KEY has fewer than 6"):
        load(NAMED)


def test_the_password_in_a_url_is_a_secret_too(load, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "postgresql+psycopg://shop:open%40sesame@127.0.0.1/orders")
    assert load(NAMED).mask("shop, open@sesame, open%40sesame") == "shop, [secret:SHOP_KEY], [secret:SHOP_KEY]"


def test_a_default_that_is_a_secret_reaches_the_tool_and_not_its_schema(load, monkeypatch, ctx):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    python = """
        import os
        @tool(name="pay", effect="write")
        def pay(key: str = os.environ["SHOP_KEY"]):
            return key
    """
    tool = load(NAMED, python=python).tool("pay")
    assert tool.facts.args_schema["properties"]["key"]["default"] == "[secret:SHOP_KEY]"
    assert tool.invoke(ctx, {}) == SECRET


def test_a_module_that_does_not_import_gives_no_secret_away(load, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "open-sesame")
    with pytest.raises(Refusal, match=r"ValueError.*\[secret:SHOP_KEY\]"):
        load(NAMED, python="import os; int(os.environ['SHOP_KEY'])")
